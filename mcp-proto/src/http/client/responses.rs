//! What each response means for its job.

use std::{mem, time::Duration};

use http::{HeaderMap, HeaderValue, StatusCode, header::LOCATION};

use super::{
    ExchangeId, MAX_FAILURES, Mode, State, Timer, Transport,
    body::{Piece, Reader, is_message},
    job::{Job, Kind},
};
use crate::{
    CallError, ClientSession, Message, Method, Now, RequestId, RpcError, Session,
    http::{EVENTS, SESSION_ID, has_content_type, sse::Event},
    message::{Frame, Shape},
    types::Ping,
};

/// How long a body may stay open that is no longer needed. Dropping it at once would waste the
/// connection.
const LINGER: Duration = Duration::from_secs(1);
/// How long to wait for the end of a body that will only explain a failure.
const EXPLANATION_WAIT: Duration = Duration::from_secs(2);
/// How long the stream of HTTP+SSE may take over its first event.
const ENDPOINT_WAIT: Duration = Duration::from_secs(6);

#[derive(Debug)]
pub(super) struct Open {
    pub(super) job: Job,
    pub(super) status: Option<StatusCode>,
    pub(super) body: Reader,
    /// The JSON-RPC error in the body of a refusal.
    pub(super) error: Option<(Option<RequestId>, RpcError)>,
    /// What was wrong with the response, in case no reply comes.
    pub(super) fault: Option<String>,
    /// Its deadline counts as the end of its body.
    pub(super) is_ending: bool,
}

impl Open {
    pub(super) fn new(job: Job) -> Self {
        let body = Reader::new(0, false);
        Self { job, status: None, body, error: None, fault: None, is_ending: false }
    }

    fn is_refused(&self) -> bool {
        self.status.is_some_and(|status| !status.is_success())
    }
}

impl Transport {
    /// A response has begun.
    pub fn handle_head(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        status: StatusCode,
        headers: &HeaderMap,
    ) {
        self.has_responded = true;
        let location = headers.get(LOCATION).filter(|_| status.is_redirection());
        let fault = location.and_then(|to| self.redirect(now, id, status, to).err());
        let Some(open) = self.open.get_mut(&id) else { return };
        let is_stream = has_content_type(headers, EVENTS);
        open.body = Reader::new(session.limits().message_size(), is_stream);
        (open.status, open.fault) = (Some(status), fault);
        let (kind, is_resumed) = (open.job.kind, open.job.last_event_id.is_some());
        if kind == Kind::Delete {
            self.session_id = None;
        }
        if !status.is_success() {
            return self.end_within(now, id, EXPLANATION_WAIT);
        }

        // A page at the end of a redirect is more likely one to sign in on.
        let moved = open.job.redirects.last().filter(|_| !has_content_type(headers, "text/html"));
        if let Some(url) = moved.cloned() {
            self.move_endpoint(kind, url);
        }
        match kind {
            // Some servers put a session's id on other responses too, where it means nothing.
            Kind::Initialize | Kind::Renew if !is_resumed => {
                self.session_id = headers.get(SESSION_ID).filter(|id| !id.is_empty()).cloned();
                self.session_id.iter_mut().for_each(|id| id.set_sensitive(true));
            }
            Kind::Initialized => self.listen(session, now),
            Kind::Listen => {
                self.has_listened |= is_stream;
                self.release(session, now);
            }
            _ => {}
        }
        match kind {
            Kind::Listen => {}
            Kind::OldStream => self.end_within(now, id, ENDPOINT_WAIT),
            // The status shows that the message has arrived, and no more is owed here.
            _ if !self.carries_reply(kind) => self.end_within(now, id, LINGER),
            _ if status == StatusCode::ACCEPTED && !is_stream => {
                self.end_within(now, id, EXPLANATION_WAIT)
            }
            _ => {}
        }
    }

    /// Some of a response's body has come.
    pub fn handle_data(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        mut data: &[u8],
    ) {
        while let Some(open) = self.open.get_mut(&id) {
            match open.body.next(&mut data) {
                Some(Piece::Json(json)) => self.take_json(session, now, id, &json),
                Some(Piece::Event(event)) if open.is_refused() => {
                    self.take_json(session, now, id, &event.data)
                }
                Some(Piece::Event(event)) => self.take_event(session, now, id, event),
                Some(Piece::TooLarge) => return self.overflow(session, now, id),
                None if open.body.is_text() => return self.end_within(now, id, EXPLANATION_WAIT),
                None => return,
            }
        }
    }

    /// An exchange is over: at the end of its body, or with why it failed at any point.
    pub fn handle_end(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        outcome: Result<(), String>,
    ) {
        if outcome.is_ok() {
            self.take_rest(session, now, id);
        }
        if let Some(open) = self.remove(id) {
            self.conclude(session, now, open, outcome.err());
        }
    }

