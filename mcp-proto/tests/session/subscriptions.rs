//! Subscriptions, log messages and other notifications.

use crate::support::*;

/// Opens a subscription. Returns it, and the part of `filter` that is honoured.
fn listen(w: &mut World, filter: SubscriptionFilter) -> (CallId, SubscriptionFilter) {
    let resources = filter.resource_subscriptions.as_ref().map_or(0, Vec::len);
    let call = w.request(Request::new(&Listen::new(filter)));
    for _ in 0..resources {
        let read = w.served();
        w.respond(read.id(), Ok(ReadResourceResult::new([]).into()));
    }
    (call, w.client_event(picker!(ClientEvent::Listening { filter, .. } => (**filter).clone())))
}

fn publish(w: &mut World, changes: &[Change]) -> Vec<(CallId, Change)> {
    changes.iter().for_each(|change| w.pair.server.publish(change));
    w.heard(picker!(ClientEvent::Changed { call, change, .. } => (*call, change.clone())))
}

fn log_each_level(w: &mut World, job: CallId) -> Vec<LogLevel> {
    for level in [LogLevel::Debug, LogLevel::Info, LogLevel::Error] {
        w.pair.server.log(job, LogMessage::new(level, "hello"));
    }
    w.heard(|event| Some(pick::notification(event)?.parse::<LogMessage>()?.level))
}

#[test]
fn a_subscription_hears_what_it_asked_for_without_timing_out_or_blocking_calls() {
    each(plain, |w| {
        let (tools, _) = listen(w, SubscriptionFilter::new().tools_list_changed(true));
        let (file, _) = listen(w, SubscriptionFilter::new().resource("a:b"));
        w.advance(secs(3600));
        let (call, job) = w.start();
        w.complete(call, job);

        let [wanted, other] = ["a:b", "a:c"].map(|uri| Change::Resource(uri.into()));
        let heard = publish(w, &[Change::Prompts, Change::Tools, other, wanted.clone()]);
        assert_eq!(heard, [(tools, Change::Tools), (file, wanted)]);
        assert_eq!(w.server_sent(ResourceUpdated::NAME).len(), 1);
        w.cancel(tools);
        w.cancel(file);
    });
}

#[test]
fn a_resource_stays_subscribed_until_its_last_listener_leaves() {
    each(plain, |w| {
        let change = [Change::Resource("a:b".into())];
        let [first, second] =
            [(); 2].map(|()| listen(w, SubscriptionFilter::new().resource("a:b")).0);
        w.cancel(first);
        w.drive();
        assert_eq!(publish(w, &change), [(second, change[0].clone())]);
        w.cancel(second);
        w.drive();
        assert_eq!(publish(w, &change), []);
        assert_eq!(w.server_sent(ResourceUpdated::NAME).len(), 1);
    });
}

#[test]
fn only_what_the_server_declared_is_honoured_or_announced() {
    let declared = declare(&[Capability::ToolsListChanged, Capability::Prompts]);
    each_with(client(), server_config().capabilities(declared), plain, |w| {
        let (call, honoured) = listen(w, SubscriptionFilter::lists());
        assert_eq!(honoured, SubscriptionFilter::new().tools_list_changed(true));
        assert_eq!(publish(w, &[Change::Prompts]), []);
        assert_eq!(w.server_sent(PromptsChanged::NAME).len(), 0);
        w.cancel(call);
    });
}

#[test]
fn a_modern_subscription_is_acknowledged_first_tagged_and_closed_with_a_result() {
    let mut server = raw_server(MODERN);
    server.session.publish(&Change::Tools);
    server.request(
        "sub",
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    server.session.publish(&Change::Tools);
    server.session.close(START);
    let tag = json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": "sub" } });
    let expected = json!([
        { "method": ListenAcknowledged::NAME, "params": tag },
        { "method": ToolsChanged::NAME, "params": tag },
        { "id": "sub", "result": tag },
        { "method": Cancelled::NAME, "params": { "requestId": "sub" } },
    ]);
    assert_has(&json!(server.output()), expected);
    assert!(server.session.is_drained() && server.session.is_idle());
}

#[test]
fn a_modern_server_may_cancel_a_subscription_but_no_other_call() {
    let mut client = raw_client(MODERN);
    let (_, other) = client.call(tool_call());
    let (call, request) = client.call(Request::new(&Listen::new(SubscriptionFilter::lists())));
    for request in [other, request] {
        client.notify(Cancelled::NAME, json!({ "requestId": request["id"] }));
    }
    assert_matches!(client.done(call), Err(CallError::Closed(_)));
    assert!(client.events().is_empty());
    client.expect_silence();
}

#[test]
fn log_messages_follow_the_level_that_the_caller_chose() {
    use LogLevel::*;
    each(
        |shape| !modern_task(shape),
        |w| {
            let (call, job) = w.start();
            assert_eq!(
                log_each_level(w, job),
                if w.shape.modern() { &[][..] } else { &[Info, Error] }
            );
            w.complete(call, job);

            for (level, heard) in [(Debug, &[Debug, Info, Error][..]), (Warning, &[Error])] {
                w.call(&SetLevel::new(level)).unwrap();
                let (call, job) = w.start();
                assert_eq!(log_each_level(w, job), heard);
                w.exchange(job, CreateMessage::from("Hello"), CreateMessageResult::from("Hi"));
                assert_eq!(log_each_level(w, job), heard);
                w.complete(call, job);
            }
        },
    );
}

#[test]
fn a_server_that_did_not_declare_logging_sends_none() {
    each_with(client(), server_config().capabilities(declare(&[Capability::Tools])), plain, |w| {
        let (call, job) = w.start();
        assert_eq!(log_each_level(w, job), []);
        w.complete(call, job);
    });
}

#[test]
fn custom_notifications_cross_both_ways() {
    each(plain, |w| {
        let (call, job) = w.start();
        let custom = Notification::raw("x/note", json!({ "a": 1 }));
        w.pair.client.notify(&custom).unwrap();
        w.pair.server.notify(Some(job), &custom).unwrap();
        assert_eq!(w.client_event(pick::notification).params(), custom.params());
        assert_matches!(&w.server_events[..], [ServerEvent::Notification(n)] if n.params() == custom.params());

        let status = Notification::raw(TaskStatusChanged::NAME, json!({}));
        if w.shape.revision != LEGACY {
            let sent = w.pair.server.notify(Some(job), &status);
            assert_matches!(sent, Err(CallError::NotInRevision { .. }));
        }
        w.complete(call, job);
    });
}

#[test]
fn a_malformed_notification_is_reported_and_dropped() {
    cases(
        [LogMessage::NAME, ResourceUpdated::NAME, Progress::NAME, TaskStatusChanged::NAME],
        |method| {
            let mut client = raw_client(LEGACY);
            client.notify(method, json!({ "level": 3 }));
            assert_matches!(&client.events()[..], [ClientEvent::PeerMisbehaved { how, .. }] if how.contains(method));
            client.expect_silence();
        },
    );
}
