//! An MCP endpoint as one route of an axum application, with a tool that reads what a layer added.

use axum::{Extension, Router, routing::get};
use mcp_tokio::{Context, Error, HttpOptions, Server, Tool};

#[derive(Clone)]
struct Region(&'static str);

async fn region(cx: Context, (): ()) -> Result<&'static str, Error> {
    Ok(cx.http_extension::<Region>().ok_or("the request has no region")?.0)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let tool = Tool::new("region", region).description("Say where this server runs");
    let server = Server::builder("regions", "1.0").tool(tool).build()?;
    let mcp = mcp_tokio::http_service(server, HttpOptions::new());

    let app = Router::new()
        .route("/health", get(|| async { "ok" }))
        .route_service("/mcp", mcp.clone())
        .layer(Extension(Region("north")));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on http://{}/mcp", listener.local_addr()?);
    // axum serves until this ends, so tasks under way still get their polls and answers.
    let shutdown = async move {
        let _ = tokio::signal::ctrl_c().await;
        mcp.shut_down().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(shutdown).await?)
}
