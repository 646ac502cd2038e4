//! Hooks on a server, a module and an item.

use mcp_tokio::{
    BoxFuture, Context, Error, Item, Module, Next, Prompt, Reply, Tool, User,
    types::{CallTool, CallToolResult, Complete, CompleteResult, Reference},
    with_state,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

fn tool(name: impl Into<String>) -> Tool {
    Tool::new(name, |_, ()| async { Ok("done") })
}

fn noting(
    notes: &Notes<String>,
    label: &'static str,
) -> impl Fn(Context, Next) -> BoxFuture<'static, Result<Reply, Error>> + use<> {
    with_state(notes, move |notes: Notes<String>, _, next: Next| {
        notes.push(format!("{label} {}", next.item().map_or("", Item::name)));
        next.run()
    })
}

#[tokio::test(start_paused = true)]
async fn hooks_run_from_the_outside_in_and_only_for_their_own_items() {
    let notes = Notes::new();
    let inner = Module::new("inner")
        .tool(tool("a").around(noting(&notes, "tool")))
        .around(noting(&notes, "first"));
    let outer = Module::new("outer")
        .around(noting(&notes, "outer"))
        .mount("x", inner.around(noting(&notes, "second")));
    let server =
        server().merge(outer).tool(tool("b")).around(noting(&notes, "server")).build().unwrap();
    let client = link(client(MODERN), &server).await;

    client.list_tools().await.unwrap();
    assert_eq!(notes.take(), ["server "]);
    client.call_tool("x_a", ()).await.unwrap();
    assert_eq!(
        notes.take().last_chunk(),
        Some(&["server ", "outer a", "first a", "second a", "tool a"].map(String::from))
    );
    client.call_tool("b", ()).await.unwrap();
    assert!(notes.take().iter().all(|note| note == "server "));
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    tenant: Option<String>,
    amount: u64,
    discount: Option<u8>,
}

struct Account(&'static str);

#[tokio::test(start_paused = true)]
async fn a_hook_changes_arguments_and_passes_a_value() {
    let order = Tool::new("order", |cx: Context, Order { tenant, amount, discount }| async move {
        // Both must outlast a round of questions.
        cx.elicit::<Confirm>("Sure?").await?;
        Ok(format!(
            "{tenant:?} {amount} {discount:?} {}",
            cx.value::<Account>().ok_or("no account")?.0
        ))
    });
    let order = order
        .task_optional()
        .around(|_, next| next.without_argument("discount").with_value(Account("inner")).run());
    let hook =
        |_, next: Next| next.with_argument("tenant", "red").with_value(Account("outer")).run();
    let server = server().tool(order).around(hook).build().unwrap();
    for revision in ERAS {
        let client = link(confirming(revision), &server).await;
        let call = || {
            client
                .call_tool("order", json!({ "tenant": "blue", "amount": u64::MAX, "discount": 99 }))
        };
        for call in [call().without_task(), call().with_task()] {
            assert_eq!(
                call.await.unwrap().text(),
                format!(r#"Some("red") {} None inner"#, u64::MAX)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn changed_arguments_are_checked_like_any_others() {
    let order = Tool::new("order", |_, _: Order| async { Ok("done") });
    let server = serving(order.around(|_, next| next.with_argument("amount", -1).run()));
    let client = link(client(MODERN), &server).await;
    assert_has(failure(client.call_tool("order", json!({ "amount": 1 })).await), "amount");
}

#[tokio::test(start_paused = true)]
async fn a_filter_narrows_lists_and_calls_alike() {
    let shown = Notes::new();
    let filter =
        with_state(&shown, |shown: Notes<usize>, cx: Context, mut items: Vec<Item>| async move {
            cx.sleep(SECOND).await;
            shown.push(items.len());
            assert!(items.iter().all(|item| item.full_name() == format!("m_{}", item.name())));
            items.retain(|item| cx.user().has_scope(item.name()));
            Ok(items)
        });
    let many = (0..600).fold(Module::new("many"), |module, at| module.tool(tool(at.to_string())));
    let server =
        server().mount("m", many.filter(filter)).tool(tool("own")).page_size(2).build().unwrap();
    for revision in ERAS {
        let wire = Wire::of(User::new("ada").with_scopes(["1", "300", "599"]));
        let client = wire.link(client(revision).look_up_tools(false), &server).await;
        let names = client.list_tools().await.unwrap().into_iter().map(|it| it.name);
        assert_eq!(Vec::from_iter(names), ["m_1", "m_300", "m_599", "own"]);
        assert_eq!((wire.sent("tools/list").len(), shown.take()), (2, vec![256, 256, 88, 1]));

        assert_eq!(client.call_tool("m_300", ()).await.unwrap().text(), "done");
        let [hidden, absent] =
            [client.call_tool("m_2", ()).await, client.call_tool("m_x", ()).await];
        assert_eq!(
            hidden.unwrap_err().to_string().replace("m_2", "m_x"),
            absent.unwrap_err().to_string()
        );
        shown.take();
    }
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_fails_lets_nothing_through_even_what_is_added_later() {
    let server = server()
        .tool(tool("a"))
        .filter(|_, _| async { Err("no database".into()) })
        .build()
        .unwrap();
    server.add_tool(tool("late")).unwrap();
    let client = link(client(MODERN).look_up_tools(false), &server).await;
    assert_has(client.list_tools().await.unwrap_err(), "no database");
    assert_eq!(failure(client.call_tool("late", ()).await), "no database");
}

#[tokio::test(start_paused = true)]
async fn a_method_that_is_taken_over_runs_inside_its_item_s_hooks() {
    let method = |cx: Context, _: CallTool| async move {
        Ok(CallToolResult::from(cx.value::<Account>().map_or("none", |it| it.0)))
    };
    let work = tool("work").around(|_, next| next.with_value(Account("loaded")).run());
    let client = link(client(MODERN), &server().tool(work).method(method).build().unwrap()).await;
    assert_eq!(client.call_tool("work", ()).await.unwrap().text(), "loaded");
}

#[tokio::test(start_paused = true)]
async fn an_argument_that_a_hook_pins_is_pinned_for_a_completer_too() {
    let chosen = |_, it: Complete| async {
        Ok(it.context.and_then(|it| it.arguments).unwrap_or_default().into_values().collect())
    };
    let prompt = Prompt::new("p", |_, ()| async { Ok("text") }).complete("city", chosen);
    let prompt = prompt.around(|_, next| next.with_argument("tenant", "red").run());
    let client = link(client(MODERN), &server().prompt(prompt).build().unwrap()).await;
    let params = json!({
        "ref": Reference::prompt("p"),
        "argument": { "name": "city", "value": "" },
        "context": { "arguments": { "country": "fr", "tenant": "blue" } },
    });
    let result = client.request_raw("completion/complete", params).await.unwrap();
    assert_eq!(result.parse::<CompleteResult>().unwrap().completion.values, ["fr", "red"]);
}
