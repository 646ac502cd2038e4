//! Server sessions: how they start and stop, and what they may tell their application.

use std::collections::BTreeMap;

use mcp_proto::{store::StoreOp, types::*, *};

use super::{Choices, World, handlers::Handler, ledger::Ledger, store::Port};

pub(super) struct Server {
    pub(super) session: ServerSession,
    pub(super) client: usize,
    pub(super) port: Port,
    pub(super) ledger: Ledger,
    pub(super) handlers: BTreeMap<CallId, Handler>,
    pub(super) is_reading: bool,
    /// Its output is left to pile up.
    pub(super) is_stalled: bool,
}

impl World<'_> {
    pub(super) fn add_server(&mut self, client: usize) -> usize {
        let at = self.servers_started;
        self.servers_started += 1;
        let server = Server {
            session: ServerSession::new(self.setup.server(at)),
            client,
            port: Port::default(),
            ledger: Ledger::default(),
            handlers: BTreeMap::new(),
            is_reading: true,
            is_stalled: false,
        };
        self.servers.insert(at, server);
        at
    }

    pub(super) fn poll_server(&mut self, at: usize) {
        loop {
            let Some(server) = self.servers.get_mut(&at) else { return };
            let Some(event) = server.session.poll_event() else { break };
            self.on_server_event(at, event);
        }
        let Server { session, port, is_stalled, .. } = self.servers.get_mut(&at).unwrap();
        while let Some(op) = session.poll_store() {
            match op {
                StoreOp::Fetched { .. } => port.receipts.push(op),
                op => port.ops.push_back(op),
            }
        }
        if *is_stalled {
            self.charge_session(at);
            return;
        }
        self.send_from_server(at);
        self.charge_session(at);

        // As over HTTP, a session that served one request is dropped as soon as it says it may be.
        let Server { session, port, client, .. } = &self.servers[&at];
        if self.clients[*client].server.is_none()
            && session.is_idle()
            && port.is_empty()
            && !self.has_lane_to(at)
        {
            self.assert_server_at_rest(at);
            self.remove_server(at);
        }
    }

    pub(super) fn stall(&mut self, choices: &mut Choices<'_>) {
        let stall = choices.one_in(2);
        let servers = self.servers.values_mut().filter(|server| server.is_stalled != stall);
        choices.among(servers).into_iter().for_each(|server| server.is_stalled = stall);
    }

    pub(super) fn crash(&mut self, choices: &mut Choices<'_>) {
        let Some((&at, server)) = choices.among(&mut self.servers) else { return };
        let (client, is_orderly) = (server.client, choices.one_in(3));
        self.report.log(format_args!("s{at} stops, in order: {is_orderly}"));
        if is_orderly {
            self.report.reach("server shuts down");
            server.session.shut_down(self.now);
            server.is_reading = false;
        } else {
            self.report.reach("server vanishes");
            self.remove_server(at);
            self.hang_up(client, Some(at));
        }
    }

    pub(super) fn assert_server_at_rest(&self, at: usize) {
        let Server { session, ledger, handlers, .. } = &self.servers[&at];
        assert!(handlers.is_empty(), "s{at} never ended {handlers:?}");
        ledger.assert_settled();
        assert_eq!(session.leftovers(), [""; 0], "in s{at}");
        assert!(session.is_idle(), "s{at} is not idle");
        assert_eq!(session.poll_timeout(), None, "s{at} has a timer");
        assert!(!self.store.is_watched_by(at), "s{at} still watches a record");
    }

    fn on_server_event(&mut self, at: usize, event: ServerEvent) {
        let server = self.servers.get_mut(&at).unwrap();
        match event {
            ServerEvent::Call(call) if call.method() == ListTools::NAME => {
                let tools = ListToolsResult::new(Vec::<Tool>::new());
                server.session.respond(self.now, call.id(), Ok(tools.into()));
            }
            ServerEvent::Call(call) if call.is_subscribing() => {
                server.session.respond(self.now, call.id(), Ok(ReadResourceResult::new([]).into()));
            }
            ServerEvent::Call(call) => self.start_handler(at, &call),
            ServerEvent::Answered { call, ask, answer, .. } => self.answered(at, call, ask, answer),
            ServerEvent::Ended { call, reason, .. } => {
                self.report.log(format_args!("s{at} ends call {call}: {reason:?}"));
                let handler = server.handlers.remove(&call).expect("a call ends twice");
                let is_wanted = !self.works[handler.work].cancelled;
                assert!(!self.setup.is_calm() || !is_wanted, "a handler is stopped for nothing");
                self.report.reach(match reason {
                    EndReason::Cancelled => "handler: cancelled",
                    EndReason::Expired => "handler: expired",
                    EndReason::StoreFailed => "handler: store failed",
                    _ => "handler: closed",
                });
            }
            ServerEvent::PeerMisbehaved { how, .. } => panic!("the client misbehaved: {how}"),
            _ => {}
        }
    }
}
