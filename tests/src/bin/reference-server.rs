//! The server that the outside checks drive.

use clap::{Parser, ValueEnum};
use mcp_tokio::{Error, HttpOptions, Server};
use tokio::{net::TcpListener, runtime::Builder};

/// Serves the reference tools to clients of either era.
#[derive(Parser)]
struct Options {
    /// The async runtime
    #[arg(long, default_value = "tokio")]
    runtime: Runtime,
    /// How many threads run handlers
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// Serve Streamable HTTP at /mcp on this address, instead of stdio; port 0 picks one
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
}

#[derive(Clone, ValueEnum)]
enum Runtime {
    Tokio,
}

fn main() -> Result<(), Error> {
    let Options { runtime: Runtime::Tokio, threads, http } = Options::parse();
    let server = mcp_tests::reference_server().build()?;
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(threads.into()).enable_all().build()?,
    };
    runtime.block_on(runtime.spawn(serve(server, http)))?
}

async fn serve(server: Server, http: Option<String>) -> Result<(), Error> {
    let Some(address) = http else { return Ok(mcp_tokio::serve_stdio(server).await?) };
    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on http://{}/mcp", listener.local_addr()?);
    let service = mcp_tokio::http_service(server, HttpOptions::new());
    mcp_tokio::serve_http_with(service, listener, async { drop(tokio::signal::ctrl_c().await) })
        .await;
    Ok(())
}
