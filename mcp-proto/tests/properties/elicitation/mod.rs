//! Forms against a full JSON Schema validator, and the rules of content on both sides.

pub(crate) use self::forms::form;
use self::forms::{field, form_and_answers};
use crate::support::*;

mod forms;

const URL: &str = "https://example.com/pay";

#[test]
fn a_field_takes_what_the_validator_takes() {
    let reached = check(750, field(6), |(schema, values), reached| {
        let whole = json!({ "type": "object", "properties": { "a": schema } });
        let Ok(form) = Form::from_schema(&whole) else { return reached.note("refused") };
        let (oracle, (_, field)) = (Oracle::new(&form), form.fields().next().unwrap());
        let format = schema["format"].as_str().map(String::from);
        let kind = format.unwrap_or_else(|| format!("{:?}", field.kind()));
        for value in values.into_iter().flatten() {
            let Some(valid) = oracle.verdict(&json!({ "a": value })) else { continue };
            assert_eq!(field.check(&value).is_ok(), valid, "{value} for {}", json!(field));
            reached.note(format!("{kind} {valid}"));
        }
    });
    let kinds = "String Number Integer Boolean Select MultiSelect email uri date date-time";
    reached.expect(kinds.split(' ').flat_map(|kind| [true, false].map(|v| format!("{kind} {v}"))));
    reached.expect(["refused"]);
}

#[test]
fn a_server_takes_the_answers_that_the_validator_takes() {
    let reached =
        check(250, (form_and_answers(4), action()), |((form, answers), action), reached| {
            // A client must read the very form that we wrote.
            assert_eq!(Json::new(&form).unwrap().parse::<Form>().unwrap(), form);
            let (oracle, question) = (Oracle::new(&form), Question::from(Elicit::form("?", form)));
            for content in answers {
                let Some(valid) = oracle.verdict(&content) else { continue };
                let result = json!({ "action": action, "content": content });
                let expected = match action {
                    ElicitAction::Accept => valid.then(|| ElicitResult::accept(content)),
                    _ => Some(ElicitResult::new(action)),
                };
                let read = question.read_answer(&result.clone().into());
                assert_eq!(read.ok(), expected.map(Answer::from), "{result}");
                reached.note(format!("{action:?} {valid}"));
            }
        });
    reached.expect(["Accept true", "Accept false", "Decline false", "Cancel true"]);
}

#[test]
fn only_an_accepted_form_sends_content_and_only_if_it_fits() {
    let revisions = Revisions::ALL.iter().filter(|revision| *revision >= Revision::V2025_06_18);
    let shape = (select(revisions.collect::<Vec<_>>()), any::<bool>());
    let odd_content = option::weighted(0.2, select(vec![None, Some(json!("a")), Some(json!([]))]));
    let input = (shape, form_and_answers(1), prop::bool::weighted(0.15), action(), odd_content);
    let reached =
        check(300, input, |(shape, (form, mut answers), by_url, action, odd), reached| {
            let (revision, as_task) = shape;
            let has_list = form.fields().any(|(_, field)| field.as_schema()["type"] == "array");
            let elicit = if by_url { Elicit::url("?", URL) } else { Elicit::form("?", form) };
            let mut pair = ask(revision, as_task, elicit);
            if revision == Revision::V2025_06_18 && (by_url || has_list) {
                assert!(answered(&mut pair).is_err());
                assert!(pair.server_sent.iter().all(|message| message.get("method").is_none()));
                return reached.note("not in the revision");
            }

            let (input, shown) = shown(&mut pair);
            let mut given = ElicitResult::new(action).meta("mine", 1);
            let mut expected = Some(given.clone());
            given.content = odd.unwrap_or(answers.pop());
            if let (ElicitMode::Form(form), ElicitAction::Accept) = (&shown.mode, action) {
                let content = completed(form, given.content.clone());
                let Some(valid) = Oracle::new(form).verdict(&content) else { return };
                reached.note_if(valid && given.content.as_ref() != Some(&content), "completed");
                expected =
                    expected.filter(|_| valid && is_flat(&content)).map(|it| it.content(content));
            }

            let before = pair.client_sent.len();
            let outcome = pair.client.answer(pair.now, input, given).map_err(|error| error.code.0);
            pair.drive();
            let sent = pair.client_sent[before..].iter().find_map(|sent| result_in(&value(sent)));
            assert_eq!(sent, expected.as_ref().map(|result| json!(result)));
            assert_eq!(outcome, if expected.is_some() { Ok(()) } else { Err(-32603) });
            reached.note(format!("{action:?} {}", if by_url { "URL" } else { "form" }));
            reached.note(format!("{revision} {as_task} {}", expected.is_some()));
            if let Some(expected) = expected {
                assert_eq!(answered(&mut pair), Ok(expected.into()));
            }
        });
    reached.expect(["not in the revision", "completed", "Accept URL", "Decline form"]);
    for shape in ["2025-06-18 false", "2025-11-25 true", "2026-07-28 false", "2026-07-28 true"] {
        reached.expect([true, false].map(|sent| format!("{shape} {sent}")));
    }
}

