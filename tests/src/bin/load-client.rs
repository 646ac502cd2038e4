//! Makes many interactive calls at once, and prints how each ended as a line of JSON.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use clap::{Parser, ValueEnum};
use mcp_tokio::{Client, Error, Revision, types::ElicitResult};
use serde_json::json;
use tokio::{sync::watch, task::JoinSet, time::sleep};

/// Calls `confirm_delete` or `ask_user` of the reference server, each time with another argument.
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

    let asked = Arc::new(AtomicUsize::new(0));
    let builder =
        Client::builder("load-client", "1.0").revisions(protocol).on_form(move |_, form| {
            if asked.fetch_add(1, Relaxed) + 1 == calls {
                eprintln!("all asked");
            }
            let mut released = released.clone();
            async move {
                released.wait_for(|is_released| *is_released).await?;
                Ok(ElicitResult::accept(match shape {
                    Shape::Task => json!({ "confirm": true }),
                    Shape::Plain => json!({ "answer": form.message }),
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
