//! The server that the outside checks drive.

use clap::{Parser, ValueEnum};
use mcp_tokio::Error;
use tokio::runtime::Builder;

/// Serves the reference tools to clients of either era.
#[derive(Parser)]
struct Options {
    /// The async runtime
    #[arg(long, default_value = "tokio")]
    runtime: Runtime,
    /// How many threads run handlers
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
}

#[derive(Clone, ValueEnum)]
enum Runtime {
    Tokio,
}

fn main() -> Result<(), Error> {
    let Options { runtime: Runtime::Tokio, threads } = Options::parse();
    let server = mcp_tests::reference_server().build()?;
    let runtime = match threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        _ => Builder::new_multi_thread().worker_threads(threads.into()).enable_all().build()?,
    };
    Ok(runtime.block_on(runtime.spawn(mcp_tokio::serve_stdio(server)))??)
}
