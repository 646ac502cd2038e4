//! Two real sessions with any revisions and capabilities, against a model of the specification.

use self::{model::*, world::*};
use crate::support::*;

mod model;
mod world;

/// There are few enough pairs of sets to try them all.
#[test]
fn both_agree_on_the_best_revision_or_both_fail_cleanly() {
    let sets = (1..1 << REVISIONS.len()).map(|bits| {
        let chosen = REVISIONS.into_iter().enumerate().filter(|(at, _)| bits & 1 << at != 0);
        chosen.map(|(_, revision)| revision).collect::<Vec<_>>()
    });
    let sets = sets.collect::<Vec<_>>();
    for (ours, theirs) in sets.iter().flat_map(|ours| sets.iter().map(move |theirs| (ours, theirs)))
    {
        let client = client_config().revisions(revisions(ours));
        let mut pair = Pair::new(client, server_config().revisions(revisions(theirs)));
        let call = pair.client.request(pair.now, Request::raw("example/custom", json!({})));
        let served = serve(&mut pair).map(|call| call.client().revision.as_str());
        let reached = pair.client.server().map(|server| server.revision.as_str());
        let expected = agreed(ours, theirs);
        assert_eq!((reached, served), (expected, expected), "{ours:?} with {theirs:?}");

        match done(&mut pair, call) {
            Ok(_) => assert!(expected.is_some()),
            Err(CallError::NoCommonRevision { ours: named, theirs: offered, .. }) => {
                assert_eq!((expected, named), (None, revisions(ours)));
                assert!(offered.iter().all(|offer| theirs.contains(&offer.as_str())));
                assert!(pair.client.is_drained());
            }
            Err(error) => panic!("{ours:?} with {theirs:?}: {error}"),
        }
        assert!(pair.client.is_idle() && pair.server.is_idle(), "{ours:?} with {theirs:?}");
    }
}

#[test]
fn each_side_declares_what_it_offers_and_the_revision_has() {
    let reached = check(100, Setup::any(), |setup, reached| {
        let World { pair, revision, client, server } = setup.connect();
        let params = &value(pair.client_sent.iter().rfind(|m| m.get("id").is_some()).unwrap());
        let sent = match revision {
            MODERN => &params["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"],
            _ => &params["params"]["capabilities"],
        };
        // Before it knows better, a client declares for the newest revision that it has.
        let asked = params["params"]["protocolVersion"].as_str().unwrap_or(MODERN);
        assert_eq!(Declared::on_the_wire(sent), Declared::by_client(&setup.client, asked));
        let result = &value(pair.server_sent.last().unwrap())["result"];
        assert_eq!(Declared::on_the_wire(&result["capabilities"]), server);
        reached.note(format!("{revision} {}", client.has("elicitation")));
    });
    reached.expect(["2025-03-26 false", "2025-06-18 true", "2025-06-18 false", "2026-07-28 true"]);
}

#[test]
fn a_request_is_sent_and_served_only_if_declared() {
    let reached = check(80, Setup::any(), |setup, reached| {
        let mut world = setup.connect();
        for request @ Use(method, ..) in CLIENT_REQUESTS {
            let allowed = request.is_allowed(world.revision, &world.server);
            let code = world.inject_request(method);
            assert_eq!(code != Some(-32601), allowed, "{method} got {code:?}");
            reached.note(format!("{method} {allowed}"));

            let (pair, revision) = (&mut world.pair, world.revision);
            let sent = pair.client_sent.len();
            let call = pair.client.request(pair.now, Request::raw(*method, params(method)));
            serve(pair);
            let methods = pair.client_sent[sent..].iter().map(|sent| value(sent)["method"].take());
            let methods = methods.collect::<Vec<_>>();
            pair.client.cancel(pair.now, call);
            let outcome = done(pair, call);

            if allowed {
                assert_eq!(methods.first(), Some(&json!(method)));
                // No task has the id, and a subscription lasts until it is cancelled.
                let is_served = match &outcome {
                    Ok(_) | Err(CallError::TaskNotFound(_)) => true,
                    Err(CallError::Rpc(e)) => *method == "tasks/update" && e.code.0 == -32602,
                    Err(CallError::Cancelled) => *method == "subscriptions/listen",
                    Err(_) => false,
                };
                assert!(is_served, "{method}: {outcome:?}");
            } else if matches!(
                *method,
                "subscriptions/listen" | "logging/setLevel" | "tasks/result"
            ) {
                // The client has another way to do these, which must be declared in its turn.
                for sent in methods {
                    let other = CLIENT_REQUESTS.iter().find(|other| sent == other.0).unwrap();
                    assert!(other.is_allowed(revision, &world.server), "{method} sent {sent}");
                }
            } else {
                assert_eq!(methods, [] as [Value; 0]);
                assert_names(outcome.unwrap_err(), request.needs(revision));
            }
        }
    });
    reached.expect(both_ways(CLIENT_REQUESTS));
}

