//! What a client asks for, and what it takes.

use mcp_proto::types::{ReadResourceResult, ResourceContents};
use mcp_proto_extensions::skills::{MAX_BYTES, MAX_FILES, Skill, Verifier, VerifyError};
use serde_json::{Value, json};

use crate::{assert_has, document, families};

const OWN: &str = "skill://a/SKILL.md";
const NOTE: &str = "skill://a/notes/b%20c.md";
const MORE: &str = "x: [1.0, {y: z}]\n";

/// Holds the entry of a skill with one note, as `edit` leaves it.
fn verifier(edit: impl FnOnce(&mut Value)) -> Verifier {
    let found = families(&[("a/SKILL.md", &*document("a", MORE)), ("a/notes/b c.md", "abc")]);
    let mut entry = json!(found.unwrap()[0].skills[0]);
    edit(&mut entry);
    Verifier::new(Skill::parse(&entry.into()).unwrap())
}

fn dynamic() -> Verifier {
    verifier(|entry| entry["resources"] = json!("dynamic"))
}

fn text(uri: &str, text: &str) -> ReadResourceResult {
    ReadResourceResult::new([ResourceContents::new(uri).text(text)])
}

#[test]
fn only_listed_files_are_asked_for() {
    let verifier = verifier(|_| {});
    for reference in ["notes/b c.md", "./x/../notes/b c.md", "notes/b%20c.md#top", NOTE] {
        assert_eq!(verifier.locate(reference).unwrap(), NOTE);
    }
    for reference in ["other", "notes", "", "../a/SKILL.md", "/SKILL.md", "skill://b/SKILL.md"] {
        assert_eq!(verifier.locate(reference), Err(VerifyError::Unlisted(reference.into())));
    }
}

#[test]
fn size_and_digest_must_match() {
    let mut verifier = verifier(|_| {});
    assert_eq!(verifier.verify(NOTE, &text(NOTE, "abc")).unwrap(), b"abc");
    let parts = [ResourceContents::new(OWN).text("x"), ResourceContents::from_bytes(NOTE, "abc")];
    assert_eq!(verifier.verify(NOTE, &ReadResourceResult::new(parts)).unwrap(), b"abc");

    let size = VerifyError::Size { uri: NOTE.into(), listed: 3, found: 4 };
    assert_eq!(verifier.verify(NOTE, &text(NOTE, "abcd")), Err(size));
    assert_eq!(verifier.verify(NOTE, &text(NOTE, "abd")), Err(VerifyError::Digest(NOTE.into())));
    let nothing = ReadResourceResult::new([]);
    assert_eq!(verifier.verify(NOTE, &nothing), Err(VerifyError::NoContents(NOTE.into())));
    let other = "skill://a/other";
    assert_eq!(verifier.verify(other, &text(other, "")), Err(VerifyError::Unlisted(other.into())));
}

#[test]
fn front_matter_must_match_field_by_field() {
    let served = text(OWN, &document("a", MORE));
    verifier(|entry| entry["frontmatter"]["x"][0] = json!(1)).verify(OWN, &served).unwrap();

    type Edit = fn(&mut Value);
    let edits: [(&str, Edit); 5] = [
        ("description", |fields| fields["description"] = json!("Does it ")),
        ("allowed-tools", |fields| fields["allowed-tools"] = json!(null)),
        ("x", |fields| _ = fields.as_object_mut().unwrap().remove("x")),
        ("x", |fields| fields["x"][1]["y"] = json!("Z")),
        ("x", |fields| fields["x"] = json!([1])),
    ];
    for (field, edit) in edits {
        let outcome = verifier(|entry| edit(&mut entry["frontmatter"])).verify(OWN, &served);
        assert_eq!(outcome, Err(VerifyError::FrontMatter { uri: OWN.into(), field: field.into() }));
    }
}

#[test]
fn a_dynamic_skill_is_held_to_its_directory_and_its_front_matter() {
    let mut verifier = dynamic();
    assert_eq!(verifier.locate("new file").unwrap(), "skill://a/new%20file");
    for reference in ["../b", "skill://b/x", "skill://a/../b"] {
        verifier.locate(reference).unwrap_err();
    }
    verifier.verify(OWN, &text(OWN, &(document("a", MORE) + "News"))).unwrap();
    assert_has(verifier.verify(OWN, &text(OWN, &document("a", ""))).unwrap_err(), "differ");
}

#[test]
fn a_dynamic_skill_s_file_is_found_by_a_link_or_by_the_server_s_own_uri() {
    let verifier = dynamic();
    for reference in ["notes/b c.md", "notes/b%20c.md", "./notes/b%20c.md#top", NOTE] {
        assert_eq!(verifier.locate(reference).unwrap(), NOTE);
    }
    for uri in ["skill://a/logo@2x.png", "skill://a/caf%c3%a9", "skill://a/C%23.md"] {
        assert_eq!(verifier.locate(uri).unwrap(), uri);
    }
    for reference in ["#top", "%2E%2E/b"] {
        verifier.locate(reference).unwrap_err();
    }
}

#[test]
fn a_dynamic_skill_is_held_to_the_limits() {
    let (mut verifier, all) = (dynamic(), text(NOTE, &"x".repeat(MAX_BYTES as usize)));
    // Reading a file again takes no more room.
    assert!(verifier.verify(NOTE, &all).is_ok() && verifier.verify(NOTE, &all).is_ok());
    assert_has(verifier.verify("skill://a/b", &text("", "x")).unwrap_err(), "16 MiB");

    let mut verifier = dynamic();
    let mut read = |n| verifier.verify(&format!("skill://a/{n}"), &text("", ""));
    assert!((0..MAX_FILES).all(|n| read(n).is_ok()));
    assert_has(read(MAX_FILES).unwrap_err(), "512 files");
}
