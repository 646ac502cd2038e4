//! The application's calls, from the moment that they are made until they end.

use std::{collections::BTreeSet, time::Duration};

use self::clock::{Clock, Pauses};
pub(super) use self::outgoing::{Input, Outgoing};
use super::{config::Timeout, effect::Effects, event::ClientEvent, link::Out, request::Request};
use crate::{
    CallError, CallId, Now,
    collections::{IdMap, Table, Timers, earliest},
    method::Rule,
    types::Progress,
};

mod clock;
mod outgoing;
mod pages;

#[derive(Debug, Default)]
pub(super) struct Calls {
    open: Table<Entry>,
    /// When to look at each call's clock. It may have been paused or extended by then.
    deadlines: BTreeSet<(Duration, CallId)>,
    /// When each call that is backing off tries again.
    retries: Timers<CallId>,
    /// The call that each progress token is for.
    tokens: IdMap<i64, CallId>,
    pauses: Pauses,
}

#[derive(Debug)]
struct Entry {
    outgoing: Outgoing,
    clock: Clock,
    /// Its key in `deadlines`.
    deadline: Duration,
}

impl Calls {
    /// Queues a call, and starts its clock. `timeout` holds unless the request has its own.
    #[inline]
    pub(super) fn add(&mut self, now: Now, request: Request, timeout: Timeout) -> CallId {
        let (may_ask, timeout) =
            (Rule::may_ask(&request.method), request.timeout.map_or(timeout, Timeout::Chosen));
        let clock = Clock::new(now.mono, &self.pauses, may_ask, timeout, request.overall);
        let deadline = now.after(clock.allowed());
        let call =
            CallId(self.open.insert(Entry { outgoing: Outgoing::new(request), clock, deadline }));
        self.deadlines.insert((deadline, call));
        call
    }

    /// Whether a call was allowed no time at all, and so is not worth sending.
    pub(super) fn has_no_time(&self, call: CallId) -> bool {
        self.open.get(call.0).is_some_and(|entry| entry.clock.allowed().is_zero())
    }

    pub(super) fn get(&self, call: CallId) -> Option<&Outgoing> {
        Some(&self.open.get(call.0)?.outgoing)
    }

    pub(super) fn get_mut(&mut self, call: CallId) -> Option<&mut Outgoing> {
        Some(&mut self.open.get_mut(call.0)?.outgoing)
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// Every call, oldest first.
    pub(super) fn ids(&self) -> impl Iterator<Item = CallId> + use<> {
        self.open.find(|_| true).into_iter().map(CallId)
    }

    /// Moves a call to its next state, and keeps the tables of tokens and retries in step with it.
    pub(super) fn advance(&mut self, out: &mut Out<'_>, call: CallId, input: Input) {
        let Some(Entry { outgoing, .. }) = self.open.get_mut(call.0) else { return };
        let old_token = outgoing.token();
        if let Err(error) = outgoing.advance(out, call, input) {
            out.effects.finish(call, Err(error));
        }
        if outgoing.token() != old_token {
            old_token.and_then(|token| self.tokens.remove(&token));
            self.tokens.extend(outgoing.token().map(|token| (token, call)));
        }
        if let Some(at) = outgoing.retries_at() {
            self.retries.set(call, at);
        }
    }

    pub(super) fn remove(&mut self, call: CallId) {
        let Some(Entry { outgoing, deadline, .. }) = &self.open.remove(call.0) else { return };
        self.deadlines.remove(&(*deadline, call));
        self.retries.clear(&call);
        outgoing.token().and_then(|token| self.tokens.remove(&token));
    }

    pub(super) fn with_token(&self, token: i64) -> Option<CallId> {
        self.tokens.get(&token).copied()
    }

    pub(super) fn report_progress(&mut self, out: &mut Out<'_>, call: CallId, progress: Progress) {
        let Some(Entry { clock, .. }) = self.open.get_mut(call.0) else { return };
        clock.extend(out.wire.now.mono, &self.pauses, Duration::ZERO);
        out.effects.emit_lossy(ClientEvent::Progress { call, progress });
    }

    /// Gives a call that starts over its whole time again.
    pub(super) fn restart_clock(&mut self, now: Now, call: CallId) {
        if let Some(Entry { clock, .. }) = self.open.get_mut(call.0) {
            clock.restart(now.mono, &self.pauses);
        }
    }

    pub(super) fn renew_clock(&mut self, now: Now, call: CallId, pause: Duration) {
        if let Some(Entry { clock, .. }) = self.open.get_mut(call.0) {
            clock.renew(now.mono, &self.pauses, pause);
        }
    }

    /// From here on the call never times out.
    pub(super) fn stop_clock(&mut self, call: CallId) {
        if let Some(Entry { deadline, .. }) = self.open.get(call.0) {
            self.deadlines.remove(&(*deadline, call));
        }
    }

    /// Pauses one call's clock, or else that of every call that may ask.
    pub(super) fn pause(&mut self, now: Now, call: Option<CallId>) {
        let Some(call) = call else { return self.pauses.asking.hold(now.mono) };
        if let Some(Entry { clock, .. }) = self.open.get_mut(call.0) {
            clock.pause(now.mono, &self.pauses);
        }
    }

    pub(super) fn resume(&mut self, now: Now, call: Option<CallId>) {
        let Some(call) = call else { return self.pauses.asking.release(now.mono) };
        if let Some(Entry { clock, .. }) = self.open.get_mut(call.0) {
            clock.resume(now.mono, &self.pauses);
        }
    }

    /// Pauses every call's clock.
    pub(super) fn begin_sign_in(&mut self, now: Now) {
        self.pauses.asking.hold(now.mono);
        self.pauses.signing_in.hold(now.mono);
    }

    pub(super) fn end_sign_in(&mut self, now: Now) {
        self.pauses.asking.release(now.mono);
        self.pauses.signing_in.release(now.mono);
    }

    pub(super) fn is_signing_in(&self) -> bool {
        self.pauses.signing_in.is_held()
    }

    /// Ends the calls whose time is up.
    pub(super) fn check_clocks(&mut self, now: Now, effects: &mut Effects) {
        while let Some(&(at, call)) = self.deadlines.first().filter(|(at, _)| *at <= now.mono) {
            self.deadlines.remove(&(at, call));
            let Some(Entry { clock, deadline, .. }) = self.open.get_mut(call.0) else { continue };
            match clock.next_check(now.mono, &self.pauses) {
                Some(later) => {
                    *deadline = later;
                    self.deadlines.insert((later, call));
                }
                None => effects.finish(call, Err(CallError::Timeout(clock.allowed()))),
            }
        }
    }

    pub(super) fn send_retries(&mut self, out: &mut Out<'_>) {
        while let Some(call) = self.retries.pop_due(out.wire.now.mono) {
            self.advance(out, call, Input::Retry);
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        earliest([self.deadlines.first().map(|(at, _)| *at), self.retries.next()])
    }

    #[cfg(feature = "testing")]
    pub(super) fn has_leftovers(&self) -> bool {
        self.len() > 0 || !self.tokens.is_empty() || self.pauses.asking.is_held()
    }
}
