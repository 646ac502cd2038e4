//! Skills: folders of instructions for agents, which a server offers and a host loads when needed.
//!
//! A server adds [`Skills`]. A client adds [`SPEC`], and then uses a [`SkillClient`] for each server.

pub use mcp_proto_extensions::skills::{
    DIRECTORY, Document, GetSkill, GetSkillResult, InvalidSkill, ListSkills, ListSkillsResult,
    Listing, MAX_BYTES, MAX_FILES, ReadDirectory, ReadDirectoryResult, SKILL_MD, SKILLS, SPEC,
    Skill, SkillFile, VerifyError,
};

pub use self::{
    client::SkillClient,
    error::SkillError,
    remote::{LoadedSkill, RemoteSkill, SkillId},
    server::Skills,
};

mod access;
mod client;
mod directories;
mod error;
mod folder;
mod link;
mod remote;
mod server;
