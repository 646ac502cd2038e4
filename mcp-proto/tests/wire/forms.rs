//! Making forms: by hand, and from the schemas that libraries write.

#![expect(dead_code, reason = "these types are here for their schemas")]

use std::collections::{BTreeMap, BTreeSet};

use mcp_proto::{Field, FieldKind, Form, FormError, Format};
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use crate::decode;

#[derive(JsonSchema)]
enum Plain {
    A,
    B,
}

#[derive(JsonSchema)]
enum Documented {
    /// First
    A,
    /// Second
    B,
}

#[derive(JsonSchema)]
enum PartlyDocumented {
    A,
    /// Second
    B,
}

#[derive(JsonSchema)]
#[schemars(rename = "Größe / size")]
enum OddlyNamed {
    A,
    B,
}

#[derive(JsonSchema)]
enum WithData {
    A,
    B(u8),
}

#[derive(JsonSchema)]
struct Recursive {
    next: Option<Box<Recursive>>,
}

#[derive(JsonSchema)]
struct One<T> {
    field: T,
}

fn derived<T: JsonSchema>() -> Result<Form, FormError> {
    Form::from_schema(schema_for!(T).as_value())
}

/// A schema with one required field, and the definition that pydantic writes for an enum.
fn around(field: &Value) -> Value {
    let size = json!({ "enum": ["s", "l"], "title": "Size", "type": "string" });
    json!({ "$defs": { "Size": size }, "properties": { "field": field }, "required": ["field"], "type": "object" })
}

#[track_caller]
fn assert_lowered(form: Result<Form, FormError>, expected: &Value, required: bool) {
    let form = form.unwrap_or_else(|error| panic!("{expected}: {error}"));
    assert_eq!(&form.as_schema()["properties"]["field"], expected);
    assert_eq!(form.is_required("field"), required, "{expected}");
    assert!(!form.as_schema().contains_key("$defs"));
    // A server reads its own form back from the wire to check the answer.
    assert_eq!(decode::<Form>(&json!(form)).unwrap(), form);
}

#[test]
fn the_builder_writes_each_kind_of_field() {
    let titled = json!([{ "const": "a", "title": "A" }]);
    for (field, kind, expected) in [
        (
            Field::string()
                .title("T")
                .description("D")
                .min_length(1)
                .max_length(9)
                .pattern("@")
                .format(Format::Email),
            FieldKind::String,
            json!({
                "type": "string", "title": "T", "description": "D",
                "minLength": 1, "maxLength": 9, "pattern": "@", "format": "email",
            }),
        ),
        (
            Field::number().minimum(0.5),
            FieldKind::Number,
            json!({ "type": "number", "minimum": 0.5 }),
        ),
        (
            Field::integer().maximum(3),
            FieldKind::Integer,
            json!({ "type": "integer", "maximum": 3 }),
        ),
        (
            Field::boolean().default(true),
            FieldKind::Boolean,
            json!({ "type": "boolean", "default": true }),
        ),
        (Field::select(["a"]), FieldKind::Select, json!({ "type": "string", "enum": ["a"] })),
        (
            Field::select([("a", "A")]),
            FieldKind::Select,
            json!({ "type": "string", "oneOf": titled }),
        ),
        (
            Field::multi_select(["a"]).min_items(1),
            FieldKind::MultiSelect,
            json!({ "type": "array", "items": { "type": "string", "enum": ["a"] }, "minItems": 1 }),
        ),
        (
            Field::multi_select([("a", "A")]).max_items(1),
            FieldKind::MultiSelect,
            json!({ "type": "array", "items": { "anyOf": titled }, "maxItems": 1 }),
        ),
    ] {
        assert_eq!(field.kind(), kind);
        assert_lowered(Form::builder().required("field", field).build(), &expected, true);
    }
}

