//! Forms, and answers to them.

use std::iter::from_fn;

use mcp_proto::{testing::*, types::*, *};
use serde_json::{Value, json};

/// The first line is a schema, and each of the others the content of an answer.
pub fn run(data: &[u8]) {
    let mut lines = data.split(|byte| *byte == b'\n').map(serde_json::from_slice::<Value>);
    let Some(Ok(schema)) = lines.next() else { return };
    let ours = Form::from_schema(&schema);
    let Ok(form) = serde_json::from_value::<Form>(schema) else {
        return assert!(ours.is_err(), "we would send a form that we cannot read: {ours:?}");
    };
    assert_eq!(serde_json::from_value::<Form>(json!(form)).unwrap(), form);

    let revisions = [Revision::V2025_06_18, Revision::V2025_11_25, Revision::V2026_07_28];
    for content in lines.flatten().take(4) {
        if form.check(&content).is_ok() {
            assert_fits(&form, &content);
        }
        if let Ok(ours) = &ours {
            assert_eq!(*ours, form);
            exchange(revisions[data.len() % revisions.len()], ours, content);
        }
    }
}

/// What an application relies on without looking.
fn assert_fits(form: &Form, content: &Value) {
    for (name, field) in form.fields() {
        let is_choice = |value: &Value| field.choices().iter().any(|choice| *value == choice.value);
        let fits = match (content.get(name), field.kind()) {
            (None, _) => !form.is_required(name),
            (Some(value), FieldKind::String) => value.is_string(),
            (Some(value), FieldKind::Number) => value.is_number(),
            (Some(value), FieldKind::Integer) => value.as_f64().is_some_and(|n| n.fract() == 0.0),
            (Some(value), FieldKind::Boolean) => value.is_boolean(),
            (Some(value), FieldKind::Select) => is_choice(value),
            (Some(value), _) => value.as_array().is_some_and(|all| all.iter().all(is_choice)),
        };
        assert!(fits, "{name} in {content} does not fit {field:?}");
    }
}

/// A client can read any form that a server sends, and both sides judge an answer alike.
fn exchange(revision: Revision, form: &Form, content: Value) {
    let is_field = |name: &String| form.fields().any(|(field, _)| field == name);
    let is_valid =
        form.check(&content).is_ok() && content.as_object().unwrap().keys().all(is_field);

    let takes_forms = Capabilities::new().with(Capability::ElicitationForm);
    let client = client_config().capabilities(takes_forms).revisions(revision).look_up_tools(false);
    let server = server_config().capabilities(Capabilities::new().with(Capability::Tools));
    let mut pair = Pair::new(client, server);
    pair.client.request(START, Request::new(&CallTool::new("ask")));
    let call = from_fn(|| pair.server_event()).find_map(|event| match event {
        ServerEvent::Call(call) => Some(call.id()),
        _ => None,
    });
    pair.server.ask(START, call.unwrap(), Elicit::form("Well?", form.clone()));

    let input = from_fn(|| pair.client_event()).find_map(|event| match event {
        ClientEvent::Input { input, .. } => Some(input),
        _ => None,
    });
    let sent = input.map(|input| pair.client.answer(START, input, ElicitResult::accept(content)));
    let answer = from_fn(|| pair.server_event()).find_map(|event| match event {
        ServerEvent::Answered { answer, .. } => Some(answer),
        _ => None,
    });
    let has_lists = form.fields().any(|(_, field)| field.kind() == FieldKind::MultiSelect);
    match (sent, answer) {
        (Some(Ok(())), Some(Ok(Answer::Elicit(ElicitResult { content: Some(content), .. })))) => {
            assert_fits(form, &content);
        }
        (Some(Err(_)), None | Some(Err(_))) if !is_valid => {}
        (None, Some(Err(_))) if has_lists && revision == Revision::V2025_06_18 => {}
        other => panic!("the two sides disagree in {revision}: {other:?}"),
    }
}
