//! What the tests share: a [`World`] of two real sessions, a [`Raw`] one alone, and fixtures.

use std::{fmt::Debug, panic::AssertUnwindSafe, time::Duration};

pub(crate) use mcp_proto::{testing::*, types::*, *};
pub(crate) use serde_json::{Value, json};

pub(crate) use self::{raw::*, world::*};

mod raw;
mod world;

pub(crate) const LEGACY: Revision = Revision::V2025_11_25;
pub(crate) const MODERN: Revision = Revision::V2026_07_28;
pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            ref other => panic!("{other:?} does not match {}", stringify!($pattern $(if $guard)?)),
        }
    };
}
pub(crate) use assert_matches;

/// Runs `test` on each case, and names the one that fails.
#[track_caller]
pub(crate) fn cases<T: Debug>(cases: impl IntoIterator<Item = T>, mut test: impl FnMut(T)) {
    let mut count = 0;
    for case in cases {
        let name = format!("{case:?}");
        let passed = std::panic::catch_unwind(AssertUnwindSafe(|| test(case))).is_ok();
        assert!(passed, "in case {name:.400}");
        count += 1;
    }
    assert_ne!(count, 0, "there are no cases");
}

/// Objects may have more members than `expected` names. A null there stands for absence.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => {
                expected.iter().all(|(key, want)| {
                    actual
                        .get(key)
                        .map_or(want.is_null(), |found| !want.is_null() && has(found, want))
                })
            }
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(a, e)| has(a, e))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "\n   found {actual}\nexpected {expected}");
}

pub(crate) const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn value(json: &Json) -> Value {
    json.parse().unwrap()
}

pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub(crate) fn declare(capabilities: &[Capability]) -> Capabilities {
    capabilities.iter().copied().collect()
}

pub(crate) fn limits(edit: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    edit(&mut limits);
    limits
}

/// A client that takes every kind of question, and calls tools without listing them.
pub(crate) fn client() -> ClientConfig {
    use Capability::*;
    client_config()
        .capabilities(declare(&[ElicitationForm, ElicitationUrl, SamplingTools]))
        .look_up_tools(false)
}

/// A server that offers everything.
pub(crate) fn server() -> ServerConfig {
    server_config().capabilities(everything())
}

pub(crate) fn everything() -> Capabilities {
    use Capability::*;
    declare(&[
        ToolsListChanged,
        PromptsListChanged,
        ResourcesListChanged,
        ResourcesSubscribe,
        Completions,
        Logging,
        TasksList,
        TasksCancel,
        TasksTools,
        TasksExtension,
    ])
}

pub(crate) fn tool_call() -> Request {
    Request::new(&CallTool::new("work"))
}

pub(crate) fn text(text: &str) -> Result<Reply, RpcError> {
    Ok(CallToolResult::from(text).into())
}

pub(crate) fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(crate) fn text_of(result: Result<Response, CallError>) -> String {
    result.unwrap().parse::<CallToolResult>().unwrap().text()
}

/// A form with one required boolean, `sure`.
pub(crate) fn confirm() -> Elicit {
    Elicit::form("Sure?", Form::builder().required("sure", Field::boolean()).build().unwrap())
}

pub(crate) fn confirm_json() -> Value {
    value(&Question::from(confirm()).params())
}

pub(crate) fn yes() -> ElicitResult {
    ElicitResult::accept(json!({ "sure": true }))
}

pub(crate) fn yes_json() -> Value {
    json!({ "action": "accept", "content": { "sure": true } })
}
