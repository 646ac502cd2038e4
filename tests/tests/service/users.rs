//! Scopes, subscriptions and caches, for users on pipes. `visibility` has the rules.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use mcp_service::adapter::{self, Pipe, Runtime};
use mcp_tokio::{Prompt, Resource, ResourceTemplate, Tool, types::*, *};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::support::*;

fn tool() -> Tool {
    Tool::new("work", |_, ()| async { Ok("done") })
}

fn resource() -> Resource {
    Resource::new("a:b", "b", |_, ()| async { Ok("text") })
}

/// Whether the server has agreed to tell the client of changes to `a:b`.
async fn subscribe(client: &Client) -> Option<Subscription> {
    let subscription = client.subscribe(SubscriptionFilter::new().resource("a:b")).await.ok()?;
    (subscription.filter().resource_subscriptions == Some(vec!["a:b".into()]))
        .then_some(subscription)
}

#[tokio::test(start_paused = true)]
async fn a_scope_holds_on_a_pipe_for_every_kind_of_item() {
    let prompt = Prompt::new("p", |_, ()| async { Ok("text") });
    let module =
        Module::new("m").scope("a").tool(tool().scope("b")).resource(resource().scope("b"));
    let server = server()
        .merge(module.prompt(prompt.scope("b").complete("x", |_, _| async { Ok(vec![]) })))
        .build()
        .unwrap();
    let with = |scopes: &[&str]| User::new("ada").with_scopes(scopes.iter().copied());
    for revision in ERAS {
        for (user, may) in [
            (User::default(), false),
            (with(&["a"]), false),
            (with(&["b"]), false),
            (with(&["a", "b"]), true),
        ] {
            let client = link_as(user, client(revision), &server).await;
            assert_eq!(client.list_tools().await.unwrap().len(), 1);
            let called = client.call_tool("work", ()).await;
            let outcomes = [
                called.is_ok(),
                client.get_prompt("p", &[]).await.is_ok(),
                client.complete(Reference::prompt("p"), "x", "").await.is_ok(),
                client.read_resource("a:b").await.is_ok(),
                subscribe(&client).await.is_some(),
            ];
            assert_eq!(outcomes, [may; 5], "{revision}");
            if let Err(error) = called {
                assert_has(error, "needs the scope");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_process_s_own_stdio_needs_no_scope() {
    let server = serving(tool().scope("admin"));
    let in_process = connect_in_process(client(MODERN), server.clone()).await.unwrap();
    assert_has(in_process.call_tool("work", ()).await.unwrap_err(), "admin");

    let (ours, theirs) = tokio::io::duplex(4096);
    let (reader, writer) = tokio::io::split(theirs);
    let pipe = Pipe::new(reader.compat(), writer.compat_write());
    tokio::spawn(async move { adapter::serve_and_drain(&server, Paused::current(), pipe).await });
    let local = connect(client(MODERN), ours).await.unwrap();
    assert_eq!(local.call_tool("work", ()).await.unwrap().text(), "done");
}

#[tokio::test(start_paused = true)]
async fn code_that_answers_by_itself_cannot_get_round_a_rule_or_a_scope() {
    let cached = || CallToolResult::from("cached");
    for (tool, refusal) in
        [(|| tool().scope("admin"), "admin"), (|| tool().only_for(|_| false), "unknown tool")]
            as [(fn() -> Tool, _); 2]
    {
        let hook = server().around(move |_, _| async move { Ok(cached().into()) });
        let method = server().method(move |_, _: CallTool| async move { Ok(cached()) });
        for builder in [hook, method] {
            let client =
                link(client(MODERN).look_up_tools(false), &builder.tool(tool()).build().unwrap())
                    .await;
            assert_has(client.call_tool("work", ()).await.unwrap_err(), refusal);
            assert_eq!(client.call_tool("other", ()).await.unwrap().text(), "cached");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_refuses_what_is_hidden_as_it_refuses_what_does_not_exist() {
    let soften = |_, next: Next| async {
        Ok(next.run().await.unwrap_or_else(|_| CallToolResult::error("no").into()))
    };
    for builder in [server().around(|_, _| async { Err("no".into()) }), server().around(soften)] {
        let server = builder.tool(tool().only_for(|_| false)).build().unwrap();
        let client = link(client(MODERN).look_up_tools(false), &server).await;
        for name in ["work", "other"] {
            assert_eq!(failure(client.call_tool(name, ()).await), "no");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_refuses_a_read_refuses_a_subscription() {
    let check = |cx: &Context| cx.user().is("ada").then_some(()).ok_or("not yours");
    let hook = move |cx: Context, next: Next| async move { check(&cx).map(|()| next.run())?.await };
    let handler = move |cx: Context, ()| async move { Ok(check(&cx).map(|()| "text")?) };
    let filter = move |cx: Context, items| async move { Ok(check(&cx).map_or(vec![], |()| items)) };
    let method = move |cx: Context, _: ReadResource| async move {
        Ok(check(&cx).map(|()| ReadResourceResult::new([]))?)
    };
    let builders = [
        server().resource(resource()).around(hook),
        server().resource(resource().around(hook)),
        server().resource(resource()).filter(filter),
        server().resource(Resource::new("a:b", "b", handler)),
        server().capability(Capability::Resources).method(method),
    ];
    for (at, server) in builders.map(|it| it.build().unwrap()).iter().enumerate() {
        for (revision, name) in ERAS.into_iter().flat_map(|era| [(era, "ada"), (era, "bob")]) {
            let wire = Wire::of(User::new(name));
            let subscription = subscribe(&wire.link(client(revision), server).await).await;
            server.publish(&Change::Resource("a:b".into()));
            settle().await;
            let seen = (subscription.is_some(), wire.sent(ResourceUpdated::NAME).len());
            assert_eq!(seen, if name == "ada" { (true, 1) } else { (false, 0) }, "{at} {revision}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_who_has_lost_a_resource_hears_no_more_of_it() {
    for revision in ERAS {
        let may = Arc::new(AtomicBool::new(true));
        let rule = may.clone();
        let server =
            server().resource(resource().only_for(move |_| rule.load(SeqCst))).build().unwrap();
        let wire = Wire::new();
        let _subscription = subscribe(&wire.link(client(revision), &server).await).await.unwrap();
        for expected in [true, false] {
            may.store(expected, SeqCst);
            server.publish(&Change::Resource("a:b".into()));
            settle().await;
            assert_eq!(wire.sent(ResourceUpdated::NAME).len(), usize::from(expected));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_broad_template_does_not_give_out_what_is_guarded_however_it_is_spelt() {
    let template = |uri| ResourceTemplate::new(uri, "t", |_, _: Value| async { Ok("text") });
    let resource = |uri| Resource::new(uri, "r", |_, ()| async { Ok("text") });
    let server = server()
        .resource(resource("f:/my%20secret").only_for(|_| false))
        .resource(resource("f:/open"))
        .resource_template(template("f:/admin/{id}").scope("admin"))
        .resource_template(template("f:/{+path}"));
    let server = server.build().unwrap();
    let client = link(client(LEGACY), &server).await;
    for uri in
        ["f:/my%20secret", "f:/my secret", "f:/%6Dy%20secret", "f:/%61dmin/1", "f:/admin%2F1"]
    {
        assert_eq!(code(client.read_resource(uri).await), ErrorCode::RESOURCE_NOT_FOUND, "{uri}");
    }
    server.remove_resource("f:/my%20secret");
    for uri in ["f:/%6Fpen", "f:/any%20other", "f:/my%20secret"] {
        client.read_resource(uri).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_scope_opens_nothing() {
    let client = link_as(User::new("ada"), client(MODERN), &serving(tool().scope(" "))).await;
    assert_has(client.call_tool("work", ()).await.unwrap_err(), r#"needs the scope """#);
}

#[tokio::test(start_paused = true)]
async fn a_completion_under_a_rule_is_bounded() {
    let template = ResourceTemplate::new("a:{b}", "t", |_, _: Value| async { Ok("text") });
    let server = server().resource_template(
        template.complete("b", |_, _| async { Ok(vec![]) }).each_only_for(|_, _: Value| true),
    );
    let client = link(client(MODERN), &server.build().unwrap()).await;
    let long = "x".repeat(16 << 10);
    assert_has(
        client.complete(Reference::resource("a:{b}"), "b", &long).await.unwrap_err(),
        "at most",
    );
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_panics_hides_its_item() {
    let client = link(client(MODERN), &serving(tool().only_for(|_| panic!("oops")))).await;
    assert_eq!(client.list_tools().await.unwrap(), []);
    assert_has(client.call_tool("work", ()).await.unwrap_err(), "unknown tool");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_may_depend_on_the_caller_is_never_public() {
    let list =
        |_, _: ListTools| async { Ok(ListToolsResult::new([]).cache_scope(CacheScope::Public)) };
    let table = [
        (server().tool(tool().scope("a")).resource(resource().only_for(|_| true)), "public"),
        (server().tool(tool().only_for(|_| true)), "private"),
        (server().tool(tool().only_for(|_| false)), "private"),
        (
            server().merge(Module::new("m").tool(tool()).filter(|_, items| async { Ok(items) })),
            "private",
        ),
        (server().tool(tool()).around(|_, next| next.run()), "private"),
        (server().tool(tool()).method(list), "private"),
    ];
    for (at, (builder, expected)) in table.into_iter().enumerate() {
        let server = builder.list_cache(60 * SECOND, CacheScope::Public).build().unwrap();
        let list = link(client(MODERN), &server).await.request_raw("tools/list", json!({})).await;
        let list = list.unwrap().parse::<Value>().unwrap();
        assert_eq!(
            (&list["cacheScope"], &list["ttlMs"]),
            (&json!(expected), &json!(60_000)),
            "{at}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_ends_when_its_user_expires() {
    for revision in ERAS {
        let user = User::new("ada").with_expiry(Paused::current().now().unix + 90 * SECOND);
        let (client, start) =
            (link_as(user, client(revision), &serving(tool())).await, Instant::now());
        client.closed().await;
        assert_eq!(start.elapsed().as_secs(), 90);
    }
}

#[tokio::test(start_paused = true)]
async fn a_test_client_answers_from_its_script_and_keeps_what_it_is_told() {
    let work = Tool::new("work", |cx: Context, ()| async move {
        cx.progress(1);
        let sure = cx.elicit::<Confirm>("Sure?").await?.accepted().ok_or("declined")?.confirm;
        cx.log(LogLevel::Debug, "asked");
        Ok(format!("{sure} {}", cx.user().is("ada")))
    });
    let server = serving(work.scope("work"));
    for revision in ERAS {
        let ada =
            test_client(&server, User::new("ada").with_scopes(["work"]), revision).await.unwrap();
        ada.script(ElicitResult::accept(json!({ "confirm": true })))
            .script(ElicitResult::decline());
        assert_eq!(ada.call_tool("work", ()).await.unwrap().text(), "true true");
        assert_eq!((ada.questions().len(), ada.progress().len()), (1, 1));
        assert_eq!(ada.logs(), [LogMessage::new(LogLevel::Debug, "asked")]);

        assert_eq!(failure(ada.call_tool("work", ()).await), "declined");
        let unscripted =
            ada.call_tool("work", ()).await.map_or_else(|error| error.to_string(), |it| it.text());
        assert_has(unscripted, "no answer to `elicitation/create` was scripted");
    }
}
