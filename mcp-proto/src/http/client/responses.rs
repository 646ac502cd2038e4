//! What each response means for its job.

use std::{fmt::Display, time::Duration};

use fluent_uri::UriRef;
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header::LOCATION};

use super::{
    ExchangeId, Mode, State, Timer, Transport,
    job::{Job, Kind},
};
use crate::{
    CallError, ClientSession, ErrorCode, Message, Now, RpcError, Session, StreamId,
    http::{
        EVENTS, SESSION_ID, has_content_type,
        sse::{Decoder, Event},
        text,
    },
    rpc::{Frame, Quoted, Shape},
};

const MAX_REDIRECTS: usize = 3;
const MAX_FAILURES: u32 = 3;
/// How long a stream may stay open after its reply. Dropping it at once would waste the connection.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Open {
    pub(super) job: Job,
    status: Option<StatusCode>,
    body: Vec<u8>,
    /// Present if the body is a stream of events.
    decoder: Option<Box<Decoder>>,
    answered: bool,
}

impl Open {
    pub(super) fn new(job: Job) -> Self {
        Self { job, status: None, body: Vec::new(), decoder: None, answered: false }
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
        if matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
            && self.redirect(now, id, headers).is_some()
        {
            return;
        }
        let Some(open) = self.open.get_mut(&id) else { return };
        open.status = Some(status);
        if !status.is_success() {
            return;
        }
        if has_content_type(headers, EVENTS) {
            open.decoder = Some(Box::new(Decoder::new(session.limits().message_size())));
            open.job.failures = 0;
        }
        match open.job.kind {
            // Some servers put a session's id on other responses too, where it means nothing.
            Kind::Initialize | Kind::Renew if open.job.last_event_id.is_none() => {
                self.session_id = headers.get(SESSION_ID).cloned();
                self.session_id.iter_mut().for_each(|id| id.set_sensitive(true));
            }
            Kind::Listen => {
                self.has_listened |= open.decoder.is_some();
                self.release(session, now);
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
            let Some(decoder) = &mut open.decoder else {
                if open.body.len() + data.len() <= session.limits().message_size() {
                    return open.body.extend_from_slice(data);
                }
                return self.overflow(session, now, id);
            };
            let Some(event) = decoder.next(&mut data) else { return };
            self.take_event(session, now, id, event);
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
        if let Some(open) = self.remove(id) {
            self.conclude(session, now, open, outcome.err());
        }
    }

    pub(super) fn conclude(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        open: Open,
        broke: Option<String>,
    ) {
        let Open { mut job, status, body, decoder, .. } = open;
        if let Some(status) = status.filter(|status| !status.is_success()) {
            return self.refused(session, now, job, status, &body);
        }
        let is_old = matches!(self.mode, Mode::Old(_));
        let wants_reply =
            matches!(job.kind, Kind::Probe | Kind::Initialize | Kind::Request | Kind::Renew);
        if wants_reply && !is_old && broke.is_none() && !body.trim_ascii().is_empty() {
            self.deliver(session, now, job.kind, job.stream, &body);
        }

        job.failures += u32::from(decoder.is_none());
        let can_resume = job.last_event_id.is_some() && job.failures <= MAX_FAILURES;
        let ended = || CallError::Transport("the response ended without a reply".into());
        match (job.kind, broke) {
            (Kind::Initialize | Kind::Request, None) if is_old => {}
            (Kind::Initialize | Kind::Request, _) if can_resume && session.awaits(job.stream) => {
                self.rest(now, job)
            }
            (Kind::Probe | Kind::Initialize, Some(why)) if status.is_none() => {
                session.fail_stream(now, job.stream, CallError::Unreachable(why))
            }
            (_, Some(_)) if status.is_none() && job.is_owed && job.failures <= MAX_FAILURES => {
                self.rest(now, job)
            }
            (Kind::Probe, None) => {
                session.fail_stream(now, job.stream, CallError::PeerMisbehaved(ended().to_string()))
            }
            // A server that answers a GET with anything but events has no stream to give.
            (Kind::Listen, None) if decoder.is_none() => self.release(session, now),
            (_, broke) => {
                self.failed(session, now, job, broke.map_or_else(ended, CallError::Transport))
            }
        }
    }

    /// Returns `None` if the redirect is not one to follow.
    fn redirect(&mut self, now: Now, id: ExchangeId, headers: &HeaderMap) -> Option<()> {
        let job =
            Some(&self.open.get(&id)?.job).filter(|job| job.redirects.len() < MAX_REDIRECTS)?;
        let url = within_origin(self.url_of(job), text(headers, &LOCATION)?)?;
        let mut job = self.abort(id)?.job;
        // Where the handshake is sent on to is the endpoint. A later redirect may be a passing one.
        match (job.kind, &mut self.mode) {
            (Kind::Initialize, Mode::Old(endpoint)) => endpoint.clone_from(&url),
            (Kind::Probe | Kind::Initialize | Kind::OldStream, _) => self.url.clone_from(&url),
            _ => {}
        }
        job.redirects.push(url);
        self.send(now, job);
        Some(())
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
            Kind::OldStream => self.old_stream_ended(session, now),
            Kind::Delete => self.session_id = None,
            Kind::Notice | Kind::Answer => {}
        }
    }

    fn refused(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        mut job: Job,
        status: StatusCode,
        body: &[u8],
    ) {
        // Whether it is the server's own word on the request, rather than a router's.
        let (reply, is_understood) = match Message::parse(body, session.limits()).frame {
            Frame::Response { id, result: Err(error) } => {
                let is_addressed = id.and_then(|id| id.as_i64()).is_some();
                let is_modern = matches!(
                    error.code,
                    ErrorCode::UNSUPPORTED_REVISION | ErrorCode::HEADER_MISMATCH
                );
                (Some(error), is_addressed || is_modern)
            }
            _ => (None, false),
        };
        let error = http_error(status, reply.as_ref(), body);
        let in_session = self.session_id.is_some() || job.generation < self.generation;
        // Many servers have no route for GET at all.
        let is_lost = status == StatusCode::NOT_FOUND
            && in_session
            && (job.kind != Kind::Listen || self.has_listened);
        let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429);
        job.failures += 1;

        match job.kind {
            Kind::Request | Kind::Notice | Kind::Answer | Kind::Listen if is_lost => {
                self.session_lost(session, now, job, error)
            }
            _ if is_passing && job.is_owed && job.failures <= MAX_FAILURES => self.rest(now, job),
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
                match is_passing && job.failures <= MAX_FAILURES {
                    true => self.rest(now, job),
                    false => self.failed(session, now, job, not_resumed(error)),
                }
            }
            Kind::Initialize
                if matches!(status.as_u16(), 400 | 404 | 405)
                    && !is_understood
                    && matches!(self.mode, Mode::Streamable) =>
            {
                self.mode = Mode::Seeking(error);
                self.send(now, Job::new(Kind::OldStream));
            }
            // These say nothing of the server's era, or of what it thinks of the request.
            _ if matches!(status.as_u16(), 401 | 403 | 407 | 429 | 502..=504) => {
                self.failed(session, now, job, error)
            }
            Kind::Probe if reply.is_none() => {
                self.failed(session, now, job, CallError::PeerMisbehaved(error.to_string()))
            }
            _ => self.failed(session, now, job, reply.map_or(error, CallError::Rpc)),
        }
    }

    fn take_event(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId, event: Event) {
        let Some(Open { job, answered, .. }) = self.open.get_mut(&id) else { return };
        job.retry = event.retry.unwrap_or(job.retry);
        // A modern stream cannot be resumed, whatever ids it has.
        if let Some(id) = event
            .id
            .filter(|_| job.kind != Kind::Probe && self.revision.is_none_or(|r| !r.is_modern()))
        {
            job.last_event_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }

        let (kind, stream, was_answered) = (job.kind, job.stream, *answered);
        match event.name.as_deref() {
            // The streams that calls share go on, and the session fails the call if it can tell which.
            _ if event.too_large && matches!(kind, Kind::Listen | Kind::OldStream) => {
                let message = Frame::too_large(&event.data, &[], session.limits()).into();
                session.handle_message(now, stream, message);
            }
            _ if event.too_large => return self.overflow(session, now, id),
            Some("endpoint") if kind == Kind::OldStream => {
                let endpoint =
                    within_origin(&self.url, String::from_utf8_lossy(&event.data).trim());
                self.endpoint_named(session, now, endpoint);
            }
            None | Some("" | "message") if !event.data.trim_ascii().is_empty() => {
                self.deliver(session, now, kind, stream, &event.data);
            }
            _ => {}
        }
        if matches!(kind, Kind::Probe | Kind::Initialize | Kind::Request)
            && !was_answered
            && !session.awaits(stream)
            && let Some(open) = self.open.get_mut(&id)
        {
            open.answered = true;
            self.timers.set(Timer::Deadline(id), now.after(LINGER));
        }
    }

    fn deliver(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        kind: Kind,
        stream: StreamId,
        bytes: &[u8],
    ) {
        let message = Message::parse(bytes, session.limits());
        match message.frame {
            Frame::Response { result, .. }
                if kind == Kind::Renew && self.state == State::Renewing =>
            {
                self.renewed(session, now, result);
            }
            // The exchange is the request's own, so what is wrong with its body is wrong with the reply.
            Frame::Invalid(invalid)
                if !matches!(invalid.shape, Shape::Request | Shape::Notification)
                    && session.awaits(stream) =>
            {
                session.fail_stream(
                    now,
                    stream,
                    CallError::malformed("the response", invalid.error.message),
                );
            }
            _ => session.handle_message(now, stream, message),
        }
    }

    fn overflow(&mut self, session: &mut ClientSession, now: Now, id: ExchangeId) {
        if let Some(open) = self.abort(id) {
            self.failed(session, now, open.job, CallError::Limit("max_message_size"));
        }
    }
}

