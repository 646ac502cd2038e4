//! For how long a list may be used.

use std::time::Duration;

use mcp_proto::Freshness;

use crate::support::*;

fn list_prompts(client: &mut Raw<ClientSession>, pages: &[Value]) -> Freshness {
    let (call, mut request) = client.call(Request::new(&ListPrompts::new()).all_pages());
    for (at, page) in pages.iter().enumerate() {
        let next = (at + 1 < pages.len()).then(|| at.to_string());
        client.reply(&request, merged(json!({ "prompts": [], "nextCursor": next }), page.clone()));
        request = next.map_or(Value::Null, |_| client.sent());
    }
    client.done(call).unwrap().freshness().unwrap()
}

#[test]
fn a_list_is_as_fresh_as_its_first_page_to_expire() {
    let mut client = raw_client(MODERN);
    let list = list_prompts(&mut client, &[9000, 1000, 5000].map(|ttl| json!({ "ttlMs": ttl })));
    client.advance(Duration::from_millis(999));
    assert!(client.session.is_fresh(client.now, &list));
    client.advance(Duration::from_millis(1));
    assert!(!client.session.is_fresh(client.now, &list) && !client.session.has_changed(&list));
}

#[test]
fn without_a_time_only_a_legacy_list_is_fresh() {
    for revision in [LEGACY, MODERN] {
        let mut client = raw_client(revision);
        let list = list_prompts(&mut client, &[json!({})]);
        assert_eq!(client.session.is_fresh(client.now, &list), revision == LEGACY);
    }
}

#[test]
fn its_own_notice_and_the_end_of_the_session_make_a_list_stale() {
    let mut client = raw_client(LEGACY);
    let list = list_prompts(&mut client, &[json!({})]);
    client.notify(ToolsChanged::NAME, json!({}));
    assert!(client.session.is_fresh(client.now, &list));
    client.notify(PromptsChanged::NAME, json!({}));
    assert!(client.session.has_changed(&list));

    let list = list_prompts(&mut client, &[json!({})]);
    client.close(0);
    assert!(client.session.has_changed(&list));
}

#[test]
fn a_subscription_that_was_broken_may_have_missed_a_change() {
    let mut client = raw_client(MODERN);
    let (_, listen) = client.call(Request::new(&Listen::new(SubscriptionFilter::lists())));
    let list = list_prompts(&mut client, &[json!({ "ttlMs": 1000 })]);
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": listen["id"] });
    for is_again in [false, true] {
        client.notify(ListenAcknowledged::NAME, json!({ "notifications": {}, "_meta": meta }));
        assert_eq!(client.session.has_changed(&list), is_again);
    }
}

#[test]
fn a_list_for_a_cache_is_fetched_up_to_three_times_while_it_changes() {
    for (changes, fetches) in [(0, 1), (1, 2), (3, 3)] {
        let mut client = raw_client(LEGACY);
        let call =
            client.session.request(client.now, Request::new(&ListPrompts::new()).for_cache());
        for fetch in 0..fetches {
            let request = client.expect(ListPrompts::NAME);
            // Each fetch has the whole timeout.
            client.advance(Duration::from_secs(40));
            if fetch < changes {
                client.notify(PromptsChanged::NAME, json!({}));
            }
            client.reply(&request, json!({ "prompts": [] }));
        }
        client.expect_silence();
        let list = client.done(call).unwrap().freshness().unwrap();
        assert_eq!(client.session.has_changed(&list), changes == fetches);
    }
}

#[test]
fn a_cache_gets_no_templates_from_a_server_that_lacks_the_method() {
    let mut client = raw_client(LEGACY);
    let mut refused = |request: Request| {
        let (call, sent) = client.call(request);
        client.reply_error(&sent, -32601);
        client.done(call)
    };
    let templates = Request::new(&ListResourceTemplates::new());
    let none = refused(templates.clone().for_cache()).unwrap();
    assert_eq!((none.json().as_str(), none.freshness()), (r#"{"resourceTemplates":[]}"#, None));
    assert!(refused(templates).is_err());
    assert!(refused(Request::new(&ListResources::new()).for_cache()).is_err());
}
