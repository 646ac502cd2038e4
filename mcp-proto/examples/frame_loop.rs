//! A client inside a frame loop, as in a GUI or a game. Each frame gives the session a turn that
//! never blocks. The screen is a line of text, and a pretend player says yes to every dialog.
//!
//! ```sh
//! cargo build -p mcp-proto --examples
//! target/debug/examples/frame_loop target/debug/examples/std_server
//! ```

#![expect(clippy::disallowed_macros, clippy::print_stdout, reason = "the terminal is its screen")]
#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "a driver does the I/O")]

use std::{collections::VecDeque, error::Error, thread, time::Duration};

use common::{Server, entropy, now};
use mcp_proto::{types::*, *};
use serde_json::json;

#[expect(dead_code, reason = "the rest is for the examples that block")]
mod common;

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

fn main() -> Result<(), Box<dyn Error>> {
    let server = Server::start()?;
    let config = ClientConfig::new(Implementation::new("frame_loop", "1.0"), entropy())
        .capabilities(Capabilities::new().with(Capability::ElicitationForm));
    let mut client = ClientSession::new(now(), config);
    let call = CallTool::new("confirm_delete").arguments(json!({ "filename": "save.dat" }));
    client.request(now(), Request::new(&call).task_mode(TaskMode::Follow));

    let (mut dialogs, mut outcome, mut screen) = (VecDeque::new(), None, String::new());
    let (start, mut frame) = (now().mono, 0);
    let result = loop {
        // Input. This also fires the timers that are due, so there is no deadline to ask for.
        server.inbox.poll(&mut client);

        // Update.
        while let Some(event) = client.poll_event() {
            match event {
                ClientEvent::Input { input, question: Question::Elicit(elicit), .. } => {
                    dialogs.push_back((input, elicit.message, frame));
                }
                ClientEvent::InputWithdrawn { input, .. } => dialogs.retain(|(i, ..)| *i != input),
                ClientEvent::Done { result, .. } => outcome = Some(result),
                _ => {}
            }
        }
        if let Some((input, ..)) = dialogs.pop_front_if(|(.., opened)| frame >= *opened + 30) {
            let yes = ElicitResult::accept(json!({ "confirm": true }));
            // If the answer does not fit the form, the session refuses the question.
            let _ = client.answer(now(), input, yes);
        }
        server.transmit(&mut client);
        if let Some(result) = outcome {
            break result.and_then(|response| response.parse::<CallToolResult>());
        }

        // Draw. `{:?}` escapes the server's text, which could otherwise control the terminal.
        let view = dialogs.front().map_or("Working".into(), |(_, text, _)| format!("{text:?}"));
        if view != screen {
            screen = view;
            println!("Frame {frame}: {screen}");
        }

        frame += 1;
        thread::sleep((start + FRAME * frame).saturating_sub(now().mono));
    };

    let result = result.map_err(|error| error.to_string())?;
    if result.failed() {
        return Err(result.text().into());
    }
    println!("Frame {frame}: {:?}", result.text());
    Ok(())
}
