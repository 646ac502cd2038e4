//! Listing, caching, and finding a name's server.

use mcp_tokio::types::{CacheScope, Reference};
use serde_json::json;

use super::*;

#[tokio::test(start_paused = true)]
async fn every_page_of_every_server_is_listed_in_order() {
    let paged =
        ["a", "b", "c"].iter().fold(server().page_size(2), |s, name| s.tool(tool("", name)));
    let (old, new) = (Rig::new(LEGACY, paged), Rig::with_tools(MODERN, "", &["d"]));
    let host = host(&[("old", &old), ("toolless", &Rig::new(MODERN, server())), ("new", &new)]);
    let listing = host.list_tools().await;
    assert_eq!((names(&listing), &listing.failures), (vec!["a", "b", "c", "d"], &vec![]));
    assert_eq!((listing.items[3].server().name(), listing.items[3].server().index()), ("new", 2));
    assert_eq!(host.server("new").unwrap().list_tools().await.unwrap()[0].name(), "d");
}

#[tokio::test(start_paused = true)]
async fn a_list_is_kept_until_it_changes_or_expires() {
    for revision in ERAS {
        let cached = server().tool(tool("", "a")).list_cache(30 * SECOND, CacheScope::Public);
        let rig = Rig::new(revision, cached);
        let host = host(&[("one", &rig)]);
        tokio::join!(host.list_tools(), host.list_tools());
        tokio::time::sleep(29 * SECOND).await;
        assert_eq!((names(&host.list_tools().await), rig.count("tools/list")), (vec!["a"], 1));

        // Only a modern list has a time to live.
        tokio::time::sleep(SECOND).await;
        host.list_tools().await;
        assert_eq!(rig.count("tools/list"), usize::from(revision == MODERN));

        rig.server.add_tool(tool("", "b")).unwrap();
        settle().await;
        assert_eq!((names(&host.list_tools().await), rig.count("tools/list")), (vec!["a", "b"], 1));

        host.server(0).unwrap().forget_lists();
        host.list_tools().await;
        assert_eq!(rig.count("tools/list"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_one_list_leaves_the_others_cached() {
    let prompt = |name| Prompt::new(name, |_, ()| async { Ok("") });
    let rig = Rig::new(LEGACY, server().tool(tool("", "a")).prompt(prompt("p")));
    let host = host(&[("one", &rig)]);
    tokio::join!(host.list_tools(), host.list_prompts());
    rig.calls.take();
    rig.server.add_prompt(prompt("q")).unwrap();
    settle().await;
    let (_, prompts) = tokio::join!(host.list_tools(), host.list_prompts());
    assert_eq!((names(&prompts), rig.calls.take()), (vec!["p", "q"], vec!["prompts/list".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_missing_and_one_that_is_ambiguous_are_told_apart() {
    let (a, b) = (Rig::with_tools(LEGACY, "A", &["x", "y"]), Rig::with_tools(MODERN, "B", &["x"]));
    let down = Rig::with_tools(MODERN, "C", &["z"]);
    let host = host(&[("a", &a), ("b", &b), ("c", down.set(Health::Down))]);
    host.settled().await;
    let Err(HostError::Ambiguous { servers, .. }) = host.call_tool("x", ()).await else { panic!() };
    assert_eq!(servers, ["a", "b"]);
    assert_eq!(text(&host, "y").await, "A y");
    assert_eq!(
        text(&host, "z").await,
        "no server lists the tool \"z\"; \
         server \"c\" is not available: the connection is closed: it is down"
    );

    let on = async |server: HostedServer| server.call_tool("x", ()).await.unwrap().text();
    assert_eq!(on(host.server("b").unwrap()).await, "B x");
    assert_eq!(on(host.server(0).unwrap()).await, "A x");
    assert_has(host.server("d").unwrap_err(), r#"no server "d"; the servers are ["a", "b", "c"]"#);
    assert!(matches!(host.server(3), Err(HostError::UnknownServer { .. })));
}

#[tokio::test(start_paused = true)]
async fn the_first_server_to_list_a_name_does_not_win_it() {
    let slowly = server().tool(tool("B", "x")).around(|cx, next| async move {
        cx.sleep(SECOND / 2).await;
        next.run().await
    });
    let host =
        host(&[("a", &Rig::with_tools(LEGACY, "A", &["x"])), ("b", &Rig::new(LEGACY, slowly))]);
    host.settled().await;
    let later = async {
        settle().await;
        text(&host, "x").await
    };
    let (first, second) = tokio::join!(text(&host, "x"), later);
    assert_has(first, "several servers");
    assert_has(second, "several servers");
}

#[tokio::test(start_paused = true)]
async fn a_call_follows_a_tool_that_has_moved() {
    for revision in ERAS {
        let (a, b) =
            (Rig::with_tools(revision, "A", &["x"]), Rig::with_tools(revision, "B", &["y"]));
        let host = host(&[("a", &a), ("b", &b)]);
        assert_eq!(text(&host, "x").await, "A x");
        a.server.remove_tool("x");
        b.server.add_tool(tool("B", "x")).unwrap();
        settle().await;
        assert_eq!(text(&host, "x").await, "B x");
    }
}

#[tokio::test(start_paused = true)]
async fn prefixes_never_collide() {
    let rigs = [("a", "b__c"), ("a_b", "c"), ("a__b", "c"), ("", "c"), ("a_", "c")]
        .map(|(server, tool)| (server, Rig::with_tools(MODERN, server, &[tool])));
    let mut rigs = rigs.each_ref().map(|(name, rig)| (*name, rig));
    let host = start_host(builder(&rigs).prefix_names());
    let listing = host.list_tools().await;
    rigs.reverse();
    let mut reversed = start_host(builder(&rigs).prefix_names()).list_tools().await;
    reversed.items.reverse();
    assert_eq!(names(&listing), names(&reversed));
    assert_eq!(names(&listing)[..2], ["a__b__c", "a_b__c"]);
    for tool in &listing.items {
        let expected = format!("{} {}", tool.server().name(), tool.item().name);
        assert_eq!(text(&host, tool.name()).await, expected);
    }
    assert_eq!(text(&host, "a__c").await, "no server lists the tool \"a__c\"");
    assert_eq!(text(&host, "b__c").await, "a b__c");
}

#[tokio::test(start_paused = true)]
async fn an_exported_name_leads_back_to_its_server() {
    let rigs = ["A", "B"].map(|label| Rig::with_tools(MODERN, label, &["files.read"]));
    let host = host(&[("a", &rigs[0]), ("b", &rigs[1])]);
    let functions = Functions::new(Provider::Anthropic, host.list_tools().await.items);
    let mut results = Vec::new();
    for definition in functions.definitions() {
        let tool = functions.resolve(definition["name"].as_str().unwrap()).unwrap();
        results.push(tool.call(()).await.unwrap().text());
    }
    assert_eq!(results, ["A files.read", "B files.read"]);
}

#[tokio::test(start_paused = true)]
async fn prompts_resources_and_completions_are_routed() {
    let suggest = |label: &'static str| move |_, _| async move { Ok(vec![label.to_owned()]) };
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Named {
        name: String,
    }
    let named = |_, Named { name }| async { Ok(name) };
    let a = server()
        .prompt(Prompt::new("greet", named).complete("name", suggest("prompt")))
        .resource(Resource::new("note://fixed", "fixed", |_, ()| async { Ok("listed") }));
    let b = server().resource_template(
        ResourceTemplate::new("note://{name}", "note", named).complete("name", suggest("template")),
    );
    let (a, b) = (Rig::new(LEGACY, a), Rig::new(MODERN, b));
    let host = start_host(builder(&[("b", &b), ("a", &a)]).prefix_names());
    host.settled().await;

    let read = async |uri| host.read_resource(uri).await.map(|read| read.contents[0].text.clone());
    assert_eq!(read("note://fixed").await, Ok(Some("listed".into())));
    assert_eq!(read("note://other").await, Ok(Some("other".into())));
    assert!(matches!(
        read("film://x").await,
        Err(HostError::NotFound { kind: ItemKind::Resource, .. })
    ));
    assert_eq!(names(&host.list_resources().await), ["note://fixed"]);
    assert_eq!(names(&host.list_resource_templates().await), ["note://{name}"]);

    let prompt = host.get_prompt("a__greet", &[("name", "Ada")]).await.unwrap();
    assert_eq!(json!(prompt.messages[0].content)["text"], "Ada");
    let complete = async |of| host.complete(of, "name", "").await.unwrap().values;
    assert_eq!(complete(Reference::prompt("a__greet")).await, ["prompt"]);
    assert_eq!(complete(Reference::resource("note://{name}")).await, ["template"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_holds_up_only_the_first_search_and_listing() {
    for (health, first_call) in [(Health::Silent, Duration::ZERO), (Health::Stuck, SECOND)] {
        let (good, bad) =
            (Rig::with_tools(MODERN, "A", &["x"]), Rig::with_tools(MODERN, "B", &["y"]));
        let host = host(&[("bad", bad.set(health)), ("good", &good)]);
        settle().await;
        assert_eq!(timed(host.server("good").unwrap().list_tools()).await.1, Duration::ZERO);
        let chosen = host.server("good").unwrap().call_tool("x", ());
        assert_eq!(timed(chosen).await.1, Duration::ZERO);

        let host = self::host(&[("bad", &bad), ("good", &good)]);
        assert_eq!(timed(text(&host, "x")).await, ("A x".into(), first_call));
        assert_eq!(timed(host.list_tools()).await.1, 10 * SECOND - first_call);
        for _ in 0..20 {
            let (listing, took) = timed(host.list_tools()).await;
            assert_eq!((names(&listing), took), (vec!["x"], Duration::ZERO));
            assert_eq!(listing.failures[0].server(), Some("bad"));
            assert_eq!(timed(text(&host, "x")).await, ("A x".into(), Duration::ZERO));
            tokio::time::sleep(15 * SECOND).await;
        }

        bad.set(Health::Up);
        tokio::time::sleep(120 * SECOND).await;
        host.list_tools().await;
        settle().await;
        assert_eq!(names(&host.list_tools().await), ["y", "x"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_among_many_servers_troubles_only_its_own() {
    let rigs = (0..50).map(|at| {
        let tools = (0..200).fold(server(), |all, n| all.tool(tool("", &format!("t{at}_{n}"))));
        (format!("s{at}"), Rig::new(ERAS[at % 2], tools))
    });
    let rigs = rigs.collect::<Vec<_>>();
    let host = host(&rigs.iter().map(|(name, rig)| (&**name, rig)).collect::<Vec<_>>());
    assert_eq!(host.list_tools().await.items.len(), 10_000);
    rigs.iter().for_each(|(_, rig)| drop(rig.calls.take()));

    assert_eq!(text(&host, "t49_199").await, " t49_199");
    let calls = rigs.iter().flat_map(|(_, rig)| rig.calls.take()).collect::<Vec<_>>();
    assert_eq!(calls, ["tools/call"]);
}

#[tokio::test(start_paused = true)]
async fn a_prefixed_call_waits_for_a_slow_start_within_its_own_timeout() {
    let rig = Rig::with_tools(MODERN, "A", &["x"]);
    let host = builder(&[]).prefix_names().server("slow", move |client| {
        let rig = rig.clone();
        async move {
            tokio::time::sleep(15 * SECOND).await;
            rig.connect(client).await
        }
    });
    let host = start_host(host);
    for name in ["slow__x", "x"] {
        let (outcome, took) = timed(host.call_tool(name, ()).timeout(SECOND)).await;
        assert_has(outcome.unwrap_err(), "server \"slow\" is not available");
        assert_eq!(took, SECOND);
    }
    assert_eq!(text(&host, "slow__x").await, "A x");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_always_lists_slowly_is_waited_for_once() {
    let slowly = server().tool(tool("", "x")).around(|cx, next| async move {
        cx.sleep(11 * SECOND).await;
        next.run().await
    });
    let host = host(&[("slow", &Rig::new(MODERN, slowly))]);
    assert_eq!(host.list_tools().await.failures.len(), 1);
    for _ in 0..3 {
        tokio::time::sleep(20 * SECOND).await;
        let (listing, took) = timed(host.list_tools()).await;
        assert_eq!((names(&listing), took), (vec!["x"], Duration::ZERO));
    }
    assert_eq!(host.server(0).unwrap().list_tools().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_connects_late_is_asked_whether_it_has_a_name_too() {
    let (a, b) = (Rig::with_tools(MODERN, "A", &["x"]), Rig::with_tools(MODERN, "B", &["x"]));
    let host = host(&[("a", &a), ("b", b.set(Health::Down))]);
    assert_eq!(text(&host, "x").await, "A x");
    b.set(Health::Up);
    tokio::time::sleep(SECOND).await;
    assert_has(text(&host, "x").await, "several servers");
}

#[tokio::test(start_paused = true)]
async fn a_listed_resource_comes_before_a_template_whatever_was_listed_first() {
    let resource = |uri| Resource::new(uri, "note", |_, ()| async { Ok("") });
    let template =
        |uri: &str| ResourceTemplate::new(uri, "note", |_, _: JsonObject| async { Ok("") });
    let costly = format!("note://{}", (0..17).map(|n| format!("{{+v{n}}}")).collect::<String>());
    let a = Rig::new(
        LEGACY,
        server().resource(resource("note://a")).resource_template(template(&costly)),
    );
    let b = Rig::new(LEGACY, server().resource_template(template("note://{name}")));
    let host = host(&[("a", &a), ("b", &b)]);
    host.list_resource_templates().await;
    let owner = async |uri| host.find_resource(uri).await.unwrap().index();
    assert_eq!([owner("note://a").await, owner("note://a-note-with-a-long-name").await], [0, 1]);
    a.server.add_resource(resource("note://b")).unwrap();
    settle().await;
    assert_eq!(owner("note://b").await, 0);
}
