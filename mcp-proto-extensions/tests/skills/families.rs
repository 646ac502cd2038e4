//! What a server makes of its files.

use mcp_proto_extensions::skills::{MAX_BYTES, MAX_FILES, Skill};
use serde_json::json;

use crate::{assert_has, document, families};

#[test]
fn a_manifest_is_complete_and_includes_the_skills_inside() {
    let found = families(&[
        ("README.md", "Not in a skill"),
        ("x/a/SKILL.md", &document("a", "")),
        ("x/a/b/SKILL.md", &document("b", "")),
        ("x/a/b/c d#é.txt", "abc"),
        ("x/a/bb", ""),
        ("x/a-z/SKILL.md", &document("a-z", "")),
    ]);
    let [nested, single] = &found.unwrap()[..] else { panic!() };
    let paths =
        |it: &Skill| Vec::from_iter(it.files().unwrap().iter().map(|file| file.path.clone()));
    assert_eq!(paths(&nested.skills[0]), ["SKILL.md", "b/SKILL.md", "b/c d#é.txt", "bb"]);
    assert_eq!(paths(&nested.skills[1]), ["SKILL.md", "c d#é.txt"]);
    assert_eq!(paths(&single.skills[0]), ["SKILL.md"]);

    // The digest is the first example in FIPS 180.
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let file = json!({ "uri": "skill://x/a/b/c%20d%23%C3%A9.txt", "digest": digest, "size": 3 });
    assert_eq!(json!(nested.skills[1])["resources"][1], file);
    let directories = Vec::from_iter(nested.files[2].directories().map(|it| it.uri));
    assert_eq!(directories, ["skill://x/a/b", "skill://x/a", "skill://x"]);
}

#[test]
fn a_file_is_text_if_json_can_carry_it() {
    let line_ends = "\n".repeat(12 << 20);
    for (name, bytes, media_type, is_text) in [
        ("b.md", &b"\xef\xbb\xbfa\r\n"[..], "text/markdown", true),
        ("b.ts", b"let a", "text/plain", true),
        ("b", b"", "text/plain", true),
        ("b.csv", b"caf\xe9", "text/csv", false),
        ("b", b"\0", "application/octet-stream", false),
        ("b.txt", line_ends.as_bytes(), "text/plain", false),
    ] {
        let document = document("a", "");
        let found = families(&[("a/SKILL.md", document.as_bytes()), (&format!("a/{name}"), bytes)]);
        let contents = found.unwrap()[0].files[1].contents();
        assert_eq!(contents.mime_type.as_deref(), Some(media_type));
        assert_eq!(contents.text.is_some(), is_text, "{name}");
        assert!(contents.bytes().unwrap() == bytes);
    }
}

#[test]
fn a_document_in_utf16_is_served_as_utf8() {
    let text = document("a", "x: é\n");
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let saved = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes));
        let found = families(&[("a/SKILL.md", saved)]).unwrap();
        assert_eq!(found[0].files[0].contents().text.unwrap(), text);
        assert_eq!(found[0].skills[0].files().unwrap()[0].size, text.len() as u64);
    }
}

#[test]
fn what_breaks_the_format_is_named() {
    let long = format!("---\nname: a\ndescription: {}\n---\n", "é".repeat(1025));
    families(&[("a/SKILL.md", long.replacen('é', "", 1))]).unwrap();
    for (path, text, cause) in [
        ("b/SKILL.md", document("a", ""), "that of its folder"),
        ("a/b/SKILL.md", "No front matter".into(), "the first line"),
        ("a/SKILL.md", "---\nname: a\n---\n".into(), "no `description`"),
        ("a/SKILL.md", long, "more than 1024 characters"),
        ("a/SKILL.md", document("a", "compatibility: [x]\n"), "`compatibility` must be text"),
        ("a/SKILL.md", document("a", "metadata:\n  version: 1.0\n"), "\"version\" in `metadata`"),
        ("7/SKILL.md", document("7", ""), "`name` must be text; quote it"),
        ("SKILL.md", document("a", ""), "in a folder"),
        ("b/skill.md", document("b", ""), "named SKILL.md"),
        ("a/../secret", String::new(), "no `..`"),
        ("a/b\\c", String::new(), "no `..`"),
        ("../b/SKILL.md", document("b", ""), "no `..`"),
    ] {
        let error = families(&[("a/SKILL.md", document("a", "")), (path, text)]).unwrap_err();
        assert_eq!(error.place, path);
        assert_has(error.cause, cause);
    }
}

#[test]
fn a_skill_beyond_the_limits_is_not_served() {
    let document = ("a/SKILL.md", document("a", ""));
    let names = Vec::from_iter((0..MAX_FILES).map(|n| format!("a/{n}")));
    let mut files = Vec::from_iter(names.iter().map(|name| (&**name, String::new())));
    files.push(document.clone());
    families(&files[1..]).unwrap();
    assert_has(families(&files).unwrap_err(), "\"a\": it has more than the 512 files");
    let large = ("a/large", "x".repeat(MAX_BYTES as usize));
    assert_has(families(&[document, large]).unwrap_err(), "16 MiB");
}
