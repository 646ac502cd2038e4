//! What each status that is no success means for its job.

use std::fmt::Display;

use http::StatusCode;

use super::{
    MAX_FAILURES, Mode, Transport,
    job::{Job, Kind},
    responses::Open,
};
use crate::{CallError, ClientSession, ErrorCode, Now, RequestId, RpcError, StreamId, rpc::Quoted};

impl Transport {
    pub(super) fn refused(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        open: Open,
        status: StatusCode,
    ) {
        let is_understood = open.error.as_ref().is_some_and(is_about_request);
        let said = match (&open.fault, &open.error, open.body.start()) {
            (Some(fault), ..) => fault.clone(),
            (_, Some((_, error)), _) => Quoted(&error.message).to_string(),
            (.., start) if !start.is_empty() => Quoted(&start).to_string(),
            _ => status.canonical_reason().unwrap_or_default().into(),
        };
        let (mut job, reply) = (open.job, open.error.map(|(_, error)| error));
        let is_unknown = match status.as_u16() {
            404 => true,
            // It may be the event that is gone.
            _ if job.last_event_id.is_some() => false,
            410 => true,
            // Dropping a session for every 400 would end the calls that run in it.
            400 => !is_understood && blames_session(&said),
            _ => false,
        };
        let in_session = self.session_id.is_some() || job.generation < self.generation;
        // Many servers have no route for GET at all.
        let is_lost = is_unknown && in_session && (job.kind != Kind::Listen || self.has_listened);
        let is_passing = match status.as_u16() {
            408 | 409 | 429 | 502..=504 => true,
            501 => false,
            // Calls wait for this one, and a server that chokes on it would do so again.
            _ => status.is_server_error() && job.kind != Kind::Initialized,
        };
        let error = CallError::Http { status: status.as_u16(), detail: said + &self.detour(&job) };
        job.failures += 1;
        let may_retry = is_passing && job.failures <= MAX_FAILURES;

        match job.kind {
            Kind::Request | Kind::Notice | Kind::Answer | Kind::Listen if is_lost => {
                self.session_lost(session, now, job, error)
            }
            _ if may_retry && job.is_owed => self.rest(now, job),
            // Credentials that once opened the stream may be renewed.
            Kind::Listen if self.has_listened && matches!(status.as_u16(), 401 | 403 | 407) => {
                self.rest(now, job)
            }
            // A server that cannot resume the stream may still give a new one.
            Kind::Listen if !is_passing => match job.last_event_id.take() {
                Some(_) => self.rest(now, job),
                None => self.release(session, now),
            },
            Kind::Initialize | Kind::Request if job.last_event_id.is_some() => {
                if may_retry {
                    self.rest(now, job)
                } else {
                    self.failed(session, now, job, not_resumed(error))
                }
            }
            Kind::Initialize
                if matches!(status.as_u16(), 400 | 404..=406 | 415 | 501)
                    && !is_understood
                    && matches!(self.mode, Mode::Streamable) =>
            {
                self.seek(now, error)
            }
            _ if is_in_the_way(status.as_u16()) => self.failed(session, now, job, error),
            // A question on a shared stream names no call, so only the server can end that call.
            Kind::Answer if !is_passing && self.asker(&job).is_none() => {
                let why = format!("the client's answer was refused with HTTP status {status}");
                if let Some(job) = job.into_error(&RpcError::internal(why)) {
                    self.submit(session, now, job);
                }
            }
            Kind::Probe if reply.is_none() => {
                self.failed(session, now, job, CallError::PeerMisbehaved(error.to_string()))
            }
            _ => self.failed(session, now, job, reply.map_or(error, CallError::Rpc)),
        }
    }

    /// The call whose question `answer` is for would wait for its timeout, so it is ended.
    pub(super) fn answer_lost(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        answer: &Job,
        error: impl Display,
    ) {
        if let Some(stream) = self.asker(answer).filter(|stream| session.awaits(*stream)) {
            self.drop_stream(stream);
            self.submit(session, now, Job::cancellation(answer.stream, stream));
            let why = format!("our answer to the server's question was not taken: {error}");
            session.fail_stream(now, stream, CallError::Transport(why));
        }
    }

    /// The request whose stream brought the question that `answer` is for.
    fn asker(&self, answer: &Job) -> Option<StreamId> {
        let jobs = self.open.values().map(|open| &open.job).chain(self.resting.values());
        let mut askers = jobs.filter(|job| {
            job.kind == Kind::Request && job.question.is_some() && job.question == answer.question
        });
        let first = askers.next()?;
        // A server that uses an id twice leaves open which call it is.
        askers.next().is_none().then_some(first.stream)
    }
}

/// Such a status says nothing of the server's era or transport, or of what it thinks of the request.
pub(super) fn is_in_the_way(status: u16) -> bool {
    matches!(status, 300..=399 | 401 | 403 | 407 | 429 | 502..=504)
}

/// Whether an error is the server's own word on the request, rather than a router's.
fn is_about_request((id, error): &(Option<RequestId>, RpcError)) -> bool {
    id.as_ref().and_then(RequestId::as_ours).is_some()
        || matches!(error.code, ErrorCode::UNSUPPORTED_REVISION | ErrorCode::HEADER_MISMATCH)
        || error.offered_revisions().is_some()
}

/// Servers that follow the SDKs' examples say it like this. Any other session may be a tool's own.
fn blames_session(text: &str) -> bool {
    const PHRASES: [&str; 5] = [
        "valid session",
        "missing session id",
        "mcp-session-id",
        "session not found",
        "unknown session",
    ];
    let text = text.to_ascii_lowercase();
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

pub(super) fn not_resumed(why: impl Display) -> CallError {
    CallError::Transport(format!("the stream broke and could not be resumed: {why}"))
}
