//! Serves an HTTP server of either era on stdio, to a client of either era: `proxy URL`.

use mcp_tokio::Error;

mod relay;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).ok_or("usage: proxy URL")?;
    let upstream = mcp_tokio::connect_http(relay::client(), url).await?;
    mcp_tokio::serve_stdio(relay::server(upstream.clone())?).await?;
    upstream.close().await;
    Ok(())
}
