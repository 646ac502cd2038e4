//! A handler's questions, and the callbacks that answer them.

use std::future::pending;

use mcp_tokio::{Prompt, Resource, Tool, types::*, *};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Party {
    seats: u32,
    tip: Option<i32>,
    #[schemars(range(max = 12))]
    hour: Option<u64>,
    id: Option<i64>,
}

#[tokio::test(start_paused = true)]
async fn whatever_fits_a_form_fits_its_type() {
    let server = serving(Tool::new("book", |cx: Context, ()| async move {
        let Party { seats, tip, hour, id } = cx.elicit("Who?").await?.accepted().unwrap();
        Ok(format!("{seats} {tip:?} {hour:?} {id:?}"))
    }));
    for (content, expected) in [
        (json!({ "seats": 2.0, "tip": -1e2 }), Ok("2 Some(-100) None None")),
        (
            json!({ "seats": u32::MAX, "id": i64::MIN }),
            Ok("4294967295 None None Some(-9223372036854775808)"),
        ),
        (json!({ "seats": 1_u64 << 32 }), Err("seats")),
        (json!({ "seats": 1, "tip": -3e9 }), Err("tip")),
        (json!({ "seats": 1, "hour": 13 }), Err("hour")),
        (json!({ "seats": 1, "id": 1e30 }), Err("id")),
    ] {
        let client = link(accepting(MODERN, content), &server).await;
        match (client.call_tool("book", ()).await, expected) {
            (Ok(result), Ok(text)) => assert_eq!(result.text(), text),
            (Err(CallError::Unanswered(why)), Err(field)) => {
                assert_has(why, &format!("field {field:?}"))
            }
            (outcome, _) => panic!("expected {expected:?}, got {outcome:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_type_fails_before_anything_is_sent() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Nested {
        _inner: Confirm,
    }

    let server = serving(Tool::new("ask", |cx: Context, ()| async move {
        let Err(CallError::InvalidForm(error)) = cx.elicit::<Nested>("Well?").await else {
            panic!()
        };
        Ok(error.field().unwrap().to_owned())
    }));
    let wire = Wire::new();
    let client = wire.link(confirming(LEGACY), &server).await;
    assert_eq!(client.call_tool("ask", ()).await.unwrap().text(), "_inner");
    assert!(wire.sent(Elicit::NAME).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_client_without_the_callback_is_not_asked() {
    let handler = Notes::new();
    let server = mcp_tests::reference_server().tool(endless(&handler).needs(Capability::Sampling));
    let server = server.build().unwrap();
    for (tool, lacking) in
        [("confirm_delete", Capability::Elicitation), ("endless", Capability::Sampling)]
    {
        let call = async |revision| {
            let client = link(client(revision), &server).await;
            client.call_tool(tool, json!({ "filename": "a" })).without_task().await
        };
        assert_has(failure(call(LEGACY).await), &lacking.to_string());
        let Err(CallError::Rpc(error)) = call(MODERN).await else {
            panic!("{tool} was not refused")
        };
        assert!(error.required_capabilities().unwrap().has(lacking));
    }
    assert!(handler.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn prompts_and_resources_can_ask_too() {
    let sample = |cx: Context, ()| async move { Ok(cx.sample("Go").max_tokens(5).await?.text()) };
    let server =
        server().prompt(Prompt::new("p", sample)).resource(Resource::new("r:", "r", sample));
    let server = server.build().unwrap();
    for revision in ERAS {
        let model = client(revision)
            .on_sample(|_, request| async move { Ok(request.max_tokens.to_string()) });
        let client = link(model, &server).await;
        assert_eq!(client.get_prompt("p", &[]).await.unwrap().messages, [PromptMessage::user("5")]);
        assert_eq!(
            client.read_resource("r:").await.unwrap().contents[0].text.as_deref(),
            Some("5")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_stops_waiting_withdraws_its_question() {
    let tool = Tool::new("impatient", |cx: Context, ()| async move {
        let timed_out = cx.elicit::<Confirm>("first").timeout(2 * SECOND).await;
        assert_eq!(timed_out, Err(CallError::Timeout(2 * SECOND)));
        assert!(timeout(2 * SECOND, cx.elicit::<Confirm>("second")).await.is_err());
        sleep(2 * SECOND).await;
        Ok(cx.sample("third").await?.text())
    });
    let server = serving(tool.task_optional());
    for (revision, as_task) in [(LEGACY, false), (LEGACY, true), (MODERN, true)] {
        let dropped = Notes::new();
        let (for_form, for_sample) = (dropped.clone(), dropped.clone());
        let slow = client(revision)
            .on_form(move |_, elicit| {
                let dropped = for_form.on_drop(elicit.message);
                async move {
                    let _dropped = dropped;
                    pending().await
                }
            })
            .on_sample(move |_, _| std::future::ready(Ok(for_sample.take().join(" "))));
        let call = link(slow, &server).await.call_tool("impatient", ());
        let result = if as_task { call.with_task().await } else { call.await };
        assert_eq!(result.unwrap().text(), "first second", "{revision} {as_task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_callback_is_told_which_server_asks() {
    for revision in ERAS {
        let naming = client(revision)
            .on_sample(|asker, _| async move { Ok(asker.server().info.clone().unwrap().name) });
        for name in ["one", "two"] {
            let tool =
                Tool::new("who", |cx: Context, ()| async move { Ok(cx.sample("?").await?.text()) });
            let server = Server::builder(name, "1.0").tool(tool).build().unwrap();
            let client = link(naming.clone(), &server).await;
            assert_eq!(client.call_tool("who", ()).await.unwrap().text(), name);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_fails_or_panics_refuses_one_question() {
    for revision in ERAS {
        let moody = client(revision).on_sample(|_, request| async move {
            match request.messages[0].content.text().rsplit(' ').next().unwrap() {
                "panic" => panic!("harmless"),
                "error" => Err("no model".into()),
                _ => Ok("Snow"),
            }
        });
        let client = link(moody, &reference()).await;
        let call = |topic| client.call_tool("write_haiku", json!({ "topic": topic }));
        for (topic, why) in
            [("panic", "in the client's log (code -32603)"), ("error", "no model (code -32603)")]
        {
            match call(topic).await {
                Err(CallError::Unanswered(error)) if revision == MODERN => assert_has(error, why),
                outcome => assert_has(failure(outcome), why),
            }
        }
        assert_eq!(call("winter").await.unwrap().text(), "Haiku:\nSnow");
    }
}

#[tokio::test(start_paused = true)]
async fn roots_can_be_replaced() {
    for (revision, notices) in [(LEGACY, 1), (MODERN, 0)] {
        let heard = Notes::new();
        let tool = Tool::new("roots", |cx: Context, ()| async move {
            Ok(json!(cx.roots().await?).to_string())
        });
        let server =
            server().tool(tool).on_notification(heard.of_some(Notification::parse::<RootsChanged>));
        let client = link(client(revision), &server.build().unwrap()).await;
        assert_eq!(client.call_tool("roots", ()).await.unwrap().text(), "[]");
        client.set_roots(vec![Root::new("file:///a")]);
        assert_eq!(client.call_tool("roots", ()).await.unwrap().text(), r#"[{"uri":"file:///a"}]"#);
        assert_eq!(heard.take().len(), notices);
    }
}

#[tokio::test(start_paused = true)]
async fn a_url_elicitation_is_completed_for_the_client_that_got_it() {
    let server = serving(Tool::new("pay", |cx: Context, ()| async move {
        Ok(format!("{:?}", cx.elicit_url("Pay", "https://example.com/pay").id("bill").await?))
    }));
    let heard = Notes::new();
    let payer = client(LEGACY)
        .on_url(|_, _| async { Ok(ElicitResult::consent()) })
        .on_notification(heard.of_some(Notification::parse::<ElicitationComplete>));
    let (asked, _other) = (link(payer.clone(), &server).await, link(payer, &server).await);
    assert_eq!(asked.call_tool("pay", ()).await.unwrap().text(), "Accept(())");
    server.complete_elicitation("bill");
    settle().await;
    assert_eq!(heard.take(), [ElicitationComplete::new("bill")]);
}

#[tokio::test(start_paused = true)]
async fn a_named_question_can_be_answered_in_advance() {
    let server = serving(Tool::new("ask", |cx: Context, ()| async move {
        Ok(format!("{:?}", cx.elicit::<Confirm>("Sure?").key("sure").await?))
    }));
    let client = link(confirming(MODERN), &server).await;
    let params = json!({ "name": "ask", "inputResponses": { "sure": { "action": "decline" } } });
    let response = client.request_raw(CallTool::NAME, params).await.unwrap();
    assert_eq!(response.parse::<CallToolResult>().unwrap().text(), "Decline");
}

#[tokio::test(start_paused = true)]
async fn a_task_s_questions_go_to_the_callback_of_the_call_that_started_it() {
    for revision in ERAS {
        let client = link(confirming(revision), &reference()).await;
        let call =
            client.call_tool_as_task("confirm_delete", serde_json::json!({ "filename": "f" }));
        let task = call.on_question(|_, _| async { Ok(ElicitResult::decline().into()) }).await;
        assert_eq!(task.unwrap().result().await.unwrap().text(), "Deletion cancelled");
    }
}

#[tokio::test(start_paused = true)]
async fn a_callback_for_any_question_leaves_fixed_roots_alone() {
    let tool =
        Tool::new("roots", |cx: Context, ()| async move { Ok(cx.roots().await?.remove(0).uri) });
    let builder = client(MODERN).roots(vec![mcp_tokio::types::Root::new("file:///a")]);
    let client =
        link(builder.on_question(|_, _| async { Err("asked".into()) }), &serving(tool)).await;
    assert_eq!(client.call_tool("roots", ()).await.unwrap().text(), "file:///a");
}
