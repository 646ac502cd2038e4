//! Serves an HTTP server of either era on stdio, to a client of either era: `proxy URL`.

use mcp_tokio::{Client, Error, Gateway, Server};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).ok_or("usage: proxy URL")?;
    let gateway = Gateway::builder(Client::builder("proxy", "1.0"))
        .server("remote", move |client| mcp_tokio::connect_http(client, url.clone()));
    let gateway = mcp_tokio::start_gateway(gateway);
    mcp_tokio::serve_stdio(Server::builder("proxy", "1.0").gateway(&gateway).build()?).await?;
    gateway.close().await;
    Ok(())
}
