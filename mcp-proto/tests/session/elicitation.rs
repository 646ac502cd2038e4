//! Asking a person.

use crate::support::*;

const URL: &str = "https://example.com/pay";

fn booking() -> Elicit {
    let form = Form::builder()
        .required("name", Field::string().min_length(2))
        .optional("seats", Field::integer().minimum(1).default(2))
        .optional("note", Field::string());
    Elicit::form("Book?", form.build().unwrap())
}

#[test]
fn each_action_reaches_the_handler_and_content_goes_only_with_accept() {
    let content = json!({ "sure": true });
    let table = [
        (yes().meta("mine", 1), yes().meta("mine", 1)),
        (ElicitResult::decline().content(content.clone()), ElicitResult::decline()),
        (ElicitResult::cancel().content(content), ElicitResult::cancel()),
    ];
    cases(table, |(given, expected)| {
        each(elicits, |w| {
            let (call, job) = w.start();
            let (question, answer) = w.exchange(job, confirm(), given.clone());
            assert_matches!(&question, Question::Elicit(e) if e.message == "Sure?" && e.mode == confirm().mode);
            assert_eq!(answer, expected.clone().into());
            let sent = w.pair.client_sent.iter().any(|message| message.as_str().contains("sure"));
            assert_eq!(sent, expected.content.is_some());
            w.complete(call, job);
            // The handler was not started again.
            assert!(take(&mut w.server_events, pick::call).is_none());
        });
    });
}

#[test]
fn defaults_are_filled_in_and_no_content_counts_as_empty() {
    each(recent, |w| {
        let (call, job) = w.start();
        let given = ElicitResult::accept(json!({ "name": "Ada", "note": null }));
        let (_, answer) = w.exchange(job, booking(), given);
        assert_eq!(answer, ElicitResult::accept(json!({ "name": "Ada", "seats": 2 })).into());

        let empty = Elicit::form("Go?", Form::builder().build().unwrap());
        let (_, answer) = w.exchange(job, empty, ElicitResult::consent());
        assert_eq!(answer, ElicitResult::accept(json!({})).into());
        w.complete(call, job);
    });
}

#[test]
fn an_answer_that_breaks_the_form_is_not_sent() {
    let answers: [Answer; 6] = [
        ElicitResult::accept(json!("Ada")).into(),
        ElicitResult::consent().into(),
        ElicitResult::accept(json!({ "name": "A" })).into(),
        ElicitResult::accept(json!({ "name": "Ada", "seats": "2" })).into(),
        ElicitResult::accept(json!({ "name": "Ada", "more": { "a": 1 } })).into(),
        CreateMessageResult::from("Ada").into(),
    ];
    cases(answers, |answer| {
        each(elicits, |w| {
            let (call, job) = w.start();
            let ask = w.ask(job, booking());
            let (input, _) = w.input();
            let error = w.answer(input, answer.clone()).unwrap_err();
            assert_eq!(error.code, ErrorCode::INTERNAL_ERROR);
            assert_eq!(w.refusal(call, job, ask), error);
        });
    });
}

#[test]
fn an_answer_given_as_json_is_completed_like_any_other() {
    let form = Form::builder().required("sure", Field::boolean().default(true)).build().unwrap();
    each(elicits, |w| {
        let (call, job) = w.start();
        let given = Answer::Other(json!({ "action": "accept" }).into());
        let (_, answer) = w.exchange(job, Elicit::form("Sure?", form.clone()), given);
        assert_eq!(answer, yes().into());
        w.complete(call, job);
    });
}

#[test]
fn the_server_checks_an_answer_again_without_coercion() {
    let answers = [
        json!({ "action": "accept", "content": { "sure": "yes" } }),
        json!({ "action": "accept" }),
        json!({ "action": "maybe" }),
        json!("done"),
    ];
    cases(answers, |answer| {
        let mut server = raw_server(LEGACY);
        let call = server.call(1, json!({}));
        let ask = server.ask(call, confirm());
        let question = server.sent();
        server.reply(&question, answer);
        assert_matches!(server.event(pick::answered(ask)), Err(CallError::PeerMisbehaved(_)));
    });
}

