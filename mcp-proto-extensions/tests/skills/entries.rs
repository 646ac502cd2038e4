//! Entries, as a client gets them.

use mcp_proto::Json;
use mcp_proto_extensions::skills::{Listing, MAX_BYTES, MAX_FILES, Skill};
use serde_json::{Value, json};

use crate::assert_has;

fn file(uri: &str) -> Value {
    json!({ "uri": uri, "digest": format!("sha256:{}", "a".repeat(64)), "size": 0 })
}

fn entry(root: &str) -> Value {
    let uri = format!("{root}/SKILL.md");
    json!({
        "uri": uri,
        "frontmatter": { "name": root.rsplit('/').next(), "description": "Does it" },
        "resources": [file(&uri), file(&format!("{root}/notes/a%20b.md"))],
    })
}

fn with(pointer: &str, value: Value) -> Result<Skill, String> {
    let mut entry = entry("skill://x/a");
    *entry.pointer_mut(pointer).unwrap() = value;
    Skill::parse(&entry.into()).map_err(|error| error.to_string())
}

#[test]
fn any_scheme_will_do_and_unknown_members_are_kept() {
    for (root, path) in [
        ("skill://a", "a"),
        ("github://me/my%20repo/a", "me/my repo/a"),
        ("file:///srv/a", "srv/a"),
    ] {
        let mut entry = entry(root);
        entry["_meta"] = json!({ "x": 1 });
        entry["frontmatter"]["metadata"] = json!({ "version": 1 });
        let skill = Skill::parse(&entry.clone().into()).unwrap();
        assert_eq!((skill.name(), skill.root(), skill.path()), ("a", root, path));
        assert_eq!(skill.files().unwrap()[1].path, "notes/a b.md");
        assert_eq!(json!(skill), entry);
    }
}

#[test]
fn an_invalid_one_is_refused_with_its_cause() {
    for (pointer, value, cause) in [
        ("", json!(7), "expected an entry"),
        ("", json!({ "uri": "skill://a/SKILL.md", "frontmatter": {} }), "`resources`"),
        ("/uri", json!("skill://x/a"), "ends in /SKILL.md"),
        ("/uri", json!("x/a/SKILL.md"), "a scheme"),
        ("/uri", json!("skill://x/../a/SKILL.md"), "plain path"),
        ("/uri", json!("skill://x?/a/SKILL.md"), "plain path"),
        ("/frontmatter/name", json!("b"), "that of its folder"),
        ("/frontmatter/name", json!("A"), "a-z and 0-9"),
        ("/frontmatter/name", json!("a--b"), "single hyphens"),
        ("/frontmatter/name", json!("a".repeat(65)), "up to 64"),
        ("/frontmatter/description", json!(""), "`description` is empty"),
        ("/resources", json!(null), "a list of files"),
        ("/resources", json!("static"), "a list of files"),
        ("/resources", json!([]), "do not include its SKILL.md"),
        ("/resources/1/uri", json!("skill://x/a/%53KILL.md"), "listed twice"),
        ("/resources/1/digest", json!("sha256:abc"), "no SHA-256 digest"),
        ("/resources/1/size", json!(-1), "a list of files"),
    ] {
        assert_has(with(pointer, value).unwrap_err(), cause);
    }
}

#[test]
fn no_file_is_outside_the_skill() {
    let (long, deep) = ("x".repeat(3000), "x/".repeat(100) + "x");
    let paths = ["../b", "%2e%2E/b", "b%2Fc", "..\\b", "b%00", "", "/b", "b/", "b?c", "%FF"];
    let inside = paths.into_iter().chain([&*long, &deep]).map(|it| format!("skill://x/a/{it}"));
    for uri in inside.chain(["skill://x/ab/c", "file:///etc/passwd"].map(String::from)) {
        assert_has(with("/resources/1/uri", json!(uri)).unwrap_err(), "no plain path");
    }
}

#[test]
fn the_limits_are_inclusive() {
    let files = |count| {
        let others = (1..count).map(|n| file(&format!("skill://x/a/{n}")));
        Value::from_iter(others.chain([file("skill://x/a/SKILL.md")]))
    };
    with("/resources", files(MAX_FILES)).unwrap();
    assert_has(with("/resources", files(MAX_FILES + 1)).unwrap_err(), "512 files");
    with("/resources/1/size", json!(MAX_BYTES)).unwrap();
    for size in [MAX_BYTES + 1, u64::MAX] {
        assert_has(with("/resources/1/size", json!(size)).unwrap_err(), "16 MiB");
    }
}

#[test]
fn a_fingerprint_follows_the_files_and_not_their_order() {
    let print = |pointer, value| with(pointer, value).unwrap().fingerprint();
    let files = entry("skill://x/a")["resources"].take();
    let usual = print("/resources", files.clone());
    assert_eq!(print("/resources", json!([files[1], files[0]])), usual);
    assert_eq!(print("/resources/1/digest", json!(format!("sha256:{}", "A".repeat(64)))), usual);
    assert_ne!(print("/resources/1/digest", json!(format!("sha256:{}", "b".repeat(64)))), usual);
    assert_ne!(print("/resources/1/uri", json!("skill://x/a/other")), usual);
    assert_ne!(print("/resources", json!([files[0]])), usual);
    assert_eq!(print("/resources", json!("dynamic")), None);
}

#[test]
fn a_bad_entry_costs_only_itself() {
    let mut rival = entry("skill://c");
    rival["resources"] = json!("dynamic");
    let [a, same_name, c] = ["skill://a", "skill://x/a", "skill://c"].map(entry);
    let entries = [a.clone(), json!({ "uri": "skill://b/SKILL.md" }), c, same_name, rival, a];
    let listing = Listing::new(&entries.map(Json::from));
    assert_eq!(Vec::from_iter(listing.skills.iter().map(Skill::path)), ["a", "x/a"]);
    let places = Vec::from_iter(listing.invalid.iter().map(|invalid| &*invalid.place));
    assert_eq!(places, ["skill://b/SKILL.md", "skill://c/SKILL.md"]);
}

#[test]
fn a_valid_entry_is_not_preferred_to_an_invalid_one_with_its_uri() {
    let (valid, invalid) = (entry("skill://a"), json!({ "uri": "skill://a/SKILL.md" }));
    for entries in [[valid.clone(), invalid.clone()], [invalid, valid]] {
        let listing = Listing::new(&entries.map(Json::from));
        assert!(listing.skills.is_empty());
        assert_has(&listing.invalid[1], "listed twice");
    }
}

#[test]
fn an_answer_must_be_the_skill_that_was_asked_for() {
    let entry = entry("skill://x%20y/a").into();
    Skill::parse_for("skill://x y/a/SKILL.md", &entry).unwrap();
    for asked in ["skill://a/SKILL.md", "other://x%20y/a/SKILL.md"] {
        assert_has(Skill::parse_for(asked, &entry).unwrap_err(), "another skill");
    }
}
