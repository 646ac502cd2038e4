//! Bytes into a client's session.

use std::fmt::Write;

use mcp_proto::{ClientSession, Now, Revision, Session, StreamId, testing::START};

use super::support::{Caller, Ledger, MAX_ROUNDS, Names, Script, Step, assert_empty, cuts};

/// Each call ends once, each question gets one reply and nothing is left, however the bytes are cut.
pub fn run(data: &[u8]) {
    let [whole, cut] = cuts(data).map(|size| play(Script(data), size));
    assert_eq!(whole, cut);
}

/// Returns all that the client sent, and all that it told its application.
fn play(script: Script<'_>, piece_size: usize) -> String {
    let mut client = Client::new(script);
    for step in script.steps() {
        client.settle();
        match step {
            Step::Peer(line) => client.read(line, piece_size),
            Step::Wait(time) => client.now = client.now + time,
            Step::Do(verb, rest) => client.caller.act(&mut client.session, client.now, verb, rest),
        }
    }

    // Closing clears the tables wholesale, so first they must empty by themselves.
    assert!((0..MAX_ROUNDS).any(|_| !client.wind_down()), "it never ends: {:#?}", client.session);
    assert_empty(client.session.leftovers());
    if client.session.wants_read() {
        client.ledger.assert_settled();
    }

    client.session.handle_stream_closed(client.now, StreamId::MAIN);
    client.settle();
    assert!(client.session.is_drained(), "{:#?}", client.session);
    client.transcript
}

struct Client {
    session: ClientSession,
    now: Now,
    caller: Caller,
    ledger: Ledger,
    names: Names,
    transcript: String,
}

impl Client {
    fn new(script: Script<'_>) -> Self {
        Self {
            session: ClientSession::new(START, Caller::config(script)),
            now: START,
            caller: Caller::default(),
            ledger: Ledger::new(script.limits()),
            names: Names::default(),
            transcript: String::new(),
        }
    }

    fn read(&mut self, line: &[u8], piece_size: usize) {
        let mut line = self.names.fill(line);
        line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
        let revision = self.session.server().map(|server| server.revision);
        self.ledger.batches = revision == Some(Revision::V2025_03_26);
        // A modern server must not send requests, so it is owed nothing.
        if !revision.is_some_and(Revision::is_modern) {
            self.ledger.received(&line);
        }
        line.chunks(piece_size).for_each(|piece| self.session.handle_bytes(self.now, piece));
    }

    /// Gives up on one thing, or else waits for the next timer. Returns false if there is neither.
    fn wind_down(&mut self) -> bool {
        self.settle();
        match (self.caller.give_up(), self.session.poll_timeout()) {
            (Some(verb), _) => self.caller.act(&mut self.session, self.now, verb, ""),
            (None, Some(at)) => self.now = self.now + (at - self.now.mono),
            (None, None) => return false,
        }
        true
    }

    fn settle(&mut self) {
        assert!((0..MAX_ROUNDS).any(|_| !self.turn()), "it never rests: {:#?}", self.session);
    }

    /// Returns whether anything happened.
    fn turn(&mut self) -> bool {
        let Self { session, now, transcript, .. } = self;
        self.caller.listen(session, |event| writeln!(transcript, "{event:?}").unwrap());
        if session.poll_timeout().is_some_and(|at| at <= now.mono) {
            session.handle_timeout(*now);
            return true;
        }

        let Some(stream) = session.poll_ready() else { return false };
        let mut bytes = Vec::new();
        session.poll_transmit(stream, &mut bytes);
        let text = str::from_utf8(&bytes).unwrap();
        for line in text.split_inclusive('\n') {
            self.ledger.sent(line.strip_suffix('\n').expect("a line has no end"));
            self.names.learn(line);
        }
        *transcript += text;
        true
    }
}