#[test]
fn answers_in_reverse_order_reach_the_right_calls_while_others_are_served() {
    each(elicits, |w| {
        let waiting = [true, false].map(|sure| {
            let (call, job) = w.start();
            (call, job, w.ask(job, confirm()), w.input().0, sure)
        });
        let (call, job) = w.start();
        w.complete(call, job);
        for (call, job, ask, input, sure) in waiting.into_iter().rev() {
            let answer = ElicitResult::accept(json!({ "sure": sure }));
            w.answer(input, answer.clone()).unwrap();
            assert_eq!(w.answered(ask), Ok(answer.into()));
            w.complete(call, job);
        }
    });
}

#[test]
fn a_question_names_its_call_wherever_the_wire_says() {
    each(elicits, |w| {
        let (call, job) = w.start();
        w.ask(job, confirm());
        let (input, named) =
            w.client_event(picker!(ClientEvent::Input { input, call, .. } => (*input, *call)));
        let Shape { task, streams, .. } = w.shape;
        assert_eq!(named, (task || streams || w.shape.modern()).then_some(call));
        w.answer(input, yes()).unwrap();
        w.complete(call, job);
    });
}

#[test]
fn a_mode_that_the_client_did_not_declare_is_not_asked() {
    use Capability::*;
    let table = [
        (&[][..], confirm(), Elicitation),
        (&[ElicitationUrl], confirm(), ElicitationForm),
        (&[Elicitation], Elicit::url("Pay", URL), ElicitationUrl),
    ];
    cases(table, |(declared, elicit, needed)| {
        each_with(client().capabilities(declare(declared)), server(), recent, |w| {
            let (call, job) = w.start();
            assert_eq!(w.unaskable(job, elicit.clone()), CallError::MissingCapability(needed));
            w.complete(call, job);
        });
    });
}

#[test]
fn what_an_older_revision_lacks_is_not_asked() {
    each(
        |shape| !recent(shape),
        |w| {
            let (call, job) = w.start();
            let error = w.unaskable(job, Elicit::url("Pay", URL));
            assert_eq!(error, CallError::MissingCapability(Capability::ElicitationUrl));

            let form = Form::builder().required("many", Field::multi_select(["a", "b"]));
            let error = w.unaskable(job, Elicit::form("Which?", form.build().unwrap()));
            if elicits(w.shape) {
                assert_matches!(&error, CallError::NotInRevision { feature, .. } if feature.contains("many"));
                let (question, _) = w.exchange(job, confirm(), yes());
                assert_has(&value(&question.params()), json!({ "mode": null }));
            } else {
                assert_eq!(error, CallError::MissingCapability(Capability::Elicitation));
            }
            w.complete(call, job);
        },
    );
}

#[test]
fn a_missing_capability_is_an_error_for_a_modern_caller_and_a_result_for_a_legacy_one() {
    each(plain, |w| {
        let (call, job) = w.start();
        let error = RpcError::missing_capability(Capability::Elicitation);
        w.respond(job, Err(error.clone()));
        match w.done(call) {
            result if w.shape.modern() => assert_eq!(result.unwrap_err(), CallError::Rpc(error)),
            result => assert_eq!(result.unwrap().parse(), Ok(CallToolResult::error(error.message))),
        }
    });
}

#[test]
fn the_client_checks_the_mode_then_the_capability_then_the_request() {
    use Capability::*;
    let url = |url| json!({ "mode": "url", "message": "Pay", "url": url, "elicitationId": "e" });
    let nested = json!({ "type": "object", "properties": { "a": { "type": "object" } } });
    let table = [
        (&[][..], json!({ "mode": "voice", "message": "Hi" }), -32602),
        (&[], confirm_json(), -32601),
        (&[], url(URL), -32601),
        (&[Elicitation], url(URL), -32602),
        (&[ElicitationUrl], confirm_json(), -32602),
        (&[ElicitationUrl], url("not a URL"), -32602),
        (&[Elicitation], json!({ "message": "Hi" }), -32602),
        (&[Elicitation], json!({ "message": "Hi", "requestedSchema": nested }), -32602),
    ];
    cases(table, |(declared, params, code)| {
        let config = client().capabilities(declare(declared));
        let mut legacy = raw_client_with(config.clone(), LEGACY);
        assert_eq!(legacy.rpc("elicitation/create", params.clone())["error"]["code"], code);

        let mut modern = raw_client_with(config, MODERN);
        let (call, request) = modern.call(tool_call());
        let asked = json!({ "q": { "method": "elicitation/create", "params": params } });
        modern.reply(&request, json!({ "resultType": "input_required", "inputRequests": asked }));
        assert_matches!(modern.done(call), Err(CallError::Unanswered(e)) if e.code.0 == code);
        assert!(legacy.events().is_empty() && modern.events().is_empty());
    });
}

