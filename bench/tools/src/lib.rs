//! Our server, for any runtime.

use mcp_service::{BuildError, Context, Elicited, Error, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Confirm {
    confirm: bool,
}

pub fn server() -> Result<Server, BuildError> {
    let echo = Tool::new("echo", |_, Text { text }| async { Ok(text) });
    Server::builder("bench", "1").tool(echo).tool(Tool::new("ask", ask).task_optional()).build()
}

async fn ask(cx: Context, Text { text }: Text) -> Result<String, Error> {
    Ok(match cx.elicit(text.clone()).await? {
        Elicited::Accept(Confirm { confirm: true }) => text,
        _ => String::new(),
    })
}
