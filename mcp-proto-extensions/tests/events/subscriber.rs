//! The client's state machine, against a server that is played by hand.

use std::{collections::BTreeSet, time::Duration};

use mcp_proto::{CallError, ErrorCode, Notification, Now, RpcError};
use mcp_proto_extensions::events::*;
use serde_json::{Value, json};

use crate::{SECOND, START, Tick};

struct Test {
    subscriber: Subscriber,
    now: Now,
}

impl Test {
    fn new(offered: &[&str], edit: impl FnOnce(&mut SubscriberConfig)) -> Self {
        let mut config = SubscriberConfig::new("tick");
        edit(&mut config);
        let mut test = Self { subscriber: Subscriber::new(config, 1), now: START };
        test.list(json!({ "name": "tick", "delivery": offered }));
        test
    }

    fn streaming(active: Value) -> Self {
        let mut test = Self::new(&["push"], |_| {});
        test.exchange();
        test.notify("active", active);
        test
    }

    fn list(&mut self, definition: Value) {
        assert_eq!(self.exchange().1, Exchange::List);
        self.subscriber
            .handle_list(self.now, Ok(vec![serde_json::from_value(definition).unwrap()]));
    }

    /// The next request, and the pause before it.
    fn exchange(&mut self) -> (Duration, Exchange) {
        let pause = self.subscriber.poll_timeout().unwrap().saturating_sub(self.now.mono);
        assert!(pause.is_zero() || self.subscriber.poll_exchange(self.now).is_none());
        self.now = self.now + pause;
        (pause, self.subscriber.poll_exchange(self.now).unwrap())
    }

    /// Answers the next poll, and gives the pause after it.
    fn poll(&mut self, result: Value) -> Duration {
        assert!(matches!(self.exchange().1, Exchange::Poll(..)));
        self.subscriber.handle_poll(self.now, Ok(serde_json::from_value(result).unwrap()));
        self.subscriber.poll_timeout().unwrap() - self.now.mono
    }

    fn notify(&mut self, name: &str, params: Value) {
        let notification = Notification::raw(format!("notifications/events/{name}"), params);
        self.subscriber.handle_notification(self.now, &notification);
    }

    fn fail(&mut self, error: CallError) {
        self.subscriber.handle_stream_end(self.now, Err(error));
    }

    /// Each item, and the cursor after it.
    fn take(&mut self) -> Vec<String> {
        let next = || {
            let item = match self.subscriber.poll_received::<Tick>()? {
                Ok(Received::Event(event)) => event.data.n.to_string(),
                Ok(Received::Gap) => "gap".into(),
                Ok(Received::Unreadable { event, .. }) => event.to_string(),
                Err(CallError::Rpc(error)) => error.code.to_string(),
                Err(_) => "error".into(),
            };
            Some(format!("{item} at {}", self.subscriber.cursor().unwrap_or("none")))
        };
        std::iter::from_fn(next).collect()
    }
}

fn event(n: u64) -> Value {
    json!({ "eventId": n.to_string(), "data": { "n": n }, "cursor": format!("c{n}") })
}

fn broken() -> CallError {
    CallError::Transport("reset".into())
}

#[test]
fn push_is_chosen_if_offered_unless_told_otherwise() {
    let chosen = |offered, told| {
        let mut test = Test::new(offered, |config| config.delivery = told);
        let exchange = test.subscriber.poll_exchange(START);
        exchange.map(|exchange| matches!(exchange, Exchange::Stream(..)))
    };
    assert_eq!(chosen(&["webhook", "poll", "push"], None), Some(true));
    assert_eq!(chosen(&["webhook", "poll"], None), Some(false));
    assert_eq!(chosen(&["poll", "push"], Some(Delivery::Poll)), Some(false));
    assert_eq!(chosen(&["poll"], Some(Delivery::Push)), None);
    assert_eq!(Test::new(&["webhook"], |_| {}).take(), ["error at none"]);
}

