//! The three requests and their results. Entries stay JSON here, so that one which is not valid
//! does not cost the message.

use mcp_proto::{Json, Method, types::Resource};
use serde::{Deserialize, Serialize};

/// `skills/list`: one page of the entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListSkills {
    /// The `next_cursor` of the page before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl Method for ListSkills {
    const NAME: &str = "skills/list";
    type Result = ListSkillsResult;
}

/// The result of [`ListSkills`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListSkillsResult {
    /// This page's entries, for [`Listing::new`](super::Listing::new).
    pub skills: Vec<Json>,
    /// Where the next page starts, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// `skills/get`: the entry of one skill, listed or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GetSkill {
    /// The URI of its `SKILL.md`.
    pub uri: String,
}

impl GetSkill {
    /// Asks for the skill whose `SKILL.md` is at `uri`.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into() }
    }
}

impl Method for GetSkill {
    const NAME: &str = "skills/get";
    type Result = GetSkillResult;
}

/// The result of [`GetSkill`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GetSkillResult {
    /// The entry.
    pub skill: Json,
}

impl GetSkillResult {
    /// A result with this entry.
    pub fn new(skill: Json) -> Self {
        Self { skill }
    }
}

/// `resources/directory/read`: one page of what is directly inside a directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReadDirectory {
    /// Its URI, with no slash at the end.
    pub uri: String,
    /// The `next_cursor` of the page before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl ReadDirectory {
    /// Asks for the first page.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), cursor: None }
    }
}

impl Method for ReadDirectory {
    const NAME: &str = "resources/directory/read";
    type Result = ReadDirectoryResult;
}

/// The result of [`ReadDirectory`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReadDirectoryResult {
    /// Files, and directories of the type [`DIRECTORY`](super::DIRECTORY).
    pub resources: Vec<Resource>,
    /// Where the next page starts, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl ReadDirectoryResult {
    /// One page.
    pub fn new(resources: Vec<Resource>, next_cursor: Option<String>) -> Self {
        Self { resources, next_cursor }
    }
}
