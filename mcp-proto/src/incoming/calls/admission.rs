//! How many calls run, wait and queue, and whether there is room for another.

use std::collections::VecDeque;

use crate::{CallError, CallId, Limits, RpcError, collections::Shrink, wire::busy};

/// What a call counts towards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Queued,
    Running,
    /// It has a record or an open question, and gives up its slot. Answers share a pipe with new
    /// calls, so the calls that wait for them must not hold those back.
    Waiting,
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    /// May hold calls that have since been cancelled.
    queue: VecDeque<CallId>,
    /// How many calls are in each [`Place`].
    counts: [usize; 3],
    held_bytes: usize,
}

impl Admission {
    pub(super) fn check_room(&self, limits: &Limits) -> Result<(), RpcError> {
        if self.held_bytes > limits.max_held_bytes {
            return Err(busy("max_held_bytes"));
        }
        Ok(())
    }

    pub(super) fn check_room_to_wait(&self, from: Place, limits: &Limits) -> Result<(), CallError> {
        if from != Place::Waiting && self.counts[Place::Waiting as usize] >= limits.max_waiting {
            return Err(CallError::Limit("max_waiting"));
        }
        Ok(())
    }

    pub(super) fn enqueue(&mut self, call: CallId, bytes: usize) {
        self.held_bytes += bytes;
        self.counts[Place::Queued as usize] += 1;
        self.queue.push_back(call);
    }

    pub(super) fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The call that has queued for longest, if there is a slot for it.
    #[inline]
    pub(super) fn dequeue(&mut self, limits: &Limits) -> Option<CallId> {
        let has_slot = self.counts[Place::Running as usize] < limits.max_running.max(1);
        self.queue.pop_front_if(|_| has_slot)
    }

    pub(super) fn shift(&mut self, from: Place, to: Place) {
        self.counts[from as usize] -= 1;
        self.counts[to as usize] += 1;
    }

    /// Counts a call out. `is_open` is asked which to keep if most of the queue has been cancelled.
    pub(super) fn leave(&mut self, place: Place, bytes: usize, is_open: impl Fn(&CallId) -> bool) {
        self.held_bytes -= bytes;
        self.counts[place as usize] -= 1;
        if self.queue.len() > 2 * self.counts[Place::Queued as usize] + 64 {
            self.queue.retain(is_open);
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.counts == [0; 3] && self.held_bytes == 0
    }
}

impl Shrink for Admission {
    fn shrink(&mut self) {
        self.queue.shrink_to_fit();
    }
}
