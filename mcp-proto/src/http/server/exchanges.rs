//! Turns one session's streams into HTTP responses.

use std::{mem, time::Duration};

use http::{HeaderName, HeaderValue, Response, StatusCode, header::CACHE_CONTROL, request::Parts};

use super::{
    Refusal,
    accept::Accept,
    history::{EventId, History},
    stream::{Form, Start, Stream},
};
use crate::{
    Call, Message, Method, Now, ServerSession, Session, StreamId,
    collections::{IdMap, Shrink, Timers, earliest},
    dialect::Scope,
    http::{EVENTS, response, sse::Event},
    message::Frame,
    revision::Feature,
    types::Listen,
};

/// How many streams that were sent in full can still be resumed, in case their end was lost.
const MAX_DELIVERED: usize = 256;
const BYTES_PER_STREAM: usize = 256;

/// How a legacy session's streams behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamOptions {
    /// How long a stream can be resumed after its connection is lost: 2 minutes.
    pub resume_window: Duration,
    /// How many bytes of sent events a session keeps for that: 64 MiB, so that any result fits.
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
            max_resume_bytes: 64 << 20,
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
    /// The sum of each stream's `counted`.
    buffered: usize,
    /// When to give up on each stream that lost its connection before its end.
    interrupted: Timers<StreamId>,
    /// When to forget each stream that was sent in full.
    delivered: Timers<StreamId>,
    /// When the credentials expire with which each stream that only listens was opened.
    expiring: Timers<StreamId>,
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

    /// Its stream, unless it has been released or another exchange has taken the stream over.
    fn find_in(self, streams: &mut IdMap<StreamId, Stream>) -> Option<&mut Stream> {
        streams.get_mut(&self.stream).filter(|stream| stream.reader == Some(self.serial))
    }
}