pub(super) fn not_resumed(why: impl Display) -> CallError {
    CallError::Transport(format!("the stream broke and could not be resumed: {why}"))
}

fn http_error(status: StatusCode, reply: Option<&RpcError>, body: &[u8]) -> CallError {
    let body = String::from_utf8_lossy(&body[..body.len().min(1024)]);
    let detail = match reply.map_or(body.trim(), |error| &error.message) {
        "" => status.canonical_reason().unwrap_or_default().to_owned(),
        said => Quoted(said).to_string(),
    };
    CallError::Http { status: status.as_u16(), detail }
}

/// Resolves a server's reference to another URL. Our headers may hold credentials, so one that leads
/// to another origin is refused.
fn within_origin(base: &Uri, reference: &str) -> Option<Uri> {
    let absolute = fluent_uri::Uri::parse(base.to_string()).ok()?;
    let resolved = UriRef::parse(reference).ok()?.resolve_against(&absolute).ok()?;
    let url = resolved.as_str().parse::<Uri>().ok()?;
    let origin = |url: &Uri| {
        let default = if url.scheme_str() == Some("https") { 443 } else { 80 };
        (
            url.scheme().cloned(),
            url.host().map(str::to_ascii_lowercase),
            url.port_u16().unwrap_or(default),
        )
    };
    (origin(&url) == origin(base)).then_some(url)
}
