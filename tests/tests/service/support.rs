use std::{
    cell::RefCell,
    io,
    net::IpAddr,
    sync::{Arc, Mutex, Once},
    time::Duration,
};

use mcp_service::adapter::{self, Pipe, Runtime};
use mcp_tokio::{
    BoxFuture, CallError, Client, ClientBuilder, Context, Error, ErrorCode, Revision, Server,
    ServerBuilder, Tool, User,
    proto::Now,
    types::{CallToolResult, ElicitResult},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    runtime::{Handle, RuntimeFlavor},
    time::{Instant, sleep},
};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

pub(crate) const LEGACY: Revision = Revision::V2025_11_25;
pub(crate) const MODERN: Revision = Revision::V2026_07_28;
pub(crate) const ERAS: [Revision; 2] = [LEGACY, MODERN];
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn server() -> ServerBuilder {
    Server::builder("test-server", "1.0")
}

pub(crate) fn serving(tool: Tool) -> Server {
    server().tool(tool).build().unwrap()
}

pub(crate) fn reference() -> Server {
    mcp_tests::reference_server().build().unwrap()
}

pub(crate) fn client(revision: Revision) -> ClientBuilder {
    Client::builder("test-client", "1.0").revisions(revision)
}

/// A client that submits `content` to every form.
pub(crate) fn accepting(revision: Revision, content: Value) -> ClientBuilder {
    client(revision)
        .on_form(move |_, _| std::future::ready(Ok(ElicitResult::accept(content.clone()))))
}

pub(crate) fn confirming(revision: Revision) -> ClientBuilder {
    accepting(revision, json!({ "confirm": true }))
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Confirm {
    pub(crate) confirm: bool,
}

/// A tool that never ends, and notes when it is "started" and "stopped".
pub(crate) fn endless(notes: &Notes<&'static str>) -> Tool {
    let notes = notes.clone();
    Tool::new("endless", move |_: Context, ()| {
        notes.push("started");
        let stopped = notes.on_drop("stopped");
        async move {
            let _stopped = stopped;
            std::future::pending::<Result<(), Error>>().await
        }
    })
}

/// Lets everything happen that needs no time to pass.
pub(crate) async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

/// The code of the error that the peer answered with.
#[track_caller]
pub(crate) fn code<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> ErrorCode {
    match outcome {
        Err(CallError::Rpc(error)) => error.code,
        other => panic!("expected the peer's error, got {other:?}"),
    }
}

/// The text of an `isError` result.
#[track_caller]
pub(crate) fn failure(outcome: Result<CallToolResult, CallError>) -> String {
    let result = outcome.unwrap();
    assert!(result.failed(), "expected a failure, got {result:?}");
    result.text()
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// What handlers and callbacks have seen, in order.
pub(crate) struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T> Notes<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, note: T) {
        self.0.lock().unwrap().push(note);
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub(crate) fn on_drop(&self, note: T) -> OnDrop<T> {
        OnDrop(self.clone(), Some(note))
    }

    /// A callback that notes what `read` makes of its argument.
    pub(crate) fn of<A>(&self, read: fn(A) -> T) -> impl Fn(A) + use<A, T> {
        let notes = self.clone();
        move |argument| notes.push(read(argument))
    }

    /// A listener that notes whatever `read` finds.
    pub(crate) fn of_some<A>(&self, read: fn(&A) -> Option<T>) -> impl Fn(&A) + use<A, T> {
        let notes = self.clone();
        move |argument| read(argument).into_iter().for_each(|note| notes.push(note))
    }
}

impl<T> Clone for Notes<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub(crate) struct OnDrop<T>(Notes<T>, Option<T>);

impl<T> Drop for OnDrop<T> {
    fn drop(&mut self) {
        self.0.push(self.1.take().unwrap());
    }
}

pub(crate) async fn link(client: ClientBuilder, server: &Server) -> Client {
    Wire::new().link(client, server).await
}

pub(crate) async fn link_as(user: User, client: ClientBuilder, server: &Server) -> Client {
    Wire::of(user).link(client, server).await
}

/// A connection on the paused clock, whose messages can be seen and tampered with.
#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) messages: Notes<Value>,
    forgery: Option<(&'static str, &'static str)>,
    user: User,
}

