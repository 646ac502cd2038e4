//! Calls over a child's standard streams.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout},
    time::{Duration, Instant},
};

use bench_wire::{Caller, Responder, Result};
use serde_json::{Value, json};

use crate::{Options, measure, process::Process};

/// Keeps the window full: after each read, one write replaces the calls that have ended.
pub fn call(options: &Options) -> Result<Value> {
    // Writes block, so with more than a pipe holds both sides could wait for ever.
    if options.window > 1 && options.window * (options.bytes + 700) > 56 << 10 {
        return Err("the calls in flight must fit in a pipe".into());
    }
    let (server, mut input, mut output, mut caller) = connect(options)?;
    let mut out = Vec::new();
    measure(&server, options, |until| {
        let mut calls = 0;
        loop {
            if calls == 0 || Instant::now() < until {
                while caller.in_flight() < options.window {
                    caller.call(&mut out);
                    calls += 1;
                }
            } else if caller.in_flight() == 0 {
                return Ok(calls);
            }
            input.write_all(&out)?;
            out.clear();
            output.read(|line| caller.receive(line, &mut out))?;
        }
    })
}

/// The median time from starting the server to the result of its first call, handshake included.
pub fn start(options: &Options) -> Result<Value> {
    let until = Instant::now() + Duration::try_from_secs_f64(options.seconds)?;
    let mut times = Vec::new();
    while times.is_empty() || Instant::now() < until {
        let (began, mut out) = (Instant::now(), Vec::new());
        let (server, mut input, mut output, mut caller) = connect(options)?;
        caller.call(&mut out);
        input.write_all(&out)?;
        output.read(|line| caller.receive(line, &mut out))?;
        times.push(began.elapsed());
        drop(server);
    }
    times.sort();
    Ok(json!([{ "calls": times.len(), "us": times[times.len() / 2].as_secs_f64() * 1e6 }]))
}

/// Starts the server, and does the era's handshake.
fn connect(options: &Options) -> Result<(Process, ChildStdin, Lines, Caller)> {
    let (server, mut input, output) = Process::start(&options.command, &[])?;
    let mut output = Lines(output, Vec::new());
    let caller = Caller::new(options.era, options.tool, options.bytes);
    caller.envelope.open(|message, replies| {
        input.write_all(message)?;
        if replies > 0 {
            output.read(|_| Ok(()))?;
        }
        Ok(output.1.clone())
    })?;
    Ok((server, input, output, caller))
}

/// The client chooses the window, and exits at the first wrong result.
pub fn serve(options: &Options) -> Result<Value> {
    let (client, mut input, output) = Process::start(&options.command, &[])?;
    let (mut output, mut out) = (Lines(output, Vec::new()), Vec::new());
    let mut responder = Responder::new(options.era);
    let figures = measure(&client, options, |until| {
        responder.calls = 0;
        while responder.calls == 0 || Instant::now() < until {
            output.read(|line| responder.receive(line, &mut out))?;
            input.write_all(&out)?;
            out.clear();
        }
        Ok(responder.calls)
    });
    // Before its pipes close, or it would report that as an error.
    drop(client);
    figures
}

/// A pipe, and the last line that came from it.
struct Lines(BufReader<ChildStdout>, Vec<u8>);

impl Lines {
    /// Waits for one line, and also takes the others that came whole with it.
    fn read(&mut self, mut each: impl FnMut(&[u8]) -> Result) -> Result {
        let Self(pipe, line) = self;
        loop {
            line.clear();
            if pipe.read_until(b'\n', line)? == 0 {
                return Err("the process closed its output".into());
            }
            each(line)?;
            if !pipe.buffer().contains(&b'\n') {
                return Ok(());
            }
        }
    }
}