#[test]
fn the_cursor_passes_a_batch_only_with_its_last_item() {
    let mut test = Test::new(&["poll"], |config| config.cursor = Some("a".into()));
    test.poll(json!({ "events": [event(1), event(2)], "cursor": "b", "truncated": true }));
    assert_eq!(test.take(), ["gap at a", "1 at a", "2 at b"]);
    test.poll(json!({ "events": null, "cursor": "c" }));
    assert_eq!(test.subscriber.cursor(), Some("c"));
}

#[test]
fn a_bad_event_is_handed_over_and_passed() {
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    let bad = json!({ "eventId": "0", "data": { "n": "one" }, "cursor": "b" });
    test.notify("event", bad.clone());
    assert_eq!(test.take(), [format!("{bad} at b")]);
    test.notify("event", event(1));
    assert_eq!(test.take(), ["1 at c1"]);

    let mut test = Test::new(&["poll"], |_| {});
    test.poll(json!({ "events": [[], event(1)], "cursor": "b" }));
    assert_eq!(test.take(), ["[] at none", "1 at b"]);
}

#[test]
fn duplicates_are_dropped_within_a_bound() {
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    for n in (0..=1024).chain([1, 1024]) {
        test.notify("event", event(n));
    }
    assert_eq!(test.take().len(), 1025);
    test.notify("event", event(0));
    assert_eq!(test.take(), ["0 at c0"]);
    test.notify("active", json!({ "cursor": "new", "truncated": true }));
    test.notify("event", event(0));
    assert_eq!(test.take(), ["gap at c0", "0 at c0"]);
}

#[test]
fn the_pause_between_polls_has_a_floor() {
    let mut test = Test::new(&["poll"], |_| {});
    for (asked, seconds) in
        [(json!(0), 1), (json!("soon"), 1), (json!(7000), 7), (json!(1e30), 86_400)]
    {
        assert_eq!(test.poll(json!({ "cursor": "a", "nextPollMs": asked })), seconds * SECOND);
    }
}

#[test]
fn has_more_is_followed_only_while_it_leads_somewhere() {
    let mut test = Test::new(&["poll"], |config| config.cursor = Some("a".into()));
    let mut more = |cursor: &str, events: Value| {
        test.poll(
            json!({ "events": events, "cursor": cursor, "hasMore": true, "nextPollMs": 9000 }),
        )
    };
    assert_eq!(more("a", json!([event(1)])), Duration::ZERO);
    assert_eq!(more("a", json!([event(1)])), SECOND);
    let at_once = (0..100).filter(|n| more(&n.to_string(), json!([])).is_zero());
    assert_eq!(at_once.count(), 7);
    assert_eq!(more("b", json!([event(2)])), Duration::ZERO);
}

#[test]
fn max_age_is_sent_only_until_the_replay_has_started() {
    let mut test = Test::new(&["push"], |config| {
        (config.cursor, config.max_age) = (Some("a".into()), Some(SECOND));
    });
    for is_sent in [true, false] {
        let Exchange::Stream(request, _) = test.exchange().1 else { panic!() };
        assert_eq!(request.max_age_ms.is_some(), is_sent);
        test.notify("event", event(1));
        test.fail(broken());
    }
}

#[test]
fn a_stream_is_opened_again_with_its_cursor() {
    let busy = CallError::Rpc(RpcError::busy("busy", 5 * SECOND));
    let full = CallError::Rpc(RpcError::new(errors::RESOURCE_EXHAUSTED, "full"));
    let ends = [Ok(()), Err(broken()), Err(CallError::Limit("unread")), Err(full), Err(busy)];
    for (end, least) in ends.into_iter().zip([0, 0, 0, 0, 5]) {
        let mut test = Test::streaming(json!({ "cursor": "a" }));
        test.notify("heartbeat", json!({ "cursor": "b" }));
        test.subscriber.handle_stream_end(test.now, end);
        let (pause, Exchange::Stream(request, _)) = test.exchange() else { panic!() };
        assert!((SECOND / 4..SECOND).contains(&(pause - least * SECOND)), "{pause:?}");
        // This cursor lies past a replay that is yet to come.
        test.notify("active", json!({ "cursor": "z" }));
        assert_eq!((request.cursor.as_deref(), test.subscriber.cursor()), (Some("b"), Some("b")));
        assert!(test.take().is_empty());
    }
}

