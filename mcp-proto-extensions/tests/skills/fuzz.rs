//! Reads one input as a `SKILL.md`, as an entry, and as a path.

use std::collections::BTreeSet;

use mcp_proto::{Json, types::ReadResourceResult};
use mcp_proto_extensions::skills::{Document, Family, MAX_BYTES, MAX_FILES, Skill, Verifier};
use serde_json::json;

const DOCUMENT: &[u8] = b"---\nname: a\ndescription: b\n---\n";

pub(crate) fn run(data: &[u8]) {
    match Document::parse("a/SKILL.md", data) {
        Ok(document) => {
            assert_eq!(document.text().as_bytes(), data);
            assert!(document.text().ends_with(document.body()));
            // Aliases have not blown it up.
            assert!(Json::new(document.front_matter()).unwrap().as_str().len() < 2 << 20);
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
    serve(data, "file");

    let Ok(text) = str::from_utf8(data) else { return };
    serve(DOCUMENT, text);
    if let Ok(json) = text.parse() {
        entry(&json, "../x");
    }
    let front_matter = json!({ "name": "a", "description": "b" });
    let digest = format!("sha256:{}", "0".repeat(64));
    let file = |uri: &str| json!({ "uri": uri, "digest": digest, "size": 1 });
    let (own, other) = ("skill://a/SKILL.md", format!("skill://a/{text}"));
    for (uri, resources) in [
        (text, json!("dynamic")),
        (own, json!("dynamic")),
        (own, json!([file(own), file(text)])),
        (own, json!([file(own), file(&other)])),
    ] {
        let json = json!({ "uri": uri, "frontmatter": front_matter, "resources": resources });
        entry(&json.into(), text);
    }
}

/// Whatever we serve, our client takes, once it has been through JSON.
fn serve(document: &[u8], file: &str) {
    let paths = BTreeSet::from(["a/SKILL.md".into(), format!("a/{file}")]);
    let Ok(families) = Family::find_all(&paths, |_| Ok(document.into())) else { return };
    let [family] = &families[..] else { panic!("one folder is one family") };
    let outer = family.skills.iter().find(|skill| skill.path() == "a").unwrap();
    let skill = Skill::parse(&outer.json().as_str().parse().unwrap()).unwrap();
    let mut verifier = Verifier::new(skill.clone());
    assert_eq!(skill.files().unwrap().len(), paths.len());
    for (listed, served) in skill.files().unwrap().iter().zip(&family.files) {
        assert!(paths.contains(&format!("a/{}", listed.path)));
        assert_eq!(verifier.locate(&listed.uri).as_ref(), Ok(&served.resource().uri));
        verifier.verify(&listed.uri, &ReadResourceResult::new([served.contents()])).unwrap();
    }
}

/// Nothing that a valid entry names, or lets us ask for, is outside its directory.
fn entry(json: &Json, reference: &str) {
    let skill = match Skill::parse(json) {
        Ok(skill) => skill,
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    assert_plain(skill.path());
    assert_eq!(skill.front_matter()["name"], skill.name());
    let files = skill.files().unwrap_or_default();
    assert!(files.len() <= MAX_FILES && files.iter().map(|it| it.size).sum::<u64>() <= MAX_BYTES);
    for file in files {
        assert_plain(&file.path);
    }
    if let Ok(uri) = Verifier::new(skill.clone()).locate(reference) {
        assert_plain(uri.strip_prefix(skill.root()).unwrap().strip_prefix('/').unwrap());
        assert!(skill.files().is_none() || files.iter().any(|file| file.uri == uri));
    }
}

fn assert_plain(path: &str) {
    assert!(path.split('/').all(|name| !matches!(name, "" | "." | "..")), "{path:?}");
    assert!(!path.contains(|c: char| c.is_control() || c == '\\'), "{path:?}");
}
