//! `SKILL.md` as people save it, and as a peer may send it.

use mcp_proto_extensions::skills::Document;
use serde_json::{Value, json};

use crate::{assert_has, document};

fn parse(text: impl AsRef<[u8]>) -> Result<Document, String> {
    Document::parse("a/SKILL.md", text.as_ref()).map_err(|error| error.to_string())
}

#[test]
fn line_ends_and_a_byte_order_mark_change_no_field() {
    let text = "---\nname: a\ndescription: |\n  One\n  ---\n  two\n---\nBody\n---\n";
    for saved in [
        text.into(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replacen("---\n", "--- \n", 1).replace("---\nBody", "---\t\nBody"),
    ] {
        let document = parse(&saved).unwrap();
        let fields = Value::from(document.front_matter().clone());
        assert_eq!(fields, json!({ "name": "a", "description": "One\n---\ntwo\n" }), "{saved:?}");
        assert!(document.body().starts_with("Body"), "{saved:?}");
        assert_eq!(document.text(), saved);
    }
    assert_eq!(parse("---\nname: a\n---").unwrap().body(), "");
}

#[test]
fn values_are_typed_by_the_core_schema() {
    for (yaml, value) in [
        ("yes", json!("yes")),
        ("True", json!(true)),
        ("~", json!(null)),
        ("1_000", json!("1_000")),
        ("0x1F", json!(31)),
        ("0o17", json!(15)),
        ("010", json!(10.0)),
        ("1.10", json!(1.1)),
        ("1.2.3", json!("1.2.3")),
        ("2025-01-31", json!("2025-01-31")),
        ("12:30", json!("12:30")),
        ("'1'", json!("1")),
        ("[&x a, *x]", json!(["a", "a"])),
        ("{<<: {b: c}}", json!({ "<<": { "b": "c" } })),
    ] {
        let document = parse(document("a", &format!("x: {yaml}\n"))).unwrap();
        assert_eq!(document.front_matter()["x"], value, "{yaml}");
    }
}

#[test]
fn a_broken_one_is_named_with_its_cause() {
    for (text, cause) in [
        (&b""[..], "the first line must be `---`"),
        (b"\n---\nname: a\n---\n", "the first line must be `---`"),
        (b"---\nname: a\n", "not closed"),
        (b"---\n---\n", "must be fields"),
        (b"---\n- a\n---\n", "must be fields"),
        (b"---\nname: a\ndescription: caf\xe9\n---\n", "line 3 is not UTF-8"),
        (b"---\nname: a\ndescription: Use when: asked\n---\n", "line 3"),
        (b"---\nname: a\ndescription: Use when: asked\n---\n", "needs quotes"),
        (b"---\nname:\xc2\xa0a\ndescription: b\n---\n", "no-break space"),
        // serde_json takes this key's value for the whole mapping, which must not hide the rest.
        (b"---\n$serde_json::private::RawValue: '{}'\nallowed-tools: Bash\n---\n", "YAML"),
        (b"---\nx:\n  $serde_json::private::RawValue: '{}'\n  y: z\n---\n", "YAML"),
        (b"---\nname: a\nname: b\n---\n", "duplicate"),
        (b"---\nname: a\n...\nname: b\n---\n", "YAML"),
        (b"---\nname: .inf\n---\n", "line 2"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with("\"a/SKILL.md\": "), "{error}");
        assert_has(error, cause);
    }
}

#[test]
fn depth_is_bounded() {
    let nested = |depth| format!("x: {}{}\n", "[".repeat(depth), "]".repeat(depth));
    parse(document("a", &nested(31))).unwrap();
    let through_aliases = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    for yaml in [
        nested(32),
        nested(30_000),
        format!("x:\n{}a\n", "- ".repeat(30_000)),
        format!("{}a\n", "? ".repeat(30_000)),
        format!("a0: &a0 []\n{}", String::from_iter(through_aliases)),
        "x: &x [*x]\n".into(),
    ] {
        assert_has(parse(document("a", &yaml)).unwrap_err(), "cannot be read as YAML");
    }
}

#[test]
fn size_is_bounded_with_aliases_expanded() {
    let nine = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    for yaml in [
        format!("a0: &a0 []\n{}", String::from_iter((1..10).map(nine))),
        format!("a0: &a0 {}\n{}", "x".repeat(20_000), nine(1)),
    ] {
        assert_has(parse(document("a", &yaml)).unwrap_err(), "cannot be read as YAML");
    }
    let long = format!("x: {}\n", "x".repeat(70_000));
    assert_has(parse(document("a", &long)).unwrap_err(), "more than 65536 bytes");
}
