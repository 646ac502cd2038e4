//! The envelope's scan against serde_json: on what is JSON, and on every field that it finds.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::runner::{Reached, check};
use super::{Frame, Message};
use crate::{
    ErrorCode, Limits, RequestId,
    rpc::{Body, Key},
};

#[path = "../../tests/properties/support/runner.rs"]
mod runner;

const MEMBERS: [Key; 9] = {
    use Key::*;
    [Name, Uri, Arguments, Task, TaskId, RequestState, InputResponses, ResultType, Meta]
};
const META_MEMBERS: [Key; 8] = {
    use Key::*;
    [
        ProgressToken,
        Revision,
        ClientCapabilities,
        ClientInfo,
        ServerInfo,
        LogLevel,
        SubscriptionId,
        RelatedTask,
    ]
};

#[test]
fn the_scan_agrees_with_serde_json() {
    let batch = vec(message(), 0..3).prop_map(|entries| format!("[{}]", entries.join(", ")));
    let texts = nearly(prop_oneof![5 => message(), 1 => batch]);
    let reached = check(1500, texts, |text, reached| {
        let frame = Message::parse(text.as_bytes(), &Limits::default()).frame;
        let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
        let refused =
            matches!(&frame, Frame::Invalid(it) if it.error.code == ErrorCode::PARSE_ERROR);
        assert_eq!(refused, !is_json, "{frame:?}");
        reached.note_if(refused, if text.starts_with('[') { "broken batch" } else { "broken" });
        // The grammar allows lone surrogates and numbers beyond `f64`, which a `Value` cannot hold.
        if let Ok(value) = serde_json::from_str(&text) {
            compare(&frame, &value, reached);
            let is_request = matches!(frame, Frame::Request { .. });
            reached.note_if(is_request && text.contains(r#""\u0069d""#), "escaped key");
            reached.note_if(is_request && text.matches(r#""params""#).count() > 1, "repeated key");
        }
    });
    reached.expect(["request", "notification", "result", "error", "batch", "invalid"]);
    reached.expect(["broken", "broken batch", "escaped key", "repeated key"]);
    reached.expect(MEMBERS.into_iter().chain(META_MEMBERS).map(Key::name));
}

/// What JSON-RPC makes of a message. Null stands for absence, except as a request's id.
fn kind_of(message: &Value) -> &'static str {
    let Value::Object(members) = message else {
        let is_batch = message.as_array().is_some_and(|entries| !entries.is_empty());
        return if is_batch { "batch" } else { "invalid" };
    };
    let (error, params) = (&message["error"], &message["params"]);
    match (&message["method"], members.get("id")) {
        _ if message["jsonrpc"] != "2.0" => "invalid",
        (Value::Null, _) if code_of(error).is_some() => "error",
        (Value::Null, _) if error.is_null() && message["result"].is_object() => "result",
        _ if !params.is_null() && !params.is_object() && *params != json!([]) => "invalid",
        (Value::String(_), None) => "notification",
        (Value::String(_), Some(Value::String(_) | Value::Number(_))) => "request",
        _ => "invalid",
    }
}

fn code_of(error: &Value) -> Option<i64> {
    error["code"].as_i64().or_else(|| error["code"].as_str()?.parse().ok())
}

fn compare(frame: &Frame, message: &Value, reached: &Reached) {
    let (kind, id) = match frame {
        Frame::Request { method, params, .. } | Frame::Notification { method, params } => {
            assert_eq!(message["method"], **method);
            compare_body(params, &message["params"], reached);
            match frame {
                Frame::Request { id, .. } => ("request", Some(id)),
                _ => ("notification", None),
            }
        }
        Frame::Response { id, result: Ok(result) } => {
            compare_body(result, &message["result"], reached);
            ("result", id.as_ref())
        }
        Frame::Response { id, result: Err(error) } => {
            let found = serde_json::to_value(error).unwrap();
            let given = &message["error"];
            assert_eq!((found["code"].as_i64(), &found["data"]), (code_of(given), &given["data"]));
            if given["message"].is_string() {
                assert_eq!(found["message"], given["message"]);
            }
            ("error", id.as_ref())
        }
        Frame::Batch(frames) => {
            let entries = message.as_array().unwrap();
            assert_eq!(frames.len(), entries.len());
            for (frame, entry) in frames.iter().zip(entries) {
                // A batch within a batch is as invalid as anything else that is not an object.
                compare(frame, if entry.is_array() { &Value::Null } else { entry }, reached);
            }
            ("batch", None)
        }
        Frame::Invalid(invalid) => ("invalid", invalid.id.as_ref()),
    };
    assert_eq!(kind, kind_of(message), "{frame:?}");
    compare_id(id, &message["id"]);
    reached.note(kind);
}

/// The id must go back as the value that came.
fn compare_id(found: Option<&RequestId>, id: &Value) {
    let found = found.map(|id| parse(&serde_json::to_string(id).unwrap()));
    // serde_json reads `-0` as a float, and we as the integer that it equals.
    if found != Some(0.into()) || id.as_f64() != Some(0.0) {
        assert_eq!(found.as_ref(), Some(id).filter(|id| id.is_string() || id.is_number()));
    }
}

fn compare_body(body: &Body, expected: &Value, reached: &Reached) {
    let members = expected.as_object().cloned().unwrap_or_default();
    assert!(!body.json().as_str().contains(['\r', '\n']));
    assert_eq!(parse(body.json().as_str()), Value::Object(members.clone()));
    for (name, value) in &members {
        assert_eq!(&parse(body.json().get(name).unwrap().as_str()), value);
    }

    // A body that the application gives is indexed by another route.
    for body in [body, &Body::new(body.json().clone())] {
        for (keys, within) in [(&MEMBERS[..], expected), (&META_MEMBERS, &expected["_meta"])] {
            for key in keys {
                let expected = within.get(key.name());
                assert_eq!(body.raw_or_null(*key).map(parse).as_ref(), expected, "{key:?}");
                assert_eq!(body.text(*key).as_deref(), expected.and_then(Value::as_str));
                reached.note_if(expected.is_some(), key.name());
            }
        }
    }
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

/// The text of a message, or of nearly one. Members come in any order, and some come twice.
fn message() -> impl Strategy<Value = String> {
    let mostly = |usual: BoxedStrategy<String>| prop_oneof![8 => usual, 1 => value()].boxed();
    let names = |keys: &[Key]| select(keys.iter().map(|key| key.name()).collect::<Vec<_>>());
    // Each name turns up at the wrong level too.
    let known = member(prop_oneof![names(&MEMBERS), names(&META_MEMBERS)], value()).boxed();
    let meta = member(Just("_meta"), mostly(object(vec(known.clone(), 0..4))));
    let body = mostly(object(vec(prop_oneof![2 => known, 1 => meta], 0..5)));
    let error = (value(), select(&["-32601", "1", "1.5", "\"1\""][..]))
        .prop_map(|(data, code)| format!(r#"{{"code":{code},"data":{data},"message":"a\n"}}"#));

    let envelope = [
        ("jsonrpc", 0.95, mostly(one_of(&[r#""2.0""#, r#""2\u002e0""#]))),
        ("id", 0.7, mostly(one_of(SCALARS))),
        ("method", 0.55, mostly(one_of(&[r#""ping""#, r#""tools\/call""#, r#""é""#]))),
        ("params", 0.6, body.clone()),
        ("result", 0.5, body),
        ("error", 0.25, mostly(error.boxed())),
        ("other", 0.2, value()),
    ];
    let envelope = envelope.map(|(name, odds, value)| {
        let member = member(Just(name), value).boxed();
        [option::weighted(odds, member.clone()), option::weighted(0.08, member)]
    });
    let members = envelope.prop_map(|all| all.into_iter().flatten().flatten().collect::<Vec<_>>());
    object(members.prop_shuffle())
}

#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "null", "true", "0", "-0", "7", "-12", "1.0", "1.50", "1E+2", "9223372036854775808",
    r#""""#, r#""7""#, r#""é😀""#, r#""\"}\\""#, r#""\ud83d\ude00\/""#, r#""longer than a word, ]""#,
];

fn value() -> BoxedStrategy<String> {
    let scalar = prop_oneof![60 => one_of(SCALARS), 1 => one_of(&["1e400", r#""\ud800""#])];
    let nested = scalar.prop_recursive(2, 4, 2, |inner| {
        let names = select(&["", "id", "name", "_meta", "progressToken"][..]);
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(" ,"))),
            object(vec(member(names, inner), 0..3)),
        ]
    });
    prop_oneof![3 => one_of(SCALARS), 1 => nested].boxed()
}

fn one_of(texts: &'static [&str]) -> BoxedStrategy<String> {
    select(texts).prop_map(String::from).boxed()
}

fn object(members: impl Strategy<Value = Vec<String>> + 'static) -> BoxedStrategy<String> {
    members.prop_map(|members| format!("{{{}}}", members.join(","))).boxed()
}

fn member(
    name: impl Strategy<Value = &'static str>,
    value: BoxedStrategy<String>,
) -> impl Strategy<Value = String> {
    let space = select(&["", "", "", " ", "\t", "\r\n"][..]);
    (name, prop::bool::weighted(0.2), space, value).prop_map(|(name, escape, space, value)| {
        let name = match name.bytes().next().filter(|_| escape) {
            Some(first) => format!("\\u{first:04x}{}", &name[1..]),
            None => name.to_owned(),
        };
        format!("{space}\"{name}\"{space}:{space}{value}{space}")
    })
}

/// Now and then drops, adds or replaces a piece of punctuation.
fn nearly(texts: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let new = option::of(select("{}[],:\"\\0-. \0".chars().collect::<Vec<_>>()));
    let edit = option::weighted(0.3, (any::<Index>(), 0..2_usize, new));
    (texts, edit).prop_map(|(text, edit)| {
        let mut characters = text.chars().collect::<Vec<_>>();
        if let Some((at, dropped, new)) = edit {
            let at = at.index(characters.len() + 1);
            characters.splice(at..characters.len().min(at + dropped), new);
        }
        characters.into_iter().collect()
    })
}
