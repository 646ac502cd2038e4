//! A legacy session's life on HTTP: opening it, replacing it when it is lost, and ending it.

use std::{mem, time::Duration};

use super::{
    Cx,
    job::{Job, Kind},
    refused::not_resumed,
    traffic::{Attempt, Stage, Traffic},
};
use crate::{
    CallError, RpcError, Session, StreamId, revision::Feature, rpc::Body, types::InitializeResult,
};

/// How long calls wait for the response to `initialized`. Some servers send none.
const GREETING_WAIT: Duration = Duration::from_millis(3500);
/// How long calls wait for the GET stream. A server drops what it would have sent there before it
/// is open, but some send its head only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);
const RENEW_PAUSE: Duration = Duration::from_secs(5);

/// With a modern server it stays [`Phase::Open`] until it closes.
#[derive(Debug, Default)]
pub(super) struct Lifecycle {
    phase: Phase,
    /// The handshake's request, to open another session with.
    pub(super) initialize: Option<Job>,
    /// The handshake's notification, likewise.
    initialized: Option<Job>,
    /// Jobs that wait for the session to be open.
    held: Vec<Job>,
    /// Requests that got 202, whose replies can come only on the GET stream.
    deferred: Vec<StreamId>,
    /// Whether the latest session has had a GET stream.
    pub(super) has_listened: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    /// Requests must not overtake the `initialized` notification.
    Greeting { until: Duration },
    /// Nor may they overtake the opening of the GET stream.
    Listening { until: Duration },
    /// The server has forgotten the session. The next request opens another, or else this time does.
    Lost { renew_at: Option<Duration> },
    /// `initialize` has been sent again.
    Renewing,
    /// Our own session has closed. What it had left to say goes first, and then DELETE.
    Closing,
}

impl Lifecycle {
    pub(super) fn is_renewing(&self) -> bool {
        self.phase == Phase::Renewing
    }

