use mcp_tokio::{Error, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn main() -> Result<(), Error> {
    let echo = Tool::new("echo", |_, Text { text }| async { Ok(text) });
    let server = Server::builder("minimal", "1").tool(echo).build()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(mcp_tokio::serve_stdio(server))?)
}
