//! What changes when each request has a stream of its own, which can break while the session lives.

use std::time::Duration;

use super::{ClientSession, Purpose, Timer, calls::Step, handshake::Phase};
use crate::{CallError, CallId, ErrorCode, Limits, Method, Now, StreamId, types::*};

const MAX_REPEATS: u32 = 3;
/// About a minute's worth, for a server that is there but cannot reach its store or a replica.
pub(super) const MAX_REPEATS_IN_OUTAGE: u32 = 13;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl ClientSession {
    pub(crate) fn limits(&self) -> &Limits {
        &self.wire.settings.limits
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed { .. })
    }

    /// Whether the request that opened `stream` has yet to get its reply.
    pub(crate) fn awaits(&self, stream: StreamId) -> bool {
        self.purpose_of(stream).is_some()
    }

    /// Whether someone waits on `stream`. A subscription is kept up in the background.
    pub(crate) fn has_caller(&self, stream: StreamId) -> bool {
        let Some(Purpose::Step(call) | Purpose::Aside(call)) = self.purpose_of(stream) else {
            return false;
        };
        self.calls.get(call.0).is_some_and(|outgoing| outgoing.request.method != Listen::NAME)
    }

    pub(crate) fn tool_on(&self, stream: StreamId) -> Option<&Tool> {
        let Purpose::Step(call) = self.purpose_of(stream)? else { return None };
        let outgoing = self.calls.get(call.0)?;
        outgoing.tool.as_deref().filter(|_| matches!(outgoing.step, Step::Sending(_)))
    }

    /// The request that opened `stream` will get no reply.
    pub(crate) fn fail_stream(&mut self, now: Now, stream: StreamId, error: CallError) {
        self.wire.set_time(now);
        self.handle_response(i64::try_from(stream.0).ok(), Err(error));
        self.take_core_events();
    }

    /// The server has lost the session. Its requests' ids will mean something else in the next.
    pub(crate) fn forget_questions(&mut self, now: Now) {
        self.wire.set_time(now);
        self.incoming.cancel_all(&mut self.wire);
        self.take_core_events();
    }

    /// Tells a new legacy session what the old one knew.
    pub(crate) fn restore(&mut self, now: Now) {
        self.wire.set_time(now);
        self.forget_lists();
        if let Some(level) = self.log_level {
            self.send(None, &SetLevel::new(level));
        }
        for uri in self.subscriptions.uris() {
            self.send(None, &Subscribe::new(uri));
        }
    }

    /// Returns whether the call will try again after `error`. A request whose stream broke may have
    /// been run, so that is only for one that is harmless to run twice.
    pub(super) fn repeat_later(&mut self, call: CallId, error: &CallError) -> bool {
        let modern = self.is_modern();
        let Some(outgoing) = self.calls.get_mut(call.0) else { return false };
        let repeats = match (&outgoing.step, error) {
            (Step::Sending(_), _) if !(outgoing.rule.repeatable || outgoing.request.repeatable) => {
                0
            }
            (_, CallError::Transport(_)) => MAX_REPEATS,
            // A failed poll says nothing about the task.
            (Step::Following(_), _) if is_outage(error, modern) => MAX_REPEATS_IN_OUTAGE,
            _ => 0,
        };
        if outgoing.failures >= repeats {
            return false;
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 4_u32.pow(outgoing.failures.min(4)));
        outgoing.failures += 1;
        // A legacy request runs on after its stream has broken, and two must not share a token.
        if !modern && let Step::Sending(_) = outgoing.step {
            outgoing.token.take().and_then(|token| self.tokens.remove(&token));
        }
        self.timers.set(Timer::Next(call), self.wire.now.after(pause));
        true
    }

    /// Sends the request that a call's step is due to send.
    pub(super) fn send_next(&mut self, call: CallId) {
        match self.calls.get(call.0).map(|outgoing| &outgoing.step) {
            Some(Step::Following(_)) => self.ask_after_task(call),
            _ => self.send_own_request(call),
        }
    }

    fn purpose_of(&self, stream: StreamId) -> Option<Purpose> {
        self.sent.get(&i64::try_from(stream.0).ok()?).copied()
    }
}

/// For the reply to a request about a task. A legacy one may be the task's own error.
pub(super) fn is_outage(error: &CallError, is_modern: bool) -> bool {
    match error {
        CallError::Rpc(error) => is_modern && error.code == ErrorCode::INTERNAL_ERROR,
        CallError::Http { status, .. } => *status >= 500,
        _ => false,
    }
}
