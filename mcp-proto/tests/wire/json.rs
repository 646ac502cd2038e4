use mcp_proto::{testing::*, types::*, *};
use serde_json::{Value, json, value::RawValue};

fn text(text: &str) -> Json {
    text.parse().unwrap()
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn it_is_one_line_however_it_was_made() {
    let pretty = "\r\n {\r\n \"a\": [\n1,\n\"x\\ny\"\n]\n}\n";
    let raw = RawValue::from_string(pretty.into()).unwrap();
    let call = format!(r#"{{"name":"t","arguments":{pretty}}}"#);
    for json in [
        text(pretty),
        Json::new(&raw).unwrap(),
        serde_json::from_str(pretty).unwrap(),
        serde_json::from_str::<CallTool>(&call).unwrap().arguments.unwrap(),
    ] {
        assert!(json.as_str().starts_with('{') && !json.as_str().contains(['\n', '\r']), "{json}");
        assert_eq!(json.parse::<Value>().unwrap(), json!({ "a": [1, "x\ny"] }));
    }
}

#[test]
fn it_is_one_valid_value() {
    for invalid in ["", " ", "{", "{} {}", "[1,]", "nul", "\"a\nb\"", "NaN"] {
        assert!(invalid.parse::<Json>().is_err(), "{invalid:?}");
    }
}

#[test]
fn numbers_keep_their_digits() {
    let digits = "[1.10,123456789012345678901234567890,1e400]";
    assert_eq!(serde_json::to_string(&text(digits)).unwrap(), digits);
}

#[test]
fn depth_is_limited() {
    assert!(text(&nested(128)).parse::<Value>().is_ok());
    assert!(nested(129).parse::<Json>().is_err());
    assert!(nested(100_000).parse::<Json>().is_err());
    // A session may allow more than the default, and the parts of its messages are read this way.
    assert!(serde_json::from_str::<Json>(&nested(300)).unwrap().parse::<Value>().is_ok());
    assert!(serde_json::from_str::<Json>(&nested(100_000)).is_err());
}

/// serde_json reads the string under this key as JSON. We rely on it to refuse to do so twice.
#[test]
fn depth_cannot_hide_in_strings() {
    let wrap = |inner: String, _| {
        let escaped = inner.replace('\\', r"\u005c").replace('"', r"\u0022");
        let (open, close) = ("[".repeat(100), "]".repeat(100));
        format!(r#"{open}{{"$serde_json::private::RawValue":"{escaped}"}}{close}"#)
    };
    let deep = (0..200).fold("0".to_owned(), wrap);
    let params = format!(
        r#"{{"protocolVersion":"2025-11-25","capabilities":{{"x":{deep}}},"clientInfo":{{"name":"c"}}}}"#
    );
    let line = format!(r#"{{"jsonrpc":"2.0","method":"initialize","params":{params},"id":7}}"#);

    let (mut server, mut out) = (ServerSession::new(server_config()), Vec::new());
    server.handle_bytes(START, (line + "\n").as_bytes());
    server.poll_transmit(StreamId::MAIN, &mut out);
    let reply = serde_json::from_slice::<Value>(&out).unwrap();
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(7), &json!(-32602)), "{reply}");
}

#[test]
fn equality_is_of_values() {
    for (a, b, equal) in [
        (r#"{"a":1,"b":[2]}"#, r#"{ "b": [ 2 ], "a": 1 }"#, true),
        (r#""\u00e9\/""#, r#""é/""#, true),
        ("1.50", "15e-1", true),
        ("1e400", "1e400", true),
        ("1e400", "2e400", false),
        ("[1,2]", "[2,1]", false),
        (r#"{"a":null}"#, "{}", false),
        ("1", r#""1""#, false),
    ] {
        assert_eq!(text(a) == text(b), equal, "{a} and {b}");
    }
}

#[test]
fn members_are_found_as_serde_json_finds_them() {
    for (object, expected) in [
        (r#"{ "a" : [[[{"a":"]"}]]] , "b":2}"#, Some(r#"[[[{"a":"]"}]]]"#)),
        (r#"{"\u0061":null}"#, Some("null")),
        (r#"{"a":1,"a":2}"#, Some("2")),
        (r#"{"b":{"a":1}}"#, None),
        (r#"["a"]"#, None),
    ] {
        assert_eq!(text(object).get("a").as_ref().map(Json::as_str), expected, "{object}");
    }
    let inner = text(r#"{"é":0,"a":{"b":"c"}}"#).get("a").unwrap().get("b").unwrap();
    assert_eq!(inner.parse::<&str>().unwrap(), "c");
}
