//! Turns one session's streams into HTTP responses.

use std::{mem, time::Duration};

use http::{HeaderName, HeaderValue, Response, StatusCode, header::CACHE_CONTROL, request::Parts};

use super::{
    Refusal,
    accept::Accept,
    history::{EventId, History},
};
use crate::{
    Call, ErrorCode, Message, Method, Now, ServerSession, Session, StreamId,
    collections::{IdMap, Shrink, Timers, earliest},
    http::{EVENTS, JSON, parse_ours, response, sse::Event},
    message::Frame,
    revision::Feature,
    types::Listen,
};

/// How many streams that were sent in full can still be resumed, in case their end was lost.
const MAX_DELIVERED: usize = 256;

/// How a legacy session's streams behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamOptions {
    /// How long a stream can be resumed after its connection is lost: 2 minutes.
    pub resume_window: Duration,
    /// How many bytes of sent events a session keeps for that: 1 MiB.
    pub max_resume_bytes: usize,
    /// How long clients are told to wait before they reconnect: 1 second.
    pub retry: Duration,
    /// Whether questions go on the GET stream while it is open, for clients that read a POST's
    /// stream only once it has ended. By default they go on their call's own stream.
    pub questions_on_get: bool,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            resume_window: Duration::from_secs(120),
            max_resume_bytes: 1 << 20,
            retry: Duration::from_secs(1),
            questions_on_get: false,
        }
    }
}

/// The HTTP exchanges of one [`ServerSession`].
///
/// For each [`Exchange`], poll for its head, then for its body if it has a stream, and
/// [release](Self::release) it when it has ended or its connection is lost. Use [`Self::poll_ready`]
/// in place of the session's own, to learn when to poll again.
#[derive(Debug)]
pub struct Exchanges {
    options: StreamOptions,
    streams: IdMap<StreamId, Stream>,
    last_exchange: u64,
    /// The GET stream's count of events, which goes on even if the stream is forgotten in between.
    main_events: u64,
    history: History,
    /// When to give up on streams without a connection: the unfinished, and the finished.
    detached: [Timers<StreamId>; 2],
    woken: Vec<StreamId>,
}

/// One HTTP response in the making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    stream: StreamId,
    serial: u64,
}

impl Exchange {
    /// What [`Exchanges::poll_ready`] names it by.
    pub fn stream(self) -> StreamId {
        self.stream
    }
}

/// How a response begins.
#[derive(Debug)]
pub enum Head {
    /// This is all of it.
    Whole(Response<Vec<u8>>),
    /// Its body comes from [`Exchanges::poll_body`].
    Stream(Response<()>),
}

#[derive(Debug, Default)]
struct Stream {
    /// The exchange that now carries it.
    reader: Option<u64>,
    /// Messages taken from the session, a line each.
    lines: Vec<u8>,
    /// Events to send before those.
    encoded: Vec<u8>,
    events: u64,
    has_request: bool,
    is_modern: bool,
    accept: Accept,
    /// It has begun as events, so it can no longer be a plain response.
    streaming: bool,
    finished: bool,
    error: Option<ErrorCode>,
    hang_up: bool,
}

impl Exchanges {
    /// How long to wait for a response's first message before starting a stream anyway.
    pub const PATIENCE: Duration = Duration::from_secs(1);

    /// For a new session.
    pub fn new(options: StreamOptions) -> Self {
        Self {
            options,
            streams: IdMap::default(),
            last_exchange: 0,
            main_events: 0,
            history: History::default(),
            detached: Default::default(),
            woken: Vec::new(),
        }
    }

    /// Hands the session a POST's message. If the request's [`Parts`] are
    /// [attached](Message::attach), the response keeps to its `Accept`.
    pub fn post(
        &mut self,
        session: &mut ServerSession,
        now: Now,
        message: Message,
    ) -> Result<Exchange, Refusal> {
        if session.has_ended() {
            return Err(Refusal::unknown_session());
        }
        let head = message.origin.attachment.as_deref().and_then(|it| it.downcast_ref::<Parts>());
        let accept = head.map(|head| Accept::of(&head.headers)).unwrap_or_default();
        if accept == Accept::Json && message.method() == Some(Listen::NAME) {
            return Err(Refusal::not_acceptable(EVENTS));
        }
        let has_request = matches!(message.frame, Frame::Request { .. });
        let exchange = self.attach(StreamId(self.last_exchange + 1));
        session.handle_message(now, exchange.stream, message);
        let stream = self.streams.entry(exchange.stream).or_default();
        (stream.has_request, stream.is_modern) = (has_request, !session.is_initialized());
        stream.accept = accept;
        Ok(exchange)
    }

