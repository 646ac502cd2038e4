//! Responses into a client's transport. They go to the latest request, or with `!to 1` to the
//! second oldest that is open.

use std::collections::BTreeMap;

use http::{HeaderMap, StatusCode};
use mcp_proto::{
    ClientSession, Now, Session,
    http::{Action, ExchangeId, Transport},
    testing::START,
};

use super::{
    super::support::{Caller, MAX_ROUNDS, Names, Script, Step, check_message, piece_size},
    set_header,
};

const HOST: &str = "mcp.test";

pub(super) fn play(script: Script<'_>) {
    let mut client = Client::new(script);
    let mut headers = HeaderMap::new();
    for step in script.steps() {
        client.settle();
        let Client { session, transport, now, caller, names, open, current } = &mut client;
        let exchange = current.and_then(|id| Some((id, open.get_mut(&id)?)));
        match (step, exchange) {
            (Step::Peer(line), Some((id, true))) => {
                for piece in names.fill(line).chunks(piece_size(script.0)) {
                    transport.handle_data(session, *now, id, piece);
                }
            }
            (Step::Peer(_), _) => {}
            (Step::Wait(time), _) => *now = *now + time,
            (Step::Do("header", line), _) => set_header(&mut headers, line),
            (Step::Do("to", nth), _) => {
                *current = open.keys().nth(nth.parse().unwrap_or(0)).copied()
            }
            (Step::Do("status", status), Some((id, has_head @ false))) => {
                *has_head = true;
                let status = status.parse().unwrap_or(StatusCode::OK);
                transport.handle_head(session, *now, id, status, &headers);
            }
            (Step::Do(verb @ ("end" | "cut"), _), Some((id, &mut has_head))) => {
                open.remove(&id);
                let outcome = if verb == "end" && has_head { Ok(()) } else { Err("reset".into()) };
                transport.handle_end(session, *now, id, outcome);
            }
            (Step::Do(verb, rest), _) => caller.act(session, *now, verb, rest),
        }
    }

    // The server now says nothing, so only timers can end what is left.
    client.settle();
    client.session.close(client.now, "enough");
    assert!((0..MAX_ROUNDS).any(|_| !client.wait()), "it never ends: {:#?}", client.transport);
    assert!(client.transport.is_finished() && client.open.is_empty(), "{:#?}", client.transport);
    assert!(!client.caller.is_busy() && client.session.is_idle(), "{:#?}", client.session);
}

struct Client {
    session: ClientSession,
    transport: Transport,
    now: Now,
    caller: Caller,
    names: Names,
    /// Whether each has had its head.
    open: BTreeMap<ExchangeId, bool>,
    current: Option<ExchangeId>,
}

impl Client {
    fn new(script: Script<'_>) -> Self {
        Self {
            session: ClientSession::new(START, Caller::config(script).stream_per_message()),
            transport: Transport::new(format!("https://{HOST}/mcp").parse().unwrap()),
            now: START,
            caller: Caller::default(),
            names: Names::default(),
            open: BTreeMap::new(),
            current: None,
        }
    }

    /// Jumps to the next timer. Returns false if there is none.
    fn wait(&mut self) -> bool {
        self.settle();
        self.next_timer().map(|at| self.now = self.now + (at - self.now.mono)).is_some()
    }

    fn next_timer(&self) -> Option<std::time::Duration> {
        self.transport.poll_timeout().into_iter().chain(self.session.poll_timeout()).min()
    }

    fn settle(&mut self) {
        assert!((0..MAX_ROUNDS).any(|_| !self.turn()), "it never rests: {:#?}", self.transport);
        self.caller.listen(&mut self.session, drop);
    }

    /// Returns whether anything happened.
    fn turn(&mut self) -> bool {
        match self.transport.poll_action(&mut self.session, self.now) {
            Some(Action::Send(id, request)) => {
                // Headers may hold credentials.
                let uri = request.uri();
                assert!(uri.host().is_some_and(|host| host.eq_ignore_ascii_case(HOST)), "{uri}");
                assert_eq!((uri.scheme_str(), uri.port_u16().unwrap_or(443)), (Some("https"), 443));
                if request.method() == "POST" {
                    let body = str::from_utf8(request.body()).unwrap();
                    check_message(body);
                    self.names.learn(body);
                }
                assert_eq!(self.open.insert(id, false), None, "{id:?} is used again");
                self.current = Some(id);
            }
            Some(Action::Abort(id)) => {
                assert!(self.open.remove(&id).is_some(), "{id:?} is not open")
            }
            Some(other) => panic!("{other:?} is unknown"),
            None if self.next_timer().is_some_and(|at| at <= self.now.mono) => {
                self.session.handle_timeout(self.now);
                self.transport.handle_timeout(&mut self.session, self.now);
            }
            None => return false,
        }
        true
    }
}
