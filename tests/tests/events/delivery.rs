//! Listing, and events from a feed.

use std::collections::BTreeMap;

use mcp_tokio::{
    CallError, Change, ErrorCode, Limits,
    events::{EVENTS, Event, LIST_CHANGED},
    types::SubscriptionFilter,
};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    support::{LEGACY, Wire, assert_has, code, link, settle},
    *,
};

#[tokio::test(start_paused = true)]
async fn types_are_listed_with_their_schemas_and_without_webhooks() {
    let feed = Feed::<Message>::new();
    let all = EventType::<(), _>::emitted("all", &feed).build().unwrap();
    let described = posted(&feed).description("Words").meta("a/b", 1).build().unwrap();
    let server = server().page_size(1).item(described).item(all).build().unwrap();
    let client = link(client(), &server).await;
    assert_eq!(json!(client.extension(&events::SPEC).unwrap()), json!({ "listChanged": true }));

    let listed = json!(events::list(&client).await.unwrap());
    assert_eq!((&listed[0]["description"], &listed[1]["name"]), (&json!("Words"), &json!("all")));
    assert_eq!(listed[0]["delivery"], json!(["poll", "push"]));
    assert_eq!(listed[0]["_meta"], json!({ "a/b": 1 }));
    assert_eq!(listed[0]["inputSchema"]["required"], json!(["room"]));
    assert_eq!(listed[0]["payloadSchema"]["required"], json!(["room", "text"]));
    let webhook = client.request_raw("events/subscribe", json!({ "name": NAME })).await;
    assert_eq!(code(webhook), ErrorCode::METHOD_NOT_FOUND);
    events::subscribe::<Message>(&client, "all", ()).await.unwrap();
}

