//! Tools for what the conformance suite leaves out: URL elicitation, and tasks that a client runs.

use mcp_tokio::{Context, Elicited, Error, Field, Form, ServerBuilder, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn add_to(server: ServerBuilder) -> ServerBuilder {
    server
        .tool(Tool::new("sign_in", sign_in).description("Ask the person to visit a URL"))
        .tool(Tool::new("delegate", delegate).description("Elicit and sample as a client's tasks"))
}

#[derive(Deserialize, JsonSchema)]
struct SignIn {
    ticket: String,
}

async fn sign_in(cx: Context, SignIn { ticket }: SignIn) -> Result<&'static str, Error> {
    let visit = cx.elicit_url("Sign in", "https://example.invalid/sign-in").id(&ticket);
    if visit.await? != Elicited::Accept(()) {
        return Ok("Not signed in");
    }
    cx.server().inspect(|server| server.complete_elicitation(&ticket));
    Ok("Signed in")
}

async fn delegate(cx: Context, (): ()) -> Result<String, Error> {
    let form = Form::builder().required("confirm", Field::boolean()).build()?;
    let asking = cx.elicit_form("Go on?", form).into_task(None).await?;
    let answer = asking.result().await?.accepted().ok_or("no answer was given")?;
    let sampling = cx.sample("Go on").into_task(None).await?;
    Ok(format!("{}, {}", answer["confirm"], sampling.result().await?.text()))
}
