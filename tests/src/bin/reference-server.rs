//! The server that the outside checks drive.

use std::{future::pending, net::TcpListener, sync::Arc, thread};

use clap::{Parser, ValueEnum};
use mcp_smol::Spawner;
use mcp_tokio::{Error, HttpOptions, Server};
use tokio::runtime::Builder;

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
}

#[derive(Clone, ValueEnum)]
enum Runtime {
    Tokio,
    Smol,
    AsyncStd,
}

fn main() -> Result<(), Error> {
    let Options { runtime, threads, http } = Options::parse();
    let server = mcp_tests::reference_server().build()?;
    let listener = http.map(TcpListener::bind).transpose()?;
    if let Some(listener) = &listener {
        listener.set_nonblocking(true)?;
        eprintln!("listening on http://{}/mcp", listener.local_addr()?);
    }

    match runtime {
        Runtime::Tokio => {
            let runtime = match threads {
                1 => Builder::new_current_thread().enable_all().build()?,
                _ => Builder::new_multi_thread()
                    .worker_threads(threads.into())
                    .enable_all()
                    .build()?,
            };
            runtime.block_on(on_tokio(server, listener))
        }
        Runtime::Smol => {
            let executor = Arc::new(smol::Executor::new());
            for executor in (1..threads).map(|_| executor.clone()) {
                thread::spawn(move || smol::block_on(executor.run(pending::<()>())));
            }
            let spawner = Spawner::executor(&executor);
            let spawner = if threads == 1 { spawner.single_threaded() } else { spawner };
            smol::block_on(executor.run(on_smol(spawner, server, listener)))
        }
        Runtime::AsyncStd => {
            async_std::task::block_on(on_smol(Spawner::async_std(), server, listener))
        }
    }
}

async fn on_tokio(server: Server, listener: Option<TcpListener>) -> Result<(), Error> {
    let Some(listener) = listener else { return Ok(mcp_tokio::serve_stdio(server).await?) };
    let service = mcp_tokio::http_service(server, HttpOptions::new());
    mcp_tokio::serve_http_with(service, listener.try_into()?, pending()).await;
    Ok(())
}

async fn on_smol(
    spawner: Spawner,
    server: Server,
    listener: Option<TcpListener>,
) -> Result<(), Error> {
    let Some(listener) = listener else { return Ok(spawner.serve_stdio(server).await?) };
    let service = spawner.http_service(server, HttpOptions::new());
    mcp_smol::serve_http_with(service, listener.try_into()?, pending()).await;
    Ok(())
}
