//! What ten times the load costs, in time and in peak memory. A client and a server share one thread.
//!
//! An argument picks the cases whose names contain it.

#![expect(clippy::print_stdout)]

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{join_all, try_join_all};
use http_body_util::Full;
use hyper::{body::Bytes, service::Service};
use hyper_util::service::TowerToHyperService;
use mcp_tokio::{
    http::Request,
    proto::{ServerSession, Session, http::sse::Decoder, testing},
    types::{ElicitResult, SubscriptionFilter},
    *,
};
use peak_alloc::PeakAlloc;
use serde_json::json;
use tokio::sync::Barrier;

#[global_allocator]
static MEMORY: PeakAlloc = PeakAlloc;

const ERAS: [Revision; 2] = [Revision::V2025_11_25, Revision::V2026_07_28];

type Done = Result<(), Error>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Done {
    println!("| Case | Load | Time | × 10 | Memory | × 10 |\n|---|---|---|---|---|---|");
    for era in ERAS {
        let name = |name| format!("{name}, {era}");
        compare(&name("Calls at once"), 1000, async |n| calls(era, n).await).await?;
        compare(&name("Calls that are dropped"), 1000, async |n| dropped(era, n).await).await?;
        compare(&name("Calls that ask"), 1000, async |n| asking(era, n, false).await).await?;
        compare(&name("Tasks that ask"), 1000, async |n| asking(era, n, true).await).await?;
        compare(&name("Subscriptions"), 1000, async |n| subscriptions(era, n).await).await?;
    }
    compare("HTTP sessions", 1000, sessions).await?;
    compare("Streams of an HTTP session", 1000, streams).await?;
    compare("Listed tools", 10_000, listing).await?;
    compare("Bytes in a message", 3_000_000, large).await?;
    compare("A line, a byte at a time", 1_000_000, trickled_line).await?;
    compare("An event, a byte at a time", 1_000_000, trickled_event).await
}

async fn compare(name: &str, load: usize, case: impl AsyncFn(usize) -> Done) -> Done {
    if std::env::args().skip(1).any(|wanted| wanted != "--bench" && !name.contains(&wanted)) {
        return Ok(());
    }
    let mut costs = [(Duration::MAX, usize::MAX); 2];
    for _ in 0..3 {
        for (cost, load) in costs.iter_mut().zip([load, load * 10]) {
            // Lets the tasks of the last run end.
            tokio::time::sleep(Duration::from_millis(50)).await;
            MEMORY.reset_peak_usage();
            let (start, before) = (Instant::now(), MEMORY.current_usage());
            case(load).await?;
            *cost = (cost.0.min(start.elapsed()), cost.1.min(MEMORY.peak_usage() - before));
        }
    }
    let [(time, memory), (more_time, more_memory)] = costs;
    println!(
        "| {name} | {load} | {time:.1?} | {:.1} | {:.1} MB | {:.1} |",
        more_time.div_duration_f64(time),
        memory as f64 / 1e6,
        more_memory as f64 / memory as f64,
    );
    Ok(())
}

fn server() -> ServerBuilder {
    let mut limits = Limits::default();
    limits.max_running = limits.max_waiting;
    let endless = Tool::new("endless", |_, ()| std::future::pending::<Done>());
    mcp_tests::reference_server().limits(limits).budget(1 << 30).tool(endless)
}

async fn connect(era: Revision, server: ServerBuilder) -> Result<Client, Error> {
    Ok(connect_in_process(Client::builder("bench", "1").revisions(era), server.build()?).await?)
}

async fn calls(era: Revision, count: usize) -> Done {
    let all_in = Arc::new(Barrier::new(count));
    let gather = Tool::new("gather", move |_, ()| {
        let all_in = all_in.clone();
        async move { Ok(all_in.wait().await.is_leader().to_string()) }
    });
    let client = connect(era, server().tool(gather)).await?;
    try_join_all((0..count).map(|_| client.call_tool("gather", ()).into_future())).await?;
    Ok(())
}

/// First while they wait for the list of tools, and then once they are running.
async fn dropped(era: Revision, count: usize) -> Done {
    let client = connect(era, server()).await?;
    for is_sent in [false, true] {
        let mut calls =
            Vec::from_iter((0..count).map(|_| client.call_tool("endless", ()).into_future()));
        for call in &mut calls {
            assert!(futures_util::poll!(call).is_pending());
        }
        let _running = is_sent.then_some(calls);
        client.call_tool("echo", json!({ "text": "" })).await?;
    }
    client.call_tool("echo", json!({ "text": "" })).await?;
    Ok(())
}

