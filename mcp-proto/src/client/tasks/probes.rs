//! Polls beside a `tasks/result`, whose silence cannot tell a long task from a dead server.

use std::time::Duration;

use crate::{
    CallError, CallId,
    client::{
        backoff::{OUTAGE, is_busy},
        effect::Effect,
        link::{Out, Purpose},
    },
    collections::{IdMap, Timers},
    types::{GetTask, Task},
};

/// A quarter of the default timeout, so that a few may be lost.
const INTERVAL: Duration = Duration::from_secs(15);

/// Each call has one probe at a time, which is either due or sent.
#[derive(Debug, Default)]
pub(super) struct Probes {
    pub(super) due: Timers<CallId>,
    sent: IdMap<CallId, i64>,
    /// Since when each call's probes have all found the server busy.
    busy_since: IdMap<CallId, Duration>,
}

impl Probes {
    /// Starts or goes on after the server has answered, with the task if it has shown that.
    pub(super) fn schedule(&mut self, out: &mut Out<'_>, call: CallId, task: Option<&Task>) {
        let asked = task.and_then(|task| task.poll_interval).map(Duration::from);
        let pause = asked.unwrap_or_default().max(INTERVAL);
        self.due.set(call, out.wire.now.after(pause));
        out.effects.push(Effect::Renew(call, pause - INTERVAL));
    }

    pub(super) fn send(&mut self, out: &mut Out<'_>, call: CallId, task_id: &str) {
        self.sent.insert(call, out.request(Purpose::Probe(call), &GetTask::new(task_id)));
    }

    /// Only `tasks/result` ends the call, so a probe that fails merely wins it no time.
    pub(super) fn handle_reply(
        &mut self,
        out: &mut Out<'_>,
        call: CallId,
        task: &Result<Box<Task>, CallError>,
    ) {
        self.sent.remove(&call);
        if task.is_ok() {
            self.busy_since.remove(&call);
        }
        match task {
            // The result is owed from now on, and has one more timeout in which to come.
            Ok(task) if task.status.is_final() => {
                out.effects.push(Effect::Renew(call, Duration::ZERO));
            }
            Ok(task) => self.schedule(out, call, Some(task)),
            Err(error) if is_busy(error) && self.is_patient(out, call) => {
                self.schedule(out, call, None)
            }
            Err(_) => self.due.set(call, out.wire.now.after(INTERVAL)),
        }
    }

    pub(super) fn end_call(&mut self, out: &mut Out<'_>, call: CallId) {
        self.due.clear(&call);
        self.busy_since.remove(&call);
        if let Some(request) = self.sent.remove(&call) {
            out.abandon(request);
        }
    }

    /// A server that stays busy may have lost its store for good.
    fn is_patient(&mut self, out: &Out<'_>, call: CallId) -> bool {
        let now = out.wire.now.mono;
        now < self.busy_since.entry(call).or_insert(now).saturating_add(OUTAGE)
    }
}
