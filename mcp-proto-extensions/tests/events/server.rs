//! The ring, what a poll returns, and when a stream does what.

use mcp_proto::{Json, Now, RpcError, types::Millis};
use mcp_proto_extensions::events::*;
use serde_json::{Value, json};

use crate::{SECOND, START, Tick, at, emit};

/// A ring with the events 1 to `count`, one each second, and the cursor before them.
fn ring(capacity: usize, count: u32) -> (Ring<Tick>, String) {
    let mut ring = Ring::new(7, capacity, 1 << 20);
    let cursor = ring.end().to_owned();
    for n in 1..=count {
        emit(&mut ring, at(n), n.into());
    }
    (ring, cursor)
}

fn query(now: Now, mut params: Value, pacing: &Pacing) -> Query {
    params["name"] = "tick".into();
    Query::of_poll(now, &serde_json::from_value(params).unwrap(), pacing)
}

fn poll(ring: &Ring<Tick>, params: Value, matches: fn(&Tick) -> bool) -> PollEventsResult {
    let query = query(at(10), params, &Pacing::default());
    query
        .select(at(10), ring.read(query.cursor.as_deref()), matches)
        .into_result(&Pacing::default())
}

/// The events' numbers, `truncated` and `hasMore`.
fn summary(result: &PollEventsResult) -> (Vec<u64>, bool, bool) {
    let number = |event: &Json| event.parse::<Occurrence<Tick>>().unwrap().data.n;
    (result.events.iter().map(number).collect(), result.truncated, result.has_more)
}

#[test]
fn a_poll_has_the_members_of_the_specification() {
    let (ring, cursor) = ring(10, 1);
    let event = json!({
        "eventId": ring.end(),
        "name": "tick",
        "timestamp": "2027-01-15T08:00:01.000Z",
        "data": { "n": 1 },
    });
    let expected = json!({
        "events": [event],
        "cursor": ring.end(),
        "truncated": false,
        "hasMore": false,
        "nextPollMs": 5000,
    });
    assert_eq!(json!(poll(&ring, json!({ "cursor": cursor }), |_| true)), expected);
}

#[test]
fn without_a_cursor_a_poll_starts_now() {
    let (ring, _) = ring(10, 3);
    let result = poll(&ring, json!({ "cursor": null, "maxAgeMs": 60_000 }), |_| true);
    assert_eq!(summary(&result), (vec![], false, false));
    assert_eq!(result.cursor.as_deref(), Some(ring.end()));
}

#[test]
fn max_events_counts_only_what_matches() {
    let (ring, cursor) = ring(10, 9);
    let even =
        |cursor| poll(&ring, json!({ "cursor": cursor, "maxEvents": 2 }), |it| it.n % 2 == 0);
    let first = even(Some(cursor));
    assert_eq!(summary(&first), (vec![2, 4], false, true));
    let second = even(first.cursor);
    assert_eq!(summary(&second), (vec![6, 8], false, false));
    assert_eq!(second.cursor.as_deref(), Some(ring.end()));
}

#[test]
fn a_client_cannot_raise_the_bounds_of_a_batch() {
    let (ring, cursor) = ring(1000, 500);
    let result = poll(&ring, json!({ "cursor": cursor, "maxEvents": 500 }), |_| true);
    assert_eq!((result.events.len(), result.has_more), (100, true));

    for (max_bytes, count) in [(1, 1), (1000, 4)] {
        let mut pacing = Pacing::default();
        pacing.max_bytes = max_bytes;
        let query = query(START, json!({ "cursor": cursor }), &pacing);
        let result = query.select(START, ring.read(Some(&cursor)), |_| true).into_result(&pacing);
        assert_eq!((result.events.len(), result.has_more), (count, true));
    }
}

#[test]
fn max_age_is_a_gap_only_if_it_skips_an_event_of_the_subscribers() {
    let (ring, cursor) = ring(10, 9);
    let params = json!({ "cursor": cursor, "maxAgeMs": 2000 });
    assert_eq!(summary(&poll(&ring, params.clone(), |_| true)), (vec![8, 9], true, false));
    assert_eq!(summary(&poll(&ring, params, |it| it.n > 8)), (vec![9], false, false));
}

