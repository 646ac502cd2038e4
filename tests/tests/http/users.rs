//! What HTTP adds to rules and scopes: challenges, mirrored headers, expiry and refusals.

use mcp_service::adapter::Runtime;
use mcp_tokio::{
    AuditEntry, Change, HttpOptions, HttpService, RateLimit, Resource, Server, Tool, User,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{service::*, support::*};

fn tool(name: &str) -> Tool {
    Tool::new(name, |_, _: Value| async { Ok("done") })
}

fn caller(server: Server, user: User) -> Caller {
    let service = HttpService::new(server.clone(), Paused::current(), HttpOptions::new());
    Caller { service, user: Some(user), ..Caller::new(server, HttpOptions::new()) }
}

#[tokio::test(start_paused = true)]
async fn a_missing_scope_is_challenged_unless_the_item_is_hidden() {
    let resource = |uri| Resource::new(uri, "r", |_, ()| async { Ok("text") }).scope("admin");
    let mirrored = json!({ "type": "object", "properties": { "a": { "type": "string", "x-mcp-header": "A" } } });
    let server = server()
        .tool(tool("shown").scope("admin"))
        .tool(tool("hidden").input_schema(mirrored).scope("admin").only_for(|_| false))
        .resource(resource("shown:"))
        .resource(resource("hidden:").only_for(|_| false));
    let caller = caller(server.build().unwrap(), User::new("bob"));
    for revision in ERAS {
        let caller = caller.in_era(revision).await;
        for (name, status) in [("shown", 403), ("hidden", 200), ("absent", 200)] {
            let uri = format!("{name}:");
            let subscription = match revision {
                MODERN => (
                    "subscriptions/listen",
                    json!({ "notifications": { "resourceSubscriptions": [uri] } }),
                ),
                _ => ("resources/subscribe", json!({ "uri": uri })),
            };
            let call = ("tools/call", json!({ "name": name, "arguments": { "a": "unmirrored" } }));
            for (method, params) in [call, ("resources/read", json!({ "uri": uri })), subscription]
            {
                assert_eq!(
                    caller.request(method, params).await.status(),
                    status,
                    "{revision} {method} {name}"
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_with_its_token_and_a_call_does_not() {
    for revision in ERAS {
        let user = User::new("ada").with_expiry(Paused::current().now().unix + 60 * SECOND);
        let caller = caller(reference(), user).in_era(revision).await;
        let (start, stream, call) =
            (Instant::now(), caller.listen().await, caller.sleep(100).await);
        let told = messages(stream).await;
        assert_eq!(start.elapsed().as_secs_f64().round(), 60.0, "{revision}");
        // A result would tell the client not to come back.
        assert!(told.iter().all(|message| message.get("id").is_none()), "{told:?}");
        assert_eq!(text(&messages(call).await[0]), "slept");
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_session_s_notices_follow_its_latest_token() {
    let resource = Resource::new("a:b", "b", |_, ()| async { Ok("text") }).scope("read");
    let server = server().resource(resource).build().unwrap();
    let reader =
        caller(server.clone(), User::new("ada").with_scopes(["read"])).open().await.unwrap();
    reader.rpc("resources/subscribe", json!({ "uri": "a:b" })).await;
    let stream = reader.listen().await;
    for caller in [reader.clone(), Caller { user: Some(User::new("ada")), ..reader.clone() }] {
        caller.rpc("ping", json!({})).await;
        server.publish(&Change::Resource("a:b".into()));
    }
    reader.bare("DELETE").await;
    assert_eq!(messages(stream).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn callers_without_a_name_are_limited_by_their_address() {
    let caller =
        Caller::new(serving(tool("work").rate_limit(RateLimit::per_minute(1))), HttpOptions::new());
    for (host, wait) in [(1, None), (2, None), (1, Some("60"))] {
        let caller = Caller { address: Some([192, 0, 2, host].into()), ..caller.clone() };
        let response = caller.request("tools/call", json!({ "name": "work" })).await;
        assert_eq!(response.headers().get("retry-after").map(|it| it.to_str().unwrap()), wait);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_refused_before_it_reaches_a_session_is_audited() {
    let lines = Notes::new();
    let server = server()
        .tool(tool("work").scope("admin"))
        .audit(lines.of_some(|it: &AuditEntry| Some(it.to_string())));
    let caller = Caller::new(server.build().unwrap(), HttpOptions::new().guard(mcp_tests::Users));
    let caller = Caller { address: Some([192, 0, 2, 1].into()), ..caller };
    let post = async |authorization| {
        let head = caller
            .head("POST")
            .header("authorization", authorization)
            .header("mcp-session-id", "lost");
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "work" } });
        caller.send(head, call.to_string()).await.status().as_u16()
    };
    assert_eq!([post("Basic x").await, post("Bearer bob").await], [401, 403]);
    assert_eq!(Caller { session: Some("lost".into()), ..caller.clone() }.status().await, 404);
    assert_eq!(caller.status().await, 200);

    let expected = [
        r#""192.0.2.1": send `Bearer NAME`"#,
        r#""bob" "tools/call" "work": this needs the scopes `admin`"#,
        r#""192.0.2.1" "tools/list": this session has ended"#,
        r#""192.0.2.1" "tools/list": answered"#,
    ];
    let lines = lines.take();
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    lines.iter().zip(expected).for_each(|(line, expected)| assert_has(line, expected));
}

#[tokio::test(start_paused = true)]
async fn a_guard_s_user_outranks_the_name_that_a_layer_in_front_has_given() {
    let whoami = Tool::new("whoami", |cx: mcp_tokio::Context, ()| async move {
        Ok(cx.principal().ok_or("nobody")?.to_string())
    });
    let caller = Caller::new(serving(whoami), HttpOptions::new().guard(mcp_tests::Users));
    let caller = Caller { principal: Some("proxy"), ..caller };
    let params = json!({ "name": "whoami", "_meta": { "io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {} } });
    let head = caller
        .head("POST")
        .header("authorization", "Bearer ada")
        .header("mcp-protocol-version", MODERN.as_str());
    let head = head.header("mcp-method", "tools/call").header("mcp-name", "whoami");
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    assert_eq!(text(&messages(caller.send(head, call.to_string()).await).await[0]), "ada");
    assert_eq!(text(&caller.rpc("tools/call", json!({ "name": "whoami" })).await), "proxy");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_refused_late_is_audited_once_by_name_and_without_arguments() {
    let lines = Notes::new();
    let mirrored = json!({ "type": "object", "properties": { "a": { "type": "string", "x-mcp-header": "A" } } });
    let server = server()
        .tool(tool("work").input_schema(mirrored))
        .audit(lines.of_some(|it: &AuditEntry| Some(it.to_string())));
    let caller = Caller::new(server.build().unwrap(), HttpOptions::new().max_sessions(0));
    assert_eq!(caller.open().await.err(), Some(503));
    let call = json!({ "name": "work", "arguments": { "a": "secret" } });
    assert_eq!(caller.request("tools/call", call).await.status(), 400);

    let [opened, called] = lines.take().try_into().unwrap();
    assert_has(opened, r#""initialize": the server has too many sessions"#);
    assert_eq!(
        called,
        r#""anonymous" "tools/call" "work": a header disagrees with the body (code -32020)"#
    );
}
