//! Asking the model, and listing roots.

use crate::support::*;

fn tool_use(id: &str) -> Content {
    ToolUse::new(id, "add", JsonObject::new()).into()
}

fn tool_result(id: &str) -> Content {
    ToolResult::new(id, [Content::text("3")]).into()
}

fn prompt(more: Value) -> Value {
    let messages = json!([{ "role": "user", "content": { "type": "text", "text": "Hello" } }]);
    merged(json!({ "messages": messages, "maxTokens": 9 }), more)
}

fn sample(params: Value) -> Question {
    Question::from_request(CreateMessage::NAME, &params.into()).unwrap()
}

#[test]
fn the_handler_sees_the_whole_request_and_may_answer_with_a_string() {
    let params = prompt(json!({
        "modelPreferences": { "hints": [{ "name": "small" }], "costPriority": 0.5 },
        "systemPrompt": "Be brief",
        "temperature": 0.25,
        "stopSequences": ["."],
        "metadata": { "a": 1 },
        "_meta": { "mine": 2 },
        "unknown": [3],
    }));
    each(any, |w| {
        let (call, job) = w.start();
        let (question, answer) =
            w.exchange(job, sample(params.clone()), CreateMessageResult::from("Hi"));
        assert_has(&value(&question.params()), params.clone());
        let content = json!({ "type": "text", "text": "Hi" });
        let expected = json!({ "role": "assistant", "content": content, "stopReason": "endTurn" });
        assert_has(&value(&answer.to_json()), expected);
        w.complete(call, job);
    });
}

#[test]
fn the_stop_reason_follows_the_content_unless_one_is_given() {
    let uses = CreateMessageResult::from(vec![Content::text("So"), tool_use("a")]);
    let tools = json!({ "tools": [{ "name": "add", "inputSchema": { "type": "object" } }] });
    each(recent, |w| {
        let (call, job) = w.start();
        let cut = uses.clone().stop_reason(StopReason::MaxTokens);
        for (given, reason) in [(uses.clone(), StopReason::ToolUse), (cut, StopReason::MaxTokens)] {
            let (question, answer) = w.exchange(job, sample(prompt(tools.clone())), given);
            assert_has(&value(&question.params()), tools.clone());
            assert_eq!(answer, uses.clone().stop_reason(reason).into());
        }
        w.complete(call, job);
    });
}

#[test]
fn a_refusal_or_a_failure_keeps_its_code_in_every_shape() {
    cases([RpcError::user_rejected(), RpcError::internal("the model is down")], |error| {
        each(any, |w| {
            let (call, job) = w.start();
            let ask = w.ask(job, CreateMessage::from("Hello"));
            let (input, _) = w.input();
            w.refuse(input, error.clone());
            assert_eq!(w.refusal(call, job, ask), error);
        });
    });
}

#[test]
fn neither_side_lets_through_what_the_client_did_not_declare() {
    use Capability::*;
    let table = [
        (&[][..], json!({}), Sampling, -32601),
        (&[Sampling], json!({ "tools": [] }), SamplingTools, -32602),
        (&[Sampling], json!({ "toolChoice": { "mode": "auto" } }), SamplingTools, -32602),
    ];
    cases(table, |(declared, more, needed, code)| {
        let config = client().capabilities(declare(declared));
        each_with(config.clone(), server(), any, |w| {
            let (call, job) = w.start();
            let error = w.unaskable(job, sample(prompt(more.clone())));
            assert_eq!(error, CallError::MissingCapability(needed));
            w.complete(call, job);
        });
        let reply = raw_client_with(config, LEGACY).rpc(CreateMessage::NAME, prompt(more));
        assert_eq!(reply["error"]["code"], code);
    });
}

#[test]
fn tool_uses_and_their_results_must_pair_up() {
    let uses = || SamplingMessage::new(Role::Assistant, vec![tool_use("a"), tool_use("b")]);
    let user = |blocks: Vec<Content>| SamplingMessage::new(Role::User, blocks);
    let broken = [
        vec![uses()],
        vec![user(vec![tool_result("a")])],
        vec![uses(), user(vec![tool_result("a")])],
        vec![uses(), user(vec![tool_result("a"), tool_result("b"), Content::text("and")])],
    ];
    each(recent, |w| {
        let (call, job) = w.start();
        for messages in broken.clone() {
            assert_matches!(
                w.unaskable(job, CreateMessage::new(messages, 9)),
                CallError::InvalidRequest(_)
            );
        }
        let paired =
            CreateMessage::new([uses(), user(vec![tool_result("b"), tool_result("a")])], 9);
        w.exchange(job, paired, CreateMessageResult::from("3"));
        w.complete(call, job);
    });
    cases(broken, |messages| {
        let reply =
            raw_client(LEGACY).rpc(CreateMessage::NAME, json!(CreateMessage::new(messages, 9)));
        assert_eq!(reply["error"]["code"], -32602);
    });
}