#[test]
fn a_dropped_cursor_gives_a_gap_and_what_is_left() {
    let ((full, cursor), (overfull, _)) = (ring(3, 3), ring(3, 4));
    let read = |ring| summary(&poll(ring, json!({ "cursor": cursor }), |_| true));
    assert_eq!(read(&full), (vec![1, 2, 3], false, false));
    assert_eq!(read(&overfull), (vec![2, 3, 4], true, false));
}

#[test]
fn a_cursor_of_another_ring_gives_a_gap_and_no_events() {
    let (ring, _) = ring(10, 3);
    let mut twin = Ring::new(8, 10, 1 << 20);
    emit(&mut twin, at(1), 1);
    for cursor in [twin.end(), "", "1", "é"] {
        let result = poll(&ring, json!({ "cursor": cursor }), |_| true);
        assert_eq!(summary(&result), (vec![], true, false));
        assert_eq!(result.cursor.as_deref(), Some(ring.end()));
    }
}

#[test]
fn a_ring_is_bounded_in_bytes_and_refuses_what_could_never_fit() {
    let mut ring = Ring::new(7, 1000, 700);
    let cursor = ring.end().to_owned();
    for n in 1..=9 {
        emit(&mut ring, START, n);
    }
    let large = Entry::new(Event::new(Tick { n: 0 }).id("x".repeat(700))).unwrap();
    assert!(matches!(ring.push(START.unix, 0, large), Err(InvalidEvent::TooLarge { .. })));
    let result = poll(&ring, json!({ "cursor": cursor }), |_| true);
    assert_eq!(summary(&result), (vec![7, 8, 9], true, false));
    assert!(matches!(Entry::new(Event::new(1)), Err(InvalidEvent::NotAnObject)));
}

#[test]
fn an_event_that_no_client_could_read_is_refused() {
    let entry = |value: Value| Entry::new(Event::new(json!({ "a": value })));
    let nested = |depth| (1..depth).fold(json!(1), |inner, _| json!([inner]));
    assert!(entry(nested(120)).is_ok() && entry("[".repeat(200).into()).is_ok());
    assert!(matches!(entry(nested(121)), Err(InvalidEvent::TooDeep)));
    assert!(matches!(entry("x".repeat(16 << 20).into()), Err(InvalidEvent::TooLarge { .. })));
}

#[test]
fn a_long_ring_is_read_in_parts() {
    let (ring, cursor) = ring(5000, 5000);
    let last = |cursor| poll(&ring, json!({ "cursor": cursor }), |it| it.n == 5000);
    let first = last(Some(cursor));
    assert_eq!(summary(&first), (vec![], false, true));
    assert_eq!(summary(&last(first.cursor)), (vec![5000], false, false));
}

#[test]
fn a_source_that_claims_more_without_moving_is_not_believed() {
    let query = query(START, json!({ "cursor": "a" }), &Pacing::default());
    for (end, has_more) in [("a", false), ("b", true)] {
        let batch = query.select(START, Page::<Tick>::at(end).has_more(true), |_| true);
        assert_eq!(batch.into_result(&Pacing::default()).has_more, has_more);
    }
}

#[test]
fn each_event_of_a_page_needs_a_cursor_of_its_own() {
    let mut page = Page::<Tick>::at("a");
    let taken = ["a", "b", "b"].map(|cursor| page.push(cursor, Tick { n: 0 }).is_ok());
    assert_eq!(taken, [false, true, false]);
}

fn push(mut params: Value) -> Push {
    params["name"] = "tick".into();
    Push::new(at(10), &serde_json::from_value(params).unwrap(), &Pacing::default())
}

#[track_caller]
fn read(push: &mut Push, now: Now, ring: &Ring<Tick>) {
    let PushStep::Read { query, .. } = push.step(now) else { panic!("{push:?}") };
    push.handle_read(Ok(query.select(now, ring.read(query.cursor.as_deref()), |_| true)));
}

