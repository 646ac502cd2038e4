#[cfg(feature = "process")]
use std::process::Command;
use std::{
    io,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use mcp_service::{
    BoxFuture, CallError, Client, ClientBuilder, Gateway, GatewayBuilder, Host, HostBuilder,
    Revision, Server, TestClient, User,
    adapter::{self, Pipe, Runtime},
};
use smol::{
    Executor, Timer,
    io::{AsyncRead, AsyncWrite},
};

use crate::stream;

/// Where handlers, callbacks and connections are spawned. It has the crate's functions as methods.
///
/// ```
/// use std::sync::Arc;
///
/// use mcp_smol::{Client, Server, Spawner};
///
/// let executor = Arc::new(smol::Executor::new());
/// let spawner = Spawner::executor(&executor).single_threaded();
/// smol::block_on(executor.run(async {
///     let server = Server::builder("empty", "1.0").build()?;
///     let client = spawner.connect_in_process(Client::builder("test", "1.0"), server).await?;
///     client.close().await;
///     Ok::<_, mcp_smol::Error>(())
/// }))?;
/// # Ok::<_, mcp_smol::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spawner {
    target: Target,
    is_single_threaded: bool,
}

#[derive(Clone, Debug)]
enum Target {
    Global,
    /// Its tasks hold spawners, so a strong reference would keep it from ever being dropped.
    Executor(Weak<Executor<'static>>),
    #[cfg(feature = "async-std")]
    AsyncStd,
}

impl Spawner {
    /// smol's global executor, which has one thread unless `SMOL_THREADS` says otherwise.
    pub fn global() -> Self {
        Self { target: Target::Global, is_single_threaded: false }
    }

    /// An executor that the application runs. Dropping it stops everything that was spawned.
    pub fn executor(executor: &Arc<Executor<'static>>) -> Self {
        Self { target: Target::Executor(Arc::downgrade(executor)), ..Self::global() }
    }

    /// async-std's executor. Needs the `async-std` feature.
    #[cfg(feature = "async-std")]
    pub fn async_std() -> Self {
        Self { target: Target::AsyncStd, ..Self::global() }
    }

    /// Says that one thread runs everything, so that a handler need be spawned only once it has to
    /// wait. That is cheaper, but a handler that blocks then stalls its whole connection.
    #[must_use]
    pub fn single_threaded(self) -> Self {
        Self { is_single_threaded: true, ..self }
    }

    /// [`start_host`](crate::start_host) on this executor.
    pub fn start_host(&self, host: HostBuilder) -> Host {
        let spawner = self.clone();
        adapter::start_host(host, self.runtime(), move |_client, endpoint| {
            let _spawner = spawner.clone();
            async move {
                match endpoint {
                    #[cfg(feature = "process")]
                    adapter::Endpoint::Child(command) => {
                        _spawner.connect_child(_client, *command).await
                    }
                    #[cfg(feature = "http-client")]
                    adapter::Endpoint::Http(target) => {
                        _spawner.connect_http(_client, *target).await
                    }
                    other => Err(other.unreachable()),
                }
            }
        })
    }

    /// [`start_gateway`](crate::start_gateway) on this executor.
    pub fn start_gateway(&self, gateway: GatewayBuilder) -> Gateway {
        let spawner = self.clone();
        adapter::start_gateway(gateway, self.runtime(), move |host| spawner.start_host(host))
    }

    /// [`serve_stdio`](crate::serve_stdio) on this executor.
    pub async fn serve_stdio(&self, server: Server) -> io::Result<()> {
        adapter::serve_and_drain(&server, self.runtime(), stdio()?).await
    }

    /// [`serve`](crate::serve) on this executor.
    pub async fn serve(
        &self,
        server: Server,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        self.serve_as(server, User::default(), io).await
    }

    /// [`serve_as`](crate::serve_as) on this executor.
    pub async fn serve_as(
        &self,
        server: Server,
        user: User,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let (reader, writer) = smol::io::split(io);
        adapter::serve_as(&server, user, self.runtime(), Pipe::new(reader, writer)).await
    }

    /// [`connect`](crate::connect) on this executor.
    pub async fn connect(
        &self,
        client: ClientBuilder,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Client, CallError> {
        let (reader, writer) = smol::io::split(io);
        adapter::connect(&client, self.runtime(), Pipe::new(reader, writer)).await
    }

    /// [`connect_stdio`](crate::connect_stdio) on this executor.
    pub async fn connect_stdio(&self, client: ClientBuilder) -> Result<Client, CallError> {
        adapter::connect(&client, self.runtime(), stdio()?).await
    }

    /// [`connect_child`](crate::connect_child) on this executor.
    #[cfg(feature = "process")]
    pub async fn connect_child(
        &self,
        client: ClientBuilder,
        command: Command,
    ) -> Result<Client, CallError> {
        mcp_service_os::connect_child(
            &client,
            self.runtime(),
            command,
            stream::reader,
            stream::writer,
        )
        .await
    }

    /// [`connect_in_process`](crate::connect_in_process) on this executor.
    pub async fn connect_in_process(
        &self,
        client: ClientBuilder,
        server: Server,
    ) -> Result<Client, CallError> {
        self.connect_in_process_as(client, server, User::default()).await
    }

    /// [`connect_in_process_as`](crate::connect_in_process_as) on this executor.
    pub async fn connect_in_process_as(
        &self,
        client: ClientBuilder,
        server: Server,
        user: User,
    ) -> Result<Client, CallError> {
        let [(requests, to_server), (replies, to_client)] = [(); 2].map(|()| piper::pipe(64 << 10));
        let runtime = self.runtime();
        self.runtime().spawn(Box::pin(async move {
            let _ = adapter::serve_as(&server, user, runtime, Pipe::new(requests, to_client)).await;
        }));
        adapter::connect(&client, self.runtime(), Pipe::new(replies, to_server)).await
    }

    /// [`test_client`](crate::test_client) on this executor.
    pub async fn test_client(
        &self,
        server: &Server,
        user: User,
        revision: Revision,
    ) -> Result<TestClient, CallError> {
        let connect = |client| self.connect_in_process_as(client, server.clone(), user);
        adapter::test_client(revision, connect).await
    }

    pub(crate) fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(Smol { spawner: self.clone(), start: Instant::now() })
    }
}

fn stdio() -> io::Result<Pipe> {
    mcp_service_os::stdio(stream::reader, stream::writer)
}

struct Smol {
    spawner: Spawner,
    start: Instant,
}

/// async-std shares smol's reactor and its pool of blocking threads, so only spawning differs.
impl Runtime for Smol {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        match &self.spawner.target {
            Target::Global => smol::spawn(future).detach(),
            Target::Executor(executor) => {
                if let Some(executor) = executor.upgrade() {
                    executor.spawn(future).detach();
                }
            }
            #[cfg(feature = "async-std")]
            Target::AsyncStd => drop(async_std::task::spawn(future)),
        }
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        smol::unblock(work).detach();
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let timer = Timer::after(duration);
        Box::pin(async {
            timer.await;
        })
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    fn is_single_threaded(&self) -> bool {
        self.spawner.is_single_threaded
    }
}
