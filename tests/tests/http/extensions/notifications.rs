use std::time::Duration;

use http_body_util::BodyExt;
use mcp_service::adapter::HttpStack;
use tokio::time::sleep;

use super::*;

const EVENTS: &str = "application/json, text/event-stream";
const HOUR: Duration = Duration::from_secs(3600);

fn limits(edit: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    edit(&mut limits);
    limits
}

#[tokio::test(start_paused = true)]
async fn each_stream_gets_its_own_and_takes_no_slot() {
    let server = with_queues(&["a"]).limits(limits(|it| it.max_running = 1)).build().unwrap();
    let strays = Notes::new();
    let client = |era| knowing(era).on_notification(strays.of_some(|it| Some(number(it))));
    for client in every_way(&server, client).await {
        let (mut two, mut three) =
            (watch(&client, "a", 2, 0).await, watch(&client, "a", 3, 0).await);
        assert_eq!(drain(&mut three).await, (vec![0, 1, 2], None));
        assert_eq!(drain(&mut two).await, (vec![0, 1], None));
        client.request(&peek("a")).await.unwrap();
    }
    assert!(strays.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn streams_are_bounded_as_subscriptions_are() {
    let server = with_queues(&["a"]).limits(limits(|it| it.max_waiting = 1)).build().unwrap();
    let client = link(knowing(MODERN), &server).await;
    let first = watch(&client, "a", 1, 0).await;
    assert_has(drain(&mut watch(&client, "a", 1, 0).await).await.1.unwrap(), "max_waiting");
    drop(first);
    assert_eq!(drain(&mut watch(&client, "a", 1, 0).await).await, (vec![0], None));
}

#[tokio::test(start_paused = true)]
async fn a_stream_times_out_only_before_its_first_notification() {
    for client in every_way(&with_queues(&["a"]).build().unwrap(), knowing).await {
        let (mut mute, mut begun) =
            (watch(&client, "a", 0, 0).await, watch(&client, "a", 1, 0).await);
        sleep(HOUR).await;
        assert!(matches!(drain(&mut mute).await.1, Some(CallError::Timeout(_))));
        assert_eq!(drain(&mut begun).await, (vec![0], None));
        assert!(begun.response().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_stream_stops_its_handler() {
    let stopped = Notes::new();
    let notes = stopped.clone();
    let item = queue("a").around(move |_, next| {
        let guard = notes.on_drop(());
        async move { (next.run().await, guard).0 }
    });
    for client in every_way(&with_queues(&[]).item(item).build().unwrap(), knowing).await {
        drain(&mut watch(&client, "a", 1, 0).await).await;
        sleep(SECOND).await;
        assert_eq!(stopped.take().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_a_stream_at_once_with_its_tagged_result() {
    let http = InMemory::new(&with_queues(&["a"]).build().unwrap());
    let response = http.send(post_watch(1, 0, EVENTS)).await.unwrap();
    let reading = tokio::spawn(response.into_body().collect());
    let start = tokio::time::Instant::now();
    http.service.shut_down().await;
    assert!(start.elapsed() < SECOND);

    let body = reading.await.unwrap().unwrap().to_bytes();
    let data =
        std::str::from_utf8(&body).unwrap().lines().filter_map(|it| it.strip_prefix("data: "));
    let [message, reply] = &Vec::from_iter(data.map(|it| it.parse::<Value>().unwrap()))[..] else {
        panic!("{body:?}")
    };
    for tagged in [&message["params"], &reply["result"]] {
        assert_eq!(tagged["_meta"]["io.modelcontextprotocol/subscriptionId"], "mine");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_cut_off_when_its_credentials_expire() {
    let http = InMemory::with(&with_queues(&["a"]).build().unwrap(), HttpOptions::new());
    let mut request = post_watch(1, 0, EVENTS);
    let now = mcp_service::adapter::Runtime::now(&*Paused::current()).unix;
    request.extensions_mut().insert(User::new("ada").with_expiry(now + HOUR));
    let (start, response) = (tokio::time::Instant::now(), http.send(request).await.unwrap());
    let body = tokio::time::timeout(2 * HOUR, response.into_body().collect()).await.unwrap();
    assert!(start.elapsed() >= HOUR - SECOND);
    assert!(!String::from_utf8_lossy(&body.unwrap().to_bytes()).contains("result"));
}

#[tokio::test(start_paused = true)]
async fn a_sender_waits_for_a_client_that_does_not_read_and_loses_nothing() {
    let server = with_queues(&["a"]).build().unwrap();
    let mut body =
        InMemory::new(&server).send(post_watch(5000, 1000, EVENTS)).await.unwrap().into_body();
    sleep(HOUR).await;
    assert!(server.usage().held.total() < 200_000, "{:?}", server.usage());

    let mut count = 0;
    while let Ok(frame) = tokio::time::timeout(SECOND, body.frame()).await {
        let data = frame.unwrap().unwrap().into_data().unwrap();
        count += String::from_utf8_lossy(&data).matches("event: message").count();
    }
    assert_eq!(count, 5000);
}

#[tokio::test(start_paused = true)]
async fn much_more_than_any_buffer_arrives_in_order() {
    for client in every_way(&with_queues(&["a"]).build().unwrap(), knowing).await {
        let mut stream = watch(&client, "a", 3000, 1000).await;
        assert_eq!(drain(&mut stream).await, (Vec::from_iter(0..3000), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_lags_gets_what_was_kept_and_then_an_error() {
    let client = |era| knowing(era).limits(limits(|it| it.max_unread_bytes = 100_000));
    for client in every_way(&with_queues(&["a"]).build().unwrap(), client).await {
        let mut stream = watch(&client, "a", 500, 1000).await;
        sleep(SECOND).await;
        let (numbers, error) = drain(&mut stream).await;
        assert!((50..100).contains(&numbers.len()), "{}", numbers.len());
        assert!(numbers.iter().copied().eq(0..numbers.len()));
        assert_eq!(error, Some(CallError::Limit("max_unread_bytes")));
        client.request(&peek("a")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_not_failed_by_its_notifications() {
    let chatty = |cx: Context, ()| async move {
        for number in 0..500 {
            cx.send(&message(number, 1000)).await?;
        }
        Ok("done")
    };
    let server = with_queues(&[]).tool(Tool::new("chatty", chatty)).build().unwrap();
    let client =
        link(knowing(MODERN).limits(limits(|it| it.max_unread_bytes = 100_000)), &server).await;
    let log = crate::support::Log::start();
    let mut stream = client.stream(Request::call_tool("chatty", &())).await.unwrap();
    sleep(SECOND).await;
    assert_eq!(drain(&mut stream).await.1, None);
    assert_has(stream.response().unwrap().json(), "done");
    assert_has(log.take(), "a notification was dropped");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_stream_is_cut_off_when_its_credentials_expire() {
    let http = InMemory::with(&with_queues(&["a"]).build().unwrap(), HttpOptions::new());
    let expiry = mcp_service::adapter::Runtime::now(&*Paused::current()).unix + HOUR;
    let request = |verb| {
        let request = http::Request::builder().method(verb).uri("http://localhost/mcp");
        let request = request.header("content-type", "application/json").header("accept", EVENTS);
        request.extension(User::new("ada").with_expiry(expiry))
    };
    let body = |method, params| {
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string().into()
    };
    let hello = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let opened = http.send(request("POST").body(body("initialize", hello)).unwrap()).await.unwrap();
    let in_session =
        |verb| request(verb).header("mcp-session-id", &opened.headers()["mcp-session-id"]);

    let watch =
        in_session("POST").body(body(Watch::NAME, json!({ "name": "a", "count": 1, "size": 0 })));
    let first = http.send(watch.unwrap()).await.unwrap().into_body().frame().await;
    let first = String::from_utf8(first.unwrap().unwrap().into_data().unwrap().into()).unwrap();
    let last = first.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let resumed = in_session("GET").header("last-event-id", last).body(Vec::new()).unwrap();
    let (start, resumed) = (tokio::time::Instant::now(), http.send(resumed).await.unwrap());
    tokio::time::timeout(2 * HOUR, resumed.into_body().collect()).await.unwrap().unwrap();
    assert!(start.elapsed() > HOUR / 2);
}

#[tokio::test(start_paused = true)]
async fn what_is_sent_while_a_question_is_open_waits_for_the_retry() {
    let purge = |cx: Context, _: Purge| async move {
        let meanwhile = async {
            sleep(SECOND).await;
            (cx.notify(&message(0, 0)), cx.notify(&message(1, 20_000)).is_ok())
        };
        let (_, (small, has_sent_large)) =
            tokio::join!(cx.elicit::<Confirm>("?").into_future(), meanwhile);
        Ok(small.map(|()| json!({ "large": has_sent_large }))?)
    };
    let slow = |era| {
        knowing(era).on_form(|_, _| async {
            sleep(5 * SECOND).await;
            Ok(types::ElicitResult::decline())
        })
    };
    for client in
        every_way(&with_queues(&[]).item(queue("a").method(purge)).build().unwrap(), slow).await
    {
        let heard = Notes::new();
        let call = client.request(&Purge { name: "a".into(), keep: 0 });
        let result = call.on_notification(heard.of_some(|it| Some(number(it)))).await.unwrap();
        let expected = if client.server().revision == MODERN { vec![0] } else { vec![0, 1] };
        assert_eq!(result["large"], expected.len() == 2);
        assert_eq!(heard.take(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sender_that_cannot_see_its_reader_is_stopped_and_all_that_it_sent_arrives() {
    let purge = |cx: Context, _: Purge| async move {
        cx.elicit::<Confirm>("?").await?;
        let mut sent = 0;
        while sent < 900 && cx.send(&message(sent, 100_000)).await.is_ok() {
            sent += 1;
        }
        Ok(json!({ "sent": sent }))
    };
    let server = with_queues(&[]).item(queue("a").method(purge)).build().unwrap();
    let (client, heard) =
        (InMemory::new(&server).connect("ada", knowing(MODERN)).await.unwrap(), Notes::new());
    let call = client.request(&Purge { name: "a".into(), keep: 0 });
    let result = call.on_notification(heard.of_some(|it| Some(number(it)))).await.unwrap();
    assert_eq!(result["sent"], 11);
    assert_eq!(heard.take(), Vec::from_iter(0..11));
}

#[tokio::test(start_paused = true)]
async fn an_open_stream_does_not_keep_a_host_from_restarting_a_hung_server() {
    use tokio::io::{AsyncReadExt, copy_bidirectional, duplex};
    let (starts, freeze) = (Notes::new(), std::sync::Arc::new(tokio::sync::Notify::new()));
    let (started, frozen) = (starts.clone(), freeze.clone());
    let host = start_host(Host::builder(knowing(LEGACY)).server("one", move |client| {
        let (frozen, (ours, mut near), (mut far, theirs)) =
            (frozen.clone(), duplex(4096), duplex(4096));
        started.push(());
        tokio::spawn(serve(with_queues(&["a"]).build().unwrap(), theirs));
        tokio::spawn(async move {
            tokio::select! {
                _ = copy_bidirectional(&mut near, &mut far) => {}
                () = frozen.notified() => {}
            }
            near.read_to_end(&mut Vec::new()).await
        });
        connect(client, ours)
    }));
    let client = host.server(0).unwrap().client().await.unwrap();
    let mut stream = watch(&client, "a", 1, 0).await;
    drain(&mut stream).await;
    freeze.notify_waiters();
    settle().await;
    client.request(&peek("a")).await.unwrap_err();
    sleep(HOUR).await;
    assert_eq!(starts.take().len(), 2);
    assert!(drain(&mut stream).await.1.is_some());
}

#[tokio::test(start_paused = true)]
async fn many_streams_that_wake_together_on_one_pipe_all_wait_their_turn() {
    let client = link(knowing(MODERN), &with_queues(&["a"]).build().unwrap()).await;
    let mut streams = Vec::new();
    for _ in 0..40 {
        streams.push(watch(&client, "a", 2, 100_000).await);
    }
    for stream in &mut streams {
        assert_eq!(drain(stream).await, (vec![0, 1], None));
    }
}
