//! A client with no async runtime. It starts a server, calls `confirm_delete` as a task, and puts
//! the server's question to the terminal.
//!
//! ```sh
//! cargo build -p mcp-proto --examples
//! target/debug/examples/std_client target/debug/examples/std_server
//! ```

#![expect(clippy::disallowed_macros, clippy::print_stdout, reason = "it talks to a person")]
#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "a driver does the I/O")]

use std::{
    error::Error,
    io::{self, BufRead},
    thread,
};

use common::{Inbox, Server, entropy, now};
use mcp_proto::{types::*, *};
use serde_json::json;

#[expect(dead_code, reason = "the rest is for the frame loop")]
mod common;

fn main() -> Result<(), Box<dyn Error>> {
    let server = Server::start()?;
    let config = ClientConfig::new(Implementation::new("std_client", "1.0"), entropy())
        .capabilities(Capabilities::new().with(Capability::ElicitationForm));
    let mut client = ClientSession::new(now(), config);

    // The session holds the call until it has found the server's revision.
    let call = CallTool::new("confirm_delete").arguments(json!({ "filename": "old.txt" }));
    client.request(now(), Request::new(&call).task_mode(TaskMode::Follow));

    // `{:?}` escapes the server's text, which could otherwise control the terminal.
    loop {
        server.transmit(&mut client);
        match client.poll_event() {
            Some(ClientEvent::Task { task, .. }) => println!("Task: {}", task.status),
            Some(ClientEvent::Input { input, question: Question::Elicit(elicit), .. }) => {
                ask(&server.inbox, input, elicit.message);
            }
            Some(ClientEvent::InputWithdrawn { .. }) => println!("The question was withdrawn"),
            Some(ClientEvent::Done { result, .. }) => {
                let result = result.and_then(|response| response.parse::<CallToolResult>());
                let result = result.map_err(|error| error.to_string())?;
                if result.failed() {
                    return Err(result.text().into());
                }
                println!("{:?}", result.text());
                return Ok(());
            }
            Some(_) => {}
            None => server.inbox.wait(&mut client),
        }
    }
}

/// Asks on another thread, so that pings and timers are served while the person thinks.
fn ask(inbox: &Inbox<ClientSession>, input: InputId, message: String) {
    let sender = inbox.sender.clone();
    thread::spawn(move || {
        // Holding the lock keeps questions from overlapping.
        let mut lines = io::stdin().lock().lines();
        println!("{message:?} [y/N]");
        let answer = match lines.next() {
            Some(Ok(line)) => ElicitResult::accept(json!({ "confirm": line.trim() == "y" })),
            _ => ElicitResult::cancel(),
        };
        // If the answer does not fit the form, the session refuses the question.
        sender.send(Box::new(move |client| drop(client.answer(now(), input, answer))))
    });
}
