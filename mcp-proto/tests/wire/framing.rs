//! Lines, batches and events at their edges.

use mcp_proto::{http::sse::Event, testing::*, *};
use serde_json::{Value, json};

/// What a server with a limit of 60 bytes replies to a line that comes in reads of `size`.
fn reply_to_long(line: &str, size: usize) -> Value {
    let mut limits = Limits::default();
    limits.max_message_size = 60;
    let mut server = ServerSession::new(server_config().limits(limits));
    format!("{line}\n").as_bytes().chunks(size).for_each(|read| server.handle_bytes(START, read));
    let mut output = Vec::new();
    server.poll_transmit(StreamId::MAIN, &mut output);
    serde_json::from_slice(&output).unwrap()
}

#[test]
fn the_reply_to_an_oversized_line_does_not_depend_on_its_reads() {
    let (before, after) = ("a".repeat(100), "b".repeat(1000));
    let line = json!({ "jsonrpc": "2.0", "method": "ping", "a": before, "id": 7, "b": after });
    assert_eq!(reply_to_long(&line.to_string(), 1), reply_to_long(&line.to_string(), 4096));
}

#[test]
fn a_byte_order_mark_does_not_hide_the_id_of_an_oversized_line() {
    let line = json!({ "jsonrpc": "2.0", "id": 7, "method": "ping", "a": "a".repeat(100) });
    assert_eq!(reply_to_long(&format!("\u{feff}{line}"), 4096)["id"], 7);
}

#[test]
fn no_entry_of_a_batch_is_run_unless_all_of_it_is_json() {
    let mut pair = Pair::new(client_config().revisions(Revision::V2025_03_26), server_config());
    pair.drive();
    let batch = concat!(r#"[{"jsonrpc":"2.0","id":7,"method":"ping"},{"a":tru}]"#, "\n");
    pair.server.handle_bytes(pair.now, batch.as_bytes());
    pair.drive();
    let reply = pair.server_sent.last().unwrap().parse::<Value>().unwrap();
    assert_eq!(reply["error"]["code"], -32700, "{reply}");
}

#[test]
fn crlf_in_an_events_data_is_one_line_break() {
    let (mut event, mut output) = (Event::default(), Vec::new());
    event.data = "a\r\nb".into();
    event.encode(&mut output);
    assert_eq!(output, b"data: a\ndata: b\n\n");
}