    pub(super) fn deadline_passed(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
    ) {
        let is_kept = |open: &Open| open.job.kind == Kind::OldStream && self.is_old();
        if !self.open.get(&id).is_some_and(is_kept)
            && let Some(open) = self.abort(id)
        {
            let broke = (!open.is_ending).then(|| "the server did not respond in time".into());
            self.conclude(session, now, open, broke);
        }
    }

    fn conclude(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        mut open: Open,
        broke: Option<String>,
    ) {
        if let Some(status) = open.status.filter(|status| !status.is_success()) {
            return self.refused(session, now, open, status);
        }
        let (status, is_stream) = (open.status, open.body.is_stream());
        open.job.failures = if is_stream { 0 } else { open.job.failures + 1 };
        let may_retry = open.job.failures <= MAX_FAILURES;
        let (stream, can_resume) = (open.job.stream, open.job.last_event_id.is_some() && may_retry);

        match (open.job.kind, broke) {
            (Kind::Initialized | Kind::Notice | Kind::Answer, _) if status.is_some() => {}
            (Kind::Initialize | Kind::Request, _) if status.is_some() && self.is_old() => {}
            (Kind::Probe | Kind::Initialize | Kind::Request, _) if !session.awaits(stream) => {}
            (Kind::Initialize | Kind::Request, _) if can_resume => self.rest(now, open.job),
            // The server may have closed the connection on which it refused the probe.
            (Kind::Initialize, Some(_))
                if status.is_none() && self.has_responded && open.job.failures == 1 =>
            {
                self.rest(now, open.job)
            }
            (Kind::Probe | Kind::Initialize, Some(why)) if status.is_none() => {
                session.fail_stream(now, stream, CallError::Unreachable(why))
            }
            (_, Some(_)) if open.job.is_owed && may_retry => self.rest(now, open.job),
            (Kind::Request, None) if status == Some(StatusCode::ACCEPTED) => {
                self.deferred.retain(|stream| session.awaits(*stream));
                self.deferred.push(stream);
            }
            (Kind::Probe, None) => {
                let error = CallError::PeerMisbehaved(self.why_no_reply(&open).to_string());
                session.fail_stream(now, stream, error)
            }
            // A server that answers a GET with anything but events has no stream to give.
            (Kind::Listen, None) if !is_stream => self.release(session, now),
            (_, broke) => {
                let error = broke.map_or_else(|| self.why_no_reply(&open), CallError::Transport);
                self.failed(session, now, open.job, error)
            }
        }
    }

    fn why_no_reply(&self, open: &Open) -> CallError {
        let (start, detour) = (open.body.start(), self.detour(&open.job));
        let misbehaved = |what: &str| CallError::PeerMisbehaved(format!("{what}{detour}"));
        match &open.fault {
            Some(fault) => {
                CallError::Transport(format!("the stream ended without a reply: {fault}"))
            }
            None if start.starts_with('<') => misbehaved(
                "the response is a web page; check the URL, and whether a proxy wants a sign-in",
            ),
            // It is not quoted, since only a refusal has had our token taken out of it.
            None if !open.body.is_stream() && !start.is_empty() => {
                misbehaved("the response is not the reply; the wire's log has it")
            }
            None => {
                let status = open.status.unwrap_or_default();
                CallError::Transport(format!(
                    "the response, {status}, ended without a reply{detour}"
                ))
            }
        }
    }

    /// The job got no further. That may not matter, if it had done all that it was for.
    pub(super) fn failed(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        job: Job,
        error: CallError,
    ) {
        match job.kind {
            Kind::Probe | Kind::Initialize | Kind::Request => {
                session.fail_stream(now, job.stream, error)
            }
            Kind::Initialized => self.listen(session, now),
            Kind::Renew => self.renewal_failed(session, now, &error),
            Kind::Listen => {
                self.release(session, now);
                self.rest(now, job);
            }
            Kind::OldStream => self.old_stream_ended(session, now, error),
            Kind::Delete => self.session_id = None,
            Kind::Answer => self.answer_lost(session, now, &job, error),
            Kind::Notice => {}
        }
    }

