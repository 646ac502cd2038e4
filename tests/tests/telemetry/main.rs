//! Spans and metrics, as the OpenTelemetry SDK exports them.

use std::future::pending;

use mcp_tokio::{
    Capability, Client, Context, Error, ErrorCode, HttpOptions, Next, ReplayKeys, RpcError, Server,
    Telemetry, Tool, blocking, store::LocalStore,
};
use opentelemetry::{
    KeyValue,
    baggage::BaggageExt,
    context::FutureExt,
    trace::{Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::trace::{SdkTracer, SpanData};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use self::collector::*;
use crate::support::*;

mod collector;
#[allow(dead_code, reason = "it is shared with the tests of the service")]
#[path = "../service/support.rs"]
mod support;

const CALL: &str = "Client tools/call work";
const SERVE: &str = "Server tools/call work";

/// Asks, and then does something in a span of its own.
fn work(collector: &Collector) -> Tool {
    let work = mcp_tokio::with_state(
        &collector.tracer(),
        |tracer: SdkTracer, cx: Context, _: Value| async move {
            cx.elicit::<Confirm>("Sure?").await?;
            cx.sleep(20 * SECOND).await;
            tracer.in_span("query", |_| {});
            Ok("the secret result")
        },
    );
    Tool::new("work", work)
}

/// Makes a call within a span of the application's own, and returns the spans that came of it.
async fn trace<T>(collector: &Collector, call: impl Future<Output = T>) -> Vec<SpanData> {
    collector.spans();
    let root = collector.root();
    call.with_context(root.clone()).await;
    settle().await;
    root.span().end();
    let spans = collector.spans();
    for span in &spans {
        assert_eq!(
            span.span_context.trace_id(),
            root.span().span_context().trace_id(),
            "{span:#?}"
        );
    }
    spans
}

#[tokio::test(start_paused = true)]
async fn one_trace_follows_a_call_across_a_question_on_every_wire_shape() {
    let shapes = [
        (LEGACY, "plain"),
        (LEGACY, "task"),
        (MODERN, "plain"),
        (MODERN, "task"),
        (MODERN, "replay"),
    ];
    for (revision, shape) in shapes {
        let collector = Collector::new();
        let tool = match shape {
            "task" => work(&collector).task_required(),
            "replay" => work(&collector).replay(),
            _ => work(&collector),
        };
        let server = server()
            .replay_keys(ReplayKeys::new([1; 32]))
            .tool(tool)
            .telemetry(collector.telemetry());
        let client =
            link(confirming(revision).telemetry(collector.telemetry()), &server.build().unwrap())
                .await;
        let call = client.call_tool("work", json!({ "pin": "secret" })).task_if_required();
        let spans = trace(&collector, async { assert!(!call.await.unwrap().failed()) }).await;

        assert_eq!(
            lineage(&spans, find(&spans, "Internal query")),
            ["Internal root", CALL, SERVE, "Internal query"]
        );
        let asked = [
            "Internal root",
            CALL,
            SERVE,
            "Client elicitation/create",
            "Server elicitation/create",
        ];
        assert_eq!(lineage(&spans, find(&spans, asked[4])), asked, "{revision} {shape}");
        assert_eq!(spans.iter().filter(|it| label(it) == asked[4]).count(), 1);
        if shape == "task" {
            assert_eq!(
                lineage(&spans, find(&spans, "Server tasks/get")),
                ["Internal root", CALL, "Server tasks/get"]
            );
        }

        let shared = [
            ("mcp.method.name", "tools/call"),
            ("gen_ai.tool.name", "work"),
            ("gen_ai.operation.name", "execute_tool"),
            ("mcp.protocol.version", revision.as_str()),
            ("network.transport", "pipe"),
        ];
        let [sent, served] = [CALL, SERVE].map(|label| attributes(&find(&spans, label).attributes));
        assert!(has(&sent, &shared) && has(&served, &shared), "{sent:?} {served:?}");
        assert_eq!(sent["jsonrpc.request.id"], served["jsonrpc.request.id"]);
        assert!(!format!("{spans:?}").contains("secret"));
        assert!(spans.iter().all(|span| span.status == Status::Unset), "{spans:#?}");

        assert_eq!(collector.total("mcp.client.operation.duration", &shared), 1);
        let runs = if shape == "replay" { 2 } else { 1 };
        assert_eq!(collector.total("mcp.server.operation.duration", &shared), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn the_trace_follows_a_task_to_another_replica() {
    let (collector, store) = (Collector::new(), LocalStore::new());
    let start = async || {
        let server = server().tool(work(&collector).resumable()).store(store.clone());
        let server = server.telemetry(collector.telemetry()).build().unwrap();
        (link(confirming(MODERN).telemetry(collector.telemetry()), &server).await, server)
    };
    let ((first, stopping), (second, _)) = (start().await, start().await);
    sleep(SECOND).await;
    let spans = trace(&collector, async {
        let task = first.call_tool_as_task("work", json!({})).await.unwrap();
        let (result, ()) =
            tokio::join!(second.get_task_result(task.id().unwrap()), stopping.drain());
        assert!(!result.unwrap().failed());
    })
    .await;
    assert_eq!(spans.iter().filter(|it| label(it) == SERVE).count(), 2);
    assert!(spans.iter().all(|span| span.status == Status::Unset), "{spans:#?}");
    assert_eq!(
        lineage(&spans, find(&spans, "Internal query")),
        ["Internal root", CALL, SERVE, "Internal query"]
    );
}

#[tokio::test(start_paused = true)]
async fn failures_have_their_type_and_made_up_names_stay_out_of_metrics() {
    let collector = Collector::new();
    let fail = Tool::new("fail", |_, ()| async { Err::<(), _>("no".into()) });
    let server = server()
        .tool(fail)
        .tool(endless(&Notes::new()))
        .telemetry(collector.telemetry())
        .build()
        .unwrap();
    let client =
        link(client(LEGACY).look_up_tools(false).telemetry(collector.telemetry()), &server).await;
    let spans = trace(&collector, async {
        _ = client.call_tool("fail", ()).await;
        _ = timeout(SECOND, client.call_tool("endless", ())).await;
        _ = client.call_tool("made up", ()).await;
        _ = client.request_raw("made/up", json!({})).await;
    })
    .await;

    let table = [
        ("tools/call fail", "tools/call fail", "tool_error"),
        ("tools/call endless", "tools/call endless", "cancelled"),
        ("tools/call made up", "tools/call", "-32602"),
        ("made/up", "_OTHER", "-32601"),
    ];
    for (sent, served, kind) in table {
        for span in
            [find(&spans, &format!("Client {sent}")), find(&spans, &format!("Server {served}"))]
        {
            let found = attributes(&span.attributes);
            assert!(
                has(&found, &[("error.type", kind)]) && matches!(span.status, Status::Error { .. }),
                "{span:#?}"
            );
            assert_eq!(found.contains_key("rpc.response.status_code"), kind.starts_with('-'));
        }
        assert_eq!(collector.total("mcp.server.operation.duration", &[("error.type", kind)]), 1);
    }
    assert!(!format!("{:?}", collector.series("mcp.server.operation.duration")).contains("made"));
}

#[tokio::test(start_paused = true)]
async fn arguments_and_results_are_recorded_when_asked_for() {
    let collector = Collector::new();
    let telemetry = collector.telemetry().danger_record_content();
    let server = server().tool(work(&collector)).telemetry(telemetry.clone()).build().unwrap();
    let client = link(confirming(MODERN).telemetry(telemetry), &server).await;
    let spans =
        trace(&collector, client.call_tool("work", json!({ "pin": 1 })).into_future()).await;
    for found in [CALL, SERVE].map(|label| attributes(&find(&spans, label).attributes)) {
        assert_eq!(found["gen_ai.tool.call.arguments"], r#"{"pin":1}"#);
        assert_has(&found["gen_ai.tool.call.result"], "the secret result");
    }
}

#[tokio::test(start_paused = true)]
async fn gauges_show_the_tasks_and_the_budget_and_sessions_are_timed() {
    let collector = Collector::new();
    let server = server().tool(endless(&Notes::new()).task_optional()).budget(1 << 26);
    let server = server.telemetry(collector.telemetry()).build().unwrap();
    let client = link(client(LEGACY).telemetry(collector.telemetry()), &server).await;
    let start = || client.call_tool_as_task("endless", ());
    let tasks = [start().await.unwrap(), start().await.unwrap()];

    let read = || {
        let held = collector.total("mcp.server.budget.usage", &[("mcp.budget.kind", "task")]);
        (collector.total("mcp.server.tasks", &[("mcp.server.name", "test-server")]), held > 0)
    };
    assert_eq!((read(), collector.total("mcp.server.budget.limit", &[])), ((2, true), 1 << 26));
    for task in tasks {
        task.cancel().await.unwrap();
    }
    assert_eq!(read(), (0, false));

    client.close().await;
    settle().await;
    for name in ["mcp.client.session.duration", "mcp.server.session.duration"] {
        assert_eq!(
            collector.total(name, &[("mcp.protocol.version", LEGACY.as_str())]),
            1,
            "{name}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_trace_is_sent_no_trace_context() {
    let (collector, wire) = (Collector::new(), Wire::new());
    let server = server().tool(work(&collector)).telemetry(collector.telemetry()).build().unwrap();
    wire.link(confirming(LEGACY), &server).await.call_tool("work", json!({})).await.unwrap();
    assert!(!json!(wire.messages.take()).to_string().contains("traceparent"));
    let spans = collector.spans();
    assert_eq!(lineage(&spans, find(&spans, "Internal query")), [SERVE, "Internal query"]);
}

#[tokio::test]
async fn over_http_spans_name_both_ends_and_baggage_reaches_a_thread_that_blocks() {
    let collector = Collector::new();
    let tenant = |_, ()| {
        Ok(opentelemetry::Context::current().baggage().get("tenant").ok_or("none")?.to_string())
    };
    let server =
        server().tool(Tool::new("work", blocking(tenant))).telemetry(collector.telemetry());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let service = mcp_tokio::http_service(server.build().unwrap(), HttpOptions::new());
    tokio::spawn(mcp_tokio::serve_http_with(service, listener, pending()));

    let builder = client(MODERN).telemetry(collector.telemetry().send_baggage());
    let client =
        mcp_tokio::connect_http(builder, format!("http://{address}/mcp?key=secret")).await.unwrap();
    let root = collector.root().with_baggage([KeyValue::new("tenant", "red")]);
    assert_eq!(
        client.call_tool("work", ()).into_future().with_context(root).await.unwrap().text(),
        "red"
    );

    let spans = collector.spans();
    let (port, http) = (
        address.port().to_string(),
        [("network.transport", "tcp"), ("network.protocol.name", "http")],
    );
    let [sent, served] = [CALL, SERVE].map(|label| attributes(&find(&spans, label).attributes));
    assert!(
        has(&sent, &http) && has(&sent, &[("server.address", "127.0.0.1"), ("server.port", &port)]),
        "{sent:?}"
    );
    assert!(has(&served, &http) && has(&served, &[("client.address", "127.0.0.1")]), "{served:?}");
    assert!(!format!("{spans:?}").contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn spans_of_tracing_join_the_same_trace() {
    async fn traced(telemetry: Telemetry) -> Result<Client, Error> {
        let work = Tool::new("work", |_, ()| {
            async { Ok("done") }.instrument(tracing::info_span!("query"))
        });
        let server = Server::builder("s", "1").tool(work).telemetry(telemetry.clone()).build()?;
        Ok(link(client(MODERN).telemetry(telemetry), &server).await)
    }

    let collector = Collector::new();
    let bridge = tracing_opentelemetry::layer().with_tracer(collector.tracer());
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(bridge));
    let client = traced(collector.telemetry()).await.unwrap();
    async { client.call_tool("work", ()).await.unwrap() }
        .instrument(tracing::info_span!("root"))
        .await;
    settle().await;

    let spans = collector.spans();
    let expected =
        ["Internal root", "Internal mcp.call", CALL, SERVE, "Internal mcp.serve", "Internal query"];
    assert_eq!(lineage(&spans, find(&spans, "Internal query")), expected);
}

#[tokio::test(start_paused = true)]
async fn a_task_s_handle_stays_in_the_trace_of_its_call_and_no_baggage_is_sent_unasked() {
    let (collector, wire) = (Collector::new(), Wire::new());
    let server = server().tool(work(&collector).task_optional()).telemetry(collector.telemetry());
    let client = wire
        .link(confirming(MODERN).telemetry(collector.telemetry()), &server.build().unwrap())
        .await;
    let context = opentelemetry::Context::new().with_baggage([KeyValue::new("user", "ada")]);
    let task =
        client.call_tool_as_task("work", json!({})).into_future().with_context(context).await;
    task.unwrap().result().await.unwrap();

    let spans = collector.spans();
    assert_eq!(
        lineage(&spans, find(&spans, "Server tasks/get")),
        [CALL, "Client tasks/result", "Server tasks/get"]
    );
    assert!(!json!(wire.messages.take()).to_string().contains("baggage"));
}

#[tokio::test(start_paused = true)]
async fn a_proxy_s_callers_cannot_make_up_its_metrics() {
    let collector = Collector::new();
    let refuse = |_, _| async { Err(RpcError::new(ErrorCode(4711), "no").into()) };
    let upstream = server().capability(Capability::Tools).around(refuse).build().unwrap();
    let upstream =
        link(client(MODERN).look_up_tools(false).telemetry(collector.telemetry()), &upstream).await;
    let relay = move |_, next: Next| {
        let call = upstream.relay(next.call());
        async { Ok(call.await?) }
    };
    let proxy = server().capability(Capability::Tools).around(relay).build().unwrap();
    let client = link(client(MODERN).look_up_tools(false), &proxy).await;
    _ = (client.call_tool("made up", ()).await, client.request_raw("made/up", json!({})).await);

    let series = collector.series("mcp.client.operation.duration");
    assert_eq!(series.len(), 2);
    assert!(["made", "4711"].iter().all(|it| !format!("{series:?}").contains(it)), "{series:?}");
}
