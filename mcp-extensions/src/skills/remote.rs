//! A server's skill at a client: as an entry, and once it is loaded.

use std::{
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use mcp_proto_extensions::skills::{Document, SKILL_MD, Skill, Verifier};
use mcp_service::types::ReadResource;
use serde::{Deserialize, Serialize};

use super::{SkillError, link::Link};

/// An entry, and the server that it came from. It has all that a user needs to approve the skill.
#[derive(Clone, Debug)]
pub struct RemoteSkill {
    link: Link,
    entry: Skill,
}

impl RemoteSkill {
    pub(super) fn new(link: Link, entry: Skill) -> Self {
        Self { link, entry }
    }

    /// What to keep it under. A name or a URI alone is not enough: any server may use the same.
    pub fn id(&self) -> SkillId {
        SkillId { server: self.link.label.clone(), uri: self.entry.uri().into() }
    }

    /// Its name, description and files.
    pub fn entry(&self) -> &Skill {
        &self.entry
    }

    /// Reads `SKILL.md`, and verifies its size, its digest and its front matter. Of a
    /// [dynamic](Skill::files) skill, only the front matter can be verified.
    pub async fn load(&self) -> Result<LoadedSkill, SkillError> {
        let verifier = Mutex::new(Verifier::new(self.entry.clone()));
        let bytes = self.read(&verifier, SKILL_MD).await?;
        let document = Document::parse(self.entry.uri(), &bytes)?;
        Ok(LoadedSkill { skill: self.clone(), document, verifier })
    }

    async fn read(&self, verifier: &Mutex<Verifier>, file: &str) -> Result<Vec<u8>, SkillError> {
        let uri = lock(verifier).locate(file)?;
        let result = self.link.request(&ReadResource::new(&uri)).await?;
        Ok(lock(verifier).verify(&uri, &result)?)
    }
}

/// A skill whose `SKILL.md` matched its entry. It holds that entry, and reads no file beyond it.
///
/// A match shows that the server is consistent, not that it can be trusted. Tell the model
/// [which server](SkillId) the text is from, and run nothing for it without the user's consent.
#[derive(Debug)]
pub struct LoadedSkill {
    skill: RemoteSkill,
    document: Document,
    verifier: Mutex<Verifier>,
}

impl LoadedSkill {
    /// As [`RemoteSkill::id`].
    pub fn id(&self) -> SkillId {
        self.skill.id()
    }

    /// The entry that it was loaded from.
    pub fn entry(&self) -> &Skill {
        self.skill.entry()
    }

    /// Its `SKILL.md`.
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// Reads one of its files from its own server, and verifies it. `file` is a path from the
    /// skill's directory, the target of a link in `SKILL.md`, or a URI.
    pub async fn read(&self, file: &str) -> Result<Vec<u8>, SkillError> {
        self.skill.read(&self.verifier, file).await
    }
}

/// Tells a skill from those of all servers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SkillId {
    /// The host's [label](super::SkillClient::label) for the server.
    pub server: String,
    /// The URI of its `SKILL.md`.
    pub uri: String,
}

impl fmt::Display for SkillId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of server {:?}", self.uri, self.server)
    }
}

fn lock(verifier: &Mutex<Verifier>) -> MutexGuard<'_, Verifier> {
    verifier.lock().unwrap_or_else(PoisonError::into_inner)
}
