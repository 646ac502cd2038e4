//! Makes many interactive calls at once, and prints how each ended as a line of JSON.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use clap::{Parser, ValueEnum};
use mcp_tokio::{Client, Error, Revision, types::ElicitResult};
use serde_json::json;
use tokio::{sync::watch, task::JoinSet, time::sleep};

/// Calls a tool of the reference server that asks, each time with another argument.
#[derive(Parser)]
struct Options {
    url: String,
    #[arg(long)]
    protocol: Revision,
    #[arg(long)]
    shape: Shape,
    #[arg(long, default_value_t = 1000)]
    calls: usize,
    /// How many clients share the calls
    #[arg(long, default_value = "10")]
    clients: std::num::NonZeroUsize,
    /// Each argument is this and a number
    #[arg(long, default_value = "item-")]
    label: String,
    /// Print "all asked" on standard error once every call has its question, and answer none
    /// before this file exists
    #[arg(long, value_name = "FILE")]
    hold_until: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shape {
    /// `confirm_delete` as a task
    Task,
    /// `ask_user` as a plain call, whose answer repeats the question
    Plain,
    /// `interview` as a task, whose answers repeat the questions and take up to 7 seconds each
    Interview,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let Options { url, protocol, shape, calls, clients, label, hold_until } = Options::parse();
    let (release, released) = watch::channel(false);
    tokio::spawn(async move {
        while hold_until.as_ref().is_some_and(|file| !file.exists()) {
            sleep(Duration::from_millis(20)).await;
        }
        release.send_replace(true);
    });

    let asked = Arc::new(Mutex::new(HashSet::new()));
    let builder =
        Client::builder("load-client", "1.0").revisions(protocol).on_form(move |_, form| {
            let mut asked = asked.lock().expect("nothing panics with this lock");
            if !asked.insert(form.message.clone()) {
                eprintln!("asked again: {}", form.message);
            } else if asked.len() == calls {
                eprintln!("all asked");
            }
            let (mut released, thinking) = (released.clone(), asked.len() as u64 * 613 % 7000);
            async move {
                released.wait_for(|is_released| *is_released).await?;
                if let Shape::Interview = shape {
                    sleep(Duration::from_millis(thinking)).await;
                }
                Ok(ElicitResult::accept(match shape {
                    Shape::Task => json!({ "confirm": true }),
                    Shape::Plain | Shape::Interview => json!({ "answer": form.message }),
                }))
            }
        });
    let mut connected = Vec::new();
    for _ in 0..clients.get() {
        connected.push(mcp_tokio::connect_http(builder.clone(), &url).await?);
    }

    let mut running = JoinSet::new();
    for (n, client) in (0..calls).zip(connected.iter().cycle()) {
        let argument = format!("{label}{n}");
        let call = match shape {
            Shape::Task => {
                client.call_tool("confirm_delete", json!({ "filename": argument })).with_task()
            }
            Shape::Plain => client.call_tool("ask_user", json!({ "prompt": argument })),
            Shape::Interview => {
                client.call_tool("interview", json!({ "label": argument })).with_task()
            }
        };
        running.spawn(async move {
            match call.await {
                Ok(result) => json!({ "argument": argument, "text": result.text() }),
                Err(error) => json!({ "argument": argument, "error": error.to_string() }),
            }
        });
    }
    while let Some(outcome) = running.join_next().await {
        std::io::Write::write_all(&mut std::io::stdout(), format!("{}\n", outcome?).as_bytes())?;
    }
    Ok(())
}
