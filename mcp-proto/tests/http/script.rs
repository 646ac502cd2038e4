//! A real client and its transport, whose server the test plays.

use std::{collections::VecDeque, time::Duration};

use ::http::{HeaderMap, HeaderValue, StatusCode};
use mcp_proto::http::{Action, ExchangeId, Transport};

use crate::support::*;

pub(crate) const URL: &str = "https://mcp.test/v1/mcp";
pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const EVENTS: (&str, &str) = ("content-type", "text/event-stream; charset=utf-8");
pub(crate) const SESSION: &str = "mcp-session-id";
pub(crate) const VERSION: &str = "mcp-protocol-version";

pub(crate) type Headers<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn header_map(headers: Headers<'_>) -> HeaderMap {
    let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).unwrap();
    headers.iter().map(|(name, text)| (name.parse().unwrap(), value(text))).collect()
}

pub(crate) fn rpc(message: Value) -> Value {
    merged(json!({ "jsonrpc": "2.0" }), message)
}

pub(crate) fn error(id: impl Into<Value>, code: i64) -> Value {
    rpc(json!({ "id": id.into(), "error": { "code": code, "message": "no" } }))
}

/// A request that the client has made.
#[derive(Debug)]
pub(crate) struct Sent {
    id: ExchangeId,
    pub(crate) request: ::http::Request<Vec<u8>>,
    pub(crate) body: Value,
}

impl Sent {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.request.headers().get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn result(&self, result: Value) -> Value {
        rpc(json!({ "id": self.body["id"], "result": result }))
    }

    /// Its method in MCP if it has one, or else in HTTP.
    fn name(&self) -> &str {
        self.body["method"].as_str().unwrap_or(self.request.method().as_str())
    }
}

pub(crate) struct Script {
    pub(crate) client: Raw<ClientSession>,
    pub(crate) transport: Transport,
    unseen: VecDeque<Sent>,
    open: Vec<ExchangeId>,
}

impl Script {
    pub(crate) fn new(config: ClientConfig) -> Self {
        Self {
            client: Raw::new(ClientSession::new(START, config.stream_per_message())),
            transport: Transport::new(URL.parse().unwrap()),
            unseen: VecDeque::new(),
            open: Vec::new(),
        }
    }

    /// Connected, and if legacy then in the session "one", with no GET stream.
    pub(crate) fn ready(revision: Revision) -> Self {
        Self::ready_with(client(), revision)
    }

    pub(crate) fn ready_with(config: ClientConfig, revision: Revision) -> Self {
        let mut script = Self::new(config.revisions(revision));
        if revision.is_modern() {
            script.serve("server/discover", discovered());
        } else {
            let get = script.handshake("one");
            script.respond(&get, 405, &[], "");
        }
        script
    }

    /// In the legacy session "one", with this GET stream.
    pub(crate) fn listening() -> (Self, Sent) {
        let mut script = Self::new(client().revisions(LEGACY));
        let get = script.handshake("one");
        script.stream(&get, "");
        (script, get)
    }

    /// Opens a legacy session, as far as its GET.
    #[track_caller]
    pub(crate) fn handshake(&mut self, session: &str) -> Sent {
        let [initialize] = self.expect(["initialize"]);
        assert_eq!([initialize.header(SESSION), initialize.header(VERSION)], [None, None]);
        let result = initialize.result(initialized(LEGACY.as_str()));
        self.respond(
            &initialize,
            200,
            &[EVENTS, (SESSION, session)],
            format!("data: {result}\n\n"),
        );
        let [initialized] = self.expect(["notifications/initialized"]);
        self.respond(&initialized, 202, &[JSON], "");
        let [get] = self.expect(["GET"]);
        assert_eq!([initialized.header(SESSION), get.header(SESSION)], [Some(session); 2]);
        get
    }

    pub(crate) fn start(&mut self, request: Request) -> CallId {
        self.client.session.request(self.client.now, request)
    }

    /// Makes a call. Returns it, and the request that it sent.
    #[track_caller]
    pub(crate) fn call(&mut self, request: Request) -> (CallId, Sent) {
        let method = request.method().to_owned();
        let call = self.start(request);
        let [sent] = self.expect([&method]);
        (call, sent)
    }

    /// All the requests made since the last look, which must be these.
    #[track_caller]
    pub(crate) fn expect<const N: usize>(&mut self, names: [&str; N]) -> [Sent; N] {
        self.drive();
        assert_eq!(self.unseen.iter().map(Sent::name).collect::<Vec<_>>(), names);
        Vec::from_iter(self.unseen.drain(..)).try_into().unwrap()
    }