#[test]
fn fields_keep_their_order_and_the_last_of_a_name_counts() {
    let form = Form::builder()
        .required("z", Field::string())
        .required("a", Field::string())
        .required("m", Field::string())
        .optional("z", Field::boolean())
        .required("a", Field::integer())
        .build()
        .unwrap();
    let fields = form.fields().map(|(name, field)| (name, field.kind())).collect::<Vec<_>>();
    assert_eq!(
        fields,
        [("z", FieldKind::Boolean), ("a", FieldKind::Integer), ("m", FieldKind::String)]
    );
    assert_eq!(form.as_schema()["required"], json!(["m", "a"]));
}

#[test]
fn the_builder_refuses_what_no_answer_could_be_held_to() {
    for field in [
        Field::string().pattern("("),
        Field::string().pattern("^a$").default("b"),
        Field::integer().default("2"),
        Field::integer().minimum(3).default(2),
        Field::number().maximum("9"),
        Field::select(["a"]).default("b"),
        Field::select([""; 0]),
        Field::multi_select([""; 0]),
    ] {
        let error = Form::builder().optional("field", field.clone()).build().err();
        assert_eq!(error.as_ref().and_then(FormError::field), Some("field"), "{field:?}");
    }
}

#[test]
fn rust_types_are_lowered() {
    fn check<T: JsonSchema>(expected: Value) {
        assert_lowered(derived::<One<T>>(), &expected, true);
        assert_lowered(derived::<One<Option<T>>>(), &expected, false);
    }
    let plain = json!({ "type": "string", "enum": ["A", "B"] });
    let titled = |a| json!([{ "const": "A", "title": a }, { "const": "B", "title": "Second" }]);

    check::<String>(json!({ "type": "string" }));
    check::<char>(json!({ "type": "string", "minLength": 1, "maxLength": 1 }));
    check::<bool>(json!({ "type": "boolean" }));
    check::<f64>(json!({ "type": "number" }));
    check::<u8>(json!({ "type": "integer", "minimum": 0, "maximum": 255 }));
    check::<u32>(json!({ "type": "integer", "minimum": 0 }));
    check::<Plain>(plain.clone());
    check::<OddlyNamed>(plain.clone());
    check::<Documented>(json!({ "type": "string", "oneOf": titled("First") }));
    check::<PartlyDocumented>(json!({ "type": "string", "oneOf": titled("A") }));
    check::<Vec<Plain>>(json!({ "type": "array", "items": plain }));
    check::<BTreeSet<Plain>>(json!({ "type": "array", "items": plain, "uniqueItems": true }));
    check::<Vec<Documented>>(json!({ "type": "array", "items": { "anyOf": titled("First") } }));
}

#[test]
fn a_rust_fields_attributes_are_kept() {
    #[derive(JsonSchema)]
    struct Booking {
        /// # Seats
        /// How many.
        #[schemars(range(min = 1, max = 8), default = "two")]
        field: u32,
    }
    fn two() -> u32 {
        2
    }
    let expected = json!({
        "title": "Seats", "description": "How many.",
        "type": "integer", "minimum": 1, "maximum": 8, "default": 2,
    });
    assert_lowered(derived::<Booking>(), &expected, false);
}