/// No question is answered until all have been asked.
async fn asking(era: Revision, count: usize, as_task: bool) -> Done {
    let (all_in, mut limits) = (Arc::new(Barrier::new(count)), Limits::default());
    // A poll that is due sooner would make the time depend on the clock.
    (limits.max_running, limits.poll_interval) = (count, Duration::from_secs(60));
    // Each task has a subscription too.
    limits.max_waiting *= 2;
    let client = Client::builder("bench", "1").revisions(era).limits(limits.clone());
    let client = client.on_form(move |_, _| {
        let all_in = all_in.clone();
        async move {
            all_in.wait().await;
            Ok(ElicitResult::accept(json!({ "confirm": true })))
        }
    });
    let client = connect_in_process(client, server().limits(limits).build()?).await?;
    let call = |_| async {
        let arguments = json!({ "filename": "a" });
        if !as_task {
            return client.call_tool("confirm_delete", arguments).without_task().await;
        }
        let task = client.call_tool_as_task("confirm_delete", arguments).await?;
        let id = task.id().unwrap_or_default();
        let pushes = client.subscribe(SubscriptionFilter::new().task(id));
        let (_pushes, result) = tokio::join!(pushes, task.result());
        result
    };
    let results = try_join_all((0..count).map(call)).await?;
    assert!(results.iter().all(|result| result.text() == "Deleted 'a'"));
    Ok(())
}

async fn subscriptions(era: Revision, count: usize) -> Done {
    let read = async |_: Context, _: serde_json::Value| Ok("a note");
    let notes = ResourceTemplate::new("note://{n}", "note", read);
    let (server, uri) = (server().resource_template(notes).build()?, |n| format!("note://{n}"));
    let client = Client::builder("bench", "1").revisions(era);
    let client = connect_in_process(client, server.clone()).await?;
    let open = |n| client.subscribe(SubscriptionFilter::new().resource(uri(n)));
    let mut all = try_join_all((0..count).map(open)).await?;
    for (n, subscription) in all.iter_mut().enumerate() {
        server.publish(&Change::Resource(uri(n)));
        assert_eq!(subscription.next().await, Some(Ok(Change::Resource(uri(n)))));
    }
    Ok(())
}

async fn post(
    service: &HttpService,
    session: Option<&http::HeaderValue>,
    (id, method, params): (usize, &str, serde_json::Value),
) -> Result<http::Response<HttpBody>, Error> {
    let message = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    let head = Request::post("/").header("host", "localhost");
    let head = session.iter().fold(head, |head, id| head.header("mcp-session-id", *id));
    let body = Full::new(Bytes::from(message.to_string()));
    let request = head.header("content-type", "application/json").body(body)?;
    let response = TowerToHyperService::new(service.clone()).call(request).await?;
    assert_eq!(response.status(), 200);
    Ok(response)
}

async fn open(service: &HttpService) -> Result<http::HeaderValue, Error> {
    let (info, capabilities) = (json!({ "name": "bench" }), json!({ "elicitation": {} }));
    let params =
        json!({ "protocolVersion": ERAS[0], "capabilities": capabilities, "clientInfo": info });
    Ok(post(service, None, (0, "initialize", params)).await?.headers()["mcp-session-id"].clone())
}

async fn sessions(count: usize) -> Done {
    let service = http_service(server().build()?, HttpOptions::new());
    for session in try_join_all((0..count).map(|_| open(&service))).await? {
        post(&service, Some(&session), (1, "ping", json!({}))).await?;
    }
    assert_eq!(service.session_count(), count);
    Ok(())
}

/// Each has a question on it when its connection closes.
async fn streams(count: usize) -> Done {
    let service = http_service(server().build()?, HttpOptions::new());
    let session = open(&service).await?;
    let params = json!({ "name": "ask_user", "arguments": { "prompt": "" } });
    let call = |id| post(&service, Some(&session), (id, "tools/call", params.clone()));
    join_all((0..count).map(call)).await.into_iter().try_for_each(|stream| stream.map(drop))
}

async fn listing(count: usize) -> Done {
    let tools = (0..count).map(|n| Tool::new(format!("t{n}"), |_, ()| async { Ok(()) }));
    let server = tools.fold(Server::builder("bench", "1").page_size(100), |all, one| all.tool(one));
    assert_eq!(connect(ERAS[1], server).await?.list_tools().await?.len(), count);
    Ok(())
}

async fn large(size: usize) -> Done {
    let client = connect(ERAS[1], server()).await?;
    let result = client.call_tool("echo", json!({ "text": "x".repeat(size) })).await?;
    assert_eq!(result.text().len(), size);
    Ok(())
}

async fn trickled_line(size: usize) -> Done {
    let mut session = ServerSession::new(testing::server_config());
    let ping =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": { "a": "x".repeat(size) } });
    format!("{ping}\n").bytes().for_each(|byte| session.handle_bytes(testing::START, &[byte]));
    assert!(session.poll_ready().is_some());
    Ok(())
}

async fn trickled_event(size: usize) -> Done {
    let (mut decoder, event) = (Decoder::new(size * 2), format!("data: {}\n\n", "x".repeat(size)));
    assert_eq!(event.bytes().filter_map(|byte| decoder.next(&mut &[byte][..])).count(), 1);
    Ok(())
}
