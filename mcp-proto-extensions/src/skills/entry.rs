//! A skill's entry: its front matter, and the manifest of its files.

use std::collections::{BTreeMap, BTreeSet};

use mcp_proto::{Json, JsonObject};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    InvalidSkill, MAX_BYTES, MAX_FILES, SKILL_MD,
    document::check_required,
    error::{Quoted, one_line},
    uri,
};

/// A valid entry. It serializes as it was written, with any members that are not known here.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    json: Json,
    uri: String,
    path: String,
    front_matter: JsonObject,
    files: Option<Vec<SkillFile>>,
}

impl Skill {
    /// Checks an entry. Its files must be inside its directory, and within the limits.
    pub fn parse(json: &Json) -> Result<Self, InvalidSkill> {
        Self::read(json).map_err(|cause| {
            let uri = json.get("uri").and_then(|uri| uri.parse::<String>().ok());
            InvalidSkill::new(uri.unwrap_or_default(), cause)
        })
    }

    /// As [`Self::parse`], for the answer to a `skills/get` of `uri`.
    pub fn parse_for(uri: &str, json: &Json) -> Result<Self, InvalidSkill> {
        let skill = Self::parse(json)?;
        let scheme = |uri: &str| uri.split(':').next().map(str::to_ascii_lowercase);
        let is_same = scheme(uri) == scheme(&skill.uri)
            && uri::split_skill(uri).is_some_and(|(_, path)| path == skill.path);
        if !is_same {
            let cause = format!("the server answered with another skill, {}", Quoted(&skill.uri));
            return Err(InvalidSkill::new(uri, cause));
        }
        Ok(skill)
    }

    /// The URI of its `SKILL.md`, which identifies it within one server.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The URI of its directory.
    pub fn root(&self) -> &str {
        &self.uri[..self.uri.len() - SKILL_MD.len() - 1]
    }

    /// The same as a path, decoded and without the scheme, such as `billing/refunds`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its name. Other skills may have the same one, even on the same server.
    pub fn name(&self) -> &str {
        uri::last_name(&self.path)
    }

    /// What it does and when to use it, for a model.
    pub fn description(&self) -> &str {
        self.front_matter.get("description").and_then(Value::as_str).unwrap_or_default()
    }

    /// All of its front matter. A field such as `allowed-tools` is a request, which only the user
    /// can grant.
    pub fn front_matter(&self) -> &JsonObject {
        &self.front_matter
    }

    /// All of its files, or `None` if it is dynamic: made on demand, and so without digests.
    pub fn files(&self) -> Option<&[SkillFile]> {
        self.files.as_deref()
    }

    /// A digest of the manifest, to keep with a user's approval: it changes whenever a file is
    /// added, removed or edited. A dynamic skill has none, so no approval of one can be kept.
    pub fn fingerprint(&self) -> Option<String> {
        let lines = self.files()?.iter().map(|file| format!("{} {}\n", file.digest, file.uri));
        Some(digest(String::from_iter(BTreeSet::from_iter(lines)).as_bytes()))
    }

    /// The entry as it was written.
    pub fn json(&self) -> &Json {
        &self.json
    }

    fn read(json: &Json) -> Result<Self, String> {
        let Entry { uri, frontmatter, resources } = json.parse().map_err(one_line)?;
        let (root, path) = uri::split_skill(&uri)
            .ok_or("`uri` must be a scheme and a plain path that ends in /SKILL.md")?;
        check_required(&frontmatter, uri::last_name(&path))?;
        let files = match resources.parse::<String>() {
            Ok(word) if word == "dynamic" => None,
            _ => Some(read_manifest(root, &resources)?),
        };
        Ok(Self { json: json.clone(), uri, path, front_matter: frontmatter, files })
    }
}

impl Serialize for Skill {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

/// One file in a skill's manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillFile {
    /// Where it is read.
    pub uri: String,
    /// Its path from the skill's directory. It has `/` between names, and no `..` or `\`.
    pub path: String,
    /// `sha256:` and 64 hexadecimal digits, in lower case.
    pub digest: String,
    /// Its length in bytes.
    pub size: u64,
}

