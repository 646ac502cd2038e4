//! Our server on smol, always on one thread.

use std::{future::pending, sync::Arc};

use bench_common::{Result, ServerOptions};
use clap::Parser;
use mcp_smol::{HttpOptions, Spawner, serve_http_with};

fn main() -> Result {
    let (listener, server) = (ServerOptions::parse().listener()?, bench_tools::server()?);
    let executor = Arc::new(smol::Executor::new());
    let spawner = Spawner::executor(&executor).single_threaded();
    smol::block_on(executor.run(async {
        let Some(listener) = listener else { return Ok(spawner.serve_stdio(server).await?) };
        let service = spawner.http_service(server, HttpOptions::new());
        serve_http_with(service, listener.try_into()?, pending()).await;
        Ok(())
    }))
}
