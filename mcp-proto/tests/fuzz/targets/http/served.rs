//! One session behind the gate, and the responses that it is writing.

use std::{collections::BTreeMap, time::Duration};

use mcp_proto::{
    Limits, Message, Now, ServerConfig, ServerSession, Session,
    http::{Exchange, Exchanges, Head, Refusal, StreamOptions, sse::Decoder},
};

use super::super::support::{Handler, Ledger, MAX_ROUNDS, Names};

pub(super) struct Served {
    pub(super) session: ServerSession,
    exchanges: Exchanges,
    handler: Handler,
    responses: Vec<Response>,
    ledger: Ledger,
    /// A connection was lost, and perhaps a reply with it.
    is_lossy: bool,
    /// Each event by its id, to compare with its replays.
    events: BTreeMap<String, Vec<u8>>,
}

struct Response {
    exchange: Exchange,
    /// Present once a stream has begun.
    decoder: Option<Decoder>,
    is_impatient: bool,
    is_woken: bool,
}

impl Served {
    pub(super) fn new(config: &ServerConfig, limits: &Limits) -> Self {
        let mut options = StreamOptions::default();
        options.max_resume_bytes = limits.max_backlog_bytes;
        Self {
            session: ServerSession::new(config.clone()),
            exchanges: Exchanges::new(options),
            handler: Handler::default(),
            responses: Vec::new(),
            ledger: Ledger::new(limits.clone()),
            is_lossy: false,
            events: BTreeMap::new(),
        }
    }

    pub(super) fn post(&mut self, now: Now, message: Message, body: &[u8]) -> Result<(), Refusal> {
        let exchange = self.exchanges.post(&mut self.session, now, message)?;
        self.ledger.received(body);
        self.responses.push(Response::new(exchange));
        Ok(())
    }

    pub(super) fn get(&mut self, last_event_id: Option<&str>) -> Result<(), Refusal> {
        let exchange = self.exchanges.get(&mut self.session, last_event_id)?;
        self.responses.push(Response::new(exchange));
        Ok(())
    }

    pub(super) fn act(&mut self, now: Now, verb: &str) {
        match verb {
            "release" => self.handler.release(&mut self.session, now),
            "impatient" => {
                for response in &mut self.responses {
                    (response.is_impatient, response.is_woken) = (true, true);
                }
            }
            "cut" if !self.responses.is_empty() => {
                self.is_lossy = true;
                self.exchanges.release(&mut self.session, now, self.responses.remove(0).exchange);
            }
            "hang-up" => {
                let call = self.handler.oldest();
                self.is_lossy |=
                    call.is_some_and(|call| self.exchanges.hang_up(&self.session, call));
            }
            _ => {}
        }
    }

    pub(super) fn settle(&mut self, now: Now, names: &mut Names) {
        let rests = (0..MAX_ROUNDS).any(|_| !self.turn(now, names));
        assert!(rests, "it never rests: {:#?}", self.exchanges);

        // A real driver polls only what was woken, so nothing else may have anything to say.
        for at in 0..self.responses.len() {
            assert_eq!(
                self.poll(now, at, names),
                Some(0),
                "a wake was lost: {:#?}",
                self.exchanges
            );
        }
    }

    pub(super) fn finish(mut self, now: Now) {
        self.session.shut_down(now);
        self.settle(now, &mut Names::default());
        assert!(self.responses.is_empty() && !self.exchanges.has_connections());
        assert!(self.handler.oldest().is_none() && self.session.is_idle(), "{:#?}", self.session);
        if !self.is_lossy {
            self.ledger.assert_settled();
        }
        self.settle(now + StreamOptions::default().resume_window, &mut Names::default());
        assert_eq!(self.exchanges.poll_timeout(), None, "{:#?}", self.exchanges);
    }

    /// Returns whether anything happened.
    fn turn(&mut self, now: Now, names: &mut Names) -> bool {
        let is_due = |at: Option<Duration>| at.is_some_and(|at| at <= now.mono);
        if self.handler.serve(&mut self.session, now) {
            return true;
        }
        if is_due(self.session.poll_timeout()) || is_due(self.exchanges.poll_timeout()) {
            self.session.handle_timeout(now);
            self.exchanges.handle_timeout(&mut self.session, now);
        } else if let Some(stream) = self.exchanges.poll_ready(&mut self.session) {
            for response in &mut self.responses {
                response.is_woken |= response.exchange.stream() == stream;
            }
        } else if let Some(at) = self.responses.iter().position(|response| response.is_woken) {
            self.responses[at].is_woken = false;
            if self.poll(now, at, names).is_none() {
                self.exchanges.release(&mut self.session, now, self.responses.remove(at).exchange);
            }
        } else {
            return false;
        }
        true
    }

    /// Returns how many bytes a response had ready, or `None` once it has ended.
    fn poll(&mut self, now: Now, at: usize, names: &mut Names) -> Option<usize> {
        let Self { session, exchanges, ledger, .. } = self;
        let Response { exchange, decoder, is_impatient, .. } = &mut self.responses[at];
        let mut sent = |message: &[u8]| {
            if !message.is_empty() {
                let message = str::from_utf8(message).unwrap();
                ledger.sent(message);
                names.learn(message);
            }
        };

        let decoder = match decoder {
            Some(decoder) => decoder,
            None => match exchanges.poll_head(session, now, *exchange, *is_impatient) {
                None => return Some(0),
                Some(Head::Stream(_)) => decoder.insert(Decoder::new(usize::MAX)),
                Some(Head::Whole(whole)) => {
                    let is_bare = matches!(whole.status().as_u16(), 202 | 204);
                    assert_eq!(whole.body().is_empty(), is_bare, "{whole:?}");
                    sent(whole.body());
                    return None;
                }
            },
        };

        let mut body = Vec::new();
        let has_ended = exchanges.poll_body(session, now, *exchange, &mut body);
        let mut unread = &body[..];
        while let Some(event) = decoder.next(&mut unread) {
            match event.id.and_then(|id| self.events.insert(id, event.data.clone())) {
                Some(original) => assert_eq!(event.data, original, "an event's id is used again"),
                None => sent(&event.data),
            }
        }
        (!has_ended).then_some(body.len())
    }
}

impl Response {
    fn new(exchange: Exchange) -> Self {
        Self { exchange, decoder: None, is_impatient: false, is_woken: true }
    }
}
