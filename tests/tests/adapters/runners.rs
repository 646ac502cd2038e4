//! The runtimes, behind one interface.

use std::{
    future::pending,
    net::{SocketAddr, TcpListener},
    os::unix::net::UnixStream,
    process::Command,
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use mcp_smol::Spawner;
use mcp_tokio::{types::ElicitResult, *};
use serde_json::json;
use smol::{Timer, channel, future::FutureExt};
use tokio::runtime::{Builder, Handle};

pub(crate) const ERAS: [Revision; 2] = [Revision::V2025_11_25, Revision::V2026_07_28];
/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Tokio,
    TokioPool,
    Smol,
    SmolGlobal,
    AsyncStd,
}

const KINDS: [Kind; 5] =
    [Kind::Tokio, Kind::TokioPool, Kind::Smol, Kind::SmolGlobal, Kind::AsyncStd];

/// Runs `test` on each runtime, and checks that it leaves no task or thread behind.
pub(crate) fn on_each(test: impl AsyncFn(&Runner)) {
    run(KINDS.map(|kind| [kind]), async |[runner]| test(runner).await);
}

/// The same for each pair of a client's runtime and a server's.
pub(crate) fn on_each_pair(test: impl AsyncFn(&Runner, &Runner)) {
    let pairs = KINDS.into_iter().flat_map(|client| KINDS.map(|server| [client, server]));
    run(pairs, async |[client, server]| test(client, server).await);
}

/// The same for one pair.
pub(crate) fn on_pair(kinds: [Kind; 2], test: impl AsyncFn(&Runner, &Runner)) {
    run([kinds], async |[client, server]| test(client, server).await);
}

fn run<const N: usize>(
    cases: impl IntoIterator<Item = [Kind; N]>,
    test: impl AsyncFn(&[Runner; N]),
) {
    // Threads are counted for the whole process.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    for kinds in cases {
        eprintln!("on {kinds:?}");
        let runners = kinds.map(Runner::start);
        smol::block_on(test(&runners).or(async {
            Timer::after(PATIENCE).await;
            panic!("the test hangs");
        }));
        for runner in &runners {
            eventually("every task ends", || runner.is_quiet());
        }
    }
    #[cfg(target_os = "linux")]
    eventually("every thread ends", || stray_threads().is_empty());
}

pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it is not so that {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Whether there is such a process, be it only one that waits to be reaped.
pub(crate) fn process_exists(pid: &str) -> bool {
    let pid = pid.trim().parse::<u32>().unwrap().to_string();
    Command::new("sh").args(["-c", "kill -0 $0", &pid]).output().unwrap().status.success()
}

/// Threads other than the test harness's, and the global pools that smol and async-std keep.
#[cfg(target_os = "linux")]
fn stray_threads() -> Vec<String> {
    use std::fs;

    let ours = [
        "adapters",
        "failures::",
        "gateway::",
        "host::",
        "secure::",
        "stdio::",
        "transports::",
        "async-",
        "smol-",
        "blocking-",
    ];
    let threads = fs::read_dir("/proc/self/task").expect("threads are listed in /proc").flatten();
    // A thread may end before its name is read, but not this one.
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    let (known, strays): (Vec<_>, _) =
        names.partition(|name| ours.iter().any(|prefix| name.starts_with(prefix)));
    assert!(!known.is_empty(), "this thread is not listed");
    strays
}

pub(crate) struct Runner {
    pub(crate) kind: Kind,
    on: On,
    /// Every server and client made here holds one, and so does any task that holds those. The
    /// global executors have no other way to count their tasks.
    witness: Arc<()>,
    thread: Option<(channel::Sender<()>, JoinHandle<()>)>,
}

#[derive(Clone)]
enum On {
    Tokio(Handle),
    Smol(Spawner, Option<Arc<smol::Executor<'static>>>),
}

/// Runs on the runner whichever of two expressions is for its adapter.
macro_rules! either {
    ($runner:expr, $tokio:expr, |$spawner:ident| $smol:expr) => {
        match $runner.on.clone() {
            On::Tokio(_) => $runner.spawn(async move { $tokio }),
            On::Smol($spawner, _) => $runner.spawn(async move { $smol }),
        }
    };
}

impl Runner {
    fn start(kind: Kind) -> Self {
        let (stop, stopped) = channel::bounded::<()>(1);
        let run_on_thread = |run: Box<dyn FnOnce() + Send>| {
            Some((stop, thread::Builder::new().name("runner".into()).spawn(run).unwrap()))
        };
        let (on, thread) = match kind {
            Kind::Tokio | Kind::TokioPool => {
                let mut builder = if kind == Kind::Tokio {
                    Builder::new_current_thread()
                } else {
                    Builder::new_multi_thread()
                };
                let runtime = builder.worker_threads(3).enable_all().build().unwrap();
                (
                    On::Tokio(runtime.handle().clone()),
                    run_on_thread(Box::new(move || _ = runtime.block_on(stopped.recv()))),
                )
            }
            Kind::Smol => {
                let executor = Arc::new(smol::Executor::new());
                let on = On::Smol(
                    Spawner::executor(&executor).single_threaded(),
                    Some(executor.clone()),
                );
                (
                    on,
                    run_on_thread(Box::new(move || {
                        _ = smol::block_on(executor.run(stopped.recv()))
                    })),
                )
            }
            Kind::SmolGlobal => (On::Smol(Spawner::global(), None), None),
            Kind::AsyncStd => (On::Smol(Spawner::async_std(), None), None),
        };
        Self { kind, on, witness: Arc::default(), thread }
    }

    /// The reference server, with a tool `runtime` that says where it runs.
    pub(crate) fn server(&self) -> ServerBuilder {
        let witness = self.witness.clone();
        let runtime = Tool::new("runtime", move |_, ()| {
            let _witness = &witness;
            let name = match (Handle::try_current(), async_std::task::try_current()) {
                (Ok(_), _) => "tokio",
                (_, Some(_)) => "async-std",
                _ => "smol",
            };
            async move { Ok(name) }
        });
        mcp_tests::reference_server().tool(runtime)
    }

    /// A client that confirms every form.
    pub(crate) fn client(&self, revision: Revision) -> ClientBuilder {
        let witness = self.witness.clone();
        Client::builder("suite", "1")
            .revisions(revision)
            .on_sample(|_, _| async { Ok("Snow") })
            .on_form(move |_, _| {
                let _witness = &witness;
                async { Ok(ElicitResult::accept(json!({ "confirm": true }))) }
            })
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.kind {
            Kind::Tokio | Kind::TokioPool => "tokio",
            Kind::Smol | Kind::SmolGlobal => "smol",
            Kind::AsyncStd => "async-std",
        }
    }

    pub(crate) fn serve(&self, server: Server, socket: UnixStream) -> Job<std::io::Result<()>> {
        either!(self, serve(server, tokio::net::UnixStream::from_std(socket)?).await, |spawner| {
            spawner.serve(server, smol::Async::new(socket)?).await
        })
    }

    pub(crate) fn connect(&self, client: ClientBuilder, socket: UnixStream) -> Job<Connected> {
        either!(self, connect(client, tokio::net::UnixStream::from_std(socket)?).await, |spawner| {
            spawner.connect(client, smol::Async::new(socket)?).await
        })
    }

    pub(crate) fn connect_in_process(
        &self,
        client: ClientBuilder,
        server: Server,
    ) -> Job<Connected> {
        either!(self, connect_in_process(client, server).await, |spawner| spawner
            .connect_in_process(client, server)
            .await)
    }

    pub(crate) fn connect_child(&self, client: ClientBuilder, command: Command) -> Job<Connected> {
        either!(self, connect_child(client, command).await, |spawner| spawner
            .connect_child(client, command)
            .await)
    }

    pub(crate) fn connect_http(
        &self,
        client: ClientBuilder,
        target: impl Into<HttpTarget>,
    ) -> Job<Connected> {
        let target = target.into();
        either!(self, connect_http(client, target).await, |spawner| spawner
            .connect_http(client, target)
            .await)
    }

    pub(crate) fn start_host(&self, host: HostBuilder) -> Job<Host> {
        either!(self, start_host(host), |spawner| spawner.start_host(host))
    }

    pub(crate) fn start_gateway(&self, gateway: GatewayBuilder) -> Job<Gateway> {
        either!(self, start_gateway(gateway), |spawner| spawner.start_gateway(gateway))
    }

    /// `connect_in_process`, for code that is on the runtime already.
    pub(crate) fn connector(&self) -> impl Fn(ClientBuilder, Server) -> Job<Connected> + use<> {
        let spawner =
            if let On::Smol(spawner, _) = &self.on { Some(spawner.clone()) } else { None };
        move |client, server| match spawner.clone() {
            Some(smol) => Box::pin(async move { smol.connect_in_process(client, server).await }),
            None => Box::pin(connect_in_process(client, server)),
        }
    }

    /// Serves until the job is dropped, or gracefully until the sender is.
    pub(crate) fn serve_http(&self, server: Server) -> (SocketAddr, channel::Sender<()>, Job<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), channel::bounded(1));
        let (options, stopped) = (HttpOptions::new(), async move { _ = stopped.recv().await });
        let job = either!(
            self,
            serve_http_with(http_service(server, options), listener.try_into().unwrap(), stopped)
                .await,
            |spawner| mcp_smol::serve_http_with(
                spawner.http_service(server, options),
                listener.try_into().unwrap(),
                stopped
            )
            .await
        );
        (address, stop, job)
    }

    fn spawn<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> Job<T> {
        let ((output, result), (wanted, unwanted)) =
            (channel::bounded(1), channel::bounded::<()>(1));
        let task = async move { _ = output.send(future.await).await }
            .or(async move { _ = unwanted.recv().await });
        match (&self.on, self.kind) {
            (On::Tokio(handle), _) => drop(handle.spawn(task)),
            (On::Smol(_, Some(executor)), _) => executor.spawn(task).detach(),
            (_, Kind::AsyncStd) => drop(async_std::task::spawn(task)),
            _ => smol::spawn(task).detach(),
        }
        Box::pin(async move {
            let _wanted = wanted;
            result.recv().await.unwrap()
        })
    }

    fn is_quiet(&self) -> bool {
        Arc::strong_count(&self.witness) == 1
            && match &self.on {
                On::Tokio(handle) => handle.metrics().num_alive_tasks() == 0,
                On::Smol(_, executor) => {
                    executor.as_ref().is_none_or(|executor| executor.is_empty())
                }
            }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            thread.join().unwrap();
        }
    }
}

/// A future that runs on a runner from the start, and is dropped there if this is.
pub(crate) type Job<T> = BoxFuture<'static, T>;
pub(crate) type Connected = Result<Client, CallError>;

pub(crate) fn socket_pair() -> (UnixStream, UnixStream) {
    let (a, b) = UnixStream::pair().unwrap();
    [&a, &b].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    (a, b)
}

/// A tool that never returns. The receiver gets `true` when it starts, and `false` when it is dropped.
pub(crate) fn endless() -> (Tool, channel::Receiver<bool>) {
    struct Notice(channel::Sender<bool>);

    impl Drop for Notice {
        fn drop(&mut self) {
            let _ = self.0.try_send(false);
        }
    }

    let (sender, receiver) = channel::unbounded();
    let tool = Tool::new("endless", move |_, ()| {
        let notice = Notice(sender.clone());
        async move {
            notice.0.send(true).await?;
            pending::<Result<(), Error>>().await
        }
    });
    (tool, receiver)
}
