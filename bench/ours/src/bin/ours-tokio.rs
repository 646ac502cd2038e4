//! Our server on tokio.

use std::future::pending;

use bench_common::{Result, ServerOptions, block_on};
use clap::Parser;
use mcp_tokio::{HttpOptions, http_service, serve_http_with, serve_stdio};

fn main() -> Result {
    let (options, server) = (ServerOptions::parse(), bench_tools::server()?);
    block_on(options.pool, async {
        let Some(listener) = options.listener()? else { return Ok(serve_stdio(server).await?) };
        let service = http_service(server, HttpOptions::new());
        serve_http_with(service, listener.try_into()?, pending()).await;
        Ok(())
    })
}
