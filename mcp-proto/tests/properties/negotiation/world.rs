//! A connected pair beside what the model expects of it, and ways to go behind each side's back.

use proptest::sample::subsequence;

use super::model::*;
use crate::support::*;

#[derive(Clone, Debug)]
pub(super) struct Setup {
    revision: &'static str,
    /// Which side is limited to `revision`. The other speaks them all.
    client_is_limited: bool,
    stream_per_message: bool,
    pub(super) client: Vec<Offer>,
    server: Vec<Offer>,
}

impl Setup {
    pub(super) fn any() -> impl Strategy<Value = Self> {
        // The last two revisions have most of the capabilities, and so get more of the cases.
        let revision = prop_oneof![select(&REVISIONS[..]), select(&REVISIONS[2..])];
        let some = |offers: &'static [Offer]| subsequence(offers, 0..=offers.len());
        (revision, any::<[bool; 2]>(), some(CLIENT_OFFERS), some(SERVER_OFFERS)).prop_map(
            |(revision, [client_is_limited, stream_per_message], client, server)| Self {
                revision,
                client_is_limited,
                stream_per_message,
                client,
                server,
            },
        )
    }

    /// A server needs a call to ask or to tell anything.
    pub(super) fn with_tools(mut self) -> Self {
        self.server.extend(SERVER_OFFERS.iter().find(|(_, path, _)| *path == "tools").cloned());
        self
    }

    pub(super) fn connect(&self) -> World {
        let capabilities = |offers: &[Offer]| offers.iter().map(|offer| offer.0).collect();
        let mut client = client_config().capabilities(capabilities(&self.client));
        let mut server = server_config().capabilities(capabilities(&self.server));
        match self.client_is_limited {
            true => client = client.revisions(revisions(&[self.revision])),
            false => server = server.revisions(revisions(&[self.revision])),
        }
        if self.stream_per_message {
            client = client.stream_per_message();
        }
        let mut pair = Pair::new(client.look_up_tools(false).roots_on_demand(), server);
        assert!(matches!(pair.client_event(), Some(ClientEvent::Ready(_))));
        World {
            pair,
            revision: self.revision,
            client: Declared::by_client(&self.client, self.revision),
            server: Declared::by_server(&self.server, self.revision),
        }
    }
}

pub(super) struct World {
    pub(super) pair: Pair,
    pub(super) revision: &'static str,
    pub(super) client: Declared,
    pub(super) server: Declared,
}

impl World {
    /// Returns the call's id on the client, and on the server.
    pub(super) fn call_tool(&mut self) -> (CallId, CallId) {
        let call = self.pair.client.request(self.pair.now, Request::new(&CallTool::new("a")));
        let job = server_event(&mut self.pair, |event| match event {
            ServerEvent::Call(call) => Some(call.id()),
            _ => None,
        });
        (call, job)
    }

    pub(super) fn end(&mut self, call: CallId, job: CallId) {
        self.pair.server.respond(self.pair.now, job, Ok(CallToolResult::from("done").into()));
        done(&mut self.pair, call).unwrap();
    }

    /// Gives the server a request that our client might not send. Returns the error's code.
    pub(super) fn inject_request(&mut self, method: &str) -> Option<i64> {
        let mut params = params(method);
        if self.revision == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities":
                    { "extensions": { "io.modelcontextprotocol/tasks": {} } },
            });
        }
        let sent = self.pair.server_sent.len();
        inject(&mut self.pair.server, json!({ "id": method, "method": method, "params": params }));
        serve(&mut self.pair);
        error_code(&self.pair.server_sent[sent..])
    }

    /// Gives the client a question that our server might not ask. Returns the refusal's code.
    pub(super) fn inject_question(&mut self, asking: &Asking) -> Option<i64> {
        let mut question = json!({ "method": asking.method.0, "params": asking.params });
        if self.revision != MODERN {
            let sent = self.pair.client_sent.len();
            question["id"] = asking.name.into();
            inject(&mut self.pair.client, question);
            let shown = self.pair.client_event().and_then(input);
            let code = error_code(&self.pair.client_sent[sent..]);
            assert_ne!(shown.is_some(), code.is_some());
            return code;
        }

        self.call_tool();
        let id = self.pair.client_sent.last().unwrap().get("id");
        let result = json!({ "resultType": "input_required", "inputRequests": { "a": question } });
        inject(&mut self.pair.client, json!({ "id": id, "result": result }));
        match self.pair.client_event() {
            Some(ClientEvent::Input { .. }) => None,
            Some(ClientEvent::Done { result: Err(CallError::Unanswered(error)), .. }) => {
                Some(error.code.0)
            }
            other => panic!("{other:?}"),
        }
    }
}

pub(super) fn revisions(names: &[&str]) -> Revisions {
    names.iter().map(|name| name.parse::<Revision>().unwrap()).collect()
}

/// Parameters that are well-formed for `method`.
pub(super) fn params(method: &str) -> Value {
    match method {
        "tools/call" | "prompts/get" => json!({ "name": "a" }),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
            json!({ "uri": "a:b" })
        }
        "subscriptions/listen" => json!({ "notifications": { "toolsListChanged": true } }),
        "logging/setLevel" => json!({ "level": "info" }),
        "completion/complete" => {
            json!({ "ref": Reference::prompt("a"), "argument": { "name": "a", "value": "" } })
        }
        "tasks/get" | "tasks/result" | "tasks/cancel" => json!({ "taskId": "a" }),
        "tasks/update" => json!({ "taskId": "a", "inputResponses": {} }),
        _ => json!({}),
    }
}

/// Responds to the call that has reached the server's application, if one has.
pub(super) fn serve(pair: &mut Pair) -> Option<Call> {
    let call = std::iter::from_fn(|| pair.server_event()).find_map(|event| match event {
        ServerEvent::Call(call) => Some(call),
        _ => None,
    })?;
    let lists = json!({ "tools": [], "prompts": [], "resources": [], "resourceTemplates": [] });
    pair.server.respond(pair.now, call.id(), Ok(Reply::raw(Json::from(lists))));
    pair.drive();
    Some(call)
}

pub(super) fn done(pair: &mut Pair, wanted: CallId) -> Result<Response, CallError> {
    client_event(pair, |event| match event {
        ClientEvent::Done { call, result, .. } if call == wanted => Some(result),
        _ => None,
    })
}

pub(super) fn input(event: ClientEvent) -> Option<InputId> {
    match event {
        ClientEvent::Input { input, .. } => Some(input),
        _ => None,
    }
}

fn inject(session: &mut impl Session, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    session.handle_bytes(START, format!("{message}\n").as_bytes());
}

fn error_code(sent: &[Json]) -> Option<i64> {
    sent.iter().find_map(|message| value(message)["error"]["code"].as_i64())
}