#[test]
fn a_url_gets_consent_without_content_and_an_id_in_one_revision_only() {
    each(recent, |w| {
        let (call, job) = w.start();
        assert_matches!(
            w.unaskable(job, Elicit::url("Pay", "not a URL")),
            CallError::InvalidRequest(_)
        );
        let (question, answer) = w.exchange(job, Elicit::url("Pay", URL).id("e1"), yes());
        let id = (!w.shape.modern()).then_some("e1");
        assert_has(
            &value(&question.params()),
            json!({ "mode": "url", "url": URL, "elicitationId": id }),
        );
        assert_eq!(answer, ElicitResult::consent().into());
        w.complete(call, job);

        ["e1", "e1", "unknown"].into_iter().for_each(|id| w.pair.server.complete_elicitation(id));
        let completed = w.heard(|event| pick::notification(event)?.parse::<ElicitationComplete>());
        assert!(completed.iter().map(|notice| &*notice.elicitation_id).eq(id));
        assert_eq!(w.server_sent(ElicitationComplete::NAME).len(), completed.len());
    });
}

#[test]
fn the_error_that_asks_for_a_url_exists_in_one_revision_only() {
    each(plain, |w| {
        let (call, job) = w.start();
        let wanted = [Elicit::url("Pay", URL).id("e1")];
        w.respond(job, Err(RpcError::url_elicitation_required("Pay first", &wanted)));
        let Err(CallError::Rpc(error)) = w.done(call) else { panic!("no error") };
        w.pair.server.complete_elicitation("e1");
        let seen = (error.code.0, error.url_elicitations(), w.heard(pick::notification).len());
        match w.shape.revision {
            LEGACY => assert_eq!(seen, (-32042, wanted.to_vec(), 1)),
            _ => assert_eq!(seen, (-32603, vec![], 0)),
        }
    });
}

#[test]
fn a_question_that_is_withdrawn_or_times_out_leaves_its_call_running() {
    cases([false, true], |times_out| {
        each(elicits, |w| {
            let (call, job) = w.start();
            let ask = w.ask(job, Ask::new(confirm()).timeout(secs(30)));
            let (input, _) = w.input();
            if times_out {
                w.advance(secs(30));
                assert_eq!(w.answered(ask), Err(CallError::Timeout(secs(30))));
            } else {
                w.pair.server.withdraw(w.pair.now, ask);
            }
            // Between rounds the client cannot be told, and its answer comes too late.
            match w.shape.rounds() {
                true => w.answer(input, yes()).unwrap(),
                false => assert_eq!(w.withdrawn(), input),
            }
            w.complete(call, job);
            assert_eq!(take(&mut w.server_events, pick::answered(ask)), None);
        });
    });
}

#[test]
fn a_plain_call_s_question_that_nobody_answers_expires() {
    let server = server().limits(limits(|limits| limits.poll_interval = secs(30)));
    each_with(
        client(),
        server,
        |shape| elicits(shape) && plain(shape),
        |w| {
            let (call, job) = w.start();
            let ask = w.ask(job, confirm());
            w.advance(secs(60));
            let (input, _) = w.input();
            w.advance(secs(840));
            assert_eq!(w.withdrawn(), input);
            if w.shape.modern() {
                assert_matches!(w.done(call), Err(CallError::Unanswered(_)));
                assert_eq!(w.ended(job), EndReason::Expired);
            } else {
                assert_eq!(w.answered(ask), Err(CallError::Timeout(secs(900))));
                w.complete(call, job);
            }
        },
    );
}