/// The `jsonschema` crate, with formats as assertions.
struct Oracle {
    validator: jsonschema::Validator,
    schema: Value,
}

impl Oracle {
    fn new(form: &Form) -> Self {
        let schema = json!(form);
        let options = jsonschema::draft202012::options().should_validate_formats(true);
        Self { validator: options.build(&schema).unwrap(), schema }
    }

    /// `None` where we knowingly differ.
    fn verdict(&self, content: &Value) -> Option<bool> {
        let mut members = content.as_object().into_iter().flatten();
        let is_excepted = members.any(|(name, value)| {
            value.as_str().is_some_and(|text| differs(&self.schema["properties"][name], text))
        });
        (!is_excepted).then(|| self.validator.is_valid(content))
    }
}

fn differs(field: &Value, text: &str) -> bool {
    let (local, domain) = text.rsplit_once('@').unwrap_or_default();
    match (field["format"].as_str(), field["pattern"].as_str()) {
        // We take the addresses that people have: none is quoted, or at a bare IP address.
        (Some("email"), _) if local.starts_with('"') || domain.starts_with('[') => true,
        // Of the lengths in RFC 5321 we hold an address only to that of the whole.
        (Some("email"), _) => local.len() > 64 || domain.split('.').any(|label| label.len() > 63),
        // In regex-lite spaces and line ends are ASCII, where in ECMA-262 they are Unicode.
        (_, Some(r"\s" | r"^\S*$" | "^.$" | "^.{2,3}$")) => text.contains('\u{2028}'),
        _ => false,
    }
}

fn action() -> impl Strategy<Value = ElicitAction> {
    use ElicitAction::*;
    select(&[Accept, Accept, Accept, Accept, Decline, Cancel][..])
}

/// No content counts as `{}`, null as left out, and what is left out takes its default.
fn completed(form: &Form, content: Option<Value>) -> Value {
    let mut content = content.unwrap_or(json!({}));
    if let Value::Object(members) = &mut content {
        members.retain(|_, value| !value.is_null());
        for (name, field) in form.as_schema()["properties"].as_object().unwrap() {
            if let Some(default) = field.get("default") {
                members.entry(name).or_insert(default.clone());
            }
        }
    }
    content
}

/// The specification's type for content, which binds members that the form does not name too.
fn is_flat(content: &Value) -> bool {
    content.as_object().unwrap().values().all(|value| match value {
        Value::Array(items) => items.iter().all(Value::is_string),
        other => !other.is_object(),
    })
}

/// The answer in a message: a response, a retry or an update of a task.
fn result_in(message: &Value) -> Option<Value> {
    let responses = message["params"]["inputResponses"].as_object();
    let result = responses.and_then(|responses| responses.values().next());
    let mut result = result.or(message.get("result"))?.clone();
    result["_meta"].as_object_mut()?.remove("io.modelcontextprotocol/related-task");
    Some(result)
}

/// A pair whose server has asked `elicit` during a tool call.
fn ask(revision: Revision, as_task: bool, elicit: Elicit) -> Pair {
    use Capability::*;
    let client = client_config().revisions(revision).look_up_tools(false);
    let mut pair = Pair::new(
        client.capabilities([ElicitationForm, ElicitationUrl].into_iter().collect()),
        server_config().capabilities([Tools, TasksTools, TasksExtension].into_iter().collect()),
    );
    let as_task = as_task && revision >= Revision::V2025_11_25;
    let mode = if as_task { TaskMode::Follow } else { TaskMode::Never };
    pair.client.request(pair.now, Request::new(&CallTool::new("work")).task_mode(mode));
    let call = server_event(&mut pair, |event| match event {
        ServerEvent::Call(call) => Some(call.id()),
        _ => None,
    });
    assert_eq!(pair.server.start_task(pair.now, call).is_ok(), as_task);
    pair.server.ask(pair.now, call, elicit);
    pair
}

fn shown(pair: &mut Pair) -> (InputId, Elicit) {
    pair.advance(Limits::default().poll_interval);
    client_event(pair, |event| match event {
        ClientEvent::Input { input, question: Question::Elicit(it), .. } => Some((input, *it)),
        _ => None,
    })
}
