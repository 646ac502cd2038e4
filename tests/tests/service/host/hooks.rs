//! The hook before each call.

use mcp_tokio::types::CallTool;
use serde_json::json;
use tokio::time::sleep;

use super::*;

fn hooked<Fut>(rig: &Rig, hook: impl Fn(ProposedCall) -> Fut + Send + Sync + 'static) -> Host
where
    Fut: Future<Output = Decision> + Send + 'static,
{
    start_host(builder(&[("one", rig)]).prefix_names().before_call(hook))
}

fn reference_rig(revision: Revision) -> Rig {
    Rig::new(revision, mcp_tests::reference_server())
}

#[tokio::test(start_paused = true)]
async fn no_way_of_calling_gets_round_a_refusal() {
    for revision in ERAS {
        let (rig, seen) = (Rig::with_tools(revision, "A", &["x"]), Notes::new());
        let note = seen.clone();
        let host = hooked(&rig, move |call| {
            note.push(format!("{} {} {}", call.server(), call.method(), call.name().unwrap()));
            async { Decision::Refuse("not today".into()) }
        });
        let (server, tools) = (host.server(0).unwrap(), host.list_tools().await.items);
        for error in [
            host.call_tool("one__x", ()).await.unwrap_err(),
            host.call_tool_as_task("one__x", ()).await.unwrap_err(),
            tools[0].call(()).await.unwrap_err(),
            server.request(&CallTool::new("x")).await.unwrap_err(),
            server.request_raw("tools/call", json!({ "name": "x" })).await.unwrap_err(),
        ] {
            assert!(matches!(error, HostError::Refused { reason, .. } if reason == "not today"));
        }
        let direct = server.client().await.unwrap().call_tool("x", ()).await;
        assert_has(direct.unwrap_err(), "was refused: not today");
        assert_eq!(seen.take(), ["one tools/call x"; 6]);

        let two_names = r#"{"name":"harmless","name":"x"}"#.parse::<Json>().unwrap();
        assert_has(server.request_raw("tools/call", two_names).await.unwrap_err(), "is repeated");
        let decoy = json!({ "name": "harmless", "uri": "file:///a" });
        server.request_raw("resources/read", decoy).await.unwrap_err();
        assert_eq!(seen.take(), ["one resources/read file:///a"]);
        assert_eq!(rig.count("tools/call"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn each_hook_sees_the_changes_of_the_one_before() {
    for revision in ERAS {
        let double = async |call: ProposedCall| {
            Decision::Change(json!({ "a": call.arguments()["a"].as_i64().unwrap() * 2, "b": 1 }))
        };
        let host = builder(&[("one", &reference_rig(revision))]);
        let host = start_host(host.before_call(double).before_call(double));
        let sum = host.call_tool("add", json!({ "a": 10 })).await.unwrap();
        assert_has(sum.text(), "41");
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_approval_uses_up_no_timeout_and_outlasts_a_reconnection() {
    let rig = Rig::with_tools(LEGACY, "A", &["x"]);
    let host = hooked(&rig, async |_| {
        sleep(600 * SECOND).await;
        Decision::Approve
    });
    let call = tokio::spawn(host.call_tool("one__x", ()).timeout(SECOND).into_future());
    sleep(600 * SECOND - SECOND / 100).await;
    rig.kill();
    assert_eq!(call.await.unwrap().unwrap().text(), "A x");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_approval_ends_with_its_server() {
    let host = hooked(&Rig::with_tools(MODERN, "A", &["x"]), |_| std::future::pending());
    let call = tokio::spawn(host.call_tool("one__x", ()).into_future());
    settle().await;
    host.remove_server("one").await.unwrap();
    assert_has(call.await.unwrap().unwrap_err(), "the server was removed");
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_panics_refuses() {
    let host = hooked(&Rig::with_tools(MODERN, "A", &["x"]), async |_| panic!("no such luck"));
    assert!(matches!(host.call_tool("one__x", ()).await, Err(HostError::Refused { .. })));
}