#[track_caller]
fn sent<N: mcp_proto::Notify>(push: &mut Push, now: Now) -> N {
    let PushStep::Send(unsent) = push.step(now) else { panic!("{push:?}") };
    unsent.into_notification().parse().unwrap()
}

fn opened(ring: &Ring<Tick>) -> Push {
    let mut push = push(json!({}));
    read(&mut push, at(10), ring);
    sent::<Active>(&mut push, at(10));
    push
}

#[test]
fn a_stream_holds_nothing_once_its_batch_has_gone() {
    let (mut ring, _) = ring(100, 0);
    let mut push = opened(&ring);
    for n in 1..=100 {
        emit(&mut ring, at(10), n);
    }
    read(&mut push, at(10), &ring);
    assert!(push.held_bytes() > 10_000);
    while let PushStep::Send(_) = push.step(at(10)) {}
    assert_eq!(push.held_bytes(), 0);
}

#[test]
fn the_heartbeat_is_clamped() {
    for (asked, granted) in
        [(None, 30_000), (Some(0), 1000), (Some(7000), 7000), (Some(!0), 30_000)]
    {
        let mut push = push(json!({ "heartbeatMs": asked.map(Millis) }));
        read(&mut push, at(10), &ring(1, 0).0);
        assert_eq!(sent::<Active>(&mut push, at(10)).heartbeat_ms, Some(Millis(granted)));
    }
}

#[test]
fn a_heartbeat_is_due_after_silence_even_while_a_read_is_slow() {
    let (mut ring, _) = ring(10, 0);
    let mut push = opened(&ring);
    emit(&mut ring, at(20), 1);
    read(&mut push, at(20), &ring);
    sent::<Occurrence>(&mut push, at(20));
    assert!(matches!(push.step(at(20)), PushStep::Read { after_pause: true, .. }));
    assert_eq!(push.step(at(20)), PushStep::Wait(20 * SECOND));
    assert_eq!(push.step(at(40)), PushStep::Verify);
    push.handle_verified(at(40));
    assert_eq!(push.step(at(40)), PushStep::Wait(10 * SECOND));
    assert_eq!(sent::<Heartbeat>(&mut push, at(50)).cursor.as_deref(), Some(ring.end()));
}

#[test]
fn active_names_the_position_before_the_replay() {
    let (ring, cursor) = ring(10, 9);
    let mut push = push(json!({ "cursor": cursor, "maxAgeMs": 1000 }));
    read(&mut push, at(10), &ring);
    let active = sent::<Active>(&mut push, at(10));
    assert!(active.truncated);
    assert_eq!(summary(&poll(&ring, json!({ "cursor": active.cursor }), |_| true)).0, [9]);
    assert_eq!(sent::<Occurrence>(&mut push, at(10)).data, json!({ "n": 9 }).into());
}

#[test]
fn a_client_that_stalls_and_loses_its_access_gets_no_more() {
    let (mut ring, _) = ring(10, 0);
    let mut push = opened(&ring);
    emit(&mut ring, at(10), 1);
    read(&mut push, at(10), &ring);
    assert_eq!(push.step(at(100)), PushStep::Verify);
    push.end(errors::forbidden());
    assert_eq!(sent::<Terminated>(&mut push, at(100)).error, errors::forbidden());
    assert_eq!(push.step(at(100)), PushStep::End(Ok(())));
}

#[test]
fn a_failed_read_refuses_a_new_stream_and_is_retried_by_an_open_one() {
    let error = RpcError::internal("down");
    let (mut new, mut open) = (push(json!({})), opened(&ring(1, 0).0));
    for push in [&mut new, &mut open] {
        assert!(matches!(push.step(at(10)), PushStep::Read { .. }));
        push.handle_read(Err(error.clone()));
    }
    assert_eq!(new.step(at(10)), PushStep::End(Err(error.clone())));
    assert_eq!(sent::<StreamError>(&mut open, at(10)).error, error);
    assert!(matches!(open.step(at(10)), PushStep::Read { after_pause: true, .. }));
}
