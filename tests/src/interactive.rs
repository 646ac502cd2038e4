//! The two tools of the `interactive_tasks` example, which this package cannot reach into.

use mcp_tokio::{Context, Elicited, Error, ServerBuilder, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn add_to(server: ServerBuilder) -> ServerBuilder {
    let delete = Tool::new("confirm_delete", confirm_delete)
        .description("Pretend to delete a file, after asking");
    let haiku =
        Tool::new("write_haiku", write_haiku).description("Have the client's model write a haiku");
    server.tool(delete.task_optional()).tool(haiku.task_optional())
}

#[derive(Deserialize, JsonSchema)]
struct Delete {
    filename: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    confirm: bool,
}

async fn confirm_delete(cx: Context, Delete { filename }: Delete) -> Result<String, Error> {
    Ok(match cx.elicit(format!("Are you sure you want to delete '{filename}'?")).await? {
        Elicited::Accept(Confirm { confirm: true }) => format!("Deleted '{filename}'"),
        _ => "Deletion cancelled".into(),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Haiku {
    topic: String,
}

async fn write_haiku(cx: Context, Haiku { topic }: Haiku) -> Result<String, Error> {
    let haiku = cx.sample(format!("Write a haiku about {topic}")).max_tokens(50).await?;
    Ok(format!("Haiku:\n{}", haiku.text()))
}
