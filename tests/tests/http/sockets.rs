//! Our client against our server, over loopback.

use std::{future::ready, net::SocketAddr, sync::Arc};

use mcp_tokio::{Tool, types::*, *};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Handle,
    sync::{Notify, mpsc, oneshot},
    task::{JoinHandle, yield_now},
    time::timeout,
};

use crate::support::*;

/// Turns a hang into a failure.
pub(crate) async fn patiently(test: impl Future<Output = ()>) {
    timeout(60 * SECOND, test).await.expect("the test hangs");
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub(crate) fn url(address: SocketAddr) -> String {
    format!("http://{address}/mcp")
}

pub(crate) async fn echo(client: &Client) -> Result<(), CallError> {
    assert_eq!(client.call_tool("echo", json!({ "text": "é" })).await?.text(), "é");
    Ok(())
}

pub(crate) struct Running {
    pub(crate) address: SocketAddr,
    service: HttpService,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl Running {
    pub(crate) async fn start(server: Server) -> Self {
        Self::on(listen().await.0, server, HttpOptions::new())
    }

    fn on(listener: TcpListener, server: Server, options: HttpOptions) -> Self {
        let (address, service) = (listener.local_addr().unwrap(), http_service(server, options));
        let (stop, stopped) = oneshot::channel();
        let serving = serve_http_with(service.clone(), listener, async { _ = stopped.await });
        Self { address, service, stop, serving: tokio::spawn(serving) }
    }

    async fn connect(&self, client: ClientBuilder) -> Client {
        connect_http(client, url(self.address)).await.unwrap()
    }

    async fn stop(self) {
        drop(self.stop);
        self.serving.await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_revision_asks_and_is_answered() {
    patiently(async {
        for options in [HttpOptions::new(), HttpOptions::new().questions_on_get()] {
            let server = Running::on(listen().await.0, reference(), options);
            for revision in Revisions::ALL.iter() {
                let client = confirming(revision).on_sample(|_, _| ready(Ok("Snow")));
                let client = server.connect(client).await;
                assert_eq!(client.server().revision, revision);
                let modes = [PendingCall::without_task, PendingCall::with_task];
                for mode in &modes[..if revision < LEGACY { 1 } else { 2 }] {
                    let haiku = client.call_tool("write_haiku", json!({ "topic": "cold" }));
                    let delete = client.call_tool("confirm_delete", json!({ "filename": "a" }));
                    let (haiku, delete) = tokio::join!(mode(haiku), mode(delete));
                    assert_eq!(haiku.unwrap().text(), "Haiku:\nSnow");
                    match revision < Revision::V2025_06_18 {
                        true => assert_has(failure(delete), "elicitation"),
                        false => assert_eq!(delete.unwrap().text(), "Deleted 'a'"),
                    }
                }
                let mirrored = client.call_tool("test_custom_header", json!({ "region": " é" }));
                assert_eq!(mirrored.await.unwrap().text(), r#"{"region":" é"}"#);
                assert_eq!(
                    client.call_tool("test_reconnection", ()).await.unwrap().text(),
                    "Reconnected"
                );
                let open = server.service.session_count();
                client.close().await;
                let is_deleted = revision >= Revision::V2025_06_18 && !revision.is_modern();
                assert_eq!(server.service.session_count(), open - usize::from(is_deleted));
            }
        }
    })
    .await;
}

#[tokio::test]
async fn the_client_finds_the_newest_revision_in_common() {
    patiently(async {
        for revision in Revisions::ALL.iter() {
            let server = Running::start(server().revisions(revision).build().unwrap()).await;
            let found = server.connect(Client::builder("any", "1")).await;
            assert_eq!(found.server().revision, revision);
            let other = client(if revision.is_modern() { LEGACY } else { MODERN });
            let error = connect_http(other, url(server.address)).await.unwrap_err();
            assert!(matches!(error, CallError::NoCommonRevision { .. }), "{error}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_task_outlives_its_connection() {
    patiently(async {
        let server = Running::start(reference()).await;
        for revision in ERAS {
            let first = server.connect(confirming(revision)).await;
            let task = first.call_tool_as_task("confirm_delete", json!({ "filename": "a" })).await;
            first.close().await;
            let second = server.connect(confirming(revision)).await;
            let result = second.attach_task(task.unwrap().id().unwrap()).result().await;
            assert_eq!(result.unwrap().text(), "Deleted 'a'");
        }
    })
    .await;
}

#[tokio::test]
async fn dropping_a_call_or_its_client_stops_the_handler() {
    patiently(async {
        let (report, mut reports) = mpsc::unbounded_channel();
        let tool = Tool::new("endless", move |cx: Context, ()| {
            let (running, stopped) = oneshot::channel::<()>();
            report.send(stopped).unwrap();
            async move {
                let _running = running;
                cx.progress(1);
                std::future::pending::<Result<(), Error>>().await
            }
        });
        let server = Running::start(serving(tool)).await;
        for (revision, closes) in ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]) {
            // Once with the head still held back, and once with a stream that has begun.
            let (client, begun) = (server.connect(client(revision)).await, Arc::new(Notify::new()));
            let (silent, notify) = (client.call_tool("endless", ()), begun.clone());
            let loud = client.call_tool("endless", ()).on_progress(move |_| notify.notify_one());
            let calls = tokio::spawn(async { tokio::join!(silent, loud) });
            let handlers = [reports.recv().await.unwrap(), reports.recv().await.unwrap()];
            begun.notified().await;
            if closes {
                client.close().await
            } else {
                calls.abort()
            }
            for stopped in handlers {
                stopped.await.unwrap_err();
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_subscription_brings_changes_and_nothing_is_left_after_closing() {
    patiently(async {
        for revision in Revisions::ALL.iter() {
            let (server, uri) = (reference(), "test://watched-resource");
            let running = Running::start(server.clone()).await;
            let client = running.connect(client(revision)).await;
            let filter = SubscriptionFilter::lists().resource(uri);
            let mut changes = client.subscribe(filter).await.unwrap();
            for change in [Change::Resource(uri.into()), Change::Tools] {
                server.publish(&Change::Resource("test://other".into()));
                server.publish(&change);
                assert_eq!(changes.next().await, Some(Ok(change)));
            }
            client.close().await;
            running.stop().await;
            while Handle::current().metrics().num_alive_tasks() > 0 {
                yield_now().await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_client_goes_on_after_its_server_restarts() {
    patiently(async {
        for revision in ERAS {
            let socket = listen().await.0.into_std().unwrap();
            let start = |server| {
                let listener = TcpListener::from_std(socket.try_clone().unwrap()).unwrap();
                Running::on(listener, server, HttpOptions::new())
            };
            let (first, uri) = (start(reference()), "test://watched-resource");
            let client = first.connect(client(revision)).await;
            let mut changes =
                client.subscribe(SubscriptionFilter::new().resource(uri)).await.unwrap();
            first.stop().await;

            let server = reference();
            let second = start(server.clone());
            client.list_tools().await.unwrap();
            echo(&client).await.unwrap();
            assert_eq!(second.service.session_count(), usize::from(revision == LEGACY));
            // A modern server says that the subscription is over. A legacy one is told of it anew.
            let change = Change::Resource(uri.into());
            let publishing = async {
                loop {
                    server.publish(&change);
                    yield_now().await;
                }
            };
            let next =
                tokio::select! { next = changes.next() => next, never = publishing => never };
            assert_eq!(next, (revision == LEGACY).then_some(Ok(change)));
            client.close().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_target_that_cannot_be_reached_is_explained_without_its_secrets() {
    patiently(async {
        let (listener, closed) = listen().await;
        // This keeps the port from being given to anyone else.
        let _held = (TcpStream::connect(closed).await.unwrap(), listener.accept().await.unwrap());
        drop(listener);
        let server = Running::start(reference()).await;
        let good = || HttpTarget::new(url(server.address));
        for (target, why) in [
            (format!("{}?key=secret", url(closed)).into(), "refused"),
            (format!("http://{}/secret", server.address).into(), "the MCP endpoint is /mcp"),
            ("secret".into(), "must look like https://"),
            (good().bearer_token("secret\n"), "not allowed"),
            (good().root_certificates("secret"), "no certificate"),
        ] {
            let error = connect_http(Client::builder("any", "1"), target).await.unwrap_err();
            assert_has(&error, why);
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
    })
    .await;
}
