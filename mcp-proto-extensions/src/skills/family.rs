//! What a server makes of its files: entries and resources.

use std::collections::{BTreeMap, BTreeSet};

use encoding_rs::{Encoding, UTF_8};
use mcp_proto::types::{Resource, ResourceContents};
use serde_json::json;

use super::{
    DIRECTORY, Document, InvalidSkill, MAX_BYTES, SKILL_MD, Skill,
    document::check_optional,
    entry::{check_limits, digest},
    uri,
};

/// A skill that is inside no other, with the skills that are inside it.
///
/// Their files are the outer skill's too, so a user can have only all of them or none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Family {
    /// The entries.
    pub skills: Vec<Skill>,
    /// All files of the outer skill.
    pub files: Vec<ServedFile>,
}

impl Family {
    /// Finds the skills among `paths`, such as `billing/refunds/SKILL.md`, and makes their entries.
    ///
    /// `read` is called once for each file that is in a skill, and need give no more than
    /// [`MAX_BYTES`] and one. A `SKILL.md` in UTF-16 is converted, since clients read only UTF-8.
    pub fn find_all(
        paths: &BTreeSet<String>,
        mut read: impl FnMut(&str) -> Result<Vec<u8>, InvalidSkill>,
    ) -> Result<Vec<Self>, InvalidSkill> {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for path in paths {
            if let Some(folder) = outer_skill(path, paths)? {
                folders.entry(folder).or_default().push(path);
            }
        }
        let family = |(folder, paths): (&str, Vec<&String>)| {
            let mut files = Vec::new();
            for path in paths {
                files.push(ServedFile::new(path, read(path)?)?);
                check_limits(files.iter().map(|file| file.bytes.len() as u64))
                    .map_err(|cause| InvalidSkill::new(folder, cause))?;
            }
            Self::new(files)
        };
        folders.into_iter().map(family).collect()
    }

    fn new(mut files: Vec<ServedFile>) -> Result<Self, InvalidSkill> {
        let documents = files.iter().filter(|file| uri::last_name(&file.path) == SKILL_MD);
        let skills = documents.map(|it| entry(it, &files)).collect::<Result<Vec<_>, _>>()?;
        for ServedFile { resource, .. } in &mut files {
            if let Some(skill) = skills.iter().find(|skill| skill.uri() == resource.uri) {
                resource.name = skill.name().into();
                resource.description = Some(skill.description().into());
            }
        }
        Ok(Self { skills, files })
    }
}

/// The outermost folder around `path` that is a skill.
fn outer_skill<'a>(path: &'a str, all: &BTreeSet<String>) -> Result<Option<&'a str>, InvalidSkill> {
    let mut folders = path.match_indices('/').map(|(at, _)| &path[..at]);
    match folders.find(|folder| all.contains(&format!("{folder}/{SKILL_MD}"))) {
        None if path == SKILL_MD => {
            Err(InvalidSkill::new(path, "it must be in a folder that has the skill's name"))
        }
        // Or the skill would be missing without a word.
        None if uri::last_name(path).eq_ignore_ascii_case(SKILL_MD) => {
            Err(InvalidSkill::new(path, "it must be named SKILL.md, in just that case"))
        }
        folder => Ok(folder),
    }
}

fn entry(document: &ServedFile, files: &[ServedFile]) -> Result<Skill, InvalidSkill> {
    let invalid = |cause| InvalidSkill::new(&document.path, cause);
    let parsed = Document::parse(&document.path, &document.bytes)?;
    let folder = &document.path[..document.path.len() - SKILL_MD.len()];
    let manifest = files.iter().filter(|file| file.path.starts_with(folder)).map(
        |file| json!({ "uri": file.resource.uri, "digest": file.digest, "size": file.bytes.len() }),
    );
    let entry = json!({
        "uri": document.resource.uri,
        "frontmatter": parsed.front_matter(),
        "resources": Vec::from_iter(manifest),
    });
    let skill = Skill::parse(&entry.into()).map_err(|error| invalid(error.cause))?;
    check_optional(skill.front_matter()).map_err(invalid)?;
    Ok(skill)
}

/// One file of a skill, with the bytes that its digest was made of.
#[derive(Clone, Debug)]
pub struct ServedFile {
    path: String,
    resource: Resource,
    digest: String,
    bytes: Vec<u8>,
    is_text: bool,
}

impl ServedFile {
    /// How it is listed.
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// What a read of it gives.
    pub fn contents(&self) -> ResourceContents {
        let uri = &self.resource.uri;
        let mut contents = match str::from_utf8(&self.bytes) {
            Ok(text) if self.is_text => ResourceContents::new(uri).text(text),
            _ => ResourceContents::from_bytes(uri, &self.bytes),
        };
        contents.mime_type.clone_from(&self.resource.mime_type);
        contents
    }

    /// The directories that it is in, the innermost first. The skill's prefix counts.
    pub fn directories(&self) -> impl Iterator<Item = Resource> {
        let paths = self.path.rmatch_indices('/').map(|(at, _)| &self.path[..at]);
        paths.map(|path| Resource::new(uri::of(path), uri::last_name(path)).mime_type(DIRECTORY))
    }

    fn new(path: &str, mut bytes: Vec<u8>) -> Result<Self, InvalidSkill> {
        if !path.split('/').all(uri::is_name) {
            let cause = "its path must be names with `/` between them: no `..`, `\\` or controls";
            return Err(InvalidSkill::new(path, cause));
        }
        if !uri::is_short(&uri::encode(path)) {
            let (length, depth) = (uri::MAX_LENGTH, uri::MAX_DEPTH);
            let cause = format!("its URI would have more than {length} bytes or {depth} levels");
            return Err(InvalidSkill::new(path, cause));
        }
        let name = uri::last_name(path);
        let utf16 = Encoding::for_bom(&bytes).filter(|(encoding, _)| *encoding != UTF_8);
        if let Some((encoding, _)) = utf16.filter(|_| name == SKILL_MD)
            && let (text, false) = encoding.decode_with_bom_removal(&bytes)
        {
            bytes = text.into_owned().into_bytes();
        }
        let is_text = is_text(&bytes);
        let resource = Resource::new(uri::of(path), name).mime_type(media_type(name, is_text));
        let resource = resource.size(bytes.len() as u64);
        Ok(Self { path: path.into(), resource, digest: digest(&bytes), bytes, is_text })
    }
}

/// Text whose escapes in JSON could take it beyond a peer's limit on messages goes as base64.
fn is_text(bytes: &[u8]) -> bool {
    let escaped = bytes.iter().map(|byte| match byte {
        b'"' | b'\\' | b'\t' | b'\r' | b'\n' => 2,
        ..b' ' => 6,
        _ => 1,
    });
    str::from_utf8(bytes).is_ok() && !bytes.contains(&0) && escaped.sum::<u64>() < MAX_BYTES / 3 * 4
}

fn media_type(name: &str, is_text: bool) -> &'static str {
    match mime_guess::from_path(name).first_raw() {
        // To that table, `.ts` is a film.
        Some(guess) if !(is_text && guess.starts_with("video/")) => guess,
        _ if is_text => "text/plain",
        _ => "application/octet-stream",
    }
}
