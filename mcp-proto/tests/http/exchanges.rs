//! A server session's streams as responses.

use std::time::Duration;

use mcp_proto::http::{Exchange, Exchanges, Head, StreamOptions, sse::Decoder};

use crate::{script::rpc, support::*};

const PROGRESS: &str = "notifications/progress";

struct Served {
    server: Raw<ServerSession>,
    exchanges: Exchanges,
}

impl Served {
    fn new(revision: Revision) -> Self {
        Self::with(revision, |_| {})
    }

    fn with(revision: Revision, edit: impl FnOnce(&mut StreamOptions)) -> Self {
        let mut options = StreamOptions::default();
        edit(&mut options);
        Self { server: raw_server(revision), exchanges: Exchanges::new(options) }
    }

    fn post(&mut self, body: impl AsRef<[u8]>) -> Exchange {
        let message = Message::parse(body.as_ref(), &Limits::default());
        self.exchanges.post(&mut self.server.session, START, message).unwrap()
    }

    fn request(&mut self, id: usize, method: &str, params: Value) -> Exchange {
        self.post(rpc(self.server.message(id, method, params)).to_string())
    }

    /// A call that asks for progress.
    fn call(&mut self, id: usize) -> (Exchange, Call) {
        let mut message = rpc(self.server.message(id, "tools/call", work()));
        message["params"]["_meta"]["progressToken"] = id.into();
        (self.post(message.to_string()), self.server.event(pick::call))
    }

    /// A call whose response has begun as a stream, and had one report of progress.
    fn streaming(&mut self, id: usize) -> (Exchange, CallId) {
        let (exchange, call) = self.call(id);
        self.progress(call.id(), 1);
        assert_eq!(self.head(exchange), "stream");
        self.body(exchange);
        (exchange, call.id())
    }

    fn progress(&mut self, call: CallId, progress: u32) {
        self.server.session.progress(self.server.now, call, Progress::new(progress));
    }

    fn announce(&mut self) {
        self.server.session.publish(&Change::Tools);
        self.ready();
    }

    fn get(&mut self, last_event_id: Option<&str>) -> Result<Exchange, u16> {
        let exchange = self.exchanges.get(&mut self.server.session, last_event_id);
        exchange.map_err(|refusal| refusal.into_response().status().as_u16())
    }

    #[track_caller]
    fn open(&mut self, last_event_id: Option<&str>) -> Exchange {
        let exchange = self.get(last_event_id).unwrap();
        assert_eq!(self.head(exchange), "stream");
        exchange
    }

    fn head(&mut self, exchange: Exchange) -> String {
        self.poll_head(exchange, false)
    }

    fn poll_head(&mut self, exchange: Exchange, impatient: bool) -> String {
        let Raw { session, now, .. } = &mut self.server;
        match self.exchanges.poll_head(session, *now, exchange, impatient) {
            None => "pending".into(),
            Some(Head::Stream(head)) => {
                assert_eq!(head.status(), 200);
                assert_eq!(head.headers()["content-type"], "text/event-stream");
                assert_eq!(head.headers()["x-accel-buffering"], "no");
                "stream".into()
            }
            Some(Head::Whole(whole)) if whole.body().is_empty() => whole.status().as_str().into(),
            Some(Head::Whole(whole)) => {
                assert_eq!(whole.headers()["content-type"], "application/json");
                format!("{} {}", whole.status().as_str(), describe(whole.body()))
            }
        }
    }

    /// Each new event's id and what it is, and then "end" if that has come.
    fn body(&mut self, exchange: Exchange) -> Vec<String> {
        let (Raw { session, now, .. }, mut bytes) = (&mut self.server, Vec::new());
        let ended = self.exchanges.poll_body(session, *now, exchange, &mut bytes);
        let (mut decoder, mut bytes) = (Decoder::new(usize::MAX), &bytes[..]);
        let events = std::iter::from_fn(|| decoder.next(&mut bytes)).map(|event| {
            let what =
                event.retry.map_or_else(|| describe(&event.data), |r| format!("retry {r:?}"));
            event.id.map_or(what.clone(), |id| format!("{id} {what}"))
        });
        events.chain(ended.then(|| "end".into())).collect()
    }

    fn release(&mut self, exchange: Exchange) {
        self.exchanges.release(&mut self.server.session, self.server.now, exchange);
    }

    fn ready(&mut self) -> Vec<StreamId> {
        std::iter::from_fn(|| self.exchanges.poll_ready(&mut self.server.session)).collect()
    }

    fn advance(&mut self, duration: Duration) {
        self.server.advance(duration);
        self.exchanges.handle_timeout(&mut self.server.session, self.server.now);
    }
}

fn describe(message: &[u8]) -> String {
    let message = serde_json::from_slice::<Value>(message).unwrap();
    match (message["method"].as_str(), message["error"]["code"].as_i64()) {
        (Some(method), _) => method.into(),
        (_, Some(code)) => code.to_string(),
        _ => message.as_array().map_or("result".into(), |all| format!("{} results", all.len())),
    }
}

