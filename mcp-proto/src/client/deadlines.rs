//! When each call runs out of time.
//!
//! Most calls end long before that, and about in the order in which they began. So a deadline
//! first waits in a queue, which is far cheaper to join and leave than the timers.

use super::{ClientSession, Timer};
use crate::{CallError, CallId, Method, types::Listen};

/// How many deadlines can pile up behind that of a slow call, before it moves to the timers.
const MAX_QUEUED: usize = 1024;

impl ClientSession {
    pub(super) fn start_deadline(&mut self, call: CallId) {
        let Some(outgoing) = self.calls.get(call.0) else { return };
        let at = outgoing.clock.check(self.wire.now.mono, &self.pauses).ok();
        // A subscription outlives its deadline, which must then be found and cleared.
        let Some(at) = at.filter(|_| outgoing.request.method != Listen::NAME) else {
            return self.check_deadline(call);
        };
        while let Some((later, other)) = self.deadlines.pop_back_if(|(last, _)| *last > at) {
            if self.calls.get(other.0).is_some() {
                self.timers.set(Timer::Deadline(other), later);
            }
        }
        self.deadlines.push_back((at, call));
    }

    pub(super) fn check_deadline(&mut self, call: CallId) {
        let Some(outgoing) = self.calls.get(call.0) else { return };
        match outgoing.clock.check(self.wire.now.mono, &self.pauses) {
            Ok(at) => self.timers.set(Timer::Deadline(call), at),
            Err(allowed) => self.finish(call, Err(CallError::Timeout(allowed))),
        }
    }

    /// Leaves the queue short, and headed by an open call that has time left.
    pub(super) fn advance_deadlines(&mut self) {
        while let Some(&(at, call)) = self.deadlines.front() {
            if self.calls.get(call.0).is_some() {
                if at > self.wire.now.mono && self.deadlines.len() <= MAX_QUEUED {
                    return;
                }
                self.timers.set(Timer::Deadline(call), at);
            }
            self.deadlines.pop_front();
        }
    }
}
