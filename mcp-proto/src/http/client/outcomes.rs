//! What becomes of a job whose exchange is over: it is done, is tried again, or has failed.

use std::{fmt::Display, mem};

use http::StatusCode;

use super::{
    Cx, ExchangeId, Transport,
    body::Accepted,
    endpoint::Mode,
    job::{Job, Kind},
    refused::{Refused, is_from_gateway, not_resumed},
    traffic::{Attempt, Stage},
};
use crate::{CallError, RpcError, StreamId};

impl Transport {
    pub(super) fn time_out(&mut self, cx: &mut Cx<'_>, id: ExchangeId) {
        let Some(attempt) = self.traffic.get(id) else { return };
        if cx.session.is_signing_in() && !attempt.is_pausing() {
            return self.traffic.restart_deadline(cx.now, id);
        }
        // The deadline of this stream was for its first event, which has come.
        if attempt.job.kind == Kind::SseStream && self.traffic.endpoint.is_sse() {
            return;
        }
        let broke = (!attempt.is_ending).then(|| "the server did not respond in time".into());
        if let Some(attempt) = self.traffic.abort(id) {
            self.conclude(cx, attempt, broke);
        }
    }

    /// A message in the response is over the size limit.
    pub(super) fn overflow(&mut self, cx: &mut Cx<'_>, id: ExchangeId) {
        let Some(attempt) = self.traffic.abort(id) else { return };
        if let Stage::Accepted(_) = attempt.stage
            && self.traffic.endpoint.replies_in_response(attempt.job.kind)
        {
            self.give_up(cx, attempt.job, CallError::Limit("max_message_size"));
        } else {
            self.conclude(cx, attempt, None);
        }
    }

    /// `broke` says why, unless the response came to its end.
    pub(super) fn conclude(&mut self, cx: &mut Cx<'_>, attempt: Attempt, broke: Option<String>) {
        let Attempt { mut job, stage, .. } = attempt;
        match &stage {
            Stage::Pausing => {}
            Stage::Accepted(response) if response.body.is_stream() => job.failures = 0,
            _ => job.failures += 1,
        }
        job.may_have_arrived |= match &stage {
            Stage::Pausing | Stage::Unconnected => false,
            Stage::Refused(response) => !response.is_unread(&job),
            Stage::Sent | Stage::Accepted(_) => true,
        };
        match stage {
            // In the next session its id means something else.
            _ if self.traffic.is_stale_answer(&job) => cx.take_back(&job),
            Stage::Pausing => self.lifecycle.submit(&mut self.traffic, cx, job),
            Stage::Sent | Stage::Unconnected => {
                self.unanswered(cx, job, broke.unwrap_or("no response came".into()))
            }
            Stage::Accepted(response) => self.accepted(cx, job, &response, broke),
            Stage::Refused(response) => self.refused(cx, job, response),
        }
    }

    fn unanswered(&mut self, cx: &mut Cx<'_>, job: Job, why: String) {
        match job.kind {
            kind if kind.is_call() && !cx.session.awaits(job.stream) => {}
            _ if job.may_resume() || job.may_repeat() => self.traffic.retry_later(cx.now, job),
            // The server may have closed the connection on which it refused the probe.
            Kind::Initialize if self.has_responded && job.failures == 1 => {
                self.traffic.retry_later(cx.now, job)
            }
            Kind::Probe | Kind::Initialize => self.give_up(cx, job, CallError::Unreachable(why)),
            Kind::Request if !job.may_have_arrived && cx.session.answers_round(job.stream) => {
                self.give_up(cx, job, CallError::Unreachable(why))
            }
            _ => self.give_up(cx, job, CallError::Transport(why)),
        }
    }

    fn accepted(&mut self, cx: &mut Cx<'_>, job: Job, response: &Accepted, broke: Option<String>) {
        let no_reply = || response.why_no_reply(&self.traffic.endpoint.detour(&job));
        let error = match (job.kind, broke) {
            (Kind::Initialized | Kind::Notice | Kind::Answer, _) => return,
            (Kind::Initialize | Kind::Request, _) if self.traffic.endpoint.is_sse() => return,
            (kind, _) if kind.is_call() && !cx.session.awaits(job.stream) => return,
            _ if job.may_resume() => return self.traffic.retry_later(cx.now, job),
            (_, Some(why)) => CallError::Transport(why),
            (Kind::Request, None) if response.status == StatusCode::ACCEPTED => {
                return self.lifecycle.defer(cx, job.stream);
            }
            // A server that answers a GET with anything but events has no stream to give.
            (Kind::Listen, None) if !response.body.is_stream() => {
                return self.lifecycle.open(&mut self.traffic, cx);
            }
            (Kind::Probe, None) => CallError::PeerMisbehaved(no_reply().to_string()),
            (_, None) => no_reply(),
        };
        self.give_up(cx, job, error);
    }

