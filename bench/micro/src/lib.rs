//! Benchmarks in memory and on one thread. Only our side is metered, not its scripted peer.

use bench_wire::{Caller, Era, Result, Tool, lines};
use clap::{Parser, ValueEnum};
use mcp_proto::Limits;

use crate::{
    meter::Meter,
    service::{Http, Pipe},
    session::Bare,
};

mod client;
mod meter;
mod service;
mod session;
mod tasks;

/// Prints the totals of one benchmark as JSON.
#[derive(Parser)]
struct Options {
    case: Case,
    #[arg(long, default_value = "legacy")]
    era: Era,
    /// Over HTTP, only `echo`
    #[arg(long, default_value = "echo")]
    tool: Tool,
    /// Calls in each batch; over HTTP, only 1
    #[arg(long, default_value_t = 1)]
    window: usize,
    /// Rounded up to whole batches
    #[arg(long, default_value_t = 10_000)]
    calls: usize,
    /// How many tasks are live during a poll or an expiry
    #[arg(long, default_value_t = 100)]
    live: usize,
}

#[derive(Clone, ValueEnum)]
enum Case {
    /// A bare `ServerSession`
    Server,
    /// A bare `ClientSession`
    Client,
    /// A `Server` over a pipe
    Pipe,
    /// A `Server` as a tower service
    Http,
    /// Calls to a `Server` that are left waiting for an answer
    WaitingCall,
    /// The same as tasks
    WaitingTask,
    /// `tasks/get` on a bare `ServerSession`
    Poll,
    /// The end of a task's time on a bare `ServerSession`
    Expiry,
}

/// One of our servers.
trait Subject {
    /// Sends `input`, and returns the `replies` lines that it leads to.
    fn exchange(&mut self, meter: &mut Meter, input: &[u8], replies: usize) -> Result<Vec<u8>>;

    fn unmetered(&mut self, input: &[u8], replies: usize) -> Result<Vec<u8>> {
        self.exchange(&mut Meter::default(), input, replies)
    }
}

pub fn run() -> Result {
    let (options, mut meter) = (Options::parse(), Meter::default());
    match options.case {
        Case::Server => call(Bare::new(Limits::default()), &options, &mut meter),
        Case::Client => client::call(&options, &mut meter),
        Case::Pipe => call(Pipe::new()?, &options, &mut meter),
        Case::Http => call(Http::new(options.era)?, &options, &mut meter),
        Case::WaitingCall => leave_waiting(&options, &mut meter),
        Case::WaitingTask => tasks::leave_waiting(&options, &mut meter),
        Case::Poll => tasks::poll(&options, &mut meter),
        Case::Expiry => tasks::expire(&options, &mut meter),
    }?;
    println!("{}", serde_json::to_string(&meter)?);
    Ok(())
}

fn call(mut server: impl Subject, options: &Options, meter: &mut Meter) -> Result {
    let (mut caller, mut input) = (Caller::new(options.era, options.tool, 64), Vec::new());
    caller.envelope.open(|message, replies| server.unmetered(message, replies))?;
    while meter.calls < options.calls {
        (0..options.window).for_each(|_| caller.call(&mut input));
        while !input.is_empty() {
            let output = server.exchange(meter, &input, options.window)?;
            input.clear();
            lines(&output).try_for_each(|line| caller.receive(line, &mut input))?;
        }
        assert_eq!(caller.in_flight(), 0, "calls got no reply");
        meter.calls += options.window;
    }
    Ok(())
}

fn leave_waiting(options: &Options, meter: &mut Meter) -> Result {
    let (mut server, mut caller) = (Pipe::new()?, Caller::new(options.era, Tool::Ask, 64));
    caller.envelope.open(|message, replies| server.unmetered(message, replies))?;
    while meter.calls < options.calls {
        let mut input = Vec::new();
        caller.call(&mut input);
        caller.receive(&server.exchange(meter, &input, 1)?, &mut Vec::new())?;
        meter.calls += 1;
    }
    Ok(())
}