#[test]
fn a_lone_reply_is_json_with_the_status_of_its_outcome() {
    let table = [
        (Ok(CallToolResult::from("done")), ["200 result", "200 result"]),
        (Err(RpcError::invalid_params("no")), ["200 -32602", "200 -32602"]),
        (Err(RpcError::internal("no")), ["200 -32603", "200 -32603"]),
        (Err(RpcError::method_not_found("x")), ["200 -32601", "404 -32601"]),
        (Err(RpcError::new(ErrorCode::HEADER_MISMATCH, "no")), ["200 -32020", "400 -32020"]),
    ];
    cases(table, |(outcome, want)| {
        let heads = [LEGACY, MODERN].map(|revision| {
            let mut served = Served::new(revision);
            let (exchange, call) = served.call(1);
            assert_eq!(served.head(exchange), "pending");
            served.server.session.respond(START, call.id(), outcome.clone().map(Reply::from));
            assert_eq!(served.ready(), [exchange.stream()]);
            let head = served.head(exchange);
            served.release(exchange);
            assert!(!served.exchanges.has_connections());
            assert_eq!(served.exchanges.poll_timeout(), None);
            head
        });
        assert_eq!(heads, want);
    });
}

#[test]
fn any_body_gets_a_verdict_and_the_session_goes_on() {
    let batch =
        br#"[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","id":2,"method":"ping"}]"#;
    let table: [(_, &[u8], _); _] = [
        (LEGACY, br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#, "202"),
        (LEGACY, br#"{"jsonrpc":"2.0","id":9,"result":{}}"#, "202"),
        (LEGACY, b"", "400 -32700"),
        (LEGACY, br#"{"jsonrpc":"2.0","id":1,"met"#, "400 -32700"),
        (LEGACY, b"\"\xff\"", "400 -32700"),
        (LEGACY, b"[]", "400 -32600"),
        (LEGACY, br#"{"id":1,"method":"ping"}"#, "400 -32600"),
        (LEGACY, batch, "400 -32600"),
        (Revision::V2025_03_26, batch, "200 2 results"),
        (Revision::V2025_03_26, br#"[{"jsonrpc":"2.0","method":"x"}]"#, "202"),
    ];
    cases(table, |(revision, body, want)| {
        let mut served = Served::new(revision);
        let exchanges = [served.post(body), served.request(1, "ping", json!({}))];
        assert_eq!(exchanges.map(|exchange| served.head(exchange)), [want, "200 result"]);
    });
}

#[test]
fn a_stream_has_ids_and_priming_by_revision() {
    let table: [(_, &[&str]); _] = [
        (Revision::V2025_06_18, &["1-1 notifications/progress", "1-2 result", "end"]),
        (LEGACY, &["1-1 retry 1s", "1-2 notifications/progress", "1-3 result", "end"]),
        (MODERN, &[PROGRESS, "result", "end"]),
    ];
    cases(table, |(revision, events)| {
        for impatient in [false, true] {
            let mut served = Served::new(revision);
            let (exchange, call) = served.call(1);
            let early = served.poll_head(exchange, impatient);
            served.progress(call.id(), 1);
            served.server.respond(call.id(), "done");
            assert_eq!(if impatient { early } else { served.head(exchange) }, "stream");
            assert_eq!(served.body(exchange), events);
        }
    });
}

#[test]
fn closing_cancels_a_modern_call_but_not_a_legacy_one() {
    cases([Revision::V2025_06_18, LEGACY, MODERN], |revision| {
        let mut served = Served::new(revision);
        let ((unanswered, first), (begun, second)) = (served.call(1), served.streaming(2));
        served.release(unanswered);
        served.release(begun);
        served.advance(secs(600));
        let open = [first.id(), second].map(|call| served.server.session.is_open(call));
        assert_eq!(open, [!revision.is_modern(); 2]);
    });
}

#[test]
fn a_resumed_stream_replays_its_own_events_only() {
    let mut served = Served::new(LEGACY);
    let ((exchange, call), _other) = (served.streaming(1), served.streaming(2));
    served.release(exchange);
    served.server.respond(call, "done");
    served.advance(secs(119));
    let resumed = served.open(Some("1-1"));
    assert_eq!(served.body(resumed), ["1-2 notifications/progress", "1-3 result", "end"]);
    served.release(resumed);

    let finished = served.get(Some("1-3")).unwrap();
    assert_eq!(served.head(finished), "204");
    assert_eq!([served.get(Some("1-4")), served.get(Some("9-1"))], [Err(400); 2]);
}

#[test]
fn resumption_is_bounded_in_time_bytes_and_streams() {
    let mut served = Served::new(LEGACY);
    let (exchange, call) = served.streaming(1);
    served.release(exchange);
    served.server.ask(call, confirm());
    assert_eq!(served.exchanges.poll_timeout(), Some(secs(120)));
    served.advance(secs(120));
    assert_eq!((served.get(Some("1-2")), served.exchanges.poll_timeout()), (Err(400), None));
    served.server.event(picker!(ServerEvent::Answered { answer: Err(_), .. } => ()));

    let mut served = Served::with(LEGACY, |options| options.max_resume_bytes = 200);
    let (exchange, call) = served.streaming(1);
    served.progress(call, 2);
    served.body(exchange);
    assert_eq!(served.get(Some("1-1")), Err(400));
    let resumed = served.open(Some("1-2"));
    assert_eq!(served.body(resumed), ["1-3 notifications/progress"]);

    let (mut served, mut limits) = (Served::new(LEGACY), Limits::default());
    limits.max_waiting = 300;
    served.server = raw_server_with(server().limits(limits), LEGACY);
    for id in 1..=301 {
        let (exchange, _) = served.streaming(id);
        served.release(exchange);
    }
    assert_matches!([served.get(Some("1-2")), served.get(Some("2-2"))], [Err(400), Ok(_)]);
}

#[test]
fn a_new_connection_takes_a_stream_over() {
    let mut served = Served::new(LEGACY);
    let ((old_post, call), old_get) = (served.streaming(1), served.open(None));
    assert_eq!(served.body(old_get), ["0-1 retry 1s"]);
    served.ready();
    let (post, get) = (served.open(Some("1-2")), served.open(Some("0-1")));
    assert_eq!(served.ready(), [old_get.stream(), old_post.stream()]);
    served.server.respond(call, "done");
    served.announce();
    for old in [old_post, old_get] {
        assert_eq!(served.body(old), ["end"]);
        served.release(old);
    }
    assert_eq!(served.body(post), ["1-3 result", "end"]);
    assert_eq!(served.body(get), ["0-2 notifications/tools/list_changed"]);
}

#[test]
fn the_get_stream_keeps_changes_only_while_it_can_be_resumed() {
    let mut served = Served::new(LEGACY);
    served.announce();
    let table: [(_, _, &[&str]); _] = [
        (None, secs(1), &["0-1 retry 1s"]),
        (Some("0-1"), secs(120), &["0-2 notifications/tools/list_changed"]),
        (Some("0-2"), secs(120), &["0-3 retry 1s"]),
        (Some("nonsense"), secs(120), &["0-4 retry 1s"]),
    ];
    for (last_event_id, absence, events) in table {
        let get = served.open(last_event_id);
        assert_eq!(served.body(get), events);
        served.release(get);
        served.announce();
        served.advance(absence);
        served.ready();
    }
}

#[test]
fn the_server_hangs_up_only_on_a_client_that_will_come_back() {
    cases([Revision::V2025_06_18, LEGACY, MODERN], |revision| {
        let mut served = Served::new(revision);
        let (exchange, call) = served.call(1);
        assert_eq!(served.exchanges.hang_up(&served.server.session, &call), revision == LEGACY);
        served.server.respond(call.id(), "done");
        if revision != LEGACY {
            return assert_eq!(served.head(exchange), "200 result");
        }
        assert_eq!(served.head(exchange), "stream");
        assert_eq!(served.body(exchange), ["1-1 retry 1s", "end"]);
        served.release(exchange);
        let resumed = served.open(Some("1-1"));
        assert_eq!(served.body(resumed), ["1-2 result", "end"]);
    });
}

#[test]
fn questions_take_the_get_stream_only_by_option_and_while_it_is_open() {
    cases([(false, true), (true, true), (true, false)], |(option, is_open)| {
        let mut served = Served::with(LEGACY, |options| options.questions_on_get = option);
        let ((post, call), get) = (served.streaming(1), served.open(None));
        served.body(get);
        if !is_open {
            served.release(get);
        }
        served.server.ask(call, confirm());
        match option && is_open {
            true => assert_eq!(served.body(get), ["0-2 elicitation/create"]),
            false => assert_eq!(served.body(post), ["1-3 elicitation/create"]),
        }
        assert_eq!(served.body(post), [""; 0]);
    });
}

#[test]
fn cancelling_ends_one_stream_and_closing_ends_them_all() {
    let mut served = Served::new(LEGACY);
    let ((cancelled, _), (running, _)) = (served.streaming(1), served.streaming(2));
    let get = served.open(None);
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    served.post(rpc(cancel).to_string());
    assert_eq!(served.body(cancelled), ["end"]);

    served.server.session.close(START);
    assert!(served.ready().contains(&get.stream()));
    assert_eq!(served.body(running), ["2-3 -32603", "end"]);
    assert_eq!(served.body(get), ["0-1 retry 1s", "end"]);
    assert_eq!(served.get(None), Err(404));
}
