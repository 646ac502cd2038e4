use std::time::Duration;

use super::*;

/// One real session, whose peer the test plays in JSON.
pub(crate) struct Raw<S: Session> {
    pub(crate) session: S,
    pub(crate) now: Now,
    /// Added to the parameters of each request that the test sends.
    pub(crate) envelope: Value,
    events: Vec<S::Event>,
}

impl<S: Session<Event: Debug>> Raw<S> {
    pub(crate) fn new(session: S) -> Self {
        Self { session, now: START, envelope: json!({}), events: Vec::new() }
    }

    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.session.handle_bytes(self.now, bytes.as_ref());
    }

    pub(crate) fn send(&mut self, message: Value) {
        self.write(format!("{}\n", merged(json!({ "jsonrpc": "2.0" }), message)));
    }

    /// Sends on a stream of its own, or as someone.
    pub(crate) fn send_via(&mut self, stream: u64, principal: Option<&str>, message: Value) {
        let line = merged(json!({ "jsonrpc": "2.0" }), message).to_string();
        let message = Message::parse(line.as_bytes(), &Limits::default());
        let message = principal.into_iter().map(Principal::new).fold(message, Message::principal);
        self.session.handle_message(self.now, StreamId(stream), message);
    }

    pub(crate) fn message(&self, id: impl Into<Value>, method: &str, params: Value) -> Value {
        json!({ "id": id.into(), "method": method, "params": merged(self.envelope.clone(), params) })
    }

    pub(crate) fn request(&mut self, id: impl Into<Value>, method: &str, params: Value) {
        self.send(self.message(id, method, params));
    }

    /// Sends a request that is answered at once, and returns the response.
    #[track_caller]
    pub(crate) fn rpc(&mut self, method: &str, params: Value) -> Value {
        self.request("rpc", method, params);
        let responses = self.output().into_iter().filter(|message| message["id"] == "rpc");
        let [response] = responses.collect::<Vec<_>>().try_into().unwrap();
        response
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    pub(crate) fn reply(&mut self, to: &Value, result: Value) {
        self.send(json!({ "id": to["id"], "result": result }));
    }

    pub(crate) fn reply_error(&mut self, to: &Value, code: i64) {
        self.send(json!({ "id": to["id"], "error": { "code": code, "message": "no" } }));
    }

    pub(crate) fn close(&mut self, stream: u64) {
        self.session.handle_stream_closed(self.now, StreamId(stream));
    }

    pub(crate) fn output_on(&mut self, stream: u64) -> (Vec<Value>, Transmit) {
        let mut bytes = Vec::new();
        let transmit = self.session.poll_transmit(StreamId(stream), &mut bytes);
        let lines = str::from_utf8(&bytes).unwrap().split_terminator('\n');
        (lines.map(|line| value(&line.parse().unwrap())).collect(), transmit.unwrap_or_default())
    }

    pub(crate) fn output(&mut self) -> Vec<Value> {
        self.output_on(0).0
    }

    /// The one message that the session has to send.
    #[track_caller]
    pub(crate) fn sent(&mut self) -> Value {
        let [message] = self.output().try_into().unwrap();
        message
    }

    /// As [`Self::sent`], which must be a `method`.
    #[track_caller]
    pub(crate) fn expect(&mut self, method: &str) -> Value {
        let message = self.sent();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    #[track_caller]
    pub(crate) fn expect_silence(&mut self) {
        assert_eq!(self.output(), [] as [Value; 0]);
    }

    pub(crate) fn advance(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(at) = self.session.poll_timeout().filter(|at| *at <= end.mono) {
            self.now = self.now + at.saturating_sub(self.now.mono);
            self.session.handle_timeout(self.now);
        }
        self.now = end;
    }

    pub(crate) fn events(&mut self) -> &mut Vec<S::Event> {
        self.events.extend(std::iter::from_fn(|| self.session.poll_event()));
        &mut self.events
    }

    /// Takes every event that `pick` accepts.
    pub(crate) fn all<T>(&mut self, pick: impl Fn(&S::Event) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        self.events().retain(|event| pick(event).map(|it| found.push(it)).is_none());
        found
    }

    /// Takes the first event that `pick` accepts.
    #[track_caller]
    pub(crate) fn event<T>(&mut self, pick: impl Fn(&S::Event) -> Option<T>) -> T {
        let Some(found) = take(self.events(), pick) else {
            panic!("the event is not among {:?}", self.events)
        };
        found
    }
}

pub(crate) fn initialize(revision: &str, capabilities: Value) -> Value {
    let info = json!({ "name": "raw", "version": "1" });
    json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info })
}