#[test]
fn a_question_is_asked_and_admitted_only_if_declared() {
    let questions = questions();
    let reached = check(128, Setup::any(), |setup, reached| {
        let mut world = setup.with_tools().connect();
        for asking in &questions {
            let refusal = asking.refusal(world.revision, &world.client);
            assert_eq!(world.inject_question(asking), refusal, "{}", asking.name);
            reached.note(format!("{} {refusal:?} {}", asking.name, world.revision == MODERN));

            let params = asking.params.clone().into();
            let Ok(question) = Question::from_request(asking.method.0, &params) else { continue };
            let (call, job) = world.call_tool();
            let (pair, answer) = (&mut world.pair, Json::from(asking.answer.clone()));
            let sent = pair.server_sent.len();
            pair.server.ask(pair.now, job, question);
            if refusal.is_some() {
                let error = answered(pair).unwrap_err();
                assert_eq!(pair.server_sent[sent..], []);
                let CallError::MissingCapability(missing) = error else { panic!("{error}") };
                let missing = missing.to_string().replace('.', ">");
                assert!(asking.variant.starts_with(&missing) || missing == "sampling", "{missing}");
                assert!(!world.client.has(&missing), "{missing}");
            } else {
                let input = client_event(pair, input);
                pair.client.answer(pair.now, input, Answer::Other(answer.clone())).unwrap();
                assert_eq!(answered(pair).unwrap().to_json(), answer);
            }
            world.end(call, job);
        }
    });
    for name in ["no mode", "form", "url", "tools", "tool choice"] {
        for refusal in [None, Some(-32601), Some(-32602)] {
            reached.expect([true, false].map(|modern| format!("{name} {refusal:?} {modern}")));
        }
    }
}

#[test]
fn a_task_is_asked_for_only_if_declared() {
    let questions = questions();
    let reached = check(128, Setup::any(), |setup, reached| {
        let mut world = setup.with_tools().connect();
        let (revision, (_, job)) = (world.revision, world.call_tool());
        let pair = &mut world.pair;
        for asking in questions.iter().filter(|it| matches!(it.name, "form" | "sampling")) {
            let path = format!("tasks>requests>{}", asking.method.0.replace('/', ">"));
            let allowed =
                asking.refusal(revision, &world.client).is_none() && world.client.has(&path);
            let (mut params, sent) = (asking.params.clone(), pair.server_sent.len());
            params["task"] = json!({});
            let question = Question::from_request(asking.method.0, &params.into()).unwrap();
            pair.server.ask(pair.now, job, question);
            let is_task = answered(pair).map(|answer| matches!(answer, Answer::Task(_)));
            assert_eq!(is_task.ok(), allowed.then_some(true), "{}", asking.name);
            assert_eq!(pair.server_sent.len() > sent, allowed);
            reached.note(format!("{} {allowed}", asking.name));
        }

        let sent = pair.client_sent.len();
        pair.client
            .request(pair.now, Request::new(&CallTool::new("a")).task_mode(TaskMode::Detach));
        pair.drive();
        let asked = pair.client_sent[sent..].iter().any(|m| value(m)["params"]["task"].is_object());
        assert_eq!(asked, world.server.has("tasks>requests>tools>call"));
        reached.note(format!("tool {asked}"));
    });
    reached.expect(["form true", "form false", "sampling true", "tool true", "tool false"]);
}

#[test]
fn a_notification_is_sent_only_if_declared() {
    let reached = check(80, Setup::any(), |setup, reached| {
        let mut world = setup.with_tools().connect();
        let (_, job) = world.call_tool();
        let World { pair, revision, client, server } = &mut world;
        let tables = [(true, SERVER_NOTIFICATIONS, server), (false, CLIENT_NOTIFICATIONS, client)];
        for (from_server, table, declared) in tables {
            for notice @ Use(method, ..) in table {
                let sent = pair.server_sent.len() + pair.client_sent.len();
                let notification = Notification::raw(*method, json!({}));
                let outcome = match from_server {
                    true => pair.server.notify(Some(job), &notification),
                    false => pair.client.notify(&notification),
                };
                pair.drive();
                let allowed = notice.is_allowed(revision, declared);
                let sent = pair.server_sent.len() + pair.client_sent.len() - sent;
                assert_eq!((outcome.is_ok(), sent), (allowed, allowed.into()), "{method}");
                if let Err(error) = outcome {
                    assert_names(error, notice.needs(revision));
                }
                reached.note(format!("{method} {allowed}"));
            }
        }
    });
    reached.expect(both_ways(SERVER_NOTIFICATIONS).chain(both_ways(CLIENT_NOTIFICATIONS)));
}

/// The error must name the capability, or say that the revision lacks the method.
#[track_caller]
fn assert_names(error: CallError, needed: Option<&str>) {
    match (&error, needed) {
        (CallError::MissingCapability(missing), Some(path)) => {
            assert_eq!(missing.to_string(), path.replace('>', "."));
        }
        (CallError::NotInRevision { .. }, None) => {}
        _ => panic!("{error:?} where {needed:?} is needed"),
    }
}

/// The labels for each method being allowed and being refused, where the model has both.
fn both_ways(table: &[Use]) -> impl Iterator<Item = String> {
    table.iter().flat_map(|it| {
        let needs = REVISIONS.map(|revision| it.needs(revision));
        let allowed = needs.iter().any(Option::is_some).then_some(true);
        let refused = needs.iter().any(|needed| *needed != Some("")).then_some(false);
        allowed.into_iter().chain(refused).map(|outcome| format!("{} {outcome}", it.0))
    })
}