#[test]
fn arguments_and_payloads_must_be_objects() {
    let payload = EventType::<(), u8>::emitted("a", &Feed::new()).build();
    assert_has(payload.unwrap_err(), r#"event type "a": its payload must be a struct"#);
    let arguments = EventType::<u8, Message>::emitted("b", &Feed::new()).build();
    assert_has(arguments.unwrap_err(), r#"event type "b": arguments must be a struct"#);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_to_a_server_that_lacks_the_extension() {
    let (wire, without) = (Wire::new(), support::server().build().unwrap());
    let modern = wire.link(client(), &without).await;
    let legacy = wire.link(client().revisions(LEGACY), &world().1).await;
    settle().await;
    wire.messages.take();
    assert!(matches!(events::list(&modern).await, Err(CallError::MissingExtension { .. })));
    assert!(matches!(hall(&legacy, &Delivery::Push).await, Err(CallError::NotInRevision { .. })));
    assert!(wire.messages.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn matching_events_come_in_order_from_when_the_subscription_opened() {
    for mode in &MODES {
        let (feed, server) = world();
        let client = link(client(), &server).await;
        post(&feed, ["early"]);
        let mut ours = hall(&client, mode).await.unwrap();
        let yard = events::subscribe(&client, NAME, json!({ "room": "yard" }));
        let mut theirs = yard.delivery(mode.clone()).await.unwrap();

        let started = Instant::now();
        post(&feed, 0..250);
        feed.emit(message("yard", "out")).unwrap();
        for n in 0..250 {
            assert_eq!(next(&mut ours).await, n.to_string());
        }
        assert_eq!(
            started.elapsed(),
            if *mode == Delivery::Poll { 5 * SECOND } else { Duration::ZERO }
        );
        assert_eq!(drain(&mut theirs).await, ["out"]);
        assert!(drain(&mut ours).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cursor_from_one_mode_resumes_in_the_other() {
    let (feed, server) = world();
    let client = link(client(), &server).await;
    let mut pushed = hall(&client, &Delivery::Push).await.unwrap();
    post(&feed, 1..=4);
    assert_eq!(next(&mut pushed).await, "1");
    let after = |it: &Subscription<Message>| it.cursor().map(String::from);

    let mut polled =
        hall(&client, &Delivery::Poll).after(after(&pushed)).max_events(2).await.unwrap();
    assert_eq!([next(&mut polled).await, next(&mut polled).await], ["2", "3"]);
    let mut pushed = hall(&client, &Delivery::Push).after(after(&polled)).await.unwrap();
    assert_eq!(drain(&mut pushed).await, ["4"]);
}

#[tokio::test(start_paused = true)]
async fn max_age_skips_old_events_and_says_so() {
    for mode in &MODES {
        let (feed, server) = world();
        let client = link(client(), &server).await;
        let cursor = hall(&client, mode).await.unwrap().cursor().map(String::from);
        for age in [90, 10] {
            feed.emit(Event::new(message("hall", age)).at(client.now().unix - age * SECOND))
                .unwrap();
        }
        let mut recent = hall(&client, mode).after(cursor).max_age(60 * SECOND).await.unwrap();
        assert_eq!(drain(&mut recent).await, ["gap", "10"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_falls_behind_is_told_of_the_gap() {
    for mode in &MODES {
        let feed = Feed::with_capacity(2, 1 << 20);
        let client = link(client(), &serving(posted(&feed).build().unwrap())).await;
        let mut subscription = hall(&client, mode).await.unwrap();
        post(&feed, 1..=5);
        assert_eq!(drain(&mut subscription).await, ["gap", "4", "5"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_overflows_at_the_client_is_resumed_without_loss() {
    let (mut limits, wire, (feed, server)) = (Limits::default(), Wire::new(), world());
    limits.max_unread_bytes = 4096;
    let client = wire.link(client().limits(limits), &server).await;
    let mut subscription = hall(&client, &Delivery::Push).await.unwrap();
    post(&feed, 0..60);
    sleep(10 * SECOND).await;
    assert_eq!(drain(&mut subscription).await, Vec::from_iter((0..60).map(|n| n.to_string())));
    assert!(wire.sent("events/stream").len() > 1);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_stays_open_and_its_heartbeats_move_the_cursor() {
    let (wire, (feed, server)) = (Wire::new(), world());
    let client = wire.link(client().timeout(SECOND), &server).await;
    let mut subscription = hall(&client, &Delivery::Push).heartbeat(7 * SECOND).await.unwrap();
    let before = subscription.cursor().map(String::from);
    feed.emit(message("yard", "out")).unwrap();
    // A reader that is away does not take the stream for silent.
    sleep(60 * SECOND).await;
    assert!(drain(&mut subscription).await.is_empty());
    assert_ne!(subscription.cursor(), before.as_deref());

    drop(subscription);
    sleep(HOUR).await;
    let methods = wire.messages.take().into_iter().map(|message| message["method"].clone());
    let methods = Vec::from_iter(methods);
    let count = |method: &str| methods.iter().filter(|it| *it == method).count();
    assert_eq!((count("events/stream"), count("notifications/events/heartbeat")), (1, 17));
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_does_not_parse_is_handed_over_and_ends_nothing() {
    for mode in &MODES {
        let feed = Feed::<BTreeMap<String, Value>>::new();
        let server = serving(EventType::<Room, _>::emitted(NAME, &feed).build().unwrap());
        let mut subscription = hall(&link(client(), &server).await, mode).await.unwrap();
        for text in [json!(1), json!("two")] {
            let payload = BTreeMap::from([("room".into(), json!("hall")), ("text".into(), text)]);
            feed.emit(payload).unwrap();
        }
        assert_eq!(drain(&mut subscription).await, ["unreadable", "two"]);
    }
}

#[tokio::test(start_paused = true)]
async fn streams_do_not_count_against_max_running() {
    let (mut limits, feed) = (Limits::default(), Feed::new());
    limits.max_running = 1;
    let server = server().limits(limits).item(posted(&feed).build().unwrap()).build().unwrap();
    let client = link(client(), &server).await;
    let mut subscriptions = Vec::new();
    for mode in [Delivery::Push, Delivery::Push, Delivery::Push, Delivery::Poll] {
        subscriptions.push(timeout(SECOND, hall(&client, &mode)).await.unwrap().unwrap());
    }
    post(&feed, ["all"]);
    for subscription in &mut subscriptions {
        assert_eq!(next(subscription).await, "all");
    }
}

#[tokio::test(start_paused = true)]
async fn types_come_and_go_while_the_server_runs() {
    for mode in &MODES {
        let (feed, server) = (Feed::new(), server().build().unwrap());
        let client = link(client(), &server).await;
        let mut changes =
            client.subscribe(SubscriptionFilter::new().topic(LIST_CHANGED)).await.unwrap();
        let changed = Some(Ok(Change::Extension(LIST_CHANGED.into())));
        // With a hook, a call keeps its item alive.
        server.add_item(posted(&feed).build().unwrap().around(|_, next| next.run())).unwrap();
        assert_eq!(changes.next().await, changed);

        let mut subscription = hall(&client, mode).await.unwrap();
        assert!(server.remove_item(&EVENTS, NAME));
        post(&feed, ["late"]);
        assert_eq!(timeout(6 * SECOND, drain(&mut subscription)).await.unwrap(), ["-32023", "end"]);
        assert_eq!(changes.next().await, changed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_moves_on_to_the_type_that_replaces_its_own() {
    for mode in &MODES {
        let (feed, server) = world();
        let mut subscription = hall(&link(client(), &server).await, mode).await.unwrap();
        let stricter = posted(&feed).matches(|_, _, message| message.text != "2");
        server.add_item(stricter.build().unwrap()).unwrap();
        post(&feed, 1..=3);
        assert_eq!(drain(&mut subscription).await, ["1", "3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_with_its_connection() {
    for mode in &MODES {
        let client = link(client(), &world().1).await;
        let mut subscription = hall(&client, mode).await.unwrap();
        client.close().await;
        assert!(matches!(subscription.next().await, Some(Err(CallError::Closed(_)))));
        assert_eq!(next(&mut subscription).await, "end");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_stream_does_not_keep_a_pipe_from_the_others() {
    for busy in 0..2 {
        let (wire, (feed, server)) = (Wire::new(), world());
        let client = wire.link(client(), &server).await;
        let (rooms, mut subscriptions) = (["hall", "yard"], Vec::new());
        for room in rooms {
            let subscribe = events::subscribe::<Message>(&client, NAME, json!({ "room": room }));
            subscriptions.push(subscribe.await.unwrap());
        }
        for _ in 0..50 {
            feed.emit(message(rooms[busy], "x".repeat(40_000))).unwrap();
        }
        for _ in 0..3 {
            feed.emit(message(rooms[1 - busy], "y".repeat(40_000))).unwrap();
        }
        settle().await;
        let sent = wire.sent("notifications/events/event");
        let last = sent.iter().rposition(|event| event["data"]["room"] != rooms[busy]);
        assert!(sent.len() == 53 && last < Some(10), "{last:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_the_client_cannot_read_ends_its_subscription() {
    #[derive(Serialize, JsonSchema)]
    struct Any {
        value: Value,
    }
    let deep = (0..20).fold(json!(0), |value, _| json!([value]));
    // What is too large is not read as far as the name of its stream.
    for (value, cause, other) in
        [(deep, "levels deep", "on"), (json!("x".repeat(9000)), "larger", "-32603")]
    {
        let (messages, values) = (Feed::new(), Feed::new());
        let any = EventType::<(), Any>::emitted("any", &values).build().unwrap();
        let server = server().item(any).item(posted(&messages).build().unwrap()).build().unwrap();
        let mut limits = Limits::default();
        (limits.max_depth, limits.max_message_size) = (16, 8192);
        let client = link(client().limits(limits), &server).await;
        let mut hall = hall(&client, &Delivery::Push).await.unwrap();
        let mut any = events::subscribe::<Value>(&client, "any", ()).await.unwrap();

        values.emit(Any { value }).unwrap();
        values.emit(Any { value: json!(1) }).unwrap();
        post(&messages, ["on"]);
        assert_has(any.next().await.unwrap().unwrap_err(), cause);
        assert_eq!(next(&mut hall).await, other);
    }
}
