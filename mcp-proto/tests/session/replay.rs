//! Rounds whose state travels with the client. Each request here meets a new server.

use mcp_proto::ReplayKeys;

use crate::support::*;

/// What clients may hold, from `first_round`. Never edit it: a new layout needs a new prefix.
const FORMAT_1: &str = "r1.zlaXHN41WJdCHvwLEEbIvy9Tft2_vHuYq5L_2Jf_8OR_YoRuY4mtK0i0b9M30LyCmkIGiTpg7YDsZ1_bL0JBCVPpgvX3\
    LZtLe065S-6GwUqXeZJgLKGK30UghzSReXV-HjHNuzYFjQbdqKiX3ufa1bPSKlVYjgGbyQxT2gkBvG5BBbXgyC492i8vFHcs\
    r0vv2NdK-BIsASH6rQaxnV9qZw69nEJFS951B5uyFptUG8B2O3dlzw4PGRSYLH82";

fn keys(byte: u8) -> ReplayKeys {
    ReplayKeys::new([byte; 32])
}

struct Retry {
    config: ServerConfig,
    principal: &'static str,
    method: &'static str,
    params: Value,
    delay: u64,
}

impl Retry {
    fn new(state: &Value) -> Self {
        let answers = json!({ "confirm": yes_json() });
        let params = json!({ "name": "work", "arguments": { "b": 2, "a": 1 }, "requestState": state, "inputResponses": answers });
        Self {
            config: server().replay_keys(keys(1)),
            principal: "ada",
            method: "tools/call",
            params,
            delay: 0,
        }
    }

    /// The handler remembers a secret, asks, and responds with the secret. Returns the reply.
    fn send(self) -> Value {
        let mut server = raw_server_with(self.config, MODERN);
        server.advance(secs(self.delay));
        server.send_via(0, Some(self.principal), server.message(1, self.method, self.params));
        let calls = server.all(|event| match event {
            ServerEvent::Call(call) => Some(call.id()),
            _ => None,
        });
        for call in calls {
            server.session.replay(call);
            let recalled = server.session.recall(call, "memo");
            if recalled.is_none() {
                server.session.remember(call, "memo", &json!("hunter2").into());
            }
            server.ask(call, Ask::new(confirm()).key("confirm"));
            if server
                .events()
                .iter()
                .any(|it| matches!(it, ServerEvent::Answered { answer: Ok(_), .. }))
            {
                server.respond(call, &recalled.unwrap().parse::<String>().unwrap());
            }
        }
        let reply = server.sent();
        assert!(server.session.is_idle() && server.session.leftovers().is_empty());
        reply
    }
}

fn first_round() -> Value {
    let params = json!({ "name": "work", "arguments": { "a": 1, "b": 2 } });
    Retry { params, ..Retry::new(&Value::Null) }.send()["result"]["requestState"].take()
}

#[track_caller]
fn assert_done(retry: Retry) {
    assert_eq!(retry.send()["result"]["content"][0]["text"], "hunter2");
}

#[track_caller]
fn assert_refused(retry: Retry, why: &str) {
    let error = retry.send()["error"].take();
    assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(why), "{error}");
}

#[test]
fn a_state_of_format_1_still_opens() {
    assert_done(Retry::new(&FORMAT_1.into()));
}

#[test]
fn any_server_with_the_key_takes_the_retry_until_it_expires() {
    let state = first_round();
    assert_done(Retry { delay: 899, ..Retry::new(&state) });
    assert_done(Retry {
        config: server().replay_keys(keys(2).also_accept([1; 32])),
        ..Retry::new(&state)
    });
    assert_refused(Retry { delay: 900, ..Retry::new(&state) }, "has expired");
}

#[test]
fn a_state_is_for_one_key_caller_and_request() {
    let state = first_round();
    let edits: [fn(&mut Retry); 7] = [
        |retry| retry.config = server().replay_keys(keys(2)),
        |retry| retry.config = server(),
        |retry| retry.principal = "bob",
        |retry| retry.method = "prompts/get",
        |retry| retry.params["name"] = "other".into(),
        |retry| retry.params["arguments"]["a"] = 2.into(),
        |retry| retry.params["arguments"] = json!({}),
    ];
    for edit in edits {
        let mut retry = Retry::new(&state);
        edit(&mut retry);
        assert_refused(retry, "call again without it");
    }
}

#[test]
fn a_state_tells_apart_numbers_that_a_float_would_not() {
    let mut state = String::new();
    for (amount, member) in
        [("100000000000000000000", "result"), ("100000000000000008000", "error")]
    {
        let mut server = raw_server_with(server().replay_keys(keys(1)), MODERN);
        let mut params = json!({ "name": "work", "arguments": { "amount": 12345 } });
        params
            .as_object_mut()
            .unwrap()
            .extend((member == "error").then(|| ("requestState".into(), json!(state))));
        let mut message = server.message(1, "tools/call", params);
        message["jsonrpc"] = "2.0".into();
        server.write(format!("{message}\n").replace("12345", amount));
        for call in server.all(picker!(ServerEvent::Call(call) => call.id())) {
            server.session.replay(call);
            server.ask(call, confirm());
        }
        let reply = server.sent();
        assert!(reply[member].is_object(), "{reply}");
        state = reply[member]["requestState"].as_str().unwrap_or_default().into();
    }
}

#[test]
fn a_state_that_is_altered_or_cut_anywhere_is_refused() {
    let state = first_round().as_str().unwrap().to_owned();
    for at in 0..state.len() {
        let other = if &state[at..=at] == "A" { "B" } else { "A" };
        for forged in [format!("{}{other}{}", &state[..at], &state[at + 1..]), state[..at].into()] {
            assert_refused(Retry::new(&forged.into()), "call again without it");
        }
    }
}

#[test]
fn a_missing_or_malformed_answer_is_asked_again() {
    let bad = json!({ "action": "accept", "content": { "confirm": "yes" } });
    for answers in
        [json!({}), json!({ "confirm": bad }), json!({ "confirm": 1, "other": yes_json() })]
    {
        let mut retry = Retry::new(&first_round());
        retry.params["inputResponses"] = answers;
        let reply = retry.send();
        assert!(reply["result"]["inputRequests"]["confirm"].is_object(), "{reply}");
        assert_done(Retry::new(&reply["result"]["requestState"]));
    }
}

#[test]
fn an_answer_that_came_unasked_is_kept_for_later_rounds() {
    let (mut params, config) = (json!({ "name": "work" }), server().replay_keys(keys(1)));
    for (key, open) in [("first", json!(["second"])), ("second", json!([]))] {
        let mut server = raw_server_with(config.clone(), MODERN);
        params["inputResponses"] = json!({ key: yes_json() });
        let call = server.call(1, params.clone());
        server.session.replay(call);
        ["first", "second"]
            .into_iter()
            .for_each(|key| _ = server.ask(call, Ask::new(confirm()).key(key)));
        let result = server.output().pop().unwrap_or_default()["result"].clone();
        let asked = result["inputRequests"].as_object().into_iter().flat_map(|all| all.keys());
        assert_eq!(json!(Vec::from_iter(asked)), open);
        params["requestState"] = result["requestState"].clone();
    }
}
