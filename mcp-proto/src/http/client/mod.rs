//! Turns a client session's streams into HTTP requests.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use http::{HeaderValue, Request, Uri};

use self::{
    job::{Job, Kind},
    refusals::not_resumed,
    responses::Open,
};
use crate::{CallError, ClientSession, Now, Revision, Session, StreamId, collections::Timers};

mod body;
mod challenges;
mod job;
mod opening;
mod redirects;
mod refusals;
mod responses;

/// How long an exchange that no call's timeout covers may take.
const SIDE_TIMEOUT: Duration = Duration::from_secs(30);
/// How often in a row a job is tried again.
const MAX_FAILURES: u32 = 3;

/// A client's side of Streamable HTTP, for a session made with
/// [`stream_per_message`](crate::ClientConfig::stream_per_message).
///
/// Carry out each [`Action`], and report what comes back. The transport keeps a legacy session and
/// its GET stream, opens a new session after a 404, resumes broken streams, follows redirects within
/// the origin, and falls back to the HTTP+SSE transport of 2024-11-05. It takes the session's output
/// itself.
#[derive(Debug)]
pub struct Transport {
    url: Uri,
    mode: Mode,
    /// The revision agreed on, which is needed still when the session has closed.
    revision: Option<Revision>,
    session_id: Option<HeaderValue>,
    /// Counts legacy sessions, so that a 404 for an earlier one is not held against this one.
    generation: u64,
    /// The `initialize` request, to open another session with.
    opening: Option<Job>,
    /// The `initialized` notification, likewise.
    greeting: Option<Job>,
    state: State,
    /// Whether the server has ever responded.
    has_responded: bool,
    /// Whether the latest session has had a GET stream.
    has_listened: bool,

    /// Jobs that wait for the session to be open.
    held: VecDeque<Job>,
    /// Jobs that wait to be tried again.
    resting: BTreeMap<StreamId, Job>,
    /// Requests that got 202, whose replies can come only on the GET stream.
    deferred: Vec<StreamId>,
    open: BTreeMap<ExchangeId, Open>,
    by_stream: BTreeMap<StreamId, ExchangeId>,
    last_id: u64,
    actions: VecDeque<Action>,
    timers: Timers<Timer>,
}

/// What a [`Transport`] wants done.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// Send this request, without following redirects, and report its response under this id.
    Send(ExchangeId, Box<Request<Vec<u8>>>),
    /// Drop this exchange. Nothing more needs to be reported of it.
    Abort(ExchangeId),
}

/// Names one HTTP request and its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExchangeId(u64);

#[derive(Debug)]
enum Mode {
    Streamable,
    /// The server refused `initialize` like this, so we are trying for HTTP+SSE.
    Seeking(CallError),
    /// HTTP+SSE: messages go to this URL, and everything comes back on one stream.
    Old(Uri),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    /// Requests must not overtake the `initialized` notification.
    Greeting,
    /// Nor the opening of the GET stream.
    Opening,
    /// The server has forgotten the session.
    Lost,
    Renewing,
    /// Our session has closed; what it had left to say goes first, and then DELETE.
    Closing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Timer {
    Deadline(ExchangeId),
    Rest(StreamId),
    Release,
    Renew,
}

impl Transport {
    /// A transport for the endpoint at `url`.
    pub fn new(url: Uri) -> Self {
        Self {
            url,
            mode: Mode::Streamable,
            revision: None,
            session_id: None,
            generation: 0,
            opening: None,
            greeting: None,
            state: State::Open,
            has_responded: false,
            has_listened: false,
            held: VecDeque::new(),
            resting: BTreeMap::new(),
            deferred: Vec::new(),
            open: BTreeMap::new(),
            by_stream: BTreeMap::new(),
            last_id: 0,
            actions: VecDeque::new(),
            timers: Timers::default(),
        }
    }

    /// The next thing to do. Call it after anything has been done to the session or the transport.
    pub fn poll_action(&mut self, session: &mut ClientSession, now: Now) -> Option<Action> {
        if self.actions.is_empty() {
            self.revision = session.server().map(|server| server.revision).or(self.revision);
            self.check_deferred(session, now);
            self.take_output(session, now);
            if session.is_closed() {
                self.wind_down(now);
            }
        }
        self.actions.pop_front()
    }

    /// When to call [`Self::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.timers.next()
    }

    /// The time that [`Self::poll_timeout`] named has come.
    pub fn handle_timeout(&mut self, session: &mut ClientSession, now: Now) {
        while let Some(timer) = self.timers.pop_due(now.mono) {
            match timer {
                Timer::Deadline(id) if session.is_signing_in() => {
                    self.timers.set(Timer::Deadline(id), now.after(SIDE_TIMEOUT))
                }
                Timer::Deadline(id) => self.deadline_passed(session, now, id),
                Timer::Rest(stream) => {
                    if let Some(job) = self.resting.remove(&stream) {
                        self.submit(session, now, job);
                    }
                }
                Timer::Release if self.state == State::Greeting => self.listen(session, now),
                Timer::Release => self.release(session, now),
                Timer::Renew => self.renew(now),
            }
        }
    }