    /// Expects one request, after exactly `wait`.
    #[track_caller]
    pub(crate) fn expect_after(&mut self, wait: Duration, name: &str) -> Sent {
        self.advance(wait - millis(1));
        self.expect([]);
        self.advance(millis(1));
        let [sent] = self.expect([name]);
        sent
    }

    /// Expects one request, and gives it this result.
    #[track_caller]
    pub(crate) fn serve(&mut self, name: &str, result: Value) -> Sent {
        let [sent] = self.expect([name]);
        self.reply(&sent, result);
        sent
    }

    pub(crate) fn reply(&mut self, to: &Sent, result: Value) {
        self.respond(to, 200, &[JSON], to.result(result));
    }

    pub(crate) fn respond(
        &mut self,
        to: &Sent,
        status: u16,
        headers: Headers<'_>,
        body: impl ToString,
    ) {
        self.head(to, status, headers);
        self.data(to, body);
        self.end(to, Ok(()));
    }

    /// Begins a stream of events.
    pub(crate) fn stream(&mut self, to: &Sent, events: impl ToString) {
        self.head(to, 200, &[EVENTS]);
        self.data(to, events);
    }

    pub(crate) fn head(&mut self, to: &Sent, status: u16, headers: Headers<'_>) {
        let (Raw { session, now, .. }, status) = (&mut self.client, StatusCode::from_u16(status));
        self.transport.handle_head(session, *now, to.id, status.unwrap(), &header_map(headers));
        self.drive();
    }

    pub(crate) fn data(&mut self, to: &Sent, data: impl ToString) {
        for piece in data.to_string().as_bytes().chunks(7) {
            self.transport.handle_data(&mut self.client.session, self.client.now, to.id, piece);
            self.drive();
        }
    }

    pub(crate) fn end(&mut self, to: &Sent, outcome: Result<(), String>) {
        self.open.retain(|id| *id != to.id);
        self.transport.handle_end(&mut self.client.session, self.client.now, to.id, outcome);
        self.drive();
    }

    pub(crate) fn cut(&mut self, to: &Sent) {
        self.end(to, Err("reset".into()));
    }

    pub(crate) fn refuse_connection(&mut self, to: &Sent) {
        self.open.retain(|id| *id != to.id);
        let Raw { session, now, .. } = &mut self.client;
        self.transport.handle_unconnected(session, *now, to.id, "refused".into());
        self.drive();
    }

    pub(crate) fn is_open(&mut self, sent: &Sent) -> bool {
        self.drive();
        self.open.contains(&sent.id)
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        let end = self.client.now + duration;
        self.drive();
        while let Some(at) = self.next_timer().filter(|at| *at <= end.mono) {
            self.client.advance(at.saturating_sub(self.client.now.mono));
            self.transport.handle_timeout(&mut self.client.session, self.client.now);
            self.drive();
        }
        self.client.now = end;
    }

    #[track_caller]
    pub(crate) fn done(&mut self, call: CallId) -> Result<Response, CallError> {
        self.client.done(call)
    }

    #[track_caller]
    pub(crate) fn closed(&mut self) -> CallError {
        self.client.event(picker!(ClientEvent::Closed(error) => error.clone()))
    }

    pub(crate) fn close(&mut self) {
        self.client.session.close(self.client.now, "enough");
    }

    /// No call, request, exchange or timer is left.
    #[track_caller]
    pub(crate) fn assert_at_rest(&mut self) {
        self.expect([]);
        assert_eq!((self.open.len(), self.next_timer()), (0, None), "{:?}", self.transport);
        assert!(self.client.session.is_idle());
    }

    fn next_timer(&self) -> Option<Duration> {
        self.transport.poll_timeout().into_iter().chain(self.client.session.poll_timeout()).min()
    }

    fn drive(&mut self) {
        let Raw { session, now, .. } = &mut self.client;
        while let Some(action) = self.transport.poll_action(session, *now) {
            match action {
                Action::Send(id, request) => {
                    let body = serde_json::from_slice(request.body()).unwrap_or_default();
                    self.unseen.push_back(Sent { id, request: *request, body });
                    self.open.push(id);
                }
                Action::Abort(id) => self.open.retain(|open| *open != id),
                other => panic!("{other:?} is unknown"),
            }
        }
    }
}
