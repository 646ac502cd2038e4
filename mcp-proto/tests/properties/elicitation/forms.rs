//! Forms, each with answers that fit it or nearly do.

use proptest::strategy::Union;

use crate::support::*;

const NAMES: [&str; 3] = ["a", "b", "é\""];
const CHOICES: &[&str] = &["a", "b", "ab", "", "1", "a@b.c"];
const PATTERNS: &[&str] =
    &["^a", "b$", "^[a-z]*$", r"\d", r"^\w+$", r"^\S*$", r"\s", "^.$", "^.{2,3}$", "a|é", "[^a]"];

/// A form that we would send.
pub(crate) fn form() -> impl Strategy<Value = Form> {
    form_and_answers(0).prop_map(|(form, _)| form)
}

pub(super) fn form_and_answers(answers: usize) -> impl Strategy<Value = (Form, Vec<Value>)> {
    let fields = vec((field(answers), any::<bool>()), 0..=NAMES.len());
    let others = prop_oneof![
        12 => Just(json!({})),
        3 => Just(json!({ "additionalProperties": false })),
        1 => Just(json!({ "additionalProperties": true })),
        1 => Just(json!({ "unevaluatedProperties": false })),
        1 => select(vec![json!({ "maxProperties": 1 }), json!({ "enum": [{}] })]),
    ];
    let strays = vec(option::weighted(0.15, stray()), answers);
    (fields, others, strays).prop_filter_map("not a form", |(fields, mut schema, strays)| {
        let answer = |stray: Option<Value>| stray.map_or(json!({}), |it| json!({ "stray": it }));
        let mut answers = strays.into_iter().map(answer).collect::<Vec<_>>();
        let mut required = Vec::new();
        for (name, ((field, values), is_required)) in NAMES.into_iter().zip(fields) {
            schema["properties"][name] = field;
            required.extend(is_required.then_some(name));
            for (answer, value) in answers.iter_mut().zip(values) {
                answer.as_object_mut()?.extend(value.map(|value| (name.to_owned(), value)));
            }
        }
        (schema["type"], schema["required"]) = ("object".into(), required.into());
        Some((Form::from_schema(&schema).ok()?, answers))
    })
}

/// A field's schema, and what each answer has for it.
pub(super) fn field(answers: usize) -> impl Strategy<Value = (Value, Vec<Option<Value>>)> {
    let kind = move |schema: BoxedStrategy<Value>, fitting: BoxedStrategy<Value>| {
        let value = option::weighted(0.9, prop_oneof![9 => fitting.clone(), 1 => stray()]);
        (with(schema, [("default", 0.2, fitting)]), vec(value, answers))
    };
    let format = |name: &str, texts: BoxedStrategy<String>| {
        let schema = Just(json!({ "type": "string", "format": name })).boxed();
        kind(schema, nearly(texts).prop_map_into().boxed())
    };
    let typed = |name: &str| Just(json!({ "type": name })).boxed();
    let range = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
    let range = || range.map(|keyword| (keyword, 0.25, number()));
    let list = choices("anyOf").prop_map(|items| json!({ "type": "array", "items": items }));
    let counts = [
        ("minItems", 0.3, small()),
        ("maxItems", 0.3, small()),
        ("uniqueItems", 0.4, any::<bool>().prop_map_into().boxed()),
    ];
    Union::new([
        kind(with_text_rules(typed("string"), 0.4), text().prop_map_into().boxed()),
        kind(with(typed("number"), range()), number()),
        kind(with(typed("integer"), range()), number()),
        kind(typed("boolean"), any::<bool>().prop_map_into().boxed()),
        kind(choices("oneOf"), one_of(CHOICES)),
        kind(with(list.boxed(), counts), vec(select(CHOICES), 0..4).prop_map_into().boxed()),
        format("email", email()),
        format("uri", uri()),
        format("date", date()),
        format("date-time", date_time()),
    ])
}

/// An enum in each spelling that the specification has. A choice may be repeated.
fn choices(titled_key: &'static str) -> BoxedStrategy<Value> {
    let spelt = (vec(select(CHOICES), 1..6), 0..3).prop_map(move |(values, spelling)| {
        let titled = values.iter().map(|value| json!({ "const": value, "title": "Title" }));
        match spelling {
            0 => json!({ "type": "string", "enum": values }),
            1 => json!({ "type": "string", "enum": values, "enumNames": values }),
            _ => json!({ "type": "string", titled_key: titled.collect::<Value>() }),
        }
    });
    let rare = [("format", 0.05, one_of(&["email"])), ("not", 0.05, Just(json!({})).boxed())];
    with(with_text_rules(spelt.boxed(), 0.1), rare)
}

