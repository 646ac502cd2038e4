//! The server of the `interactive_tasks` example, on its own. Start it, and then run
//! `cargo run --example interactive_tasks -- --url http://127.0.0.1:8000/mcp`.

use mcp_tokio::{Error, Server};

#[path = "interactive_tasks/tools.rs"]
mod tools;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let server = tools::add_to(Server::builder("files", "1.0")).build()?;
    eprintln!("serving http://{address}/mcp until Ctrl-C");
    Ok(mcp_tokio::serve_http(server, address).await?)
}
