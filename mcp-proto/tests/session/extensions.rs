//! What only a bare session shows of extensions. The service's tests have the rest.

use mcp_proto::extension::{Kind, Rule, Spec};

use crate::support::*;

const TAG: &str = "io.modelcontextprotocol/subscriptionId";

static ITEMS: Kind = Kind::by_uri("items");

static SPEC: Spec = Spec::new(
    "x.test/x",
    &[
        Rule::request("x/list").lists(&ITEMS),
        Rule::request("x/get").uses(&ITEMS),
        Rule::request("x/stream").streams(),
        Rule::notification("x/note").of_call(),
    ],
);

fn extended_server(revision: Revision) -> Raw<ServerSession> {
    let declared = everything().with_extension(SPEC.name(), JsonObject::new());
    raw_server_with(server().extension(&SPEC).capabilities(declared), revision)
}

/// Its server is written in PHP, whose empty object is a list.
fn extended_client() -> Raw<ClientSession> {
    let mut client = Raw::new(ClientSession::new(START, client().extension(&SPEC)));
    let probe = client.expect("server/discover");
    let declared = json!({ "capabilities": { "extensions": { SPEC.name(): [] } } });
    client.reply(&probe, merged(discovered(), declared));
    client.events().clear();
    client
}

fn note_for(request: &Value) -> Value {
    json!({ "_meta": { TAG: request["id"] } })
}

#[test]
fn a_request_must_name_its_item() {
    let refusal = extended_server(MODERN).rpc("x/get", json!({ "name": "a" }));
    assert_eq!(refusal["error"]["message"], "`x/get` needs `uri` to be a string");
}

#[test]
fn the_end_of_input_ends_a_stream_at_once() {
    cases([LEGACY, MODERN], |revision| {
        let mut server = extended_server(revision);
        server.request(7, "x/stream", json!({}));
        let call = server.event(pick::call).id();
        server.close(0);
        assert_has(&server.sent(), json!({ "id": 7, "result": { "_meta": { TAG: 7 } } }));
        assert_eq!(server.event(pick::ended(call)), EndReason::Closed);
        assert!(server.session.is_drained());
    });
}

#[test]
fn a_legacy_stream_does_not_outlive_its_response() {
    let mut server = extended_server(LEGACY);
    server.send_via(1, None, server.message(7, "x/stream", json!({})));
    let call = server.event(pick::call).id();
    server.close(1);
    assert_eq!(server.event(pick::ended(call)), EndReason::Cancelled);
}

#[test]
fn a_tag_is_always_that_of_this_connection() {
    let mut server = extended_server(LEGACY);
    let call = server.call(7, work());
    let foreign = Notification::raw("y/note", json!({ "_meta": { TAG: 1, "kept": true } }));
    server.session.relay(Some(call), &foreign).unwrap();
    assert_eq!(server.sent()["params"]["_meta"], json!({ "kept": true, TAG: 7 }));
    server.session.relay(None, &foreign).unwrap();
    assert_eq!(server.sent()["params"]["_meta"], json!({ "kept": true }));
    server.session.notify(Some(call), &Notification::raw("y/note", json!({}))).unwrap();
    assert_eq!(server.sent().get("params"), None);
    server.session.notify(Some(call), &Notification::raw("x/note", json!({}))).unwrap();
    assert_eq!(server.sent()["params"]["_meta"], json!({ "relatedRequestId": 7 }));
}

#[test]
fn a_stream_is_refused_in_a_batch() {
    let mut server = extended_server(Revision::V2025_03_26);
    server.write("[{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"x/stream\"}]\n");
    assert_eq!(server.sent()[0]["error"]["code"], -32600);
}

#[test]
fn a_stream_has_room_again_once_its_output_is_taken() {
    let mut server = extended_server(MODERN);
    server.request(7, "x/stream", json!({}));
    let call = server.event(pick::call).id();
    let note = Notification::raw("x/note", json!({ "text": "x".repeat(20_000) }));
    assert!(server.session.has_room(call));
    server.session.notify(Some(call), &note).unwrap();
    assert!(!server.session.has_room(call));
    server.sent();
    assert!(server.session.has_room(call));
}

#[test]
fn a_notification_for_a_call_that_has_ended_is_dropped() {
    let mut client = extended_client();
    let (call, request) = client.call(Request::raw("x/stream", json!({})));
    client.reply(&request, json!({}));
    client.done(call).unwrap();
    client.notify("x/note", note_for(&request));
    assert!(client.events().is_empty());
}

#[test]
fn a_stream_fails_before_it_would_skip_a_notification() {
    let mut client = extended_client();
    let (call, request) = client.call(Request::raw("x/stream", json!({})));
    let note = json!({ "jsonrpc": "2.0", "method": "x/note", "params": note_for(&request) });
    client.write(format!("{note}\n").repeat(17_000));
    assert!(client.done(call).unwrap_err().to_string().contains("no room for a notification"));
    client.expect("notifications/cancelled");
}

#[test]
fn an_item_without_its_name_costs_only_itself() {
    let mut client = extended_client();
    let (call, request) = client.call(Request::raw("x/list", json!({})));
    client.reply(&request, json!({ "items": [{ "uri": 1 }, { "uri": "a" }, 7] }));
    assert_eq!(value(client.done(call).unwrap().json())["items"], json!([{ "uri": "a" }]));
}
