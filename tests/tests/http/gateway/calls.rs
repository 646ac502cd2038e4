//! One client's calls, across the eras.

use mcp_tokio::types::{
    CallToolResult, CreateMessageResult, Elicit, ElicitResult, ElicitationComplete, LogLevel,
    Reference, Root, TaskStatus, TaskSupport,
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::*;

#[tokio::test(start_paused = true)]
async fn every_question_crosses_every_pair_of_shapes_and_the_tool_runs_once() {
    for (ours, theirs) in pairs() {
        for (is_task_ahead, is_task_behind) in [(false, false), (false, true), (true, true)] {
            let runs = Notes::new();
            let noted = runs.clone();
            let behind = Behind::with_tool(theirs, move || {
                let runs = noted.clone();
                let tool = Tool::new("ask", move |cx: Context, ()| {
                    runs.push(cx.task_id().is_some());
                    async move {
                        let form = cx.elicit::<Confirm>("Sure?").await?;
                        let url = cx.elicit_url("Pay", "https://example.com/pay").await?;
                        let (text, roots) = (cx.sample("Hi").await?.text(), cx.roots().await?);
                        Ok(format!("{form:?} {url:?} {text} {}", roots[0].uri))
                    }
                });
                if is_task_behind { tool.task_required() } else { tool }
            });
            let front = Front::of(&behind);
            let builder = confirming(ours)
                .on_url(|_, _| async { Ok(ElicitResult::consent()) })
                .on_sample(|_, _| async { Ok(CreateMessageResult::from("Hello")) })
                .roots(vec![Root::new("file:///work")]);

            for client in [front.pipe(builder.clone()).await, front.http(builder).await] {
                let result = if is_task_ahead {
                    let task = client.call_tool_as_task("ask", ()).await.unwrap();
                    assert!(task.id().is_some(), "{ours} to {theirs}");
                    task.result().await
                } else {
                    client.call_tool("ask", ()).without_task().await
                };
                let expected = "Accept(Confirm { confirm: true }) Accept(()) Hello file:///work";
                assert_eq!(result.unwrap().text(), expected, "{ours} to {theirs}");
                assert_eq!(runs.take(), [is_task_behind], "{ours} to {theirs}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_revision_reaches_every_other() {
    for ours in Revisions::ALL.iter() {
        for theirs in Revisions::ALL.iter() {
            let front = Front::of(&Behind::new(theirs, || {
                let city = Prompt::new("city", |_, ()| async { Ok("Describe a city") });
                let note = Resource::new("test://note", "note", |_, ()| async { Ok("A note") });
                mcp_tests::reference_server().prompt(city).resource(note)
            }));
            let client = front.pipe(client(ours).on_sample(|_, _| async { Ok("Rain") })).await;
            let haiku = client.call_tool("write_haiku", json!({ "topic": "sky" })).await;
            assert_eq!(haiku.unwrap().text(), "Haiku:\nRain", "{ours} to {theirs}");
            assert_eq!(client.get_prompt("city", &[]).await.unwrap().messages.len(), 1);
            assert_eq!(client.read_resource("test://note").await.unwrap().contents.len(), 1);
            assert!(!client.list_resource_templates().await.unwrap().is_empty());
            let completion = client.complete(Reference::prompt("city"), "any", "").await;
            assert_eq!(completion.unwrap().values, [""; 0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_is_told_of_the_caller_s_capabilities_and_no_more() {
    for (ours, theirs) in pairs() {
        let front = Front::of(&Behind::with_tool(theirs, || {
            Tool::new("declared", |cx: Context, ()| async move {
                use Capability::*;
                let all =
                    [ElicitationForm, ElicitationUrl, Sampling, SamplingTools, TasksExtension];
                let declared = all.into_iter().filter(|it| cx.client().capabilities.has(*it));
                Ok(format!("{:?}", Vec::from_iter(declared)))
            })
        }));
        let sampling = client(ours).on_sample(|_, _| async { Ok("") });
        for (builder, declared) in [
            (client(ours), "[]"),
            (confirming(ours), "[ElicitationForm]"),
            (sampling, "[Sampling]"),
        ] {
            let result = front.http(builder).await.call_tool("declared", ()).without_task().await;
            assert_eq!(result.unwrap().text(), declared, "{ours} to {theirs}");
        }
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Custom {
    n: u32,
}

impl Method for Custom {
    const NAME: &'static str = "acme/custom";
    type Result = Value;
}

#[tokio::test(start_paused = true)]
async fn results_keep_their_bytes_and_unknown_members_pass_both_ways() {
    const RESULT: &str = r#""content":[{"text":"\u0041","type":"text","x":1.50}],"big":123456789012345678901234567890"#;
    for (ours, theirs) in pairs().chain([(Revision::V2025_06_18, MODERN)]) {
        let seen = Notes::new();
        let noted = seen.clone();
        let front = Front::of(&Behind::new(theirs, move || {
            let seen = noted.clone();
            let raw = constant("raw", "").task_optional().around(move |cx, _| {
                seen.push(cx.call().unwrap().params().to_string());
                let result = serde_json::from_str::<Json>(&format!("{{{RESULT}}}"));
                ready(Ok(Reply::raw(result.unwrap())))
            });
            server().tool(raw).method(|_, Custom { n }| async move { Ok(json!({ "n": n + 1 })) })
        }));
        let client = front.pipe(client(ours)).await;
        let params = r#"{"name":"raw","arguments":{"n":1.50},"novel":true,"_meta":{"acme/key":7}}"#;
        let params = serde_json::from_str::<Json>(params).unwrap();
        let call = client.request_raw("tools/call", params).task_mode(TaskMode::Never);
        assert_has(call.await.unwrap().json(), RESULT);
        let params = seen.take().remove(0);
        for part in [r#"{"n":1.50}"#, r#""novel":true"#, r#""acme/key":7"#] {
            assert_has(&params, part);
        }
        assert_eq!(client.request(&Custom { n: 1 }).await.unwrap()["n"], 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_shows_its_status_and_nothing_of_the_one_behind_it() {
    for (ours, theirs) in pairs() {
        let ids = Notes::new();
        let noted = ids.clone();
        let front = Front::of(&Behind::with_tool(theirs, move || {
            let ids = noted.clone();
            let work = Tool::new("work", move |cx: Context, ()| {
                ids.push(cx.task_id().unwrap());
                async move {
                    cx.set_task_message("halfway");
                    cx.log(LogLevel::Error, "a log");
                    cx.sleep(20 * SECOND).await;
                    Ok(format!("{:?}", cx.elicit::<Confirm>("Sure?").await?))
                }
            });
            work.task_required()
        }));
        let wire = Wire::new();
        let client = wire.link(confirming(ours), &front.server).await;
        if ours == LEGACY {
            let tools = client.list_tools().await.unwrap();
            assert_eq!(*tools[0].task_support(), TaskSupport::Optional);
        }
        let task = client.call_tool_as_task("work", ()).await.unwrap();
        sleep(16 * SECOND).await;
        let state = client.get_task(task.id().unwrap()).await.unwrap();
        assert_eq!(state.status, TaskStatus::Working);
        assert_eq!(state.status_message.as_deref(), Some("halfway"), "{ours} to {theirs}");
        assert_has(task.result().await.unwrap().text(), "Accept");
        let (traffic, id) = (json!(wire.messages.take()).to_string(), ids.take().remove(0));
        assert!(!traffic.contains(&id), "{ours} to {theirs}: {traffic}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_task_cancels_the_one_behind_it() {
    for (ours, theirs) in pairs() {
        let notes = Notes::new();
        let noted = notes.clone();
        let front = Front::of(&Behind::with_tool(theirs, move || endless(&noted).task_optional()));
        let task = front.http(client(ours)).await.call_tool_as_task("endless", ()).await.unwrap();
        sleep(3600 * SECOND).await;
        assert_eq!(notes.take(), ["started"], "{ours} to {theirs}");
        task.cancel().await.unwrap();
        settle().await;
        assert_eq!(notes.take(), ["stopped"], "{ours} to {theirs}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_call_is_timed_by_its_caller() {
    for (ours, theirs) in pairs() {
        let front = Front::of(&Behind::reference(theirs));
        let call = front.pipe(client(ours)).await.call_tool("sleep", json!({ "ms": 600_000 }));
        assert_eq!(call.without_task().timeout(601 * SECOND).await.unwrap().text(), "slept");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_wants_a_url_visited_reaches_both_eras() {
    let behind = Behind::with_tool(LEGACY, || {
        Tool::new("pay", |_, ()| async {
            let visit = Elicit::url("Sign in", "https://example.com/in").id("visit-1");
            Err::<(), _>(RpcError::url_elicitation_required("sign in first", &[visit]).into())
        })
    });
    let (front, visits, done) = (Front::of(&behind), Notes::new(), Notes::new());
    let visiting = |revision| {
        let visits = visits.clone();
        let client = client(revision).on_url(move |_, visit| {
            visits.push(visit.message);
            ready(Ok(ElicitResult::consent()))
        });
        client.on_notification(done.of_some(Notification::parse::<ElicitationComplete>))
    };

    let legacy = front.pipe(visiting(LEGACY)).await;
    let Err(CallError::Rpc(error)) = legacy.call_tool("pay", ()).await else { panic!() };
    assert_eq!(error.url_elicitations()[0].message, "Sign in");
    behind.started()[0].complete_elicitation("visit-1");
    settle().await;
    assert_eq!(done.take()[0].elicitation_id, "visit-1");

    let result = front.pipe(visiting(MODERN)).await.call_tool("pay", ()).await;
    assert_has(failure(result), "sign in first; call again");
    assert_eq!(visits.take(), ["Sign in"]);
}

#[tokio::test(start_paused = true)]
async fn logs_and_custom_notifications_come_before_the_result() {
    for (ours, theirs) in pairs() {
        let front = Front::of(&Behind::with_tool(theirs, || {
            Tool::new("chatty", |cx: Context, ()| async move {
                cx.log(LogLevel::Debug, "detail");
                cx.notify(&Notification::raw("acme/news", json!({})))?;
                cx.log(LogLevel::Error, "trouble");
                Ok(CallToolResult::from("done"))
            })
        }));
        let wire = Wire::new();
        let client = wire.link(client(ours), &front.server).await;
        for (level, logs) in
            [(LogLevel::Debug, &["detail", "trouble"][..]), (LogLevel::Error, &["trouble"])]
        {
            client.set_log_level(level).await.unwrap();
            assert_eq!(text(&client, "chatty").await, "done");
            let messages = wire.messages.take();
            let heard =
                Vec::from_iter(messages.iter().filter_map(|it| it["params"]["data"].as_str()));
            assert_eq!(heard, logs, "{ours} to {theirs}");
            assert!(messages.iter().any(|it| it["method"] == "acme/news"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_is_started_again() {
    let (starts, behind) = (Arc::new(AtomicUsize::new(0)), Behind::reference(LEGACY));
    let gateway = gateway(&[]).server("behind", move |client| {
        let (is_first, behind) = (starts.fetch_add(1, SeqCst) == 0, behind.clone());
        async move {
            if !is_first {
                return behind.connect(client).await;
            }
            // It takes a ping for a response, and so never answers one.
            let wire = Wire::forging(r#""method":"ping""#, r#""result":{},"x":0"#);
            Ok(wire.link(client.revisions(LEGACY), &serving(endless(&Notes::new()))).await)
        }
    });
    let front = Front::new(gateway);
    let client = front.pipe(client(LEGACY).look_up_tools(false)).await;
    assert!(timeout(5 * SECOND, client.call_tool("endless", ())).await.is_err());
    sleep(60 * SECOND).await;
    assert_eq!(text(&client, "count").await, "1");
}

#[tokio::test(start_paused = true)]
async fn a_round_stays_one_round_and_keeps_its_keys() {
    let front = Front::of(&Behind::with_tool(MODERN, || {
        Tool::new("both", |cx: Context, ()| async move {
            let [first, second] =
                ["first", "second"].map(|key| cx.elicit::<Confirm>("Sure?").key(key));
            Ok(format!("{:?}", tokio::try_join!(first, second)?))
        })
    }));
    let wire = Wire::new();
    assert_has(text(&wire.link(confirming(MODERN), &front.server).await, "both").await, "Accept");
    let messages = wire.messages.take();
    let rounds =
        messages.iter().filter_map(|message| message["result"]["inputRequests"].as_object());
    let keys = Vec::from_iter(rounds.map(|round| Vec::from_iter(round.keys())));
    assert_eq!(keys, [["first", "second"]]);
}
