//! The error that asks for URLs to be visited first.

use crate::support::*;

fn refusal(visits: &[Elicit]) -> Value {
    let mut server = Raw::new(ServerSession::new(server()));
    server.rpc("initialize", initialize(LEGACY.as_str(), json!({ "elicitation": { "url": {} } })));
    let call = server.call(1, json!({}));
    server.session.respond(START, call, Err(RpcError::url_elicitation_required("Pay", visits)));
    server.sent()["error"].take()
}

#[test]
fn each_visit_gets_an_id_of_its_own() {
    let visit = Elicit::url("Go", "https://a.example");
    let error = refusal(&[visit.clone(), visit.clone(), visit.id("mine")]);
    let id = |at: usize| error["data"]["elicitations"][at]["elicitationId"].as_str().unwrap();
    assert!(id(0) != id(1) && id(2) == "mine", "{error}");
}

#[test]
fn it_is_not_sent_without_a_valid_url() {
    for visits in [vec![], vec![confirm()], vec![Elicit::url("Go", "not a URL")]] {
        assert_has(&refusal(&visits), json!({ "code": -32603, "data": null }));
    }
}
