//! Loads another process, and measures it from outside. Linux only.

use std::time::{Duration, Instant};

use bench_wire::{Era, Result, Tool};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};

use crate::process::Process;

mod http;
mod process;
mod stdio;

/// Prints a JSON array, with the figures of each slice of time.
#[derive(Parser)]
struct Options {
    mode: Mode,
    #[arg(long, default_value = "legacy")]
    era: Era,
    /// Over HTTP, only `echo`
    #[arg(long, default_value = "echo")]
    tool: Tool,
    /// Calls in flight; over HTTP, each on its own connection
    #[arg(long, default_value_t = 1)]
    window: usize,
    /// The length of each text
    #[arg(long, default_value_t = 64)]
    bytes: usize,
    /// The length of a slice. A warm-up a fifth as long comes first
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    #[arg(long, default_value_t = 1)]
    slices: usize,
    /// The program itself, not a wrapper, since its process is the one measured
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(Clone, ValueEnum)]
enum Mode {
    /// Call a server on its standard streams
    Stdio,
    /// Start such a server again and again, and time its first result
    Start,
    /// Serve a client on its standard streams
    Client,
    /// Call a server that takes `--http`, and then prints its port
    Http,
    /// Leave legacy sessions idle on such a server
    Sessions,
}

fn main() -> Result {
    let options = Options::parse();
    let figures = match options.mode {
        Mode::Stdio => stdio::call(&options),
        Mode::Start => stdio::start(&options),
        Mode::Client => stdio::serve(&options),
        Mode::Http => http::call(&options),
        Mode::Sessions => http::sessions(&options),
    };
    println!("{}", figures?);
    Ok(())
}

/// `drive` works until the instant that it is given, and returns how many calls that was.
fn measure(
    process: &Process,
    options: &Options,
    mut drive: impl FnMut(Instant) -> Result<u64>,
) -> Result<Value> {
    let time = Duration::try_from_secs_f64(options.seconds)?;
    drive(Instant::now() + time / 5)?;
    let slice = |_| {
        let before = process.cpu()?;
        let calls = drive(Instant::now() + time)?;
        let us = (process.cpu()? - before).as_secs_f64() * 1e6 / calls as f64;
        Ok(json!({ "calls": calls, "us": us, "resident": process.resident()? }))
    };
    (0..options.slices).map(slice).collect()
}