fn with_text_rules(schema: BoxedStrategy<Value>, odds: f64) -> BoxedStrategy<Value> {
    let pattern = ("pattern", odds, one_of(PATTERNS));
    with(schema, [("minLength", odds, small()), ("maxLength", odds, small()), pattern])
}

/// Adds each keyword with its odds.
fn with(
    schema: BoxedStrategy<Value>,
    keywords: impl IntoIterator<Item = (&'static str, f64, BoxedStrategy<Value>)>,
) -> BoxedStrategy<Value> {
    let keywords = keywords
        .into_iter()
        .map(|(keyword, odds, value)| option::weighted(odds, (Just(keyword.to_owned()), value)));
    let add = |(mut schema, keywords): (Value, Vec<Option<(String, Value)>>)| {
        schema.as_object_mut().unwrap().extend(keywords.into_iter().flatten());
        schema
    };
    (schema, keywords.collect::<Vec<_>>()).prop_map(add).boxed()
}

fn one_of(texts: &'static [&str]) -> BoxedStrategy<Value> {
    select(texts).prop_map_into().boxed()
}

fn small() -> BoxedStrategy<Value> {
    (0..4).prop_map_into().boxed()
}

/// Numbers that are close together: around zero, and where `f64` stops telling integers apart.
fn number() -> BoxedStrategy<Value> {
    let near = |edge: i64| {
        let both =
            move |(by, float)| if float { json!((edge + by) as f64) } else { json!(edge + by) };
        (-1..=1_i64, any::<bool>()).prop_map(both)
    };
    let extremes = vec![json!(u64::MAX), json!(u64::MAX as f64), json!(i64::MIN), json!(1e300)];
    prop_oneof![
        3 => near(0),
        2 => (-4..4).prop_map(|halves| json!(f64::from(halves) / 2.0)),
        4 => near(1 << 53),
        1 => select(extremes),
    ]
    .boxed()
}

/// What a careless client might put in any field.
fn stray() -> impl Strategy<Value = Value> {
    let values = json!([null, true, "true", "1", 1, 0.5, [], ["a"], [1], [["a"]], {}, { "a": 1 }]);
    select(values.as_array().unwrap().clone())
}

fn email() -> BoxedStrategy<String> {
    let long = |length| &*"a".repeat(length).leak();
    joined([
        vec!["a", "a.b", "a+b'c", "_", "a..b", "\"a b\"", long(64), long(65)],
        vec!["@"],
        vec!["b", "b.c", "b.c", "b-c.d", "1.2", "b-.c", "[127.0.0.1]", long(63), long(64)],
    ])
}

fn uri() -> BoxedStrategy<String> {
    joined([
        vec!["https://", "a+b:", "urn:", "file:///", "//", "1:"],
        vec!["a.b", "u:p@a:80", "[::1]", "[::g]", "a:b", ""],
        vec!["", "/a%20b", "/%2", "?a=b#c", "#a#b", "/é"],
    ])
}

fn date() -> BoxedStrategy<String> {
    joined([
        vec!["2024-", "2025-", "1900-", "2000-", "0000-", "9999-"],
        vec!["01-", "02-", "02-", "04-", "12-", "13-"],
        vec!["01", "28", "28", "29", "30", "31", "00"],
    ])
}

fn date_time() -> BoxedStrategy<String> {
    joined([
        vec!["2016-12-31", "2016-12-31", "2024-02-29", "2025-02-29"],
        vec!["T", "T", "T", "t", " "],
        vec!["00:00", "15:59", "23:59", "00:29", "24:00"],
        vec![":00", ":59.123456789012", ":60", ":60.5", ":61"],
        vec!["Z", "z", "-08:00", "+00:30", "+23:59", "+24:00", ""],
    ])
}

fn joined<const N: usize>(parts: [Vec<&'static str>; N]) -> BoxedStrategy<String> {
    parts.map(select).prop_map(|parts| parts.concat()).boxed()
}

/// Now and then drops, adds or replaces a character.
fn nearly(texts: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let new = option::of(select(&['0', '9', 'a', '-', '+', '.', ':', '@', ' ', '\n', '٣'][..]));
    let edit = option::weighted(0.25, (any::<prop::sample::Index>(), 0..2_usize, new));
    (texts, edit).prop_map(|(text, edit)| {
        let mut characters = text.chars().collect::<Vec<_>>();
        if let Some((at, dropped, new)) = edit {
            let at = at.index(characters.len() + 1);
            characters.splice(at..characters.len().min(at + dropped), new);
        }
        characters.into_iter().collect()
    })
}
