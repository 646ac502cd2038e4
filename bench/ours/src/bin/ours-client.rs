//! Our client on tokio.

use bench_common::{ClientOptions, Result, block_on, keep_calling};
use clap::Parser;
use mcp_tokio::{Client, Revision, connect_stdio};
use serde_json::json;

fn main() -> Result {
    let options = ClientOptions::parse();
    let revision = if options.modern { Revision::V2026_07_28 } else { Revision::V2025_11_25 };
    block_on(false, async {
        let client = connect_stdio(Client::builder("bench", "1").revisions(revision)).await?;
        keep_calling(move |text| echo(client.clone(), text)).await
    })
}

async fn echo(client: Client, text: String) -> Result<bool> {
    let result = client.call_tool("echo", json!({ "text": text })).await?;
    Ok(!result.failed() && result.text() == text)
}
