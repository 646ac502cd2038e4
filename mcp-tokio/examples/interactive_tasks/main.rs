//! Calls two tools as tasks. One stops to ask you, and the other to ask a model.

#![expect(clippy::print_stdout, reason = "it talks to the terminal")]

use std::{ffi::OsString, io::Write, process::Command};

use clap::Parser;
use mcp_tokio::{
    Asker, Client, Error, HttpOptions, Revision, Server,
    types::{CreateMessage, Elicit, ElicitResult},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

mod tools;

const HAIKU: &str = "Maple lets one go\nIt turns twice above the path\nThe rake waits for it";

/// Calls two tools as tasks. One stops to ask you, and the other to ask a model.
#[derive(Parser)]
struct Options {
    /// The protocol revision to speak, instead of the newest that the server has
    #[arg(long, value_name = "REV")]
    protocol: Option<Revision>,
    /// The URL of another server with the tools confirm_delete and write_haiku
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// The command of such a server, to start and to speak to over stdio
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let options = Options::parse();
    let mut client = Client::builder("interactive-tasks", "1.0").on_form(confirm).on_sample(sample);
    if let Some(revision) = options.protocol {
        client = client.revisions(revision);
    }
    let client = match (options.command.split_first(), options.url) {
        (Some((program, arguments)), _) => {
            let mut command = Command::new(program);
            command.args(arguments);
            mcp_tokio::connect_child(client, command).await?
        }
        (None, Some(url)) => mcp_tokio::connect_http(client, url).await?,
        (None, None) => mcp_tokio::connect_http(client, start_server().await?).await?,
    };

    let outcome = run(&client).await;
    client.close().await;
    outcome
}

/// Returns its URL.
async fn start_server() -> Result<String, Error> {
    let server = tools::add_to(Server::builder("files", "1.0")).build()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    let service = mcp_tokio::http_service(server, HttpOptions::new());
    tokio::spawn(mcp_tokio::serve_http_with(service, listener, std::future::pending()));
    println!("Started a server at {url}");
    Ok(url)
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