/// How a response begins.
#[derive(Debug)]
pub enum Head {
    /// This is all of it, and its exchange has been released.
    Whole(Response<Vec<u8>>),
    /// Its body comes from [`Exchanges::poll_body`].
    Stream(Response<()>),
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
            buffered: 0,
            interrupted: Timers::default(),
            delivered: Timers::default(),
            expiring: Timers::default(),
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
        let listens = message.method() == Some(Listen::NAME) || message.rule.streams;
        if accept == Accept::Json && listens {
            return Err(Refusal::not_acceptable(EVENTS));
        }
        let has_request = matches!(message.frame, Frame::Request { .. });
        self.last_exchange += 1;
        let exchange =
            Exchange { stream: StreamId(self.last_exchange), serial: self.last_exchange };
        session.set_user(message.origin.user.clone());
        session.handle_message(now, exchange.stream, message);
        if listens {
            self.expire_with_user(session, exchange.stream);
        }
        let scope = if session.is_initialized() { Scope::Session } else { Scope::Request };
        let mut stream = Stream::new(Form::Undecided { accept, has_request }, scope);
        (stream.reader, stream.listens) = (Some(exchange.serial), listens);
        self.streams.insert(exchange.stream, stream);
        Ok(exchange)
    }

    /// Opens the GET stream in place of any other, or resumes the stream that an event came from.
    /// First [say](ServerSession::set_user) who sent the request.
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
            return Err(Refusal::bad_request(why));
        }

        self.last_exchange += 1;
        self.interrupted.clear(&id);
        self.delivered.clear(&id);
        self.woken.push(id);
        let stream =
            self.streams.entry(id).or_insert_with(|| Stream::new(Form::GET, Scope::Session));
        (stream.reader, stream.is_hanging_up) = (Some(self.last_exchange), false);
        stream.form = missed.map_or(Form::GET, |unsent| Form::Events { unsent });
        stream.count(&mut self.buffered);
        if id == StreamId::MAIN {
            stream.events = stream.events.max(self.main_events);
            session.ask_on_main(self.options.questions_on_get);
        }
        if id == StreamId::MAIN || stream.listens {
            self.expire_with_user(session, id);
        }
        Ok(Exchange { stream: id, serial: self.last_exchange })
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
        let id = exchange.stream;
        let Some(stream) = exchange.find_in(&mut self.streams) else {
            return Some(Head::Whole(response(StatusCode::NO_CONTENT, None, Vec::new())));
        };
        stream.pull(session, id);
        match stream.start(!impatient && id != StreamId::MAIN) {
            Start::NotYet => {
                stream.count(&mut self.buffered);
                return None;
            }
            Start::Whole(response) => {
                self.release(session, now, exchange);
                return Some(Head::Whole(response));
            }
            Start::NewEvents => {
                let mut unsent = Vec::new();
                // Older clients take an event without data for a broken message.
                if session.legacy_has(Feature::PrimingEvents) {
                    let priming = Event { retry: Some(self.options.retry), ..Event::default() };
                    self.emit(now, id, priming, &mut unsent);
                }
                self.streams.get_mut(&id)?.form = Form::Events { unsent };
            }
            Start::ResumedEvents => {}
        }
        self.streams.get_mut(&id)?.count(&mut self.buffered);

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
        let Some(stream) = exchange.find_in(&mut self.streams) else { return true };
        stream.pull(session, exchange.stream);
        if let Form::Events { unsent } = &mut stream.form {
            out.extend(mem::take(unsent));
        }
        let lines = if stream.is_hanging_up { Vec::new() } else { mem::take(&mut stream.lines) };
        let is_finished = stream.is_finished || stream.is_hanging_up;
        stream.count(&mut self.buffered);
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &lines) {
            let (name, data) = (Some("message".into()), lines[start..end].to_vec());
            self.emit(now, exchange.stream, Event { name, data, ..Event::default() }, out);
            start = end + 1;
        }
        is_finished
    }

    /// A response has ended, or its connection is lost. That cancels a modern call. A legacy one goes
    /// on, and its stream can be resumed for a while.
    pub fn release(&mut self, session: &mut ServerSession, now: Now, exchange: Exchange) {
        let id = exchange.stream;
        let Some(stream) = exchange.find_in(&mut self.streams) else { return };
        stream.reader = None;
        self.expiring.clear(&id);
        self.woken.push(id);
        if id == StreamId::MAIN {
            self.main_events = stream.events;
            session.ask_on_main(false);
        } else if stream.events == 0 {
            return self.forget(session, now, id);
        }
        let timers =
            if stream.is_delivered() { &mut self.delivered } else { &mut self.interrupted };
        timers.set(id, now.after(self.options.resume_window));
        self.handle_timeout(session, now);
    }

    /// Ends the connection that carries a call, for its client to come back for the rest. Returns
    /// false, and does nothing, if the client's revision would not know to.
    pub fn hang_up(&mut self, session: &ServerSession, call: &Call) -> bool {
        let id = call.request.address.stream;
        let Some(stream) = self.streams.get_mut(&id) else { return false };
        let is_plain = matches!(stream.form, Form::Undecided { accept: Accept::Json, .. });
        if is_plain || !session.legacy_has(Feature::PrimingEvents) {
            return false;
        }
        stream.is_hanging_up = true;
        self.woken.push(id);
        true
    }

    /// A stream whose exchange should be polled again.
    pub fn poll_ready(&mut self, session: &mut ServerSession) -> Option<StreamId> {
        if session.has_ended()
            && let Some(main) =
                self.streams.get_mut(&StreamId::MAIN).filter(|main| !main.is_finished)
        {
            main.is_finished = true;
            return Some(StreamId::MAIN);
        }
        let ready = self.woken.pop().or_else(|| session.poll_ready())?;
        // Without a GET stream this output is dropped, or it would grow without bound.
        if ready == StreamId::MAIN && !self.streams.contains_key(&ready) {
            session.poll_transmit(ready, &mut Vec::new());
        }
        Some(ready)
    }

    /// When to call [`Self::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Duration> {
        let Self { interrupted, delivered, expiring, history, .. } = self;
        earliest([interrupted.next(), delivered.next(), expiring.next(), history.next_expiry()])
    }

    /// Gives up on streams that have not been resumed in time, and ends those that listen with
    /// credentials that have expired.
    pub fn handle_timeout(&mut self, session: &mut ServerSession, now: Now) {
        self.history.expire(now.mono);
        // A subscription gets no result, which would tell its client not to come back.
        while let Some(id) = self.expiring.pop_due(now.mono) {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.is_hanging_up = true;
                self.woken.push(id);
            }
        }
        while let Some(id) = (self.interrupted.pop_excess(now.mono, session.limits().max_waiting))
            .or_else(|| self.delivered.pop_excess(now.mono, MAX_DELIVERED))
        {
            self.forget(session, now, id);
        }
    }

    /// Whether any response is being sent.
    pub fn has_connections(&self) -> bool {
        self.streams.values().any(|stream| stream.reader.is_some())
    }

    /// Whether no response is being sent, and no message waits here for one.
    pub fn is_quiet(&self) -> bool {
        self.buffered == 0 && !self.has_connections()
    }

    /// Whether a response is being sent for this stream.
    pub fn has_connection(&self, stream: StreamId) -> bool {
        self.streams.get(&stream).is_some_and(|stream| stream.reader.is_some())
    }

    /// Roughly what it holds, for a [budget](crate::budget), apart from [`Self::history_bytes`].
    pub fn held_bytes(&self) -> usize {
        self.buffered + self.streams.len() * BYTES_PER_STREAM
    }

    /// The size of the events that have been sent, and are kept in case they did not arrive.
    pub fn history_bytes(&self) -> usize {
        self.history.held_bytes()
    }

    /// Drops those events, to make room. A client that has missed any cannot resume its stream, so
    /// those of streams that have broken off go only if there are no others.
    pub fn drop_history(&mut self) {
        if !self.history.retain(|stream| self.interrupted.contains(&stream)) {
            self.history = History::default();
        }
    }

    /// Whether a request's reply is still to come, or waits for its stream to be read or resumed.
    pub fn has_undelivered(&self, session: &ServerSession) -> bool {
        let mut of_requests = self.streams.iter().filter(|(id, _)| **id != StreamId::MAIN);
        of_requests.any(|(id, stream)| session.is_sending(*id) || !stream.lines.is_empty())
    }

    /// Whether the session would serve another modern request just as a new one would. Using it
    /// again saves setting up its tables, and parsing the same client's capabilities.
    pub fn is_reusable(&self, session: &ServerSession) -> bool {
        session.is_idle()
            && !session.is_initialized()
            && session.wants_read()
            && !self.has_connections()
    }

    /// As [`ServerSession::shrink_to_fit`].
    pub fn shrink_to_fit(&mut self) {
        self.streams.shrink();
        self.interrupted.shrink();
        self.delivered.shrink();
        self.expiring.shrink();
        self.woken.shrink_to_fit();
    }

    fn expire_with_user(&mut self, session: &ServerSession, id: StreamId) {
        match session.user_expiry() {
            Some(at) => self.expiring.set(id, at),
            None => _ = self.expiring.clear(&id),
        }
    }

    /// Encodes an event. If its stream can be resumed, it gets an id, and a copy is kept.
    fn emit(&mut self, now: Now, id: StreamId, event: Event, out: &mut Vec<u8>) {
        let Some(stream) = self.streams.get_mut(&id).filter(|it| it.scope == Scope::Session) else {
            return event.encode(out);
        };
        stream.events += 1;
        let (id, start) = (EventId { stream: id, number: stream.events }, out.len());
        Event { id: Some(id.to_string()), ..event }.encode(out);
        let until = now.after(self.options.resume_window);
        self.history.push(id, &out[start..], until, self.options.max_resume_bytes);
    }

    fn forget(&mut self, session: &mut ServerSession, now: Now, id: StreamId) {
        self.buffered -= self.streams.remove(&id).map_or(0, |stream| stream.counted);
        match id {
            StreamId::MAIN => self.woken.push(id),
            _ => session.handle_stream_closed(now, id),
        }
    }
}
