//! What one part asks of another, or tells the application.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{call::AskId, event::ServerEvent, request::Inbound};
use crate::{
    Answer, CallError, CallId, EndReason, Json,
    store::{Op, Record, RecordId},
    wire::Wire,
};

#[derive(Debug)]
pub(super) enum Effect {
    /// For the application.
    Event(Box<ServerEvent>),

    /// For the receiver: store a call's new record, and have the call's request wait on it.
    Create { call: CallId, request: Arc<Inbound>, record: Record },
    /// For the receiver: change the record of a call that runs here.
    Change(RecordId, Op),
    /// For the receiver: pass a parked call's report to its retry, which may be on another session.
    Report(RecordId, Json),

    /// For the calls: this is how a call's record now stands.
    Observed(CallId, Record),
    /// For the calls: a call's record is no more.
    Lost(CallId, EndReason),
}

/// Where a part puts what comes of one input: messages on the wire, and effects for the loop.
#[derive(Debug)]
pub(crate) struct Turn<'a> {
    pub(crate) wire: &'a mut Wire,
    pub(super) effects: SmallVec<[Effect; 1]>,
}

impl<'a> Turn<'a> {
    #[inline]
    pub(super) fn new(wire: &'a mut Wire) -> Self {
        Self { wire, effects: SmallVec::new() }
    }

    pub(super) fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn answered(&mut self, ask: AskId, answer: Result<Answer, CallError>) {
        self.push(Effect::Event(ServerEvent::Answered { call: ask.call, ask, answer }.into()));
    }

    pub(super) fn ended(&mut self, call: CallId, reason: EndReason) {
        self.push(Effect::Event(ServerEvent::Ended { call, reason }.into()));
    }
}
