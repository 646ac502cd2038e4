//! To a second user, the first's sessions, tasks and calls do not exist.

use mcp_tokio::CallError;
use serde_json::{Value, json};

use crate::{server::*, support::*, world::*};

fn deletion() -> Value {
    json!({ "name": "confirm_delete", "arguments": { "filename": "f" } })
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "confirm": true } })
}

fn tokens(world: &World) -> [String; 2] {
    ["ada", "bob"].map(|user| world.token(json!({ "sub": user })))
}

async fn modern(
    world: &World,
    token: &str,
    method: &str,
    mut params: Value,
    has_tasks: bool,
) -> Value {
    let extensions =
        if has_tasks { json!({ "io.modelcontextprotocol/tasks": {} }) } else { json!({}) };
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {}, "extensions": extensions },
    });
    let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap().to_owned();
    let headers =
        [("mcp-protocol-version", MODERN.as_str()), ("mcp-method", method), ("mcp-name", &name)];
    send(world, "POST", token, &headers, request(method, params)).await.body.parse().unwrap()
}

fn agree_to(result: &Value) -> Value {
    result["inputRequests"].as_object().unwrap().keys().map(|key| (key.clone(), yes())).collect()
}

#[tokio::test(start_paused = true)]
async fn a_session_cannot_be_used_resumed_answered_or_closed() {
    let world = World::new();
    let [ada, bob] = tokens(&world);
    let session = open(&world, &ada, LEGACY).await.session;
    let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": yes() });
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let ping = request("ping", json!({}));
    for (verb, body) in
        [("POST", &ping), ("POST", &answer), ("POST", &cancel), ("GET", &ping), ("DELETE", &ping)]
    {
        let attempt = async |id: &str| {
            let headers = [("mcp-session-id", id), ("last-event-id", "1-1")];
            let reply = send(&world, verb, &bob, &headers, body.clone()).await;
            (reply.status, reply.body)
        };
        let refused = attempt(&session).await;
        assert_eq!((refused.0, &refused), (404, &attempt("never-issued").await));
    }
    assert_eq!(send(&world, "POST", &ada, &[("mcp-session-id", &session)], ping).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn a_task_cannot_be_read_awaited_listed_or_cancelled() {
    for revision in ERAS {
        let world = World::new();
        let ada = world.connect(confirming(revision), world.person("ada")).await.unwrap();
        let bob = world.connect(confirming(revision), world.person("bob")).await.unwrap();
        let task =
            ada.call_tool_as_task("confirm_delete", json!({ "filename": "f" })).await.unwrap();
        let id = task.id().unwrap();

        let unknown = Some(CallError::TaskNotFound(id.into()));
        assert_eq!(bob.get_task(id).await.err(), unknown);
        assert_eq!(bob.get_task_result(id).await.err(), unknown);
        assert_eq!(bob.cancel_task(id).await.err(), unknown);
        if !revision.is_modern() {
            assert!(bob.list_tasks().await.unwrap().is_empty());
        }
        let again = world.connect(confirming(revision), world.person("ada")).await.unwrap();
        assert_eq!(again.get_task_result(id).await.unwrap().text(), "Deleted 'f'");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_s_question_cannot_be_answered() {
    let world = World::new();
    let [ada, bob] = tokens(&world);
    let id = modern(&world, &ada, "tools/call", deletion(), true).await["result"]["taskId"].take();
    let get = async || {
        modern(&world, &ada, "tasks/get", json!({ "taskId": id }), true).await["result"].take()
    };
    let update = json!({ "taskId": id, "inputResponses": agree_to(&get().await) });

    assert_eq!(
        modern(&world, &bob, "tasks/update", update.clone(), true).await["error"]["code"],
        -32602
    );
    assert_eq!(get().await["status"], "input_required");
    modern(&world, &ada, "tasks/update", update, true).await;
    assert_eq!(get().await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_cannot_be_resumed() {
    let world = World::new();
    let [ada, bob] = tokens(&world);
    let asked = modern(&world, &ada, "tools/call", deletion(), false).await["result"].take();
    let mut retry = deletion();
    (retry["requestState"], retry["inputResponses"]) =
        (asked["requestState"].clone(), agree_to(&asked));

    for _before_and_after in 0..2 {
        assert_eq!(
            modern(&world, &bob, "tools/call", retry.clone(), false).await["error"]["code"],
            -32602
        );
        assert_has(modern(&world, &ada, "tools/call", retry.clone(), false).await, "Deleted 'f'");
    }
}
