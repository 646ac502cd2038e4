//! A legacy session's life on HTTP: opening it, replacing it when it is lost, and ending it.

use std::{mem, time::Duration};

use super::{
    ExchangeId, Mode, State, Timer, Transport,
    job::{Job, Kind},
    refusals::is_in_the_way,
    responses::Open,
};
use crate::{
    CallError, ClientSession, Now, RpcError, StreamId, revision::Feature, rpc::Body,
    types::InitializeResult,
};

/// How long calls wait for the response to `initialized`. Some servers send none.
const GREETING_WAIT: Duration = Duration::from_millis(3500);
/// How long calls wait for the GET stream. A server drops what it would have sent there before it
/// is open, but some send its head only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);
const RENEW_PAUSE: Duration = Duration::from_secs(5);

impl Transport {
    pub(super) fn await_greeting(&mut self, now: Now) {
        self.state = State::Greeting;
        self.timers.set(Timer::Release, now.after(GREETING_WAIT));
    }

    /// The handshake is over.
    pub(super) fn listen(&mut self, session: &mut ClientSession, now: Now) {
        if self.state != State::Greeting {
            return;
        }
        self.state = State::Opening;
        if let Mode::Streamable = self.mode {
            self.timers.set(Timer::Release, now.after(LISTEN_WAIT));
            self.send(now, Job::new(Kind::Listen));
        } else {
            self.release(session, now);
        }
    }

    /// Fails the calls that wait on the GET stream, unless it is open or will be resumed.
    pub(super) fn check_deferred(&mut self, session: &mut ClientSession, now: Now) {
        if self.deferred.is_empty()
            || self.open.values().any(|open| open.job.kind == Kind::Listen)
            || self.resting.get(&StreamId::MAIN).is_some_and(|job| job.last_event_id.is_some())
        {
            return;
        }
        for stream in mem::take(&mut self.deferred) {
            let why =
                "the response, 202, ended without a reply, and no stream is open to bring one";
            session.fail_stream(now, stream, CallError::Transport(why.into()));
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

    /// A request whose session is unknown was not run, so it is sent again in the next session, once.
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
            Kind::Answer => {
                self.answer_lost(session, now, &job, format!("the session has ended: {error}"))
            }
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
                self.has_listened = false;
                self.await_greeting(now);
                if let Some(greeting) = self.greeting.clone() {
                    self.send(now, greeting);
                }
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

    /// Tries HTTP+SSE, since `initialize` has failed like this.
    pub(super) fn seek(&mut self, now: Now, refusal: CallError) {
        self.mode = Mode::Seeking(refusal);
        self.send(now, Job::new(Kind::OldStream));
    }

    /// The first event of HTTP+SSE says where messages go.
    pub(super) fn endpoint_named(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        endpoint: &[u8],
    ) {
        let Some(Open { job, .. }) = self.open.get(&id) else { return };
        // Some servers open such a stream whatever the verb, and never read the message.
        let unread = || CallError::PeerMisbehaved("it answers a POST as if it were a GET".into());
        match (job.kind, &self.mode, self.opening.clone()) {
            (Kind::Probe, ..) => {
                session.fail_stream(now, job.stream, unread());
                self.abort(id);
            }
            (Kind::Initialize, Mode::Streamable, _) => {
                self.abort(id);
                self.seek(now, unread());
            }
            (Kind::OldStream, Mode::Seeking(_), Some(initialize)) => {
                match self.resolve(job, endpoint) {
                    Ok(endpoint) => {
                        self.mode = Mode::Old(endpoint);
                        self.submit(session, now, initialize);
                    }
                    Err(place) => {
                        let why = format!("its endpoint for messages is {place}");
                        session.fail_stream(now, initialize.stream, CallError::PeerMisbehaved(why));
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn old_stream_ended(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        why: CallError,
    ) {
        let (Mode::Seeking(refusal), Some(initialize)) = (&self.mode, &self.opening) else {
            return session.close(now, "the server's event stream ended");
        };
        let error = match (why, refusal) {
            (why @ (CallError::Unauthorized(_) | CallError::SignInFailed(_)), _) => why,
            (why @ CallError::Http { status, .. }, _) if is_in_the_way(status) => why,
            (CallError::Transport(_), CallError::Http { status, detail }) => CallError::Http {
                status: *status,
                detail: format!("{detail}, and a GET named no endpoint of HTTP+SSE"),
            },
            // It was not such a server after all, so the first refusal is the one to report.
            _ => refusal.clone(),
        };
        session.fail_stream(now, initialize.stream, error);
    }

    pub(super) fn wind_down(&mut self, now: Now) {
        if mem::replace(&mut self.state, State::Closing) != State::Closing {
            self.held.clear();
            self.abort_all(|kind| !matches!(kind, Kind::Notice | Kind::Answer | Kind::OldStream));
        }
        if self.open.values().all(|open| open.job.kind == Kind::OldStream || open.status.is_some())
        {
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
