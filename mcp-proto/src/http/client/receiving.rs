//! Reads responses, and passes their messages to the session.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode, header::LOCATION};

use super::{
    Cx, ExchangeId, Transport,
    body::{Accepted, Piece, Reader, is_message},
    endpoint::Mode,
    job::Kind,
    refused::Refused,
    traffic::{Attempt, Stage},
};
use crate::{
    CallError, ClientSession, Message, Method, Notify, Now, Session,
    http::{EVENTS, SESSION_ID, has_content_type, sse::Event},
    message::{Frame, Shape},
    revision::Feature,
    types::{Cancelled, Ping},
};

/// How long a body may stay open that is no longer needed. Dropping it at once would waste the
/// connection.
const LINGER: Duration = Duration::from_secs(1);
/// How long to wait for the end of a body that will only explain a failure.
const EXPLANATION_WAIT: Duration = Duration::from_secs(2);
/// How long the stream of HTTP+SSE may take over its first event.
const ENDPOINT_WAIT: Duration = Duration::from_secs(6);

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
        let not_followed = location.and_then(|to| self.redirect(now, id, status, to).err());
        let Some(Attempt { job, stage, .. }) = self.traffic.get_mut(id) else { return };
        let is_stream = has_content_type(headers, EVENTS);
        let body = Reader::new(session.limits().message_size(), is_stream);
        let (kind, is_resumed, moved) = (job.kind, job.is_resumed(), job.redirects.last().cloned());
        *stage = if status.is_success() {
            Stage::Accepted(Accepted { status, body, unreadable: None })
        } else {
            Stage::Refused(Refused { status, body, reply: None, not_followed })
        };
        let endpoint = &mut self.traffic.endpoint;
        if kind == Kind::Delete {
            endpoint.session_id = None;
        }
        if !status.is_success() {
            return self.traffic.end_within(now, id, EXPLANATION_WAIT);
        }

        // A page at the end of a redirect is more likely one to sign in on.
        if let Some(url) = moved.filter(|_| !has_content_type(headers, "text/html")) {
            endpoint.relocate(kind, url);
        }
        let cx = &mut Cx { session, now };
        match kind {
            // Some servers put a session's id on other responses too, where it means nothing.
            Kind::Initialize | Kind::Renew if !is_resumed => {
                endpoint.session_id = headers.get(SESSION_ID).filter(|id| !id.is_empty()).cloned();
                if let Some(id) = &mut endpoint.session_id {
                    id.set_sensitive(true);
                }
            }
            Kind::Initialized => self.lifecycle.listen(&mut self.traffic, cx),
            Kind::Listen => {
                self.lifecycle.has_listened |= is_stream;
                return self.lifecycle.open(&mut self.traffic, cx);
            }
            Kind::SseStream => return self.traffic.end_within(now, id, ENDPOINT_WAIT),
            _ => {}
        }
        if !self.traffic.endpoint.replies_in_response(kind) {
            self.traffic.end_within(now, id, LINGER);
        } else if status == StatusCode::ACCEPTED && !is_stream {
            self.traffic.end_within(now, id, EXPLANATION_WAIT);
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
        let cx = &mut Cx { session, now };
        while let Some((body, is_refused)) = self.body(id) {
            match body.next(&mut data) {
                Some(Piece::Json(json)) => self.take_json(cx, id, &json),
                Some(Piece::Event(event)) if is_refused => self.take_json(cx, id, &event.data),
                Some(Piece::Event(event)) => self.take_event(cx, id, event),
                Some(Piece::TooLarge) => return self.overflow(cx, id),
                None if body.is_text() => {
                    return self.traffic.end_within(now, id, EXPLANATION_WAIT);
                }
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
        let cx = &mut Cx { session, now };
        // An unfinished event is sent again if its stream is resumed, so only a reply is taken.
        if let Some((body, _)) = self.body(id).filter(|_| outcome.is_ok())
            && let Some(rest) = body.rest()
            && (!body.is_stream()
                || matches!(
                    Message::parse(&rest, cx.session.limits()).frame,
                    Frame::Response { .. }
                ))
        {
            self.take_json(cx, id, &rest);
        }
        if let Some(attempt) = self.traffic.remove(id) {
            self.conclude(cx, attempt, outcome.err());
        }
    }

    /// An exchange is over since its connection was refused. Unlike [`Self::handle_end`] this says
    /// that the server got none of the request, which may make it safe to send again.
    pub fn handle_unconnected(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        why: String,
    ) {
        if let Some(attempt) = self.traffic.remove(id) {
            let attempt = Attempt { stage: Stage::Unconnected, ..attempt };
            self.conclude(&mut Cx { session, now }, attempt, Some(why));
        }
    }

    /// Sends the same request to `location`, or says why not.
    fn redirect(
        &mut self,
        now: Now,
        id: ExchangeId,
        status: StatusCode,
        location: &HeaderValue,
    ) -> Result<(), String> {
        let attempt = self.traffic.get(id).filter(|it| !self.traffic.is_stale_answer(&it.job));
        let Some(attempt) = attempt else { return Ok(()) };
        let url = self.traffic.endpoint.redirect(&attempt.job, status, location)?;
        if let Some(Attempt { mut job, .. }) = self.traffic.abort(id) {
            job.redirects.push(url);
            self.traffic.send(now, job);
        }
        Ok(())
    }

    /// The body of an exchange's response, and whether that is a refusal.
    fn body(&mut self, id: ExchangeId) -> Option<(&mut Reader, bool)> {
        match &mut self.traffic.get_mut(id)?.stage {
            Stage::Accepted(response) => Some((&mut response.body, false)),
            Stage::Refused(response) => Some((&mut response.body, true)),
            Stage::Pausing | Stage::Sent | Stage::Unconnected => None,
        }
    }

    fn take_json(&mut self, cx: &mut Cx<'_>, id: ExchangeId, json: &[u8]) {
        let Some(Attempt { job, stage, .. }) = self.traffic.get_mut(id) else { return };
        let (kind, message) = (job.kind, Message::parse(json, cx.session.limits()));
        let is_error = matches!(message.frame, Frame::Response { result: Err(_), .. });
        if let Stage::Refused(response) = stage {
            if let Frame::Response { id, result: Err(error) } = message.frame {
                response.reply = Some((id, error));
            }
        } else if self.traffic.endpoint.replies_in_response(kind)
            || (kind.wants_reply() && is_error)
        {
            self.deliver(cx, id, message);
        } else {
            // On HTTP+SSE a result here is only a receipt, and the real one comes on the stream.
            self.traffic.end_within(cx.now, id, LINGER);
        }
    }

    fn take_event(&mut self, cx: &mut Cx<'_>, id: ExchangeId, event: Event) {
        let can_resume = !self.traffic.endpoint.lacks(Feature::Resumption);
        let Some(Attempt { job, .. }) = self.traffic.get_mut(id) else { return };
        job.retry = event.retry.unwrap_or(job.retry);
        if let Some(id) = event.id.as_ref().filter(|_| can_resume && job.kind != Kind::Probe) {
            job.last_event_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        self.lifecycle.has_listened |= job.kind == Kind::Listen;

        if event.too_large && matches!(job.kind, Kind::Listen | Kind::SseStream) {
            // Calls share this stream, so it goes on. The session fails the call, if it can tell which.
            let message = Frame::too_large(&event.data, &[], cx.session.limits()).into();
            cx.session.handle_message(cx.now, job.stream, message);
        } else if event.too_large {
            self.overflow(cx, id);
        } else if event.name.as_deref() == Some("endpoint") {
            self.take_endpoint(cx, id, &event.data);
        } else if !event.data.trim_ascii().is_empty() {
            let message = Message::parse(&event.data, cx.session.limits());
            // Some servers name the event that has their reply, as in `event: error`.
            if is_message(&event) || message.frame.answers() == job.request_id().as_ours() {
                self.deliver(cx, id, message);
            }
        }
    }

    /// The first event of HTTP+SSE says where messages go.
    fn take_endpoint(&mut self, cx: &mut Cx<'_>, id: ExchangeId, reference: &[u8]) {
        let Some(Attempt { job, .. }) = self.traffic.get(id) else { return };
        // Some servers open such a stream whatever the verb, and never read the message.
        let unread = || CallError::PeerMisbehaved("it answers a POST as if it were a GET".into());
        match (job.kind, &self.traffic.endpoint.mode, self.lifecycle.initialize.clone()) {
            (Kind::Probe, ..) => {
                cx.fail(job.stream, unread());
                self.traffic.abort(id);
            }
            (Kind::Initialize, Mode::Streamable, _) => {
                self.traffic.abort(id);
                self.try_sse(cx, unread());
            }
            (Kind::SseStream, Mode::TryingSse(_), Some(initialize)) => {
                match self.traffic.endpoint.resolve(job, reference) {
                    Ok(url) => {
                        self.traffic.endpoint.mode = Mode::Sse(url);
                        self.lifecycle.submit(&mut self.traffic, cx, initialize);
                    }
                    Err(place) => {
                        let why = format!("its endpoint for messages is {place}");
                        cx.fail(initialize.stream, CallError::PeerMisbehaved(why));
                    }
                }
            }
            _ => {}
        }
    }

    fn deliver(&mut self, cx: &mut Cx<'_>, id: ExchangeId, mut message: Message) {
        let generation = self.traffic.endpoint.generation;
        if self.traffic.get(id).is_some_and(|attempt| attempt.job.generation < generation) {
            // Our answer would go to the next session, where that id names another question.
            if has_request(&message.frame) {
                let Some(Attempt { job, .. }) = self.traffic.abort(id) else { return };
                let why = "the session has ended, so the server's question cannot be answered";
                return self.give_up(cx, job, CallError::Transport(why.into()));
            }
            if message.method() == Some(Cancelled::NAME) {
                return;
            }
        }
        let Some(Attempt { job, stage: Stage::Accepted(response), .. }) = self.traffic.get_mut(id)
        else {
            return;
        };
        let (kind, stream, is_stream) = (job.kind, job.stream, response.body.is_stream());
        let (mut is_last, mut malformed) = (!is_stream, None);
        match &mut message.frame {
            // The exchange is the request's own, so a reply that names no request is to that one.
            Frame::Response { id: unnamed @ None, .. } if kind.wants_reply() => {
                *unnamed = Some(job.request_id());
            }
            Frame::Request { id, method, .. } if method != Ping::NAME => {
                job.set_question(id);
                is_last = false;
            }
            Frame::Request { .. } | Frame::Notification { .. } => is_last = false,
            Frame::Invalid(invalid) => match invalid.shape {
                Shape::Request | Shape::Notification => {}
                // A heartbeat such as `data: ping` may yet be followed by the reply.
                Shape::Unclear if invalid.id != Some(job.request_id()) => {
                    response.unreadable = is_stream.then(|| invalid.error.message.clone());
                }
                _ => malformed = Some(CallError::malformed("the response", &invalid.error.message)),
            },
            _ => {}
        }
        match message.frame {
            Frame::Response { result, .. }
                if kind == Kind::Renew && self.lifecycle.is_renewing() =>
            {
                self.lifecycle.renewed(&mut self.traffic, cx, result)
            }
            _ => cx.session.handle_message(cx.now, stream, message),
        }

        let is_awaited =
            (kind == Kind::Renew && self.lifecycle.is_renewing()) || cx.session.awaits(stream);
        if let Some((error, attempt)) = malformed.zip(self.traffic.get(id)).filter(|_| is_awaited) {
            self.give_up(cx, attempt.job.clone(), error);
            self.traffic.end_within(cx.now, id, LINGER);
        } else if kind.wants_reply() && !is_awaited {
            self.traffic.end_within(cx.now, id, LINGER);
        } else if is_last {
            self.traffic.end_within(cx.now, id, EXPLANATION_WAIT);
        }
    }
}

fn has_request(frame: &Frame) -> bool {
    let is_request = |frame: &Frame| matches!(frame, Frame::Request { .. });
    if let Frame::Batch(frames) = frame { frames.iter().any(is_request) } else { is_request(frame) }
}
