//! How many calls run, wait and queue, and whether there is room for another.

use std::collections::VecDeque;

use crate::{
    CallError, CallId, Limits, RpcError, budget::SMALL, collections::Shrink, incoming::Inbound,
    wire::busy,
};

/// What a call counts towards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Queued,
    Running,
    /// It has an open question, and no record.
    Asking,
    Recorded,
    /// It stays open to carry notifications.
    Streaming,
}

impl Place {
    /// Such a call gives up its slot. Answers share a pipe with new calls, so the calls that wait
    /// for them must not hold those back.
    pub(super) fn is_waiting(self) -> bool {
        matches!(self, Self::Asking | Self::Recorded)
    }

    /// What the session holds for a call in this place.
    #[inline]
    pub(super) fn held_bytes(self, request: &Inbound) -> usize {
        match self {
            Self::Queued => request.kept_bytes(),
            Self::Running | Self::Asking | Self::Streaming => request.footprint(),
            Self::Recorded => 0,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Admission {
    /// May hold calls that have since been cancelled.
    queue: VecDeque<CallId>,
    /// How many calls are in each [`Place`].
    counts: [usize; 5],
    /// The weight of their requests.
    weights: [usize; 5],
    held_bytes: usize,
}

impl Admission {
    pub(super) fn check_room(&self, weight: usize, limits: &Limits) -> Result<(), RpcError> {
        let held = self.weights[Place::Queued as usize] + self.weights[Place::Running as usize];
        if fits(held, weight, limits) { Ok(()) } else { Err(busy("max_held_bytes")) }
    }

    pub(super) fn check_room_to_stream(
        &self,
        weight: usize,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        if self.count(Place::Streaming) >= limits.max_waiting {
            return Err(busy("max_waiting"));
        }
        let held = self.weights[Place::Streaming as usize];
        if fits(held, weight, limits) { Ok(()) } else { Err(busy("max_held_bytes")) }
    }

    pub(super) fn count(&self, place: Place) -> usize {
        self.counts[place as usize]
    }

    /// How many calls have an open question or a record.
    pub(super) fn waiting(&self) -> usize {
        self.count(Place::Asking) + self.count(Place::Recorded)
    }

    /// For a call that is to wait without a record. The budget bounds the others.
    pub(super) fn check_room_to_ask(
        &self,
        weight: usize,
        limits: &Limits,
    ) -> Result<(), CallError> {
        let held = self.weights[Place::Asking as usize];
        if fits(held, weight, limits) { Ok(()) } else { Err(CallError::Limit("max_held_bytes")) }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub(super) fn enqueue(&mut self, call: CallId, request: &Inbound) {
        self.add(request, Place::Queued);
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

    #[inline]
    pub(super) fn shift(&mut self, request: &Inbound, from: Place, to: Place) {
        if from != to {
            self.subtract(request, from);
            self.add(request, to);
        }
    }

    /// Counts a call out. `is_open` is asked which to keep if most of the queue has been cancelled.
    pub(super) fn leave(
        &mut self,
        request: &Inbound,
        place: Place,
        is_open: impl Fn(&CallId) -> bool,
    ) {
        self.subtract(request, place);
        if self.queue.len() > 2 * self.counts[Place::Queued as usize] + 64 {
            self.queue.retain(is_open);
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && (self.counts, self.weights, self.held_bytes) == Default::default()
    }

    #[inline]
    pub(super) fn add(&mut self, request: &Inbound, place: Place) {
        self.counts[place as usize] += 1;
        self.weights[place as usize] += request.weight();
        self.held_bytes += place.held_bytes(request);
    }

    #[inline]
    fn subtract(&mut self, request: &Inbound, place: Place) {
        self.counts[place as usize] -= 1;
        self.weights[place as usize] -= request.weight();
        self.held_bytes -= place.held_bytes(request);
    }
}

/// Large requests leave an eighth of `max_held_bytes` to small ones. One is let in whatever its size.
fn fits(held: usize, weight: usize, Limits { max_held_bytes: max, .. }: &Limits) -> bool {
    if weight <= SMALL { held <= *max } else { held == 0 || held + weight <= max - max / 8 }
}

impl Shrink for Admission {
    fn shrink(&mut self) {
        self.queue.shrink_to_fit();
    }
}
