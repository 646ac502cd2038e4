//! Checking what was filled in.

use mcp_proto::{Field, Form, Format};
use serde_json::{Value, json};

use crate::decode;

#[track_caller]
fn assert_takes(field: Field, good: Value, bad: Value) {
    let form = Form::builder().required("field", field).build().unwrap();
    for value in good.as_array().unwrap() {
        assert_eq!(form.check(&json!({ "field": value })), Ok(()), "{value}");
    }
    for value in bad.as_array().unwrap().iter().chain([&json!(null), &json!({})]) {
        let error = form.check(&json!({ "field": value })).expect_err(&value.to_string());
        assert_eq!(error.field(), Some("field"));
    }
}

#[test]
fn nothing_is_coerced() {
    assert_takes(Field::boolean(), json!([true, false]), json!(["yes", "true", 1]));
    assert_takes(Field::string(), json!(["", "1"]), json!([1, true, ["a"]]));
    assert_takes(Field::number(), json!([1, -0.5]), json!(["1", true]));
    assert_takes(Field::integer(), json!([-1, 2.0, u64::MAX]), json!([1.5, "1", true]));
    assert_takes(Field::select([("1", "One")]), json!(["1"]), json!([1, "One", ["1"]]));
    assert_takes(Field::multi_select(["1"]), json!([[], ["1"]]), json!(["1", [1], ["2"], [["1"]]]));
}

#[test]
fn bounds_hold() {
    let field = |schema| decode::<Field>(&schema).unwrap();
    let big = 1_u64 << 53;
    assert_takes(Field::number().minimum(0.5).maximum(2), json!([0.5, 2]), json!([0, 2.1]));
    assert_takes(Field::integer().maximum(big), json!([big]), json!([big + 1]));
    assert_takes(Field::integer().maximum(big as f64), json!([big]), json!([big + 1]));
    assert_takes(
        field(json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 })),
        json!([0.5]),
        json!([0, 1.0]),
    );
    assert_takes(Field::string().pattern("^.$"), json!(["é"]), json!(["\n", "\r"]));
    assert_takes(Field::string().min_length(2).max_length(2), json!(["é😀"]), json!(["😀", "abc"]));
    assert_takes(
        Field::string().pattern(r"\d$").default("1"),
        json!(["a1", "1"]),
        json!(["1a", "1\n", "٣"]),
    );
    assert_takes(
        Field::multi_select(["a", "b", "c"]).min_items(1).max_items(2),
        json!([["a"], ["c", "a"]]),
        json!([[], ["a", "b", "c"]]),
    );
    assert_takes(
        field(json!({ "type": "array", "items": { "enum": ["a", "b"] }, "uniqueItems": true })),
        json!([["a", "b"]]),
        json!([["a", "a"]]),
    );
}

#[test]
fn formats_hold() {
    let of = |format| Field::string().format(format);
    assert_takes(
        of(Format::Email),
        json!(["ada@example.com", "a.b+c'd@x--y.example", "root@localhost"]),
        json!([
            "",
            "ada",
            "@b.c",
            "a@",
            "a b@c.d",
            "a..b@c.d",
            "a@-b.c",
            "a@b.c\n",
            "a".repeat(300) + "@b.c"
        ]),
    );
    assert_takes(
        of(Format::Uri),
        json!(["https://example.com/a?b#c", "urn:a:b", "file:///a%20b"]),
        json!(["", "/a", "example.com", "https://a b", "https://a/%zz"]),
    );
    assert_takes(
        of(Format::Date),
        json!(["2024-02-29", "0000-01-01", "9999-12-31"]),
        json!(["2025-02-29", "2025-13-01", "20250101", "2025-1-1", "2025-01-01T00:00:00Z"]),
    );
    assert_takes(
        of(Format::DateTime),
        json!([
            "2026-07-28T09:30:00Z",
            "2026-07-28t09:30:00.123456789012-07:00",
            "2016-12-31T23:59:60z",
            "2016-12-31T15:59:60-08:00",
            "9999-12-31T23:59:59Z",
        ]),
        json!([
            "2026-07-28",
            "2026-07-28T09:30:00",
            "2026-07-28T09:30Z",
            "2016-12-31T00:00:60Z",
            "2016-12-31T23:59:60+01:00",
            "2026-07-28T24:00:00Z",
            "2026-02-30T09:30:00Z",
            "2026-07-28T09:30:00+25:00",
            "2026-07-28T09:30:00Z[UTC]",
        ]),
    );
}

#[test]
fn the_whole_answer_is_checked() {
    let open = Form::builder().required("a", Field::boolean()).optional("b", Field::boolean());
    let open = open.build().unwrap();
    let mut closed = json!(open);
    closed["additionalProperties"] = false.into();
    let closed = Form::from_schema(&closed).unwrap();
    for (form, content, expected) in [
        (&open, json!({ "a": true }), Ok(())),
        (&open, json!({ "a": true, "c": 1 }), Ok(())),
        (&closed, json!({ "a": true, "c": 1 }), Err(r#"form field "c" is not in the form"#)),
        (&open, json!({ "b": true }), Err(r#"form field "a" is required"#)),
        (&open, json!({ "a": true, "b": 0 }), Err(r#"form field "b" must be true or false"#)),
        (&open, json!([true]), Err("the content must be an object")),
    ] {
        let checked = form.check(&content).map_err(|error| error.to_string());
        assert_eq!(checked, expected.map_err(str::to_owned));
    }
}
