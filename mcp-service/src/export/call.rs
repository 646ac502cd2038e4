//! Finds the function calls in a model's response.

use std::{collections::HashMap, slice};

use mcp_proto::JsonObject;
use serde::Deserialize;
use serde_json::Value;

use super::{Exportable, Provider};
use crate::Error;

/// A model's call of a function, as [`Functions::answer_with`](super::Functions::answer_with) gives
/// it. The errors of its methods are written for the model, so pass them on with `?`.
#[derive(Clone, Debug)]
pub struct FunctionCall<'a, T> {
    /// All that the provider sent of it.
    pub(super) item: &'a Value,
    id: Option<&'a str>,
    name: &'a str,
    arguments: Result<JsonObject, String>,
    tool: Option<&'a T>,
}

impl<'a, T> FunctionCall<'a, T> {
    pub(super) fn all(
        provider: Provider,
        response: &'a Value,
        tools: &'a HashMap<String, T>,
    ) -> Vec<Self> {
        let items = items(provider, response);
        let cut = items.len().checked_sub(1).filter(|_| was_cut_off(provider, response));
        let read = |(index, item)| {
            let [id, name, arguments] = members(provider, item)?;
            let name = name.as_str().unwrap_or_default();
            // What is left of the arguments may be valid, and mean something else.
            let arguments = if cut == Some(index) {
                Err("the call was cut off, so it was not run; make it again, or shorter".into())
            } else {
                object(arguments)
                    .map_err(|why| format!("the arguments must be a JSON object: {why}"))
            };
            Some(Self { item, id: id.as_str(), name, arguments, tool: tools.get(name) })
        };
        items.iter().enumerate().filter_map(read).collect()
    }

    /// The provider's id for the call. Gemini may give none.
    pub fn id(&self) -> Option<&'a str> {
        self.id
    }

    /// The function's name, as the model wrote it.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The arguments. Fails if they are not a JSON object, or were cut off.
    pub fn arguments(&self) -> Result<&JsonObject, Error> {
        self.arguments.as_ref().map_err(|why| why.as_str().into())
    }

    /// The tool that was exported under that name. Fails if none was.
    pub fn tool(&self) -> Result<&'a T, Error> {
        let unknown = || format!("there is no function {:?}; use one that was offered", self.name);
        self.tool.ok_or_else(|| unknown().into())
    }
}

impl<T: Exportable> FunctionCall<'_, T> {
    /// Whether the order of the two calls cannot matter, if their tools' hints are true.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.only_reads() && other.only_reads()
    }

    fn only_reads(&self) -> bool {
        let hints = self.tool.and_then(|tool| tool.definition().annotations.as_ref());
        hints.is_some_and(|hints| hints.read_only_hint == Some(true))
    }
}

/// The list that has the calls. Each step towards it is optional, since a program that streams has
/// only the message or the items that it has put together.
fn items(provider: Provider, response: &Value) -> &[Value] {
    let path: &[_] = match provider {
        Provider::OpenAi => &["/choices/0", "/message", "/tool_calls"],
        Provider::OpenAiResponses => &["/output"],
        Provider::Anthropic => &["/content"],
        Provider::Gemini => &["/candidates/0", "/content", "/parts"],
    };
    match path.iter().fold(response, |outer, step| outer.pointer(step).unwrap_or(outer)) {
        Value::Array(items) => items,
        item => slice::from_ref(item),
    }
}

fn was_cut_off(provider: Provider, response: &Value) -> bool {
    match provider {
        Provider::OpenAi => response["choices"][0]["finish_reason"] == "length",
        Provider::OpenAiResponses => response["status"] == "incomplete",
        Provider::Anthropic => matches!(
            response["stop_reason"].as_str(),
            Some("max_tokens" | "model_context_window_exceeded" | "refusal")
        ),
        Provider::Gemini => response["candidates"][0]["finishReason"] == "MAX_TOKENS",
    }
}

/// The id, the name and the arguments, if `item` is a function call.
fn members(provider: Provider, item: &Value) -> Option<[&Value; 3]> {
    match provider {
        Provider::OpenAi => {
            let function = &item["function"];
            function.is_object().then(|| [&item["id"], &function["name"], &function["arguments"]])
        }
        Provider::OpenAiResponses => (item["type"] == "function_call")
            .then(|| [&item["call_id"], &item["name"], &item["arguments"]]),
        Provider::Anthropic => {
            (item["type"] == "tool_use").then(|| [&item["id"], &item["name"], &item["input"]])
        }
        Provider::Gemini => {
            let call = &item["functionCall"];
            call.is_object().then(|| [&call["id"], &call["name"], &call["args"]])
        }
    }
}

/// OpenAI puts the object in a string. Nothing at all stands for no arguments.
fn object(arguments: &Value) -> serde_json::Result<JsonObject> {
    let object = match arguments {
        Value::String(text) if text.trim().is_empty() => None,
        Value::String(text) => serde_json::from_str(text)?,
        value => Option::deserialize(value)?,
    };
    Ok(object.unwrap_or_default())
}