#[test]
fn other_rust_types_are_refused_by_name() {
    for (form, field, reason) in [
        (derived::<One<Vec<String>>>(), Some("field"), "is a list"),
        (derived::<One<Vec<Vec<Plain>>>>(), Some("field"), "is a list"),
        (derived::<One<Vec<One<u8>>>>(), Some("field"), "is a list"),
        (derived::<One<(Plain, Plain)>>(), Some("field"), "is a list"),
        (derived::<One<BTreeMap<String, u8>>>(), Some("field"), "is a map"),
        (derived::<One<Option<One<u8>>>>(), Some("field"), "nested"),
        (derived::<One<WithData>>(), Some("field"), "alternatives"),
        (derived::<One<Value>>(), Some("field"), "no type"),
        (derived::<Recursive>(), Some("next"), "nested"),
        (derived::<String>(), None, "plain object"),
        (derived::<WithData>(), None, "plain object"),
        (derived::<BTreeMap<String, u8>>(), None, "is a map"),
        (derived::<BTreeMap<String, Value>>(), None, "is a map"),
        (derived::<BTreeMap<u8, u8>>(), None, "is a map"),
    ] {
        let error = form.expect_err(reason);
        assert_eq!(error.field(), field, "{error}");
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn what_pydantic_and_zod_write_is_lowered() {
    let (size, none) = (json!({ "$ref": "#/$defs/Size" }), json!({ "type": "null" }));
    let lowered = json!({ "enum": ["s", "l"], "title": "Size", "type": "string" });
    let only_x = json!({ "type": "string", "enum": ["x"] });
    for (field, expected, required) in [
        // pydantic
        (
            json!({ "anyOf": [{ "type": "integer" }, none], "title": "N" }),
            json!({ "type": "integer", "title": "N" }),
            false,
        ),
        (json!({ "anyOf": [size, none], "default": null }), lowered.clone(), false),
        (json!({ "allOf": [size] }), lowered.clone(), true),
        (
            json!({ "$ref": "#/$defs/Size", "default": "s", "title": "Cup" }),
            json!({ "enum": ["s", "l"], "type": "string", "default": "s", "title": "Cup" }),
            true,
        ),
        (json!({ "const": "x", "type": "string" }), only_x.clone(), true),
        (json!({ "const": "x", "enum": ["x"], "type": "string" }), only_x.clone(), true),
        (json!({ "default": null, "enum": ["x", null] }), only_x.clone(), false),
        (
            json!({ "items": { "anyOf": [size, none] }, "type": "array" }),
            json!({ "items": lowered, "type": "array" }),
            true,
        ),
        (
            json!({ "items": { "enum": ["x", null] }, "type": "array" }),
            json!({ "items": only_x, "type": "array" }),
            true,
        ),
        // zod
        (json!({ "type": ["string", "null"] }), json!({ "type": "string" }), false),
        (
            json!({ "type": "string", "format": "uuid", "pattern": "-" }),
            json!({ "type": "string", "pattern": "-" }),
            true,
        ),
        (json!({ "anyOf": [{ "type": "string", "const": "x" }, none] }), only_x.clone(), false),
        (
            json!({ "anyOf": [{ "type": "string", "const": "x", "description": "Ex" }, { "type": "string", "const": "y" }] }),
            json!({ "type": "string", "oneOf": [{ "const": "x", "title": "Ex" }, { "const": "y", "title": "y" }] }),
            true,
        ),
    ] {
        assert_lowered(Form::from_schema(&around(&field)), &expected, required);
    }
}

#[test]
fn what_is_not_flat_is_refused_from_anyone() {
    let list = |items| json!({ "type": "array", "items": items });
    for field in [
        json!({ "anyOf": [{ "type": "integer" }, { "type": "string" }] }),
        json!({ "type": ["integer", "string"] }),
        json!({ "type": "object", "additionalProperties": true }),
        json!({ "type": "object", "items": { "enum": ["a"] } }),
        json!({ "$ref": "#" }),
        json!({ "$ref": "#/properties/field" }),
        json!({ "$ref": "#/$defs/Missing" }),
        json!({ "$ref": "other.json#/$defs/Size" }),
        json!({ "type": "array" }),
        list(list(json!({ "type": "string", "enum": ["a"] }))),
        list(json!({ "type": "integer", "enum": [1] })),
        json!(true),
    ] {
        let schema = around(&field);
        let error = Form::from_schema(&schema).err();
        assert_eq!(error.as_ref().and_then(FormError::field), Some("field"), "{field}");
        assert!(decode::<Form>(&schema).is_err(), "{field}");
    }
    for schema in [
        json!([]),
        json!({ "type": "object", "properties": [] }),
        json!({ "type": "object", "properties": {}, "required": "a" }),
        json!({ "type": "object", "properties": {}, "required": [1] }),
        json!({ "type": "object", "properties": {}, "required": ["a"] }),
        json!({ "type": "object", "propertyNames": { "type": "string" }, "additionalProperties": {} }),
    ] {
        assert!(
            Form::from_schema(&schema).is_err() && decode::<Form>(&schema).is_err(),
            "{schema}"
        );
    }
}

#[test]
fn a_constraint_that_we_cannot_check_is_taken_only_from_a_peer() {
    let fields = [
        json!({ "type": "string", "pattern": "^(?!a)" }),
        json!({ "type": "string", "allOf": [{ "pattern": "a" }, { "pattern": "b" }] }),
        json!({ "type": "number", "multipleOf": 5 }),
        json!({ "type": "boolean", "const": true }),
        json!({ "type": "integer", "enum": [1, 2] }),
    ];
    for schema in fields
        .iter()
        .map(around)
        .chain([json!({ "type": "object", "properties": {}, "minProperties": 1 })])
    {
        assert!(Form::from_schema(&schema).is_err(), "{schema}");
        assert!(decode::<Form>(&schema).is_ok(), "{schema}");
    }
}

#[test]
fn choices_read_the_same_in_every_spelling() {
    let titled = json!([{ "const": "a", "title": "A" }]);
    for field in [
        json!({ "type": "string", "enum": ["a"], "enumNames": ["A"] }),
        json!({ "type": "string", "oneOf": titled }),
        json!({ "type": "string", "anyOf": titled }),
        json!({ "type": "string", "enum": ["a"], "oneOf": titled }),
        json!({ "type": "array", "items": { "anyOf": titled } }),
        json!({ "type": "array", "items": { "oneOf": titled } }),
    ] {
        assert_eq!(decode::<Field>(&field).unwrap().choices(), [("a", "A").into()], "{field}");
    }
}

#[test]
fn a_choice_must_keep_its_fields_other_rules() {
    let form = Form::builder().required("a", Field::select(["x", "yy"]).min_length(2)).build();
    let expected = r#"form field "a" offers "x", which must have a length of at least 2"#;
    assert_eq!(form.unwrap_err().to_string(), expected);
    for items in [json!({ "enum": ["x"], "pattern": "y" }), json!({ "enum": ["x"], "not": {} })] {
        assert!(Form::from_schema(&around(&json!({ "type": "array", "items": items }))).is_err());
    }
}

#[test]
fn a_repeated_choice_is_offered_once() {
    let field = Field::select([("a", "First"), ("a", "Second")]);
    assert_eq!(field.as_schema()["oneOf"], json!([{ "const": "a", "title": "First" }]));
}

#[test]
fn a_rule_for_the_whole_answer_is_never_ignored() {
    for schema in [json!({ "unevaluatedProperties": false }), json!({ "enum": [{}] })] {
        assert!(Form::from_schema(&schema).is_err(), "{schema}");
    }
}

#[test]
fn a_user_interface_can_read_a_form() {
    let age = Field::integer().title("Age").description("In years").minimum(1);
    let form =
        Form::builder().required("age", age).optional("name", Field::string()).build().unwrap();
    assert_eq!(["age", "name"].map(|name| form.is_required(name)), [true, false]);
    let (_, age) = form.fields().next().unwrap();
    assert_eq!(age.label(), Some("Age"));
    assert_eq!((age.help(), &age.as_schema()["minimum"]), (Some("In years"), &json!(1)));
}

#[test]
fn a_leap_second_ends_a_day_in_utc() {
    let field = Field::string().format(Format::DateTime);
    let table = [
        ("23:59:60Z", true),
        ("22:29:60-01:30", true),
        ("01:29:60+01:30", true),
        ("23:59:60+01:00", false),
        ("23:58:60Z", false),
    ];
    for (time, exists) in table {
        assert_eq!(field.check(&json!(format!("2016-12-31T{time}"))).is_ok(), exists, "{time}");
    }
}

#[test]
fn a_pattern_has_at_most_64_groups() {
    let form = |groups| {
        Form::builder().required("a", Field::string().pattern(&"(a)".repeat(groups))).build()
    };
    assert!(form(64).is_ok() && form(65).is_err());
}
