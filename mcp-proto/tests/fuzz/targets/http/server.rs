//! Requests into a gate and its sessions. A line is the body of a POST, and `!send GET` any other
//! request. Sessions are named 0, 1 and so on.

use http::{HeaderMap, Method, Request, Response, header::HOST};
use mcp_proto::{
    Now, ServerConfig,
    http::{Gate, Mirrors, Refusal, Route},
    testing::START,
};
use serde_json::json;

use super::{
    super::support::{Handler, Names, Script, Step, check_message},
    served::Served,
    set_header,
};

pub(super) fn play(script: Script<'_>) {
    let mut endpoint = Endpoint::new(script);
    let mut headers = HeaderMap::new();
    set_header(&mut headers, "host: localhost");
    set_header(&mut headers, "content-type: application/json");

    for step in script.steps() {
        match step {
            Step::Peer(body) => {
                let body = endpoint.names.fill(body.strip_suffix(b"\n").unwrap_or(body));
                endpoint.request(Method::POST, &headers, &body);
            }
            Step::Wait(time) => endpoint.now = endpoint.now + time,
            Step::Do("header", line) => {
                let line = endpoint.names.fill(line.as_bytes());
                set_header(&mut headers, &String::from_utf8_lossy(&line).replace('"', ""));
            }
            Step::Do("send", verb) => {
                endpoint.request(verb.parse().unwrap_or_default(), &headers, b"")
            }
            Step::Do(verb, _) => {
                endpoint.sessions.iter_mut().for_each(|served| served.act(endpoint.now, verb));
            }
        }
        for served in &mut endpoint.sessions {
            served.settle(endpoint.now, &mut endpoint.names);
        }
    }
    endpoint.sessions.into_iter().for_each(|served| served.finish(endpoint.now));
}

struct Endpoint {
    config: ServerConfig,
    gate: Gate,
    sessions: Vec<Served>,
    names: Names,
    now: Now,
}

impl Endpoint {
    fn new(script: Script<'_>) -> Self {
        let config = Handler::config(script.limits());
        let gate = Gate::new(&config).allow_origin("https://app.test");
        Self { config, gate, sessions: Vec::new(), names: Names::default(), now: START }
    }

    fn request(&mut self, method: Method, headers: &HeaderMap, body: &[u8]) {
        let (mut request, ()) = Request::new(()).into_parts();
        (request.method, request.headers) = (method, headers.clone());
        if let Some(response) = self.gate.screen(&request) {
            if request.method != Method::OPTIONS {
                check_refusal(&response);
            }
            return;
        }
        assert!(
            headers.get(HOST).is_none_or(|host| is_local(host.as_bytes())),
            "{headers:?} got in"
        );

        let route = self.gate.route(&request, body, |_| Some(mirrors()));
        if let Err(refusal) = route.and_then(|route| self.follow(route, body)) {
            check_refusal(&refusal.into_response());
        }
    }

    fn follow(&mut self, route: Route, body: &[u8]) -> Result<(), Refusal> {
        let now = self.now;
        match route {
            Route::Stateless(message) | Route::Open(message) => {
                let mut served = Served::new(&self.config, self.gate.limits());
                served.post(now, message, body).expect("a new session has ended");
                self.sessions.push(served);
                Ok(())
            }
            Route::Post { session: id, message, .. } => self.find(&id)?.post(now, message, body),
            Route::Get { session: id, last_event_id, .. } => {
                self.find(&id)?.get(last_event_id.as_deref())
            }
            Route::Delete { session: id, .. } => {
                self.find(&id).map(|served| served.session.close(now))
            }
            other => panic!("{other:?} is unknown"),
        }
    }

    fn find(&mut self, id: &str) -> Result<&mut Served, Refusal> {
        let served = id.parse().ok().and_then(|at: usize| self.sessions.get_mut(at));
        served.filter(|served| served.session.is_initialized()).ok_or_else(Refusal::unknown_session)
    }
}

/// Whether a `Host` is one that no other site could make its own.
fn is_local(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let name = host.split(':').next().unwrap_or_default();
    name == "localhost"
        || name.starts_with('[')
        || name.parse().is_ok_and(|address: std::net::Ipv4Addr| address.is_loopback())
}

fn mirrors() -> Mirrors {
    let schema = json!({ "properties": {
        "region": { "type": "string", "x-mcp-header": "Region" },
        "count": { "type": "integer", "x-mcp-header": "Count" },
    } });
    Mirrors::of(schema.as_object().unwrap()).unwrap()
}

fn check_refusal(response: &Response<Vec<u8>>) {
    let body = str::from_utf8(response.body()).unwrap();
    assert!(response.status().is_client_error(), "{response:?}");
    assert!(check_message(body)[0].has("error"), "{body} does not say why");
}
