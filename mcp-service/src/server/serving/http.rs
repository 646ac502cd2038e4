//! What a session has beside it when it is served over HTTP.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use mcp_proto::{
    Now, ServerSession, StreamId,
    budget::{Caller, Kind},
    http::Exchanges,
    store::RecordId,
};

use crate::server::{
    budget::{Budget, Charge, Holder},
    shares::{Activity, Place, Standing},
};

pub(crate) struct HttpSide {
    pub(crate) exchanges: Exchanges,
    /// Its place among an endpoint's legacy sessions, which holds its id.
    pub(crate) place: Option<Place<Arc<str>>>,
    /// Ends it, if it is a legacy session and the budget needs its room.
    pub(crate) holder: Option<Arc<dyn Holder>>,
    /// The records whose outcomes are in a response that is under way.
    receipts: Vec<(StreamId, RecordId)>,
    history: Option<Box<History>>,
}

/// The charge for the events that are kept for resuming.
struct History {
    charge: Charge,
    bytes: usize,
    /// Since when there have been any. New events must not keep the old ones from being evicted.
    since: Duration,
}

impl HttpSide {
    pub(crate) fn new(exchanges: Exchanges) -> Box<Self> {
        Box::new(Self { exchanges, place: None, holder: None, receipts: Vec::new(), history: None })
    }

    /// Tasks do not count, since they outlive the session.
    pub(crate) fn standing(&self, session: &ServerSession) -> Standing {
        if session.has_direct_calls() {
            Standing::Working
        } else if self.exchanges.has_connections() {
            Standing::Waiting
        } else {
            Standing::Idle
        }
    }

    /// Whether its client seems to have gone, so that ending it would lose no work that anyone waits for.
    pub(crate) fn is_deserted(&self, session: &ServerSession) -> bool {
        session.only_awaits_answers() && self.exchanges.is_quiet()
    }

    /// Lists its place as working if a call is still under way. One that ended at once never is.
    #[inline]
    pub(crate) fn note_work(&mut self, session: &ServerSession) {
        if session.has_direct_calls()
            && let Some(place) = &mut self.place
            && place.activity().standing != Standing::Working
        {
            place.update(Activity { standing: Standing::Working, ..place.activity() });
        }
    }

    /// A place that is listed as busy is not looked at again, so it has to say when that changes.
    #[inline]
    pub(super) fn update_busy_place(&mut self, session: &ServerSession, now: Now) {
        let listed = self.place.as_ref().map(|place| place.activity().standing);
        if listed > Some(Standing::Idle)
            && let standing = self.standing(session)
            && let Some(place) = self.place.as_mut().filter(|_| listed != Some(standing))
        {
            place.update(Activity { standing, last_used: now.mono });
        }
    }

    /// If no response carries the stream, the outcome may never arrive, and so stays unfetched.
    pub(super) fn add_receipt(&mut self, stream: StreamId, record: RecordId) {
        if self.exchanges.has_connection(stream) {
            self.receipts.push((stream, record));
        }
    }

    /// Gives the records whose outcomes were in the output that has just been taken from a stream.
    #[inline]
    pub(crate) fn take_receipts(&mut self, stream: StreamId, out: &mut Vec<RecordId>) {
        if !self.receipts.is_empty() {
            out.extend(self.receipts.extract_if(.., |(of, _)| *of == stream).map(|(_, id)| id));
        }
    }

    #[inline]
    pub(super) fn charge_history(
        &mut self,
        (budget, caller): (&Arc<Budget>, &Caller),
        now: Now,
        holder: impl FnOnce() -> Weak<dyn Holder>,
    ) {
        let bytes = self.exchanges.history_bytes();
        if bytes == self.history.as_ref().map_or(0, |history| history.bytes) {
            return;
        }
        if bytes == 0 {
            self.history = None;
            return;
        }
        let history = self.history.get_or_insert_with(|| {
            History { charge: budget.charge(caller, Kind::Response), bytes: 0, since: now.unix }
                .into()
        });
        history.bytes = bytes;
        history.charge.set(bytes);
        history.charge.offer(history.since, holder());
    }
}
