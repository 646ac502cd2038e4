//! Bytes into a server's session.

use std::time::Duration;

use mcp_proto::{Now, ServerSession, Session, StreamId, testing::START};

use super::support::{Handler, Ledger, MAX_ROUNDS, Names, Script, Step, Store, assert_empty, cuts};

/// Each request gets one reply, each call ends once and nothing is left, however the bytes are cut.
pub fn run(data: &[u8]) {
    let [whole, cut] = cuts(data).map(|size| play(Script(data), None, size));
    assert_eq!(whole, cut);
}

/// Returns all that the server sent.
pub(super) fn play(script: Script<'_>, store: Option<Store>, piece_size: usize) -> String {
    let mut server = Server::new(script, store);
    for step in script.steps() {
        match step {
            Step::Peer(line) => server.read(line, piece_size),
            Step::Wait(time) => server.wait(time),
            Step::Do("release", _) => server.handler.release(&mut server.session, server.now),
            Step::Do("close", _) => {
                server.session.close(server.now);
                break;
            }
            Step::Do(..) => {}
        }
        server.settle();
    }

    server.session.handle_stream_closed(server.now, StreamId::MAIN);
    server.settle();
    server.wait(script.limits().drain_timeout);
    server.settle();
    assert!(server.session.is_drained(), "{:#?}", server.session);
    server.ledger.assert_settled();

    server.session.shut_down(server.now);
    server.settle();
    assert!(server.handler.oldest().is_none(), "{:#?}", server.handler);
    assert_empty(server.session.leftovers());
    assert_eq!(server.session.poll_timeout(), None, "{:#?}", server.session);
    server.output
}

struct Server {
    session: ServerSession,
    now: Now,
    handler: Handler,
    store: Store,
    ledger: Ledger,
    names: Names,
    output: String,
}

impl Server {
    fn new(script: Script<'_>, store: Option<Store>) -> Self {
        let mut config = Handler::config(script.limits());
        if store.is_some() {
            config = config.external_store(script.has("lease").then_some(Duration::from_secs(30)));
        }
        Self {
            session: ServerSession::new(config),
            now: START,
            handler: Handler::default(),
            store: store.unwrap_or_default(),
            ledger: Ledger::new(script.limits()),
            names: Names::default(),
            output: String::new(),
        }
    }

    fn read(&mut self, line: &[u8], piece_size: usize) {
        let line = self.names.fill(line);
        self.ledger.received(&line);
        line.chunks(piece_size).for_each(|piece| self.session.handle_bytes(self.now, piece));
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    fn settle(&mut self) {
        assert!((0..MAX_ROUNDS).any(|_| !self.turn()), "it never rests: {:#?}", self.session);
    }

    /// Returns whether anything happened.
    fn turn(&mut self) -> bool {
        let Self { session, now, .. } = self;
        if self.store.serve(session, *now) || self.handler.serve(session, *now) {
            return true;
        }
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
        self.output += text;
        true
    }
}
