//! What a client may read of a skill, and whether what came is what the entry said.

use std::collections::BTreeMap;

use mcp_proto::{
    JsonObject,
    types::{ReadResourceResult, ResourceContents},
};
use serde_json::Value;

use super::{
    Document, InvalidSkill, SKILL_MD, Skill, SkillFile,
    entry::{check_limits, digest},
    error::Quoted,
    uri,
};

/// Verifies the files of one skill against its entry.
#[derive(Debug)]
pub struct Verifier {
    skill: Skill,
    /// The size of each file that has been taken. A dynamic skill's limits can be counted only here.
    taken: BTreeMap<String, u64>,
}

impl Verifier {
    /// Holds this entry for all that follows.
    pub fn new(skill: Skill) -> Self {
        Self { skill, taken: BTreeMap::new() }
    }

    /// The URI to read for `reference`, if that is a file of the skill. It may be a path from the
    /// skill's directory, the target of a Markdown link, or a URI.
    ///
    /// A dynamic skill has no manifest to tell a path from a link, so there `#` starts a fragment
    /// and `%` an escape.
    pub fn locate(&self, reference: &str) -> Result<String, VerifyError> {
        let root = self.skill.root();
        let (as_uri, as_link) = (uri::path_in(root, reference), uri::link_path(reference));
        let found = if self.skill.files().is_some() {
            let paths = [as_uri, uri::normalize(reference), as_link];
            paths.iter().flatten().find_map(|path| self.listed(path)).map(|file| file.uri.clone())
        } else if as_uri.is_some() {
            // The server may know it only as it spelled it.
            Some(reference.into())
        } else {
            as_link.map(|path| format!("{root}/{}", uri::encode(&path)))
        };
        found.ok_or_else(|| VerifyError::Unlisted(reference.into()))
    }

    /// The bytes of the file at `uri`, from the server's `result`, if they match the entry.
    pub fn verify(
        &mut self,
        uri: &str,
        result: &ReadResourceResult,
    ) -> Result<Vec<u8>, VerifyError> {
        let unlisted = || VerifyError::Unlisted(uri.into());
        let path = uri::path_in(self.skill.root(), uri).ok_or_else(unlisted)?;
        let bytes = contents_of(uri, result).and_then(ResourceContents::bytes);
        let bytes = bytes.ok_or_else(|| VerifyError::NoContents(uri.into()))?;
        match self.listed(&path) {
            Some(file) => check_file(file, &bytes)?,
            None if self.skill.files().is_some() => return Err(unlisted()),
            None => self.count(&path, bytes.len() as u64)?,
        }
        // The SKILL.md of a skill inside this one is only a file here.
        if path == SKILL_MD {
            let document = Document::parse(uri, &bytes)?;
            if let Some(field) = differing(self.skill.front_matter(), document.front_matter()) {
                return Err(VerifyError::FrontMatter { uri: uri.into(), field: field.into() });
            }
        }
        Ok(bytes)
    }

    fn listed(&self, path: &str) -> Option<&SkillFile> {
        self.skill.files()?.iter().find(|file| file.path == path)
    }

    fn count(&mut self, path: &str, size: u64) -> Result<(), InvalidSkill> {
        let others = self.taken.iter().filter(|(other, _)| *other != path).map(|(_, size)| *size);
        check_limits(Vec::from_iter(others.chain([size])).into_iter())
            .map_err(|cause| InvalidSkill::new(self.skill.uri(), cause))?;
        self.taken.insert(path.into(), size);
        Ok(())
    }
}

/// Why a file of a skill must not be used. If the skill has changed at the server, get its entry
/// again, and have the user approve that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The entry has no such file, so it is not asked for.
    #[error("the skill's entry has no file {}", Quoted(.0))]
    Unlisted(String),
    /// The result of reading this URI has neither text nor base64 for it.
    #[error("the server sent no contents for {}", Quoted(.0))]
    NoContents(String),
    /// The file is longer or shorter than the entry says.
    #[error("{} has {found} bytes, but its entry says {listed}; {STALE}", Quoted(.uri))]
    Size {
        /// The file.
        uri: String,
        /// What the entry says.
        listed: u64,
        /// What came.
        found: u64,
    },
    /// The file at this URI has another digest than the entry says.
    #[error("{} does not have the digest that its entry says; {STALE}", Quoted(.0))]
    Digest(String),
    /// The front matter of `SKILL.md` is not the entry's.
    #[error("{} and its entry differ in the field {}", Quoted(.uri), Quoted(.field))]
    FrontMatter {
        /// The file.
        uri: String,
        /// The first field that differs.
        field: String,
    },
    /// `SKILL.md` cannot be read, or a dynamic skill is beyond the limits.
    #[error(transparent)]
    Invalid(#[from] InvalidSkill),
}

const STALE: &str = "the skill may have changed, so get its entry again";

/// A server may spell the URI in its own way, which is harmless where there is no choice.
fn contents_of<'a>(uri: &str, result: &'a ReadResourceResult) -> Option<&'a ResourceContents> {
    match &result.contents[..] {
        [only] => Some(only),
        several => several.iter().find(|contents| contents.uri == uri),
    }
}

fn check_file(file: &SkillFile, bytes: &[u8]) -> Result<(), VerifyError> {
    let (uri, listed, found) = (file.uri.clone(), file.size, bytes.len() as u64);
    if found != listed {
        return Err(VerifyError::Size { uri, listed, found });
    }
    if digest(bytes) != file.digest {
        return Err(VerifyError::Digest(uri));
    }
    Ok(())
}

fn differing<'a>(ours: &'a JsonObject, theirs: &'a JsonObject) -> Option<&'a str> {
    let is_same = |key| ours.get(key).zip(theirs.get(key)).is_some_and(|(a, b)| is_equal(a, b));
    let mut keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
    keys.find(|key| !is_same(*key)).map(String::as_str)
}

/// JavaScript has only floats, and writes `1.0` as `1`. This goes no deeper than the YAML may.
fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => differing(a, b).is_none(),
        _ => a == b,
    }
}
