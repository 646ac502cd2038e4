//! The stored format of a record.

use mcp_proto::store::*;

use crate::support::*;

/// What is in users' stores. Never edit it: a new layout needs a new `format`.
const FORMAT_1: &str = r#"{"format":1,"id":"000102030405060708090a0b0c0d0e0f","revision":4,
    "owner":"ada","protocol":"2026-07-28",
    "origin":{"method":"tools/call","target":"work","arguments":{"a":1}},"is_task":true,
    "questions":[
        {"key":"a","nonce":1,"state":"Closed"},
        {"key":"b","nonce":2,"state":{"Answered":{"Ok":{"roots":[]}}}},
        {"key":"c","nonce":2,"state":{"Answered":{"Err":{"code":-1,"message":"no"}}}},
        {"key":"d","nonce":18446744073709551615,"state":{"Open":{"method":"roots/list","params":{}}}}],
    "outcome":null,"message":"Half way",
    "created":1767225600000,"updated":1767225601000,"expires":1767229200000,"lease":1767225630000}"#;

#[test]
fn a_record_of_format_1_still_opens() {
    let outcomes = [
        (
            "null",
            json!({ "status": "input_required", "inputRequests": { "d": { "method": "roots/list" } } }),
        ),
        (
            r#"{"Result":{"result":{"a":1},"is_error":false}}"#,
            json!({ "status": "completed", "result": { "a": 1 } }),
        ),
        (
            r#"{"Error":{"code":7,"message":"no"}}"#,
            json!({ "status": "failed", "error": { "code": 7 } }),
        ),
        (r#""Cancelled""#, json!({ "status": "cancelled" })),
    ];
    cases(outcomes, |(outcome, expected)| {
        let stored = FORMAT_1.replace(r#""outcome":null"#, &format!(r#""outcome":{outcome}"#));
        let record = Record::from_bytes(stored.as_bytes()).unwrap();
        assert_eq!((record.revision(), record.expires_at()), (4, START.unix + secs(3600)));

        let mut server = raw_server_with(server().external_store(Some(secs(30))), MODERN);
        let declared =
            json!({ "roots": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
        server.envelope = modern_meta(MODERN.as_str(), declared);
        let id = json!({ "taskId": "000102030405060708090a0b0c0d0e0f" });
        server.send_via(0, Some("ada"), server.message(1, "tasks/get", id.clone()));
        let Some(StoreOp::Load { op, .. }) = server.session.poll_store() else { panic!("no load") };
        server.session.handle_store(START, StoreEvent::Loaded(op, vec![record]));
        let common =
            json!({ "statusMessage": "Half way", "lastUpdatedAt": "2026-01-01T00:00:01.000Z" });
        assert_has(&server.sent()["result"], merged(merged(id, common), expected));
    });
}

/// The same holds for these: a resumable task, and what its replica notes.
const FORMAT_2: &str = r#"{"format":2,"id":"000102030405060708090a0b0c0d0e0f","revision":7,
    "owner":"ada","protocol":"2026-07-28","origin":null,"is_task":true,
    "questions":[
        {"key":"a","nonce":1,"state":"TimedOut","fingerprint":1},
        {"key":"b","nonce":2,"state":{"Answered":{"Ok":{"roots":[]}}},"fingerprint":15296665571029317734}],
    "outcome":null,"message":null,
    "created":1767225600000,"updated":1767225600000,"expires":1767315600000,"ttl":3600000,
    "attended":1767225600000,"lease":null,"home":"0000000000000000000000000000000a","run":2,
    "resumption":{"tool":"work","request_id":1,"params":{"name":"work","arguments":{"a":1}},
        "capabilities":{"roots":{}},"client":{"name":"c","version":"1"},
        "steps":{"0 price":{"Ok":42}},"deaths":1}}"#;
const NOTES: [&str; 3] = [
    r#"{"Members":["0000000000000000000000000000000a"]}"#,
    r#"{"Lease":{"term":15000,"tools":["work"],"handovers":0}}"#,
    r#"{"Tasks":["000102030405060708090a0b0c0d0e0f"]}"#,
];

#[test]
fn a_record_of_format_2_resumes() {
    let record = Record::from_bytes(FORMAT_2.as_bytes()).unwrap();
    let mut server = raw_server_with(server().replica(record.home().unwrap()), MODERN);
    assert!(server.session.resume(START, record));
    let call = server.event(pick::call);
    assert_eq!(value(&call.arguments().unwrap()), json!({ "a": 1 }));
    let price = server.session.recall_step(call.id(), "0 price").unwrap();
    assert_eq!(value(&price), json!({ "Ok": 42 }));
    let ask = server.ask(call.id(), Question::Roots);
    assert_matches!(server.event(pick::answered(ask)), Ok(Answer::Roots(_)));
}

#[test]
fn a_note_opens_and_no_peer_can_reach_it() {
    cases(NOTES, |stored| {
        let note = serde_json::from_str::<Note>(stored).unwrap();
        let bytes = Record::of_note(Note::MEMBERS, 0, START.unix, note.clone()).to_bytes();
        let record = Record::from_bytes(&bytes).unwrap();
        assert_eq!(record.note(), Some(&note));

        let mut server = raw_server_with(server().external_store(None), MODERN);
        server.request(1, "tasks/cancel", json!({ "taskId": Note::MEMBERS }));
        let Some(StoreOp::Load { op, .. }) = server.session.poll_store() else { panic!("no load") };
        server.session.handle_store(START, StoreEvent::Loaded(op, vec![record]));
        assert_eq!(server.sent()["error"]["code"], -32602);
    });
}

#[test]
fn bytes_that_are_no_record_are_an_error() {
    let newer = FORMAT_1.replace(r#""format":1"#, r#""format":3"#);
    assert!(Record::from_bytes(newer.as_bytes()).unwrap_err().to_string().contains("format is 3"));
    assert!(Record::from_bytes(&FORMAT_1.as_bytes()[..100]).is_err());
}
