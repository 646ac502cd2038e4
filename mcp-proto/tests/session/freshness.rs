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