impl Wire {
    pub(crate) fn new() -> Self {
        Self::of(User::default())
    }

    pub(crate) fn of(user: User) -> Self {
        Self { messages: Notes::new(), forgery: None, user }
    }

    /// Replaces text in transit, to send what our own side never would.
    pub(crate) fn forging(honest: &'static str, forged: &'static str) -> Self {
        Self { forgery: Some((honest, forged)), ..Self::new() }
    }

    pub(crate) async fn link(&self, client: ClientBuilder, server: &Server) -> Client {
        let ((ours, near), (far, theirs)) = (tokio::io::duplex(4096), tokio::io::duplex(4096));
        let (near, far) = (tokio::io::split(near), tokio::io::split(far));
        tokio::spawn(self.clone().relay(near.0, far.1));
        tokio::spawn(self.clone().relay(far.0, near.1));
        let (server, user) = (server.clone(), self.user.clone());
        tokio::spawn(async move {
            adapter::serve_as(&server, user, Paused::current(), pipe(theirs)).await
        });
        adapter::connect(&client, Paused::current(), pipe(ours)).await.unwrap()
    }

    /// The parameters of each message with this method, since the last look.
    pub(crate) fn sent(&self, method: &str) -> Vec<Value> {
        let messages = self.messages.take().into_iter();
        messages
            .filter(|sent| sent["method"] == method)
            .map(|sent| sent["params"].clone())
            .collect()
    }

    async fn relay(
        self,
        from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut lines = BufReader::new(from).lines();
        while let Some(mut line) = lines.next_line().await? {
            if let Some((honest, forged)) = self.forgery {
                line = line.replace(honest, forged);
            }
            self.messages.push(serde_json::from_str(&line)?);
            to.write_all((line + "\n").as_bytes()).await?;
        }
        to.shutdown().await
    }
}

fn pipe(stream: DuplexStream) -> Pipe {
    let (reader, writer) = tokio::io::split(stream);
    Pipe::new(reader.compat(), writer.compat_write())
}

/// tokio, with a wall clock that follows the paused one so that tasks can expire.
pub(crate) struct Paused(Instant);

impl Paused {
    pub(crate) fn current() -> Arc<Self> {
        thread_local!(static START: Instant = Instant::now());
        Arc::new(Self(START.with(|start| *start)))
    }
}

impl Runtime for Paused {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        tokio::spawn(future);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(sleep(duration))
    }

    fn elapsed(&self) -> Duration {
        self.now().mono
    }

    fn now(&self) -> Now {
        let mono = self.0.elapsed();
        Now { mono, unix: Duration::from_secs(1_800_000_000) + mono }
    }

    fn is_single_threaded(&self) -> bool {
        Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
    }

    /// A name says where it leads: `10-0-0-1.test`, or `10-0-0-1.1-2-3-4.test` for two addresses.
    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let named = host.split('.').filter_map(|label| label.replace('-', ".").parse().ok());
        let named = Some(named.collect::<Vec<_>>()).filter(|named| !named.is_empty());
        Box::pin(std::future::ready(Ok(named.unwrap_or(vec![[203, 0, 113, 1].into()]))))
    }
}

/// What has gone to `tracing` on this thread.
pub(crate) struct Log;

thread_local!(static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

impl Log {
    pub(crate) fn start() -> Self {
        Self::start_at(tracing::Level::INFO)
    }

    /// The subscriber is global, since `tracing` caches across threads whether anyone listens. So
    /// the tests of one program must agree on the level.
    pub(crate) fn start_at(level: tracing::Level) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            tracing_subscriber::fmt()
                .with_max_level(level)
                .without_time()
                .with_writer(|| Self)
                .init()
        });
        LOG.take();
        Self
    }

    pub(crate) fn take(&self) -> String {
        String::from_utf8(LOG.take()).unwrap()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| io::Write::write(log, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