pub(crate) fn modern_meta(revision: &str, capabilities: Value) -> Value {
    json!({ "_meta": {
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    } })
}

pub(crate) fn work() -> Value {
    json!({ "name": "work" })
}

/// A server that the test has reached as a client which takes forms, sampling and tasks.
pub(crate) fn raw_server(revision: Revision) -> Raw<ServerSession> {
    raw_server_with(server(), revision)
}

pub(crate) fn raw_server_with(config: ServerConfig, revision: Revision) -> Raw<ServerSession> {
    let extensions = json!({ "io.modelcontextprotocol/tasks": {} });
    let capabilities = json!({ "elicitation": {}, "sampling": {}, "extensions": extensions });
    let mut raw = Raw::new(ServerSession::new(config));
    if revision.is_modern() {
        raw.envelope = modern_meta(revision.as_str(), capabilities);
    } else {
        let reply = raw.rpc("initialize", initialize(revision.as_str(), capabilities));
        assert_eq!(reply["result"]["protocolVersion"], revision.as_str());
    }
    raw
}

impl Raw<ServerSession> {
    /// Calls a tool, with `params` added.
    #[track_caller]
    pub(crate) fn call(&mut self, id: impl Into<Value>, params: Value) -> CallId {
        self.request(id, "tools/call", merged(work(), params));
        self.event(pick::call).id()
    }

    pub(crate) fn ask(&mut self, call: CallId, ask: impl Into<Ask>) -> AskId {
        self.session.ask(self.now, call, ask)
    }

    pub(crate) fn respond(&mut self, call: CallId, result: &str) {
        self.session.respond(self.now, call, text(result));
    }

    /// Starts a task in either dialect. Returns the parameters that name it, and its call.
    #[track_caller]
    pub(crate) fn task(&mut self) -> (Value, CallId) {
        let call = self.call("task", json!({ "task": {} }));
        let id = self.session.start_task(self.now, call).unwrap();
        self.sent();
        (json!({ "taskId": id }), call)
    }

    /// Lets every subscription that is opening have its resources.
    pub(crate) fn allow_reads(&mut self) {
        while let Some(read) = take(self.events(), pick::call) {
            assert!(read.is_subscribing(), "{read:?}");
            self.session.respond(self.now, read.id(), Ok(ReadResourceResult::new([]).into()));
        }
    }

    pub(crate) fn cancel(&mut self, id: impl Into<Value>) {
        self.notify("notifications/cancelled", json!({ "requestId": id.into() }));
    }
}

pub(crate) fn initialized(revision: &str) -> Value {
    let info = json!({ "name": "raw", "version": "" });
    json!({ "protocolVersion": revision, "capabilities": everything(), "serverInfo": info })
}

pub(crate) fn discovered() -> Value {
    json!({ "resultType": "complete", "supportedVersions": [MODERN], "capabilities": everything() })
}

/// A client that has reached the test, as a server which offers everything.
pub(crate) fn raw_client(revision: Revision) -> Raw<ClientSession> {
    raw_client_with(client(), revision)
}

pub(crate) fn raw_client_with(config: ClientConfig, revision: Revision) -> Raw<ClientSession> {
    let mut raw = Raw::new(ClientSession::new(START, config.revisions(revision)));
    let result = if revision.is_modern() { discovered() } else { initialized(revision.as_str()) };
    raw.reply(&json!({ "id": 1 }), result);
    while let Some(stream) = raw.session.poll_ready() {
        raw.output_on(stream.0);
    }
    raw.event(picker!(ClientEvent::Ready(_) => ()));
    raw
}

impl Raw<ClientSession> {
    /// Makes a call. Returns it, and the request that it sent.
    #[track_caller]
    pub(crate) fn call(&mut self, request: Request) -> (CallId, Value) {
        (self.session.request(self.now, request), self.sent())
    }

    /// Answers the next question.
    #[track_caller]
    pub(crate) fn answer(&mut self, answer: impl Into<Answer>) {
        let (input, _) = self.event(pick::input);
        self.session.answer(self.now, input, answer).unwrap();
    }

    #[track_caller]
    pub(crate) fn done(&mut self, call: CallId) -> Result<Response, CallError> {
        self.event(pick::done(call))
    }
}
