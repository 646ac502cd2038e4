//! Calls two tools as tasks. One stops to ask you, and the other to ask a model.

#![expect(clippy::print_stdout, reason = "it talks to the terminal")]

use std::{ffi::OsString, io::Write, process::Command};

use clap::Parser;
use mcp_tokio::{
    Asker, Client, Error, Revision, Server,
    types::{CreateMessage, Elicit, ElicitResult},
};
use serde_json::{Value, json};

mod tools;

const HAIKU: &str = "Maple lets one go\nIt turns twice above the path\nThe rake waits for it";

/// Calls two tools as tasks. One stops to ask you, and the other to ask a model.
#[derive(Parser)]
struct Options {
    /// The protocol revision to speak, instead of the newest that the server has
    #[arg(long, value_name = "REV")]
    protocol: Option<Revision>,
    /// Be the server, on standard input and output
    #[arg(long)]
    serve: bool,
    /// Another server to start, with the tools confirm_delete and write_haiku
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let options = Options::parse();
    if options.serve {
        return Ok(
            mcp_tokio::serve_stdio(tools::add_to(Server::builder("files", "1.0")).build()?).await?
        );
    }

    let mut client = Client::builder("interactive-tasks", "1.0").on_form(confirm).on_sample(sample);
    if let Some(revision) = options.protocol {
        client = client.revisions(revision);
    }
    let own_server = [std::env::current_exe()?.into(), "--serve".into()];
    let words = if options.command.is_empty() { &own_server[..] } else { &options.command };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    let client = mcp_tokio::connect_child(client, command).await?;

    let outcome = run(&client).await;
    client.close().await;
    outcome
}

async fn run(client: &Client) -> Result<(), Error> {
    println!("Connected with protocol revision {}", client.server().revision);
    let tools = client.list_tools().await?.into_iter().map(|tool| tool.name).collect::<Vec<_>>();
    println!("Available tools: {}", printable(&tools.join(", ")));

    call_as_task(client, "confirm_delete", json!({ "filename": "important.txt" })).await?;
    call_as_task(client, "write_haiku", json!({ "topic": "autumn leaves" })).await
}

async fn call_as_task(client: &Client, tool: &str, arguments: Value) -> Result<(), Error> {
    println!("\nCalling {tool} with {arguments}");
    let task = client.call_tool_as_task(tool, arguments).await?;
    println!("Task id: {}", printable(task.id().unwrap_or("none; the server answered directly")));
    println!("Result: {}", printable(&task.result().await?.text()));
    Ok(())
}

async fn confirm(_: Asker, question: Elicit) -> Result<ElicitResult, Error> {
    print!("The server asks: {} [y/n] ", printable(&question.message));
    std::io::stdout().flush()?;
    let Some(line) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await? else {
        println!("\nAnswer: none, since input has ended");
        return Ok(ElicitResult::cancel());
    };
    let confirm = matches!(line?.trim().to_lowercase().as_str(), "y" | "yes");
    println!("\nAnswer: confirm = {confirm}");
    Ok(ElicitResult::accept(json!({ "confirm": confirm })))
}

async fn sample(_: Asker, request: CreateMessage) -> Result<&'static str, Error> {
    for message in &request.messages {
        println!("The server asks the model: {}", printable(&message.content.text()));
    }
    Ok(HAIKU)
}

/// A server's text must not be able to steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