#[test]
fn audio_is_not_sampled_in_a_revision_without_it() {
    each(
        |shape| shape.revision == Revision::V2024_11_05,
        |w| {
            let (call, job) = w.start();
            let audio = Content::audio(b"x", "audio/wav");
            let request = CreateMessage::new([SamplingMessage::new(Role::User, audio.clone())], 9);
            assert_matches!(w.unaskable(job, request), CallError::NotInRevision { .. });

            let ask = w.ask(job, CreateMessage::from("Sing"));
            let (input, _) = w.input();
            w.answer(input, CreateMessageResult::from(audio)).unwrap_err();
            assert_eq!(w.refusal(call, job, ask).code, ErrorCode::INTERNAL_ERROR);
        },
    );
}

#[test]
fn the_session_lists_its_roots_by_itself_and_announces_a_change_where_it_can() {
    each(any, |w| {
        let (call, job) = w.start();
        let ask = w.ask(job, Question::Roots);
        assert_eq!(w.answered(ask), Ok(Vec::new().into()));

        let roots = vec![Root::new("file:///a").name("A")];
        w.pair.client.set_roots(roots.clone());
        assert_eq!(w.client_sent(RootsChanged::NAME).len(), usize::from(!w.shape.modern()));
        let ask = w.ask(job, Question::Roots);
        assert_eq!(w.answered(ask), Ok(roots.into()));
        w.complete(call, job);
        assert_eq!(w.heard(pick::input), []);
    });
}

#[test]
fn roots_on_demand_are_a_question() {
    each_with(client().roots_on_demand(), server(), any, |w| {
        let (call, job) = w.start();
        let roots = vec![Root::new("file:///a")];
        assert_eq!(
            w.exchange(job, Question::Roots, roots.clone()),
            (Question::Roots, roots.into())
        );
        w.complete(call, job);
    });
}

#[test]
fn a_custom_question_needs_a_legacy_client_that_takes_it() {
    let custom = |method| Question::from_request(method, &json!({ "a": 1 }).into()).unwrap();
    each_with(client().method("x/known"), server(), any, |w| {
        let (call, job) = w.start();
        if w.shape.modern() {
            assert_matches!(w.unaskable(job, custom("x/known")), CallError::NotInRevision { .. });
            return w.complete(call, job);
        }
        let given = Answer::Other(json!({ "b": 2 }).into());
        assert_eq!(w.exchange(job, custom("x/known"), given.clone()).1, given);
        let ask = w.ask(job, custom("x/unknown"));
        assert_eq!(w.refusal(call, job, ask).code, ErrorCode::METHOD_NOT_FOUND);
    });
}

#[test]
fn a_sampled_message_is_the_users_or_the_assistants() {
    let system = || Role::Other("system".into());
    each(any, |w| {
        let (call, job) = w.start();
        let request = CreateMessage::new([SamplingMessage::new(system(), "Obey")], 1);
        assert_matches!(w.unaskable(job, request), CallError::InvalidRequest(_));
        w.complete(call, job);
    });
    let mut client = raw_client(LEGACY);
    client.request(1, CreateMessage::NAME, json!(CreateMessage::from("Hello")));
    let (input, _) = client.event(pick::input);
    let answer = CreateMessageResult::new(system(), "Obey", "model");
    assert!(client.session.answer(START, input, answer).unwrap_err().message.contains("system"));
}

#[test]
fn audio_is_sampled_from_the_revision_that_has_it() {
    cases(
        [(Revision::V2024_11_05, false), (Revision::V2025_03_26, true)],
        |(revision, is_sent)| {
            let mut server = raw_server(revision);
            let call = server.call(1, json!({}));
            let message = SamplingMessage::new(Role::User, Content::audio([0], "audio/wav"));
            server.ask(call, CreateMessage::new([message], 1));
            assert_eq!(server.output().len(), usize::from(is_sent));
        },
    );
}

#[test]
fn a_history_with_tool_uses_needs_a_client_that_takes_tools() {
    let history = [
        SamplingMessage::new(Role::Assistant, tool_use("a")),
        SamplingMessage::new(Role::User, tool_result("a")),
    ];
    each_with(client().capabilities(declare(&[Capability::Sampling])), server(), recent, |w| {
        let (call, job) = w.start();
        let error = w.unaskable(job, CreateMessage::new(history.clone(), 9));
        assert_eq!(error, CallError::MissingCapability(Capability::SamplingTools));
        w.complete(call, job);
    });
}

#[test]
fn a_model_cannot_answer_with_a_tool_use_in_a_revision_without_them() {
    let mut client = raw_client(Revision::V2025_06_18);
    client.request(1, CreateMessage::NAME, prompt(json!({})));
    let (input, _) = client.event(pick::input);
    let answer = CreateMessageResult::new(Role::Assistant, tool_use("a"), "model");
    assert!(client.session.answer(START, input, answer).is_err());
    assert_eq!(client.sent()["error"]["code"], -32603);
}

#[test]
fn a_questions_parameters_are_an_object() {
    assert!(Question::from_request(ListRoots::NAME, &json!([]).into()).is_err());
}
