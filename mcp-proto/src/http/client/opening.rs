//! A legacy session's life on HTTP: opening it, replacing it when it is lost, and ending it.

use std::{mem, time::Duration};

use http::Uri;

use super::{
    Mode, State, Timer, Transport,
    job::{Job, Kind},
};
use crate::{
    CallError, ClientSession, Now, RpcError, revision::Feature, rpc::Body, types::InitializeResult,
};

/// How long calls wait for the GET stream. A server drops what it would have sent there before it
/// is open, but some send its head only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);
const RENEW_PAUSE: Duration = Duration::from_secs(5);

impl Transport {
    /// The handshake is over.
    pub(super) fn listen(&mut self, session: &mut ClientSession, now: Now) {
        match (&self.mode, self.state) {
            (Mode::Streamable, State::Opening) => {
                self.timers.set(Timer::Release, now.after(LISTEN_WAIT));
                self.send(now, Job::new(Kind::Listen));
            }
            _ => self.release(session, now),
        }
    }

    pub(super) fn release(&mut self, session: &mut ClientSession, now: Now) {
        if self.state == State::Opening {
            self.state = State::Open;
            self.timers.clear(&Timer::Release);
            for job in mem::take(&mut self.held) {
                self.submit(session, now, job);
            }
        }
    }

    /// A request that got 404 was not run, so it is sent again in the next session, once.
    pub(super) fn session_lost(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        mut job: Job,
        error: CallError,
    ) {
        if job.generation == self.generation && self.state != State::Closing {
            (self.state, self.session_id) = (State::Lost, None);
            self.generation += 1;
            self.timers.clear(&Timer::Release);
            self.abort_all(|kind| matches!(kind, Kind::Listen | Kind::Initialized | Kind::Answer));
            session.forget_questions(now);
        }
        match job.kind {
            Kind::Request
                if job.last_event_id.is_none() && mem::replace(&mut job.repeated, true) =>
            {
                session.fail_stream(now, job.stream, error)
            }
            Kind::Request => self.submit(session, now, job),
            _ => {}
        }
        self.renew_later(now);
    }

    pub(super) fn renew(&mut self, now: Now) {
        if let Some(mut job) = self.opening.clone().filter(|_| self.state == State::Lost) {
            (self.state, job.kind) = (State::Renewing, Kind::Renew);
            self.timers.clear(&Timer::Renew);
            self.abort_all(|kind| kind == Kind::Renew);
            self.send(now, job);
        }
    }

    pub(super) fn renewed(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        result: Result<Body, RpcError>,
    ) {
        let result = result.map_err(CallError::Rpc).and_then(|body| {
            body.json()
                .parse::<InitializeResult>()
                .map_err(|e| CallError::malformed("the result of `initialize`", e))
        });
        match result {
            Ok(result) if result.protocol_version.parse().ok() == self.revision => {
                (self.state, self.has_listened) = (State::Opening, false);
                self.send(now, Job::initialized());
                // The calls that wait may log, or change what was subscribed to.
                let waiting = mem::take(&mut self.held);
                session.restore(now);
                self.take_output(session, now);
                self.held.extend(waiting);
            }
            Ok(_) => {
                session.close(now, "the server has restarted with another revision; connect again")
            }
            Err(error) => self.renewal_failed(session, now, &error),
        }
    }

    pub(super) fn renewal_failed(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        error: &CallError,
    ) {
        if self.state != State::Renewing {
            return;
        }
        (self.state, self.session_id) = (State::Lost, None);
        self.renew_later(now);
        for job in mem::take(&mut self.held) {
            session.fail_stream(now, job.stream, error.clone());
        }
    }

    /// Without this a client that only listens would never come back.
    fn renew_later(&mut self, now: Now) {
        if self.has_listened && self.state == State::Lost {
            self.timers.set(Timer::Renew, now.after(RENEW_PAUSE));
        }
    }

    /// The first event of HTTP+SSE says where messages go.
    pub(super) fn endpoint_named(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        endpoint: Option<Uri>,
    ) {
        let (Mode::Seeking(_), Some(initialize)) = (&self.mode, self.opening.clone()) else {
            return;
        };
        match endpoint {
            Some(endpoint) => {
                self.mode = Mode::Old(endpoint);
                self.submit(session, now, initialize);
            }
            None => {
                let error = CallError::PeerMisbehaved(
                    "its endpoint for messages is not on its own origin".into(),
                );
                session.fail_stream(now, initialize.stream, error);
            }
        }
    }

    pub(super) fn old_stream_ended(&mut self, session: &mut ClientSession, now: Now) {
        match (&self.mode, &self.opening) {
            // It was not such a server after all, so the first refusal is the one to report.
            (Mode::Seeking(refusal), Some(initialize)) => {
                session.fail_stream(now, initialize.stream, refusal.clone())
            }
            _ => session.close(now, "the server's event stream ended"),
        }
    }

    pub(super) fn wind_down(&mut self, now: Now) {
        if mem::replace(&mut self.state, State::Closing) != State::Closing {
            self.held.clear();
            self.abort_all(|kind| !matches!(kind, Kind::Notice | Kind::Answer | Kind::OldStream));
        }
        if self.open.values().all(|open| open.job.kind == Kind::OldStream) {
            self.abort_all(|_| true);
            self.timers = Default::default();
            if self.revision.is_some_and(|revision| !revision.has(Feature::SessionDeletion)) {
                self.session_id = None;
            }
            if self.session_id.is_some() {
                self.send(now, Job::new(Kind::Delete));
            }
        }
    }
}