    fn take_json(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId, json: &[u8]) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let (kind, message) = (open.job.kind, Message::parse(json, session.limits()));
        let is_error = matches!(message.frame, Frame::Response { result: Err(_), .. });
        if open.is_refused() {
            if let Frame::Response { id, result: Err(error) } = message.frame {
                open.error = Some((id, error));
            }
        } else if self.carries_reply(kind) || (kind.wants_reply() && is_error) {
            // On HTTP+SSE a result here is only a receipt, and the real one comes on the stream.
            self.deliver(session, now, id, message);
        } else {
            self.end_within(now, id, LINGER);
        }
    }

    /// An unfinished event is sent again if its stream is resumed, so only a reply is taken from it.
    fn take_rest(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let Some(rest) = open.body.rest() else { return };
        if !open.body.is_stream()
            || matches!(Message::parse(&rest, session.limits()).frame, Frame::Response { .. })
        {
            self.take_json(session, now, id, &rest);
        }
    }

    fn take_event(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId, event: Event) {
        let Some(Open { job, .. }) = self.open.get_mut(&id) else { return };
        job.retry = event.retry.unwrap_or(job.retry);
        // A modern stream cannot be resumed, whatever ids it has.
        let can_resume = job.kind != Kind::Probe && self.revision.is_none_or(|r| !r.is_modern());
        if let Some(id) = event.id.as_ref().filter(|_| can_resume) {
            job.last_event_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        self.has_listened |= job.kind == Kind::Listen;

        match job.kind {
            // The streams that calls share go on, and the session fails the call if it can tell which.
            Kind::Listen | Kind::OldStream if event.too_large => {
                let message = Frame::too_large(&event.data, &[], session.limits()).into();
                session.handle_message(now, job.stream, message);
            }
            _ if event.too_large => self.overflow(session, now, id),
            _ if event.name.as_deref() == Some("endpoint") => {
                self.endpoint_named(session, now, id, &event.data)
            }
            _ if !event.data.trim_ascii().is_empty() => {
                let (message, own_id) =
                    (Message::parse(&event.data, session.limits()), job.request_id());
                // Some servers name the event that has their reply, as in `event: error`.
                if is_message(&event) || message.frame.answers() == own_id.as_ours() {
                    self.deliver(session, now, id, message);
                }
            }
            _ => {}
        }
    }

    fn deliver(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        mut message: Message,
    ) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let (kind, stream, own_id) = (open.job.kind, open.job.stream, open.job.request_id());
        let is_stream = open.body.is_stream();
        let (mut is_last, mut malformed) = (!is_stream, None);
        match &mut message.frame {
            // The exchange is the request's own, so a reply that names no request is to that one.
            Frame::Response { id: unnamed @ None, .. } if kind.wants_reply() => {
                *unnamed = Some(own_id);
            }
            Frame::Request { id, method, .. } if method != Ping::NAME => {
                open.job.set_question(id);
                is_last = false;
            }
            Frame::Request { .. } | Frame::Notification { .. } => is_last = false,
            Frame::Invalid(invalid) => match invalid.shape {
                Shape::Request | Shape::Notification => {}
                // A heartbeat such as `data: ping` may yet be followed by the reply.
                Shape::Unclear if invalid.id != Some(own_id) => {
                    open.fault = is_stream.then(|| invalid.error.message.clone());
                }
                _ => malformed = Some(CallError::malformed("the response", &invalid.error.message)),
            },
            _ => {}
        }
        match message.frame {
            Frame::Response { result, .. } if self.is_renewing(kind) => {
                self.renewed(session, now, result)
            }
            _ => session.handle_message(now, stream, message),
        }

        let is_awaited = self.is_renewing(kind) || session.awaits(stream);
        if let Some((error, open)) = malformed.zip(self.open.get(&id)).filter(|_| is_awaited) {
            self.failed(session, now, open.job.clone(), error);
            self.end_within(now, id, LINGER);
        } else if kind.wants_reply() && !is_awaited {
            self.end_within(now, id, LINGER);
        } else if is_last {
            self.end_within(now, id, EXPLANATION_WAIT);
        }
    }

    fn is_renewing(&self, kind: Kind) -> bool {
        kind == Kind::Renew && self.state == State::Renewing
    }

    /// Whether the reply to such a job comes in its own response.
    fn carries_reply(&self, kind: Kind) -> bool {
        kind.wants_reply() && !self.is_old()
    }

    fn is_old(&self) -> bool {
        matches!(self.mode, Mode::Old(_))
    }

    /// Some servers never end a body.
    fn end_within(&mut self, now: Now, id: ExchangeId, wait: Duration) {
        if self.open.get_mut(&id).is_some_and(|open| !mem::replace(&mut open.is_ending, true)) {
            self.timers.set(Timer::Deadline(id), now.after(wait));
        }
    }

    fn overflow(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId) {
        let Some(open) = self.abort(id) else { return };
        if self.carries_reply(open.job.kind) && !open.is_refused() {
            self.failed(session, now, open.job, CallError::Limit("max_message_size"));
        } else {
            self.conclude(session, now, open, None);
        }
    }
}
