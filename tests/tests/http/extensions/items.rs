use mcp_tokio::types::SubscriptionFilter;

use super::*;

#[tokio::test(start_paused = true)]
async fn an_item_that_a_rule_or_a_filter_hides_is_as_if_unknown() {
    let ours = Module::new("ours").only_for(|user| user.is("ada")).item(queue("ruled"));
    let server = with_queues(&["open", "filtered"]).mount("prefix", ours).filter(
        |cx, mut items: Vec<Item>| async move {
            let is_secret =
                |it: &Item| it.kind() == ItemKind::Extension(&QUEUES) && it.name() == "filtered";
            items.retain(|item| cx.user().is("ada") || !is_secret(item));
            Ok(items)
        },
    );
    let server = server.build().unwrap();
    for era in ERAS {
        let ada = link_as(User::new("ada"), knowing(era), &server).await;
        assert_eq!(names(&ada).await, ["open", "filtered", "ruled"]);
        assert_eq!(ada.request(&peek("ruled")).await.unwrap()["of"], "ruled");

        let bob = link_as(User::new("bob"), knowing(era), &server).await;
        assert_eq!(names(&bob).await, ["open"]);
        for name in ["unknown", "ruled", "filtered"] {
            let error = RpcError::new(NO_QUEUE, format!("no queue {name}"));
            assert_eq!(bob.request(&peek(name)).await, Err(CallError::Rpc(error)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_scope_is_demanded_and_over_http_with_a_challenge() {
    let server = with_queues(&[]).item(queue("a").scope("queues")).build().unwrap();
    let holder = link_as(User::new("ada").with_scopes(["queues"]), knowing(MODERN), &server).await;
    holder.request(&peek("a")).await.unwrap();
    let other = link_as(User::new("bob"), knowing(MODERN), &server).await;
    assert_has(other.request(&peek("a")).await.unwrap_err(), "needs the scope");
    let remote = InMemory::new(&server).connect("bob", knowing(MODERN)).await.unwrap();
    assert_has(remote.request(&peek("a")).await.unwrap_err(), "403");
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_check_access_to_another_item() {
    let check = |cx: Context, Peek { arguments, .. }| async move {
        cx.check_access(ItemKind::Extension(&QUEUES), arguments["other"].as_str().unwrap()).await?;
        Ok(json!({}))
    };
    let server = with_queues(&["open", "filtered"])
        .item(queue("a").method(check))
        .item(queue("ruled").only_for(|_| false))
        .item(queue("scoped").scope("queues"))
        .filter(|_, items: Vec<Item>| {
            ready(Ok(items.into_iter().filter(|it| it.name() != "filtered").collect()))
        });
    let client = link(knowing(MODERN), &server.build().unwrap()).await;
    for other in ["open", "filtered", "ruled", "scoped", "unknown"] {
        let checked =
            client.request(&Peek { name: "a".into(), arguments: json!({ "other": other }) }).await;
        assert_eq!(checked.err(), client.request(&peek(other)).await.err(), "{other}");
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_and_the_audit_see_the_item() {
    let (hooked, audited) = (Notes::new(), Notes::new());
    let notes = hooked.clone();
    let item = queue("a").around(move |_, next| {
        notes.push(next.item().unwrap().name().to_owned());
        next.run()
    });
    let server = with_queues(&[])
        .item(item)
        .audit(audited.of_some(|it: &AuditEntry| Some(it.target()?.into_owned())));
    link(knowing(MODERN), &server.build().unwrap()).await.request(&peek("a")).await.unwrap();
    settle().await;
    assert_eq!((hooked.take(), audited.take()), (vec!["a".into()], vec!["a".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_change_of_the_list_reaches_those_who_asked_and_have_the_item() {
    let server = with_queues(&[]).build().unwrap();
    for client in every_way(&server, knowing).await {
        let filter = SubscriptionFilter::new().topic("queuesChanged");
        let mut changes = client.subscribe(filter.clone().topic("unknown")).await.unwrap();
        assert_eq!(changes.filter(), &filter);
        settle().await;

        server.add_item(queue("hidden").only_for(|_| false)).unwrap();
        assert!(tokio::time::timeout(SECOND, changes.next()).await.is_err());
        server.add_item(queue("new")).unwrap();
        assert_eq!(changes.next().await, Some(Ok(Change::Extension("queuesChanged".into()))));
        assert_eq!(names(&client).await, ["new"]);
        assert!(server.remove_item(&QUEUES, "new"));
        assert!(changes.next().await.unwrap().is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_topic_whose_setting_is_off_is_not_honoured() {
    let server = server().extension(&SPEC).build().unwrap();
    for era in ERAS {
        let (wire, filter) = (Wire::new(), SubscriptionFilter::new().topic("queuesChanged"));
        let client = wire.link(knowing(era), &server).await;
        let changes = client.subscribe(filter).await.unwrap();
        assert_eq!(changes.filter(), &SubscriptionFilter::new());
        server.add_item(queue("new")).unwrap();
        settle().await;
        assert!(wire.sent("notifications/queues/changed").is_empty());
    }
}

#[test]
fn a_mistake_in_an_item_is_named() {
    let fails = |server: ServerBuilder, why| assert_has(server.build().unwrap_err(), why);
    fails(server().item(queue("a")), "add the extension");
    fails(with_queues(&["a", "a"]), "was added twice");
    fails(
        with_queues(&[]).item(ExtensionItem::new(&QUEUES, &json!({ "uri": "a" }))),
        "needs a `name`",
    );
    fails(
        with_queues(&[]).item(queue("a").method(|_, Log {}| pending())),
        "\"queues/log\" uses this kind",
    );
    let schema = json!({ "properties": { "a": { "type": "object", "x-mcp-header": "A" } } });
    let item = ExtensionItem::new(&QUEUES, &json!({ "name": "a", "inputSchema": schema }));
    fails(with_queues(&[]).item(item), "x-mcp-header");
}
