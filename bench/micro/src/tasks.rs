//! What tasks cost while many are live.

use std::time::Duration;

use bench_wire::{Envelope, Era, Result, check};
use mcp_proto::Limits;

use crate::{Bare, Meter, Options, Pipe, Subject};

const CAPABILITIES: &str =
    r#"{"elicitation":{"form":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}"#;
/// The time from one task's start to the next, and so between their expiries.
const STEP: Duration = Duration::from_millis(1);

pub fn leave_waiting(options: &Options, meter: &mut Meter) -> Result {
    let mut tasks = Tasks::open(Pipe::new()?, options.era)?;
    let ids = (0..options.calls).map(|_| tasks.start("ask", meter));
    for id in ids.collect::<Result<Vec<_>>>()? {
        tasks.poll(&id, "input_required", &mut Meter::default())?;
        meter.calls += 1;
    }
    Ok(())
}

pub fn poll(options: &Options, meter: &mut Meter) -> Result {
    let (mut tasks, ids) = Tasks::fill(options, "endless")?;
    for turn in 0..options.calls {
        // A prime stride, so that a poll does not find its neighbour's memory in the cache.
        tasks.poll(&ids[turn * 7919 % ids.len()], "working", meter)?;
        meter.calls += 1;
    }
    Ok(())
}

/// A new task takes the place of each that expires, so that as many are kept. It takes a poll to find
/// that one has expired.
pub fn expire(options: &Options, meter: &mut Meter) -> Result {
    let (mut tasks, mut ids) = Tasks::fill(options, "brief")?;
    while meter.calls < options.calls {
        tasks.server.now = tasks.server.now + STEP;
        let oldest = &mut ids[meter.calls % options.live];
        let reply = tasks.request("tasks/get", &format!(r#""taskId":"{oldest}""#), meter)?;
        check(&reply, |reply| (reply["error"]["code"] == -32602).then_some(()))?;
        meter.calls += 1;
        *oldest = tasks.start("brief", &mut Meter::default())?;
    }
    Ok(())
}

struct Tasks<S> {
    server: S,
    envelope: Envelope,
}

impl Tasks<Bare> {
    /// Starts tasks. If they end at once, the first expires at the next step.
    fn fill(options: &Options, tool: &str) -> Result<(Self, Vec<String>)> {
        let mut limits = Limits::default();
        (limits.max_waiting, limits.max_held_bytes) = (2 * options.live, 1 << 30);
        limits.default_task_ttl = STEP * options.live.try_into()?;
        let mut tasks = Self::open(Bare::new(limits), options.era)?;
        let start = |_| {
            tasks.server.now = tasks.server.now + STEP;
            tasks.start(tool, &mut Meter::default())
        };
        let ids = (0..options.live).map(start).collect::<Result<_>>()?;
        Ok((tasks, ids))
    }
}

impl<S: Subject> Tasks<S> {
    fn open(mut server: S, era: Era) -> Result<Self> {
        let envelope = Envelope::new(era, CAPABILITIES);
        envelope.open(|message, replies| server.unmetered(message, replies))?;
        Ok(Self { server, envelope })
    }

    fn start(&mut self, tool: &str, meter: &mut Meter) -> Result<String> {
        let (wish, id) = match self.envelope.era {
            Era::Legacy => (r#","task":{}"#, "/result/task/taskId"),
            Era::Modern => ("", "/result/taskId"),
        };
        let members = format!(r#""name":"{tool}","arguments":{{"text":"{:064}"}}{wish}"#, 0);
        let reply = self.request("tools/call", &members, meter)?;
        check(&reply, |reply| Some(reply.pointer(id)?.as_str()?.into()))
    }

    fn poll(&mut self, id: &str, status: &str, meter: &mut Meter) -> Result {
        check(&self.request("tasks/get", &format!(r#""taskId":"{id}""#), meter)?, |reply| {
            (reply["result"]["taskId"] == id && reply["result"]["status"] == status).then_some(())
        })
    }

    /// Returns the response, without any notification of a task's status.
    fn request(&mut self, method: &str, members: &str, meter: &mut Meter) -> Result<Vec<u8>> {
        let mut input = Vec::new();
        let id = self.envelope.request(method, members, &mut input);
        let output = self.server.exchange(meter, &input, 1)?;
        let is_reply = |line: &&[u8]| check(line, |it| (it["id"] == id).then_some(())).is_ok();
        Ok(bench_wire::lines(&output).find(is_reply).ok_or("no reply")?.into())
    }
}
