//! The server that the outside checks drive.

use std::{future::pending, net::TcpListener, path::PathBuf, sync::Arc, thread, time::Duration};

use async_signal::{Signal, Signals};
use clap::{Parser, ValueEnum};
use mcp_smol::Spawner;
use mcp_tests::Effects;
use mcp_tokio::{Error, HttpOptions, ReplayKeys, Server, Web, oauth::Dpop, redis::RedisStore};
use smol::stream::StreamExt;
use tokio::runtime::Builder;
use tracing::Level;

/// Serves the reference tools to clients of either era.
#[derive(Parser)]
struct Options {
    /// The async runtime
    #[arg(long, default_value = "tokio")]
    runtime: Runtime,
    /// How many threads run handlers. async-std takes this from ASYNC_STD_THREAD_COUNT instead
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// Serve Streamable HTTP at /mcp on this address, instead of stdio; port 0 picks one
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Demand access tokens of this authorization server, with the scope `mcp`
    #[arg(long, value_name = "URL", requires = "http")]
    issuer: Option<String>,
    /// Check tokens by introspection, as this client of the issuer
    #[arg(long, value_name = "ID:SECRET", requires = "issuer")]
    introspect: Option<String>,
    /// Demand DPoP, with nonces from this key of 32 bytes
    #[arg(long, value_name = "HEX", value_parser = key, requires = "issuer")]
    dpop_key: Option<[u8; 32]>,
    /// Take `Authorization: Bearer NAME` for the principal NAME, without any proof, and add what only some have
    #[arg(long, requires = "http", conflicts_with = "issuer")]
    users: bool,
    /// Also offer Skills, Apps and Events
    #[arg(long)]
    extensions: bool,
    /// Keep tasks and parked calls in this Redis
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// How soon other replicas take this one for dead
    #[arg(long, value_name = "SECS", requires = "store")]
    lease: Option<u64>,
    /// Replay `book_table` and `ask_user`, under this key of 32 bytes
    #[arg(long, value_name = "HEX", value_parser = key)]
    replay_key: Option<[u8; 32]>,
    /// Start each session's id with this name
    #[arg(long, value_name = "NAME", requires = "http")]
    replica: Option<String>,
    /// Append a line to this file for each call that reaches the hooks and handlers, and each step
    #[arg(long, value_name = "FILE")]
    effects: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Tokio,
    Smol,
    AsyncStd,
}

fn main() -> Result<(), Error> {
    let options = Options::parse();
    tracing_subscriber::fmt().with_max_level(Level::WARN).with_writer(std::io::stderr).init();
    let Options { runtime, threads, .. } = options;
    match runtime {
        Runtime::Tokio => {
            let runtime = match threads {
                1 => Builder::new_current_thread().enable_all().build()?,
                _ => Builder::new_multi_thread()
                    .worker_threads(threads.into())
                    .enable_all()
                    .build()?,
            };
            runtime.block_on(on_tokio(&options))
        }
        Runtime::Smol => {
            let executor = Arc::new(smol::Executor::new());
            for executor in (1..threads).map(|_| executor.clone()) {
                thread::spawn(move || smol::block_on(executor.run(pending::<()>())));
            }
            let spawner = Spawner::executor(&executor);
            let spawner = if threads == 1 { spawner.single_threaded() } else { spawner };
            smol::block_on(executor.run(on_smol(spawner, &options)))
        }
        Runtime::AsyncStd => async_std::task::block_on(on_smol(Spawner::async_std(), &options)),
    }
}

async fn on_tokio(options: &Options) -> Result<(), Error> {
    let server = options.server()?;
    let Some((listener, http)) = options.listen(mcp_tokio::web())? else {
        return Ok(mcp_tokio::serve_stdio(server).await?);
    };
    let service = mcp_tokio::http_service(server, http);
    mcp_tokio::serve_http_with(service, listener.try_into()?, terminated()?).await;
    Ok(())
}

async fn on_smol(spawner: Spawner, options: &Options) -> Result<(), Error> {
    let server = options.server()?;
    let Some((listener, http)) = options.listen(spawner.web())? else {
        return Ok(spawner.serve_stdio(server).await?);
    };
    let service = spawner.http_service(server, http);
    mcp_smol::serve_http_with(service, listener.try_into()?, terminated()?).await;
    Ok(())
}

impl Options {
    fn server(&self) -> Result<Server, Error> {
        let mut server = mcp_tests::replaying_server(self.replay_key.map(ReplayKeys::new));
        if self.extensions {
            server = mcp_tests::add_extensions(server);
        }
        if let Some(url) = &self.store {
            server = server.store(RedisStore::new(url)?);
        }
        if let Some(seconds) = self.lease {
            server = server.lease(Duration::from_secs(seconds));
        }
        let effects = self.effects.as_deref().map(Effects::open).transpose()?;
        if let Some(effects) = effects.clone() {
            server = server.around(move |_, next| {
                let (tool, arguments) = (next.call().target(), next.call().arguments());
                let line = tool.map(|tool| format!("{tool} {}", arguments.unwrap_or_default()));
                let noted = line.map_or(Ok(()), |line| effects.note(line));
                async { noted.map(|()| next.run())?.await }
            });
        }
        server = mcp_tests::add_resumable_tools(server, effects.unwrap_or_default());
        if self.issuer.is_some() {
            server = mcp_tests::add_protected_tools(server);
        }
        if self.users {
            server = server.merge(mcp_tests::personal());
        }
        Ok(server.build()?)
    }

    fn listen(&self, web: Web) -> Result<Option<(TcpListener, HttpOptions)>, Error> {
        let Some(address) = &self.http else { return Ok(None) };
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let mut http = self.replica.iter().fold(HttpOptions::new(), |it, name| it.replica(name));
        if let Some(issuer) = &self.issuer {
            let resource = match &self.introspect {
                Some(client) => mcp_tests::introspection(web.clone(), &url, issuer, client)?,
                None => mcp_tests::protection(web.clone(), &url, issuer)?,
            };
            http = http.guard(match self.dpop_key {
                Some(key) => resource.dpop(Dpop::new(web).required().nonces(key)),
                None => resource,
            });
        }
        if self.users {
            http = http.guard(mcp_tests::Users);
        }
        eprintln!("listening on {url}");
        Ok(Some((listener, http)))
    }
}

fn terminated() -> Result<impl Future<Output = ()>, Error> {
    let mut signals = Signals::new([Signal::Term])?;
    Ok(async move { drop(signals.next().await) })
}

fn key(hex: &str) -> Result<[u8; 32], &'static str> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes = (0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("expected 64 hexadecimal digits")
}