#[test]
fn a_message_that_is_too_large_ends_the_subscription() {
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    test.fail(CallError::Limit("max_message_size"));
    assert_eq!(test.take(), ["error at a"]);
}

#[test]
fn three_heartbeats_of_silence_end_a_stream() {
    let mut test = Test::streaming(json!({ "cursor": "a", "heartbeatMs": 2000 }));
    test.now = START + 5 * SECOND;
    test.notify("error", json!({ "error": RpcError::internal("down") }));
    test.subscriber.handle_timeout(START + 10 * SECOND);
    assert!(test.subscriber.is_exchanging());
    test.subscriber.handle_timeout(START + 11 * SECOND);
    assert!(!test.subscriber.is_exchanging() && !test.subscriber.has_ended());
}

#[test]
fn a_server_that_drops_each_stream_gets_longer_and_varied_pauses() {
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    let pauses = Vec::from_iter((0..25).map(|_| {
        test.fail(broken());
        let (pause, _) = test.exchange();
        test.notify("active", json!({ "cursor": "a" }));
        pause
    }));
    assert!(pauses[5..].iter().all(|pause| (14 * SECOND..30 * SECOND).contains(pause)));
    assert!(BTreeSet::from_iter(&pauses[5..]).len() > 15);
}

#[test]
fn without_a_cursor_a_break_is_a_gap_once_it_is_over() {
    let mut test = Test::streaming(json!({ "cursor": null, "truncated": true }));
    for _ in 0..2 {
        test.fail(broken());
        test.exchange();
    }
    assert!(test.take().is_empty());
    test.notify("active", json!({}));
    assert_eq!(test.take(), ["gap at none"]);
}

#[test]
fn a_stored_cursor_for_a_type_without_replay_is_a_gap() {
    let mut test = Test::new(&["poll"], |config| config.cursor = Some("a".into()));
    test.poll(json!({ "events": [] }));
    test.poll(json!({ "events": [] }));
    assert_eq!(test.take(), ["gap at none"]);
}

#[test]
fn a_header_mismatch_is_answered_by_one_new_list() {
    let mismatch = || CallError::Rpc(RpcError::new(ErrorCode::HEADER_MISMATCH, "no"));
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    test.fail(mismatch());
    test.list(json!({ "name": "tick", "delivery": ["push"], "inputSchema": { "title": "new" } }));
    assert!(matches!(test.exchange().1, Exchange::Stream(_, schema) if schema["title"] == "new"));
    test.fail(mismatch());
    assert_eq!(test.take(), ["-32020 at a"]);
}

#[test]
fn termination_comes_after_the_events_and_is_final() {
    let mut test = Test::streaming(json!({ "cursor": "a" }));
    test.notify("event", event(1));
    test.notify("terminated", json!({ "error": RpcError::internal("gone") }));
    test.notify("event", event(2));
    assert_eq!(test.take(), ["1 at c1", "-32603 at c1"]);
    assert_eq!(test.subscriber.poll_exchange(START + 1000 * SECOND), None);
}

#[test]
fn a_subscription_that_never_opens_gives_up() {
    let mut test = Test::new(&["push"], |_| {});
    for _ in 0..4 {
        test.exchange();
        test.fail(broken());
    }
    assert_eq!(test.take(), ["error at none"]);

    let mut test = Test::new(&["push"], |_| {});
    test.exchange();
    test.fail(CallError::Rpc(RpcError::busy("busy", 3600 * SECOND)));
    assert_eq!(test.take(), ["-32603 at none"]);
}
