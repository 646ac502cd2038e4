//! The smallest server: one tool, on standard input and output.

use mcp_tokio::{Error, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greet {
    name: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let greet =
        Tool::new("greet", |_, Greet { name }| async move { Ok(format!("Hello, {name}!")) });
    let server =
        Server::builder("hello", "1.0").tool(greet.description("Greet someone")).build()?;
    Ok(mcp_tokio::serve_stdio(server).await?)
}