    /// Opens the GET stream in place of any other, or resumes the stream that an event came from.
    pub fn get(
        &mut self,
        session: &mut ServerSession,
        last_event_id: Option<&str>,
    ) -> Result<Exchange, Refusal> {
        if session.has_ended() {
            return Err(Refusal::unknown_session());
        }
        let last = last_event_id.and_then(EventId::parse);
        let id = last.map_or(StreamId::MAIN, |last| last.stream);
        let missed = last.and_then(|last| self.history.after(last, self.streams.get(&id)?.events));
        // The GET stream carries no replies, so it is of use even with a gap.
        if missed.is_none() && id != StreamId::MAIN {
            let why = "the events after this `Last-Event-ID` are no longer kept; the request may have been run";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, why));
        }

        let exchange = self.attach(id);
        self.woken.push(id);
        let stream = self.streams.entry(id).or_default();
        stream.hang_up = false;
        stream.streaming = missed.is_some();
        stream.encoded = missed.unwrap_or_default();
        if id == StreamId::MAIN {
            stream.events = stream.events.max(self.main_events);
            session.ask_on_main(self.options.questions_on_get);
        }
        Ok(exchange)
    }

    /// The head waits for the first message, since the status depends on it. Pass `impatient` once
    /// [`Self::PATIENCE`] has passed.
    pub fn poll_head(
        &mut self,
        session: &mut ServerSession,
        now: Now,
        exchange: Exchange,
        impatient: bool,
    ) -> Option<Head> {
        let empty = |status| Some(Head::Whole(response(status, None, Vec::new())));
        let Some(stream) = self.pull(session, exchange) else {
            return empty(StatusCode::NO_CONTENT);
        };
        if stream.accept == Accept::Json && !stream.keep_only_reply() {
            let refusal =
                Refusal::not_acceptable("text/event-stream, since this call asks a question");
            return Some(Head::Whole(refusal.into_response()));
        }
        let status = status_of(stream.error, stream.is_modern);
        let may_be_json =
            !stream.hang_up && (stream.accept != Accept::Events || status != StatusCode::OK);
        let first_end = memchr::memchr(b'\n', &stream.lines);
        match (stream.streaming, stream.finished, first_end) {
            // This is how an event source is told not to come back.
            (true, true, None) if stream.encoded.is_empty() => {
                return empty(StatusCode::NO_CONTENT);
            }
            (true, ..) => {}
            (_, true, None) if !stream.has_request => return empty(StatusCode::ACCEPTED),
            (_, true, Some(end)) if end + 1 == stream.lines.len() && may_be_json => {
                stream.lines.pop();
                return Some(Head::Whole(response(
                    status,
                    Some(JSON),
                    mem::take(&mut stream.lines),
                )));
            }
            (_, false, None) if stream.accept == Accept::Json => return None,
            (_, false, None)
                if !impatient && !stream.hang_up && exchange.stream != StreamId::MAIN =>
            {
                return None;
            }
            _ => {
                stream.streaming = true;
                // Older clients take an event without data for a broken message.
                if session.legacy_has(Feature::PrimingEvents) {
                    let priming = Event { retry: Some(self.options.retry), ..Event::default() };
                    self.emit(now, exchange.stream, priming);
                }
            }
        }

        let mut head = response(StatusCode::OK, Some(EVENTS), ());
        head.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // Keeps nginx from holding events back.
        head.headers_mut()
            .insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
        Some(Head::Stream(head))
    }

    /// Appends what there is of a response's body. Returns whether that is the end of it.
    pub fn poll_body(
        &mut self,
        session: &mut ServerSession,
        now: Now,
        exchange: Exchange,
        out: &mut Vec<u8>,
    ) -> bool {
        let Some(stream) = self.pull(session, exchange) else { return true };
        let ended = stream.finished || stream.hang_up;
        let lines = if stream.hang_up { Vec::new() } else { mem::take(&mut stream.lines) };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &lines) {
            let message = Event {
                name: Some("message".into()),
                data: lines[start..end].to_vec(),
                ..Event::default()
            };
            self.emit(now, exchange.stream, message);
            start = end + 1;
        }
        out.append(&mut self.streams.entry(exchange.stream).or_default().encoded);
        ended
    }

    /// A response has ended, or its connection is lost. That cancels a modern call. A legacy one goes
    /// on, and its stream can be resumed for a while.
    pub fn release(&mut self, session: &mut ServerSession, now: Now, exchange: Exchange) {
        let id = exchange.stream;
        let Some(stream) = self.streams.get_mut(&id).filter(|s| s.reader == Some(exchange.serial))
        else {
            return;
        };
        stream.reader = None;
        self.woken.push(id);
        if id == StreamId::MAIN {
            self.main_events = stream.events;
            session.ask_on_main(false);
        } else if stream.events == 0 {
            return self.forget(session, now, id);
        }
        let is_delivered = stream.finished && stream.lines.is_empty();
        self.detached[usize::from(is_delivered)].set(id, now.after(self.options.resume_window));
        self.handle_timeout(session, now);
    }

    /// Ends the connection that carries a call, for its client to come back for the rest. Returns
    /// false, and does nothing, if the client's revision would not know to.
    pub fn hang_up(&mut self, session: &ServerSession, call: &Call) -> bool {
        let id = call.request.address.stream;
        let stream = self.streams.get_mut(&id).filter(|stream| {
            stream.accept != Accept::Json && session.legacy_has(Feature::PrimingEvents)
        });
        let done = stream.map(|stream| stream.hang_up = true).is_some();
        self.woken.extend(done.then_some(id));
        done
    }

    /// A stream whose exchange should be polled again.
    pub fn poll_ready(&mut self, session: &mut ServerSession) -> Option<StreamId> {
        if session.has_ended()
            && let Some(main) = self.streams.get_mut(&StreamId::MAIN).filter(|main| !main.finished)
        {
            main.finished = true;
            return Some(StreamId::MAIN);
        }
        let ready = self.woken.pop().or_else(|| session.poll_ready())?;
        // What is said to a client that is not listening is lost, rather than kept for ever.
        if ready == StreamId::MAIN && !self.streams.contains_key(&ready) {
            session.poll_transmit(ready, &mut Vec::new());
        }
        Some(ready)
    }

    /// When to call [`Self::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Duration> {
        earliest([self.detached[0].next(), self.detached[1].next(), self.history.next_expiry()])
    }

    /// Gives up on streams that have not been resumed in time.
    pub fn handle_timeout(&mut self, session: &mut ServerSession, now: Now) {
        self.history.expire(now.mono);
        let [unfinished, delivered] = [session.limits().max_waiting, MAX_DELIVERED];
        while let Some(id) = self.detached[0]
            .pop_excess(now.mono, unfinished)
            .or_else(|| self.detached[1].pop_excess(now.mono, delivered))
        {
            self.forget(session, now, id);
        }
    }

    /// Whether any response is being sent.
    pub fn has_connections(&self) -> bool {
        self.streams.values().any(|stream| stream.reader.is_some())
    }

    /// As [`ServerSession::shrink_to_fit`].
    pub fn shrink_to_fit(&mut self) {
        self.streams.shrink();
        self.detached.iter_mut().for_each(Shrink::shrink);
        self.woken.shrink_to_fit();
    }

    fn attach(&mut self, stream: StreamId) -> Exchange {
        self.last_exchange += 1;
        self.streams.entry(stream).or_default().reader = Some(self.last_exchange);
        self.detached.iter_mut().for_each(|timers| _ = timers.clear(&stream));
        Exchange { stream, serial: self.last_exchange }
    }

    /// Brings an exchange's stream up to date, unless another has taken it over.
    fn pull(&mut self, session: &mut ServerSession, exchange: Exchange) -> Option<&mut Stream> {
        let stream =
            self.streams.get_mut(&exchange.stream).filter(|s| s.reader == Some(exchange.serial))?;
        match session.poll_transmit(exchange.stream, &mut stream.lines) {
            Some(transmit) => {
                stream.finished |= transmit.finished;
                stream.error = transmit.error;
            }
            None => stream.finished |= !session.is_sending(exchange.stream),
        }
        Some(stream)
    }

    /// Modern streams cannot be resumed, so their events have no ids.
    fn emit(&mut self, now: Now, id: StreamId, mut event: Event) {
        let stream = self.streams.entry(id).or_default();
        let start = stream.encoded.len();
        let number = (!stream.is_modern).then(|| EventId { stream: id, number: stream.events + 1 });
        event.id = number.map(|number| number.to_string());
        event.encode(&mut stream.encoded);
        if let Some(number) = number {
            stream.events = number.number;
            let StreamOptions { resume_window, max_resume_bytes, .. } = self.options;
            self.history.push(
                number,
                &stream.encoded[start..],
                now.after(resume_window),
                max_resume_bytes,
            );
        }
    }

    fn forget(&mut self, session: &mut ServerSession, now: Now, id: StreamId) {
        self.streams.remove(&id);
        match id {
            StreamId::MAIN => self.woken.push(id),
            _ => session.handle_stream_closed(now, id),
        }
    }
}

impl Stream {
    /// Drops the notifications, for which plain JSON has no room. Returns false if there is a question.
    fn keep_only_reply(&mut self) -> bool {
        for line in mem::take(&mut self.lines).split_inclusive(|byte| *byte == b'\n') {
            match parse_ours(line) {
                Frame::Notification { .. } => {}
                Frame::Request { .. } => return false,
                _ => self.lines.extend_from_slice(line),
            }
        }
        true
    }
}

/// A legacy client takes any status but 200 for a failure of the transport, and 404 for a lost session.
fn status_of(error: Option<ErrorCode>, is_modern: bool) -> StatusCode {
    match error {
        Some(ErrorCode::PARSE_ERROR | ErrorCode::INVALID_REQUEST) => StatusCode::BAD_REQUEST,
        Some(ErrorCode::METHOD_NOT_FOUND) if is_modern => StatusCode::NOT_FOUND,
        Some(
            ErrorCode::HEADER_MISMATCH
            | ErrorCode::MISSING_CAPABILITY
            | ErrorCode::UNSUPPORTED_REVISION,
        ) if is_modern => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