    pub(super) fn is_closing(&self) -> bool {
        self.phase == Phase::Closing
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &Job> {
        self.held.iter()
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        match self.phase {
            Phase::Greeting { until } | Phase::Listening { until } => Some(until),
            Phase::Lost { renew_at } => renew_at,
            Phase::Open | Phase::Renewing | Phase::Closing => None,
        }
    }

    pub(super) fn handle_timeout(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>) {
        match self.phase {
            Phase::Greeting { .. } => self.listen(traffic, cx),
            Phase::Listening { .. } => self.open(traffic, cx),
            Phase::Lost { .. } => self.renew(traffic, cx),
            Phase::Open | Phase::Renewing | Phase::Closing => {}
        }
    }

    /// Acts on whatever the session has done since it was last looked at.
    pub(super) fn catch_up(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>) {
        if let Some(server) = cx.session.server() {
            traffic.endpoint.revision = Some(server.revision);
        }
        self.check_deferred(traffic, cx);
        self.take_output(traffic, cx);
        if cx.session.is_closed() {
            self.close(traffic, cx);
        }
    }

    /// Sends a job, unless it is no longer wanted or has to wait.
    pub(super) fn submit(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>, job: Job) {
        let capacity = cx.session.limits().max_waiting.saturating_mul(2);
        let is_from_lost_session = job.generation < traffic.endpoint.generation;
        match (job.kind, self.phase) {
            (kind, _) if kind.is_call() && !cx.session.awaits(job.stream) => {}
            // In another session the event's id could name another call's stream.
            (Kind::Request, _) if job.is_resumed() && is_from_lost_session => {
                cx.fail(job.stream, not_resumed("the session has ended"))
            }
            (Kind::Answer, Phase::Lost { .. } | Phase::Renewing) => cx.take_back(&job),
            (Kind::Listen, Phase::Lost { .. } | Phase::Renewing) => {}
            (Kind::Request | Kind::Notice, phase) if phase != Phase::Open && !self.is_closing() => {
                // The session bounds its calls, but one that has ended leaves its job here.
                if self.held.len() >= capacity {
                    self.held
                        .retain(|job| job.kind == Kind::Request && cx.session.awaits(job.stream));
                }
                if job.kind == Kind::Request {
                    self.renew(traffic, cx);
                }
                self.held.push(job);
            }
            // The wait would bring a task's question again before we know whether it was answered.
            (Kind::Request, _)
                if traffic.has_stale_answers() && cx.session.follows_task(job.stream) =>
            {
                traffic.retry_later(cx.now, job)
            }
            // A client always reads, so a server could ask without limit and never take an answer.
            (Kind::Answer | Kind::Notice, _) if traffic.attempts().len() >= capacity => {}
            _ => traffic.send(cx.now, job),
        }
    }

    /// `initialized` has arrived, or is no longer waited for.
    pub(super) fn listen(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>) {
        let Phase::Greeting { .. } = self.phase else { return };
        self.phase = Phase::Listening { until: cx.now.after(LISTEN_WAIT) };
        if traffic.endpoint.is_streamable() {
            traffic.send(cx.now, Job::new(Kind::Listen));
        } else {
            self.open(traffic, cx);
        }
    }

    /// The GET stream is open, or is no longer waited for.
    pub(super) fn open(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>) {
        let Phase::Listening { .. } = self.phase else { return };
        self.phase = Phase::Open;
        for job in mem::take(&mut self.held) {
            self.submit(traffic, cx, job);
        }
    }

    /// The reply to the request on `stream` is to come on the GET stream.
    pub(super) fn defer(&mut self, cx: &Cx<'_>, stream: StreamId) {
        self.deferred.retain(|stream| cx.session.awaits(*stream));
        self.deferred.push(stream);
    }

    /// The server does not know the session of this `generation`.
    pub(super) fn lose(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>, generation: u64) {
        if generation == traffic.endpoint.generation && !self.is_closing() {
            self.await_renewal(traffic, cx);
            for answer in traffic.end_generation() {
                cx.take_back(&answer);
            }
            cx.session.forget_questions(cx.now);
        } else if let Phase::Lost { .. } = self.phase {
            self.await_renewal(traffic, cx);
        }
    }

    /// The server has replied to the `initialize` that was sent again.
    pub(super) fn renewed(
        &mut self,
        traffic: &mut Traffic,
        cx: &mut Cx<'_>,
        reply: Result<Body, RpcError>,
    ) {
        let result = reply.map_err(CallError::Rpc).and_then(|body| {
            let result = body.json().parse::<InitializeResult>();
            result.map_err(|error| CallError::malformed("the result of `initialize`", error))
        });
        match result {
            Ok(result) if result.protocol_version.parse().ok() == traffic.endpoint.revision => {
                self.has_listened = false;
                self.phase = Phase::Greeting { until: cx.now.after(GREETING_WAIT) };
                if let Some(initialized) = self.initialized.clone() {
                    traffic.send(cx.now, initialized);
                }
                // The log level and the subscriptions go first, since the held calls may need them.
                let held = mem::take(&mut self.held);
                cx.session.restore(cx.now);
                self.take_output(traffic, cx);
                self.held.extend(held);
            }
            Ok(_) => {
                let why = "the server has restarted with another revision; connect again";
                cx.session.close(cx.now, why)
            }
            Err(error) => self.fail_renewal(traffic, cx, &error),
        }
    }

    pub(super) fn fail_renewal(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>, why: &CallError) {
        if self.is_renewing() {
            self.await_renewal(traffic, cx);
            for job in mem::take(&mut self.held) {
                cx.fail(job.stream, why.clone());
            }
        }
    }

    /// A client that only listens sends no request, so it needs a time at which to come back.
    fn await_renewal(&mut self, traffic: &mut Traffic, cx: &Cx<'_>) {
        self.phase = Phase::Lost { renew_at: self.has_listened.then(|| cx.now.after(RENEW_PAUSE)) };
        traffic.endpoint.session_id = None;
    }

    fn renew(&mut self, traffic: &mut Traffic, cx: &Cx<'_>) {
        let Phase::Lost { renew_at } = &mut self.phase else { return };
        *renew_at = None;
        if let Some(mut job) = self.initialize.clone() {
            (self.phase, job.kind) = (Phase::Renewing, Kind::Renew);
            traffic.abort_all(|kind| kind == Kind::Renew);
            traffic.send(cx.now, job);
        }
    }

    fn take_output(&mut self, traffic: &mut Traffic, cx: &mut Cx<'_>) {
        while let Some(stream) = cx.session.poll_ready() {
            let mut line = Vec::new();
            let Some(transmit) = cx.session.poll_transmit(stream, &mut line) else { continue };
            if transmit.aborted {
                traffic.abort_call(stream);
            } else if line.pop().is_some() {
                let job = Job::for_message(cx.session, stream, line);
                if job.kind == Kind::Initialize {
                    self.initialize = Some(job.clone());
                } else if job.kind == Kind::Initialized {
                    self.initialized = Some(job.clone());
                    self.phase = Phase::Greeting { until: cx.now.after(GREETING_WAIT) };
                }
                self.submit(traffic, cx, job);
            }
        }
    }

    /// Fails the calls that wait on the GET stream, unless it is open or will be resumed.
    fn check_deferred(&mut self, traffic: &Traffic, cx: &mut Cx<'_>) {
        let can_bring_replies = |attempt: &Attempt| {
            attempt.job.kind == Kind::Listen && (!attempt.is_pausing() || attempt.job.is_resumed())
        };
        if self.deferred.is_empty() || traffic.attempts().any(can_bring_replies) {
            return;
        }
        let why = "the response, 202, ended without a reply, and no stream is open to bring one";
        for stream in mem::take(&mut self.deferred) {
            cx.fail(stream, CallError::Transport(why.into()));
        }
    }

    fn close(&mut self, traffic: &mut Traffic, cx: &Cx<'_>) {
        if mem::replace(&mut self.phase, Phase::Closing) != Phase::Closing {
            self.held.clear();
            traffic
                .abort_all(|kind| !matches!(kind, Kind::Notice | Kind::Answer | Kind::SseStream));
        }
        let is_on_its_way = |attempt: &Attempt| {
            matches!(attempt.stage, Stage::Sent) && attempt.job.kind != Kind::SseStream
        };
        if traffic.attempts().any(is_on_its_way) {
            return;
        }
        traffic.abort_all(|_| true);
        if traffic.endpoint.lacks(Feature::SessionDeletion) {
            traffic.endpoint.session_id = None;
        }
        if traffic.endpoint.session_id.is_some() {
            traffic.send(cx.now, Job::new(Kind::Delete));
        }
    }
}
