//! `watch`.

use std::{process::Stdio, time::Duration};

use mcp_tokio::{Change, HttpOptions, Server};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::TcpListener,
    process::{Child, ChildStdout},
    sync::oneshot,
    time::timeout,
};

use crate::support::{Config, ERAS, Ran, command, run, serve, soon};

const URI: &str = "test://watched-resource";

/// A server that shuts down when this is dropped.
struct Watched {
    server: Server,
    url: String,
    _stop: oneshot::Sender<()>,
}

impl Watched {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let server = mcp_tests::reference_server().build().unwrap();
        let service = mcp_tokio::http_service(server.clone(), HttpOptions::new());
        let (_stop, stopped) = oneshot::channel();
        tokio::spawn(mcp_tokio::serve_http_with(service, listener, async { drop(stopped.await) }));
        Self { server, url, _stop }
    }
}

struct Watcher {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Watcher {
    fn start(args: &[&str]) -> Self {
        let mut command = command(&[&["watch"], args].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Repeats the change, since one that comes before the subscription is missed.
    async fn prints(&mut self, line: &str, watched: &Watched, change: Change) {
        let printed = async {
            loop {
                watched.server.publish(&change);
                let next = timeout(Duration::from_millis(100), self.lines.next_line()).await;
                if next.is_ok_and(|next| next.unwrap().expect("it has exited") == line) {
                    return;
                }
            }
        };
        soon(line, printed).await;
    }

    async fn ends(self) -> Ran {
        soon("mcpctl to exit", self.child.wait_with_output()).await.unwrap().into()
    }
}

#[tokio::test]
async fn changes_are_printed_until_the_server_goes() {
    let watch = async |era| {
        let watched = Watched::start().await;
        let mut watcher = Watcher::start(&[URI, "--protocol", era, "--url", &watched.url]);
        watcher.prints("tools changed", &watched, Change::Tools).await;
        watcher.prints(&format!("{URI} changed"), &watched, Change::Resource(URI.into())).await;
        drop(watched);
        watcher.ends().await.assert_failed(3, "mcpctl: server");
    };
    futures_util::future::join_all(ERAS.map(watch)).await;
}

#[tokio::test]
async fn json_lines_name_their_server_and_outlast_another() {
    let (a, b) = (Watched::start().await, Watched::start().await);
    let config = Config::new(json!({ "a": { "url": a.url }, "b": { "url": b.url } }));
    let mut both = Watcher::start(&["--json", "--config", config.path()]);
    both.prints(r#"{"server":"a","changed":"prompts"}"#, &a, Change::Prompts).await;
    drop(a);
    both.prints(r#"{"server":"b","changed":"tools"}"#, &b, Change::Tools).await;

    let mut one = Watcher::start(&[URI, "--json", "--config", config.path(), "--server", "b"]);
    let line = json!({ "server": "b", "changed": "resource", "uri": URI });
    one.prints(&line.to_string(), &b, Change::Resource(URI.into())).await;
    drop(b);
    assert_eq!(one.ends().await.error(3)["server"], "b");
    assert_eq!(both.ends().await.stderr.matches(r#"{"error":"#).count(), 2);
}

#[tokio::test]
async fn a_watch_ends_with_its_reader() {
    let watched = Watched::start().await;
    let mut watcher = Watcher::start(&["--url", &watched.url]);
    watcher.prints("tools changed", &watched, Change::Tools).await;
    drop(watcher.lines);
    watched.server.publish(&Change::Prompts);
    assert!(soon("mcpctl to exit", watcher.child.wait()).await.unwrap().success());
}

#[cfg(unix)]
#[tokio::test]
async fn a_watch_ends_when_interrupted() {
    use rustix::process::{Pid, Signal, kill_process};

    let watched = Watched::start().await;
    let mut watcher = Watcher::start(&["--url", &watched.url]);
    watcher.prints("tools changed", &watched, Change::Tools).await;
    kill_process(Pid::from_raw(watcher.child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    watcher.ends().await.assert_failed(130, "stopped watching");
}

#[tokio::test]
async fn what_cannot_be_watched_fails_at_once() {
    let (watched, bare) = (Watched::start().await, serve(Server::builder("bare", "1")).await);
    for era in ERAS {
        let missing =
            run(&["watch", "test://none", "--protocol", era, "--url", &watched.url]).await;
        missing.assert_failed(3, "test://none");
        run(&["watch", "--protocol", era, "--url", &bare])
            .await
            .assert_failed(3, "nothing to watch");
    }
}
