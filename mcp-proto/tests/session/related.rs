//! In 2025-11-25, every message that belongs to a task names it.

use crate::support::*;

#[test]
fn a_clients_answer_names_the_task_that_asked() {
    let mut client = raw_client(LEGACY);
    let meta = json!({ "_meta": { RELATED_TASK: { "taskId": "theirs:1" } } });
    for (asked, answered) in [(meta.clone(), meta), (json!({}), json!({ "_meta": null }))] {
        client.request(1, Elicit::NAME, merged(confirm_json(), asked));
        client.answer(yes());
        assert_has(&client.sent()["result"], answered);
    }
}

#[test]
fn the_handler_gets_the_rest_of_an_answers_metadata() {
    each(legacy_task, |w| {
        let (call, job) = w.start();
        let ask = w.ask(job, confirm());
        let (input, _) = w.input();
        w.answer(input, yes().meta("mine", 1)).unwrap();
        assert_eq!(w.answered(ask), Ok(yes().meta("mine", 1).into()));
        w.complete(call, job);
    });
}

#[test]
fn a_tasks_notifications_name_it() {
    let mut server = Raw::new(ServerSession::new(server()));
    server.rpc("initialize", initialize(LEGACY.as_str(), json!({ "elicitation": { "url": {} } })));
    let (id, call) = server.task();
    server.request(1, "tasks/result", id.clone());
    let ask = server.ask(call, Elicit::url("Go", "https://a.example").id("visit"));
    server.output();
    server.session.withdraw(START, ask);
    server.session.complete_elicitation("visit");
    let own = Notification::raw("x/own", json!({ "a": 1, "_meta": { "mine": 2 } }));
    server.session.notify(Some(call), &own).unwrap();

    let sent = server.output();
    let params = |method| &sent.iter().find(|sent| sent["method"] == method).unwrap()["params"];
    for method in [Cancelled::NAME, ElicitationComplete::NAME, "x/own"] {
        assert_eq!(params(method)["_meta"][RELATED_TASK], id, "{method}");
    }
    assert_has(params("x/own"), json!({ "a": 1, "_meta": { "mine": 2 } }));
}
