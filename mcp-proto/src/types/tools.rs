use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{
    Blocks, CacheScope, Content, Icon, Millis, TaskParams,
    lenient::{even_null, or_default, respelled},
};
use crate::{Json, JsonObject};

paged! { ListTools = "tools/list" -> ListToolsResult { tools: Tool } }
methods! { CallTool = "tools/call" -> CallToolResult; }

wire! {
    /// `tools/call`: runs a tool.
    pub struct CallTool: meta {
        /// The tool's name.
        name: String,
    } optional {
        /// An object that matches the tool's input schema.
        arguments: Json,
        /// Asks for a 2025-11-25 task. [`TaskMode`](crate::TaskMode) does that in every revision.
        task: TaskParams,
    }

    /// What a tool returned.
    pub struct CallToolResult: meta {
        /// The result, for a model.
        #[serde(default, deserialize_with = "blocks")]
        content: Vec<Content>,
    } optional {
        /// The result as data, matching the tool's output schema.
        #[serde(deserialize_with = "even_null")]
        structured_content: Value,
        /// Whether the tool failed, in which case `content` says why.
        #[serde(deserialize_with = "respelled")]
        is_error: bool,
    }

    /// A tool's definition.
    pub struct Tool: meta {
        /// What it is called by.
        name: String,
        /// The JSON Schema of its arguments.
        #[serde(default, deserialize_with = "or_default")]
        input_schema: JsonObject,
    } decorative {
        /// A name for people.
        title: String,
        /// What it does, for a model.
        description: String,
    } optional {
        /// The JSON Schema of its structured content.
        #[serde(deserialize_with = "any_schema")]
        output_schema: JsonObject,
        /// Hints about its behaviour.
        #[serde(deserialize_with = "or_default")]
        annotations: ToolAnnotations,
        /// How it may be run, in 2025-11-25.
        #[serde(deserialize_with = "or_default")]
        execution: ToolExecution,
        /// Images for it.
        #[serde(deserialize_with = "or_default")]
        icons: Vec<Icon>,
    }

    /// What a server claims about a tool. Trust it as far as you trust the server.
    #[derive(Default)]
    pub struct ToolAnnotations {} decorative {
        /// A name for people.
        title: String,
        /// It changes nothing.
        read_only_hint: bool,
        /// It may destroy things, not only add them.
        destructive_hint: bool,
        /// Calling it again with the same arguments changes nothing more.
        idempotent_hint: bool,
        /// It reaches an open set of things, such as the web.
        open_world_hint: bool,
    }

    /// How a tool may be run.
    #[derive(Default)]
    pub struct ToolExecution {} decorative {
        /// Whether it runs as a task.
        task_support: TaskSupport,
    }
}

open_enum! {
    /// Whether a tool runs as a task.
    pub enum TaskSupport {
        /// Never.
        Forbidden,
        /// If the caller can follow one.
        Optional,
        /// Always.
        Required,
    }
}

impl Tool {
    /// Whether it runs as a task, which it does not unless it says so.
    pub fn task_support(&self) -> &TaskSupport {
        let declared =
            self.execution.as_ref().and_then(|execution| execution.task_support.as_ref());
        declared.unwrap_or(&TaskSupport::Forbidden)
    }

    /// Whether a model may be offered it. The Apps extension lets a server keep a tool for its own
    /// pages, in `_meta.ui.visibility`.
    pub fn is_for_model(&self) -> bool {
        self.is_visible_to("model")
    }

    /// Whether its server's pages may call it, by the same setting.
    pub fn is_for_apps(&self) -> bool {
        self.is_visible_to("app")
    }

    fn is_visible_to(&self, caller: &str) -> bool {
        match self.meta.as_ref().and_then(|meta| meta.get("ui")?.get("visibility")) {
            None | Some(Value::Null) => true,
            Some(Value::Array(callers)) => callers.iter().any(|it| it == caller),
            // A restriction that cannot be read lets nobody through.
            Some(other) => other == caller,
        }
    }
}

impl CallToolResult {
    /// A failure that the model can read and act on.
    pub fn error(message: impl Into<String>) -> Self {
        Self::from(message.into()).is_error(true)
    }

    /// Structured content, with the same JSON as text for clients that read only that.
    pub fn structured(value: Value) -> Self {
        Self::from(value.to_string()).structured_content(value)
    }

    /// Whether `is_error` is set.
    pub fn failed(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The text blocks, a line each.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }
}

impl<T: Into<Content>> From<T> for CallToolResult {
    fn from(block: T) -> Self {
        Self::new(vec![block.into()])
    }
}

fn blocks<'de, D: Deserializer<'de>>(content: D) -> Result<Vec<Content>, D::Error> {
    Ok(match Option::deserialize(content)? {
        Some(Blocks::Many(blocks)) => blocks,
        Some(Blocks::One(block)) => vec![*block],
        None => Vec::new(),
    })
}

/// Wraps a schema that is not an object in `allOf`, so that it fails the check of a result rather
/// than the whole list of tools.
fn any_schema<'de, D: Deserializer<'de>>(schema: D) -> Result<Option<JsonObject>, D::Error> {
    let schema = Value::deserialize(schema)?;
    let wrapped = || Some(JsonObject::from_iter([("allOf".into(), vec![schema.clone()].into())]));
    Ok(respelled(&schema).unwrap_or_else(|_| wrapped()))
}
