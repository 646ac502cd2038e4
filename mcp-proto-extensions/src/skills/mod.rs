//! Skills: folders of instructions for agents, whose files are served as resources.
//!
//! A server sorts its files into each [`Family`] of skills. A client reads each entry as a
//! [`Skill`], and takes files only through a [`Verifier`].

use mcp_proto::{
    Method,
    extension::{Kind, Rule, Spec},
};

pub use self::{
    document::Document,
    entry::{Listing, Skill, SkillFile},
    error::InvalidSkill,
    family::{Family, ServedFile},
    messages::{
        GetSkill, GetSkillResult, ListSkills, ListSkillsResult, ReadDirectory, ReadDirectoryResult,
    },
    verify::{Verifier, VerifyError},
};

mod document;
mod entry;
mod error;
mod family;
mod messages;
mod uri;
mod verify;

/// The extension. It is written for 2026-07-28, but the official SDKs use it in both eras.
pub static SPEC: Spec = Spec::new(
    "io.modelcontextprotocol/skills",
    &[
        Rule::request(ListSkills::NAME).lists(&SKILLS),
        Rule::request(GetSkill::NAME).uses(&SKILLS).cacheable().repeatable(),
        Rule::request(ReadDirectory::NAME)
            .needs_setting(DIRECTORY_READ)
            .by_uri()
            .paged("resources")
            .cacheable()
            .repeatable(),
    ],
);

/// Skills as a server's items. Each is named by the URI of its `SKILL.md`.
pub static SKILLS: Kind = Kind::by_uri("skills");

/// The setting with which a server says that it answers [`ReadDirectory`].
pub const DIRECTORY_READ: &str = "directoryRead";

/// The file that makes a folder a skill.
pub const SKILL_MD: &str = "SKILL.md";

/// The media type of a directory.
pub const DIRECTORY: &str = "inode/directory";

/// How many files a skill may have, with those of the skills inside it.
pub const MAX_FILES: usize = 512;

/// How large they may be together: 16 MiB.
pub const MAX_BYTES: u64 = 16 << 20;