    /// Whether the session has closed, and the server has been told all that it should be.
    pub fn is_finished(&self) -> bool {
        self.state == State::Closing
            && self.open.is_empty()
            && self.session_id.is_none()
            && self.actions.is_empty()
    }

    fn take_output(&mut self, session: &mut ClientSession, now: Now) {
        while let Some(stream) = session.poll_ready() {
            let mut line = Vec::new();
            let Some(transmit) = session.poll_transmit(stream, &mut line) else { continue };
            if transmit.aborted {
                self.drop_stream(stream);
            } else if line.pop().is_some() {
                let job = Job::for_message(session, stream, line);
                match job.kind {
                    Kind::Initialize => self.opening = Some(job.clone()),
                    Kind::Initialized => {
                        self.greeting = Some(job.clone());
                        self.await_greeting(now);
                    }
                    _ => {}
                }
                self.submit(session, now, job);
            }
        }
    }

    /// Sends a job, unless it is no longer wanted or has to wait.
    fn submit(&mut self, session: &mut ClientSession, now: Now, job: Job) {
        match (job.kind, self.state) {
            (Kind::Probe | Kind::Initialize | Kind::Request, _) if !session.awaits(job.stream) => {}
            // In another session the event's id could name another call's stream.
            (Kind::Request, _)
                if job.last_event_id.is_some() && job.generation < self.generation =>
            {
                session.fail_stream(now, job.stream, not_resumed("the session has ended"))
            }
            (Kind::Answer | Kind::Listen, State::Lost | State::Renewing) => {}
            (
                Kind::Request | Kind::Notice,
                State::Greeting | State::Opening | State::Lost | State::Renewing,
            ) => {
                let limits = session.limits();
                // Each call is bounded by the session, but one that has ended leaves its job here.
                if self.held.len() >= limits.max_waiting.saturating_mul(2) {
                    self.held.retain(|job| job.kind == Kind::Request && session.awaits(job.stream));
                }
                let is_request = job.kind == Kind::Request;
                self.held.push_back(job);
                if is_request {
                    self.renew(now);
                }
            }
            // We always read, so a server that asks and never responds must not be owed without limit.
            (Kind::Answer | Kind::Notice, _)
                if self.open.len() + self.resting.len()
                    >= session.limits().max_waiting.saturating_mul(2) => {}
            _ => self.send(now, job),
        }
    }

    fn send(&mut self, now: Now, mut job: Job) {
        self.last_id += 1;
        let id = ExchangeId(self.last_id);
        job.generation = self.generation;
        let request = job.to_request(self.url_of(&job), self.session_id.as_ref(), self.revision);
        self.actions.push_back(Action::Send(id, Box::new(request)));
        if job.kind.has_deadline() {
            self.timers.set(Timer::Deadline(id), now.after(SIDE_TIMEOUT));
        } else if matches!(job.kind, Kind::Probe | Kind::Initialize | Kind::Request) {
            self.by_stream.insert(job.stream, id);
        }
        self.open.insert(id, Open::new(job));
    }

    fn url_of<'a>(&'a self, job: &'a Job) -> &'a Uri {
        job.redirects.last().unwrap_or(match &self.mode {
            Mode::Old(endpoint) => endpoint,
            _ => &self.url,
        })
    }

    fn rest(&mut self, now: Now, mut job: Job) {
        job.redirects.clear();
        self.timers.set(Timer::Rest(job.stream), now.after(job.pause()));
        self.resting.insert(job.stream, job);
    }

    fn drop_stream(&mut self, stream: StreamId) {
        self.by_stream.get(&stream).copied().and_then(|id| self.abort(id));
        self.resting.remove(&stream);
        self.timers.clear(&Timer::Rest(stream));
    }

    fn abort(&mut self, id: ExchangeId) -> Option<Open> {
        self.remove(id).inspect(|_| self.actions.push_back(Action::Abort(id)))
    }

    fn abort_all(&mut self, unwanted: impl Fn(Kind) -> bool) {
        let ids = self.open.iter().filter(|(_, open)| unwanted(open.job.kind)).map(|(id, _)| *id);
        for id in ids.collect::<Vec<_>>() {
            self.abort(id);
        }
        for (stream, _) in self.resting.extract_if(.., |_, job| unwanted(job.kind)) {
            self.timers.clear(&Timer::Rest(stream));
        }
    }

    fn remove(&mut self, id: ExchangeId) -> Option<Open> {
        let open = self.open.remove(&id)?;
        self.timers.clear(&Timer::Deadline(id));
        self.by_stream.remove(&open.job.stream);
        Some(open)
    }
}