/// The entries of a list, sorted into those that can be used and those that cannot.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Listing<T = Skill> {
    /// The valid ones, in the server's order.
    pub skills: Vec<T>,
    /// Why each of the others was left out.
    pub invalid: Vec<InvalidSkill>,
}

impl Listing {
    /// Checks the entries of all pages. Of different entries with one URI, none is preferred.
    pub fn new(entries: &[Json]) -> Self {
        let (mut skills, mut invalid) = (Vec::<Skill>::new(), Vec::new());
        let (mut places, mut disputed) = (BTreeMap::new(), BTreeSet::new());
        for entry in entries {
            match Skill::parse(entry) {
                Ok(skill) => {
                    let place = *places.entry(skill.uri.clone()).or_insert(skills.len());
                    match skills.get(place) {
                        None => skills.push(skill),
                        Some(first) if *first != skill => _ = disputed.insert(skill.uri),
                        Some(_) => {}
                    }
                }
                Err(error) => invalid.push(error),
            }
        }
        let places_of_invalid = invalid.iter().map(|error| &error.place);
        disputed.extend(places_of_invalid.filter(|uri| places.contains_key(*uri)).cloned());
        skills.retain(|skill| !disputed.contains(&skill.uri));
        let cause = "it is listed twice, with different entries";
        invalid.extend(disputed.into_iter().map(|uri| InvalidSkill::new(uri, cause)));
        Self { skills, invalid }
    }

    /// Converts the valid ones.
    pub fn map<T>(self, convert: impl FnMut(Skill) -> T) -> Listing<T> {
        Listing { skills: self.skills.into_iter().map(convert).collect(), invalid: self.invalid }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an entry")]
struct Entry {
    uri: String,
    frontmatter: JsonObject,
    resources: Json,
}

#[derive(Deserialize)]
#[serde(expecting = "a file")]
struct Listed {
    uri: String,
    digest: String,
    size: u64,
}

fn read_manifest(root: &str, resources: &Json) -> Result<Vec<SkillFile>, String> {
    let listed = resources.parse::<Vec<Listed>>().map_err(|error| {
        format!("`resources` must be a list of files, or \"dynamic\": {}", one_line(error))
    })?;
    check_limits(listed.iter().map(|file| file.size))?;

    let (mut files, mut paths) = (Vec::new(), BTreeSet::new());
    for Listed { uri, digest, size } in listed {
        let wrong = |why| format!("the file {} {why}", Quoted(&uri));
        let path =
            uri::path_in(root, &uri).ok_or_else(|| wrong("has no plain path in the skill"))?;
        let digest = digest.to_ascii_lowercase();
        let hex = digest.strip_prefix("sha256:").unwrap_or_default();
        if hex.len() != 64 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(wrong("has no SHA-256 digest"));
        }
        if !paths.insert(path.clone()) {
            return Err(wrong("is listed twice"));
        }
        files.push(SkillFile { uri, path, digest, size });
    }
    if !paths.contains(SKILL_MD) {
        return Err("its files do not include its SKILL.md".into());
    }
    Ok(files)
}

/// Every host takes a skill within these limits, and need take no other.
pub(super) fn check_limits(sizes: impl ExactSizeIterator<Item = u64>) -> Result<(), String> {
    if sizes.len() > MAX_FILES {
        return Err(format!("it has more than the {MAX_FILES} files that a skill may have"));
    }
    if sizes.fold(0, u64::saturating_add) > MAX_BYTES {
        return Err(format!("it has more than the {} MiB that a skill may have", MAX_BYTES >> 20));
    }
    Ok(())
}

pub(super) fn digest(bytes: &[u8]) -> String {
    let hex = Sha256::digest(bytes).into_iter().map(|byte| format!("{byte:02x}"));
    format!("sha256:{}", String::from_iter(hex))
}