    fn refused(&mut self, cx: &mut Cx<'_>, mut job: Job, response: Refused) {
        let (endpoint, has_listened) = (&self.traffic.endpoint, self.lifecycle.has_listened);
        let (status, is_passing) = (response.status.as_u16(), response.is_passing(job.kind));
        let error = CallError::Http { status, detail: response.detail() + &endpoint.detour(&job) };
        let in_session = endpoint.session_id.is_some() || job.generation < endpoint.generation;
        let is_lost = in_session && response.denies_session(&job);

        match job.kind {
            Kind::Request | Kind::Notice | Kind::Answer if is_lost => {
                self.session_lost(cx, job, error)
            }
            // Many servers have no route for GET at all, so 404 counts only if there was a stream.
            Kind::Listen if is_lost && has_listened => self.session_lost(cx, job, error),
            _ if is_passing && (job.may_resume() || job.may_repeat()) => {
                self.traffic.retry_later(cx.now, job)
            }
            // Credentials that once opened the stream may be renewed.
            Kind::Listen if has_listened && matches!(status, 401 | 403 | 407) => {
                self.traffic.retry_later(cx.now, job)
            }
            // A server that cannot resume the stream may still give a new one.
            Kind::Listen if !is_passing => match job.last_event_id.take() {
                Some(_) => self.traffic.retry_later(cx.now, job),
                None => self.lifecycle.open(&mut self.traffic, cx),
            },
            Kind::Initialize | Kind::Request if job.is_resumed() => {
                self.give_up(cx, job, not_resumed(error))
            }
            Kind::Initialize if endpoint.is_streamable() && response.suggests_sse() => {
                self.try_sse(cx, error)
            }
            _ if is_from_gateway(status) => self.give_up(cx, job, error),
            // A question on a shared stream names no call, so only the server can end that call.
            Kind::Answer if !is_passing && self.asker(&job).is_none() => {
                let why =
                    format!("the client's answer was refused with HTTP status {}", response.status);
                if let Some(job) = job.into_error(&RpcError::internal(why)) {
                    self.lifecycle.submit(&mut self.traffic, cx, job);
                }
            }
            Kind::Probe if response.reply.is_none() => {
                self.give_up(cx, job, CallError::PeerMisbehaved(error.to_string()))
            }
            _ => self.give_up(cx, job, response.reply.map_or(error, |(_, it)| CallError::Rpc(it))),
        }
    }

    /// The job gets no further. That may not matter, if it has done all that it was for.
    pub(super) fn give_up(&mut self, cx: &mut Cx<'_>, job: Job, error: CallError) {
        match job.kind {
            Kind::Probe | Kind::Initialize | Kind::Request => cx.fail(job.stream, error),
            Kind::Initialized => self.lifecycle.listen(&mut self.traffic, cx),
            Kind::Renew => self.lifecycle.fail_renewal(&mut self.traffic, cx, &error),
            Kind::Listen => {
                self.lifecycle.open(&mut self.traffic, cx);
                self.traffic.retry_later(cx.now, job);
            }
            Kind::SseStream => self.sse_ended(cx, error),
            Kind::Delete => self.traffic.endpoint.session_id = None,
            // Waiting for the task again would only bring the same question, and the same refusal.
            Kind::Answer
                if job.may_repeat()
                    && self.asker(&job).is_some_and(|asker| cx.session.follows_task(asker)) =>
            {
                self.answer_lost(cx, &job, error)
            }
            Kind::Answer => self.answer_lost(cx, &job, not_taken(error)),
            Kind::Notice => {}
        }
    }

    /// A request whose session is unknown was not run, so it is sent again in the next session, once.
    fn session_lost(&mut self, cx: &mut Cx<'_>, mut job: Job, error: CallError) {
        self.lifecycle.lose(&mut self.traffic, cx, job.generation);
        match job.kind {
            Kind::Request if !job.is_resumed() && mem::replace(&mut job.has_lost_session, true) => {
                cx.fail(job.stream, error)
            }
            Kind::Request => self.lifecycle.submit(&mut self.traffic, cx, job),
            Kind::Answer => {
                self.answer_lost(cx, &job, not_taken(format!("the session has ended: {error}")))
            }
            _ => {}
        }
    }

    /// The request that brought the question of `answer` would wait for its timeout, so it fails.
    fn answer_lost(&mut self, cx: &mut Cx<'_>, answer: &Job, error: CallError) {
        cx.take_back(answer);
        if let Some(stream) = self.asker(answer).filter(|stream| cx.session.awaits(*stream)) {
            self.traffic.abort_call(stream);
            self.lifecycle.submit(&mut self.traffic, cx, Job::cancellation(answer.stream, stream));
            cx.fail(stream, error);
        }
    }

    /// The request whose stream brought the question that `answer` is for.
    fn asker(&self, answer: &Job) -> Option<StreamId> {
        let jobs = self.traffic.attempts().map(|attempt| &attempt.job);
        let mut askers = jobs.filter(|job| {
            job.kind == Kind::Request && job.question.is_some() && job.question == answer.question
        });
        let first = askers.next()?;
        // A server that uses an id twice leaves open which call it is.
        askers.next().is_none().then_some(first.stream)
    }

    /// Tries HTTP+SSE, since `initialize` has failed with `refusal`.
    pub(super) fn try_sse(&mut self, cx: &Cx<'_>, refusal: CallError) {
        self.traffic.endpoint.mode = Mode::TryingSse(refusal);
        self.traffic.send(cx.now, Job::new(Kind::SseStream));
    }

    fn sse_ended(&self, cx: &mut Cx<'_>, why: CallError) {
        let (Mode::TryingSse(refusal), Some(initialize)) =
            (&self.traffic.endpoint.mode, &self.lifecycle.initialize)
        else {
            return cx.session.close(cx.now, "the server's event stream ended");
        };
        let error = match (why, refusal) {
            (why @ (CallError::Unauthorized(_) | CallError::SignInFailed(_)), _) => why,
            (why @ CallError::Http { status, .. }, _) if is_from_gateway(status) => why,
            (CallError::Transport(_), CallError::Http { status, detail }) => CallError::Http {
                status: *status,
                detail: format!("{detail}, and a GET named no endpoint of HTTP+SSE"),
            },
            // It was not such a server after all, so the first refusal is the one to report.
            _ => refusal.clone(),
        };
        cx.fail(initialize.stream, error);
    }
}

fn not_taken(why: impl Display) -> CallError {
    CallError::Transport(format!("our answer to the server's question was not taken: {why}"))
}
