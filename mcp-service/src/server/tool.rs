use std::{fmt::Display, future::ready, sync::Arc, time::Duration};

use mcp_proto::{
    CallError, Capability, JsonObject, RpcError, ToolRules,
    http::Mirrors,
    types::{self, CallToolResult, Content, TaskSupport, ToolAnnotations, ToolExecution},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Replying,
    arguments::{Reader, Signature},
    handler::described,
    policy::{Policy, guarded},
};
use crate::{
    BuildError, Context, Error,
    schema::{self, OutputCheck},
};

/// Fails, with the reason, if the arguments cannot be read.
type Handler = Box<dyn Fn(Context, &Reader, Output) -> Result<Replying, String> + Send + Sync>;
/// The check of a result against the tool's output schema, and whether a mismatch is an error.
type Output = Option<(Arc<OutputCheck>, bool)>;

/// A tool and its handler.
///
/// The input schema comes from the handler's argument type, and the output schema from its result
/// if that is [`Structured`]. A handler without arguments takes `()`.
///
/// ```
/// use std::time::Duration;
///
/// let tool = mcp_service::Tool::new("restart", |_, ()| async { Ok("Restarted") })
///     .description("Restart the service")
///     .only_for(|user| user.has_scope("operators"))
///     .timeout(Duration::from_secs(30));
/// ```
#[must_use]
pub struct Tool {
    definition: types::Tool,
    handler: Handler,
    is_unit: bool,
    rules: ToolRules,
    /// Each URI, with the type that it must have.
    needed_resources: Vec<(String, Option<String>)>,
    pub(super) policy: Policy,
    /// Kept for [`Self::prepare`], so that the setters can be chained.
    mistake: Option<String>,
}

described!(Tool, types::Tool);
guarded!(Tool);

impl Tool {
    /// A tool. For a handler that needs shared state, see [`with_state`](crate::with_state).
    pub fn new<A, R, F, Fut>(name: impl Into<String>, handler: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: IntoToolResult,
        F: Fn(Context, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let Signature { schema, is_unit } = Signature::of::<A>();
        let mut definition = types::Tool::new(name, schema);
        definition.output_schema = R::output_schema();
        Self {
            definition,
            is_unit,
            handler: Box::new(move |cx, arguments, check| {
                let arguments = arguments.read(cx.served().arguments())?;
                let handling = handler(cx, arguments);
                Ok(Box::pin(async move {
                    let result = handling.await?.into_tool_result()?;
                    if let Some((check, strict)) = check {
                        check
                            .apply(&result, strict)
                            .map_err(|error| RpcError::internal(error.to_string()))?;
                    }
                    Ok(result.into())
                }))
            }),
            rules: ToolRules::default(),
            needed_resources: Vec::new(),
            policy: Policy::default(),
            mistake: None,
        }
    }

    /// Gives the input schema by hand. Arguments are checked against it before they are read.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.definition.input_schema = serde_json::from_value(schema).unwrap_or_default();
        self
    }

    /// Gives the output schema by hand.
    pub fn output_schema(mut self, schema: Value) -> Self {
        if !schema.is_object() {
            return self.invalid("its output schema must be an object");
        }
        self.definition.output_schema = serde_json::from_value(schema).ok();
        self
    }

    /// Sets hints about the tool's behaviour.
    pub fn annotations(self, annotations: ToolAnnotations) -> Self {
        self.define(|tool| tool.annotations(annotations))
    }

    /// Runs it as a task whenever the caller can follow one, and as a plain call otherwise.
    pub fn task_optional(self) -> Self {
        self.task_support(TaskSupport::Optional, false)
    }

    /// Refuses callers that could follow a task in their revision but do not.
    pub fn task_required(self) -> Self {
        self.task_support(TaskSupport::Required, false)
    }

    /// Like [`Self::task_optional`], but a modern call stays plain until the handler calls
    /// [`Context::start_task`], so that quick cases need no polling.
    pub fn task_deferred(self) -> Self {
        self.task_support(TaskSupport::Optional, true)
    }

    /// Sets how long its tasks are kept once they have ended, in place of
    /// [`Limits::default_task_ttl`](crate::Limits). A 2025-11-25 caller may ask for another time.
    pub fn task_ttl(mut self, ttl: Duration) -> Self {
        self.rules.task_ttl = Some(ttl);
        self
    }

    /// Lets its tasks outlive their replica, given a [shared store](crate::ServerBuilder::store).
    /// It runs as a task from the start whenever the caller can follow one.
    ///
    /// **When its replica stops or dies, another runs the handler again from the top.** Earlier
    /// questions get their answers at once, and each [`Context::memo`] that had finished gives its
    /// result. The memo that was under way runs again, and so does all code outside a memo.
    ///
    /// ```
    /// # use mcp_service::{Context, Error, Tool};
    /// # async fn convert(page: u32) -> Result<String, Error> { Ok(String::new()) }
    /// async fn book(cx: Context, (): ()) -> Result<String, Error> {
    ///     let mut text = String::new();
    ///     for page in 1..=500 {
    ///         text += &cx.memo("page", convert(page)).await?;
    ///     }
    ///     Ok(text)
    /// }
    ///
    /// let tool = Tool::new("book", book).resumable();
    /// ```
    pub fn resumable(mut self) -> Self {
        self.rules.resumable = true;
        if *self.definition.task_support() == TaskSupport::Forbidden {
            return self.task_optional();
        }
        self
    }

    /// Keeps nothing on the server while a modern caller answers a question, so that its retry may
    /// reach any replica that has the [keys](crate::ServerBuilder::replay_keys). Needs the `replay`
    /// feature.
    ///
    /// **The handler then runs again from the top for each round**, and earlier questions are
    /// answered at once. Put side effects after the last question, or in [`Context::memo`]. A client
    /// can send an old state again, and so repeat all that came after it.
    #[cfg(feature = "replay")]
    pub fn replay(mut self) -> Self {
        self.rules.replays = true;
        self
    }

    /// Refuses a caller that lacks `capability` before the handler starts.
    pub fn needs(mut self, capability: Capability) -> Self {
        self.rules.needs.push(capability);
        self
    }

    /// Says that its definition refers to this resource, so that a server without it cannot be built.
    pub fn needs_resource(mut self, uri: impl Into<String>) -> Self {
        self.needed_resources.push((uri.into(), None));
        self
    }

    /// As [`Self::needs_resource`], for one that must be listed with this type.
    pub fn needs_resource_of_type(mut self, uri: impl Into<String>, mime_type: &str) -> Self {
        self.needed_resources.push((uri.into(), Some(mime_type.into())));
        self
    }

    /// Makes `build` and `add_tool` fail with `why`, for an extension's setter that finds a mistake.
    pub fn invalid(mut self, why: impl Display) -> Self {
        self.mistake.get_or_insert_with(|| why.to_string());
        self
    }

    /// Stops a call that has run for this long, with its hooks, and gives an `isError` result. The
    /// clock stands still while a question is open. By default there is no limit.
    ///
    /// It holds for tasks too. A handler that is replayed or resumed has the whole time for each run.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Limits how often each caller may call it. Needs the `rate-limit` feature.
    #[cfg(feature = "rate-limit")]
    pub fn rate_limit(mut self, limit: super::RateLimit) -> Self {
        self.policy.limiters.push(super::rate_limit::Limiter::new(limit));
        self
    }

    pub(super) fn needs_of_server(&self) -> Vec<Capability> {
        let runs_as_task = *self.definition.task_support() != TaskSupport::Forbidden;
        [Capability::Tools].into_iter().chain(runs_as_task.then_some(Capability::Tasks)).collect()
    }

    fn task_support(mut self, support: TaskSupport, defers_task: bool) -> Self {
        self.rules.defers_task = defers_task;
        self.define(|tool| tool.execution(ToolExecution::new().task_support(support)))
    }

    pub(super) fn prepare(mut self, settings: ToolSettings) -> Result<ReadyTool, BuildError> {
        self.rules.task_support = Some(self.definition.task_support().clone());
        let types::Tool { name, input_schema: schema, output_schema, .. } = &self.definition;
        let fail = |why: &dyn Display| BuildError(format!("tool {name:?}: {why}"));
        if let Some(why) = &self.mistake {
            return Err(fail(why));
        }
        if schema.get("type").is_none_or(|kind| kind != "object") {
            let why = r#"its arguments must be a struct, or have a schema with "type": "object""#;
            return Err(fail(&why));
        }
        let mirrors = Mirrors::of(schema).map_err(|why| fail(&why))?.into();
        let signature = Signature { schema: schema.clone(), is_unit: self.is_unit };
        let arguments = signature.compile().map_err(|why| fail(&why))?;
        if self.rules.replays && !settings.has_replay_keys {
            let why = format!("tool {name:?} is replayed, so the server needs `replay_keys`");
            return Err(BuildError(why));
        }
        let check = output_schema.as_ref().map(|schema| Arc::new(OutputCheck::new(name, schema)));
        let output = check.map(|check| (check, settings.strict_output));
        Ok(ReadyTool { tool: self, mirrors, arguments, output })
    }
}

/// The server's settings that concern each of its tools.
#[derive(Clone, Copy, Default)]
pub(super) struct ToolSettings {
    pub(super) strict_output: bool,
    pub(super) has_replay_keys: bool,
}

/// A tool whose schemas have been compiled.
pub(super) struct ReadyTool {
    tool: Tool,
    /// Made even without HTTP, so that a feature cannot change which tools are valid.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(super) mirrors: Arc<Mirrors>,
    arguments: Reader,
    output: Output,
}

impl ReadyTool {
    pub(super) fn needed_resources(&self) -> &[(String, Option<String>)] {
        &self.tool.needed_resources
    }

    pub(super) fn definition(&self) -> &types::Tool {
        self.tool.definition()
    }

    pub(super) fn is_resumable(&self) -> bool {
        self.tool.rules.resumable
    }

    pub(super) fn call(self: &Arc<Self>, cx: Context) -> Result<Replying, Error> {
        let rules = &self.tool.rules;
        let live = cx.as_live().filter(|live| rules.bear_on(&live.call));
        let Some(stored) = live.map_or(Ok(None), |live| live.start_tool(rules))? else {
            return Ok(self.start(cx));
        };
        let tool = self.clone();
        Ok(Box::pin(async move {
            stored.await.map_err(|_| CallError::Cancelled)?;
            tool.start(cx).await
        }))
    }

    fn start(&self, cx: Context) -> Replying {
        (self.tool.handler)(cx, &self.arguments, self.output.clone()).unwrap_or_else(|why| {
            Box::pin(ready(Ok(CallToolResult::error(format!("invalid arguments: {why}")).into())))
        })
    }
}

/// What a tool's handler may return.
pub trait IntoToolResult {
    /// Converts it.
    fn into_tool_result(self) -> Result<CallToolResult, Error>;

    /// The schema of its structured content, if it has any.
    fn output_schema() -> Option<JsonObject> {
        None
    }
}

/// A result that is sent as structured content, with an output schema derived from its type.
///
/// Make it a struct or a map: a legacy client gets anything else only as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Structured<T>(pub T);

impl<T: Serialize + JsonSchema> IntoToolResult for Structured<T> {
    fn into_tool_result(self) -> Result<CallToolResult, Error> {
        Ok(CallToolResult::structured(serde_json::to_value(self.0)?))
    }

    fn output_schema() -> Option<JsonObject> {
        Some(schema::for_output::<T>())
    }
}

macro_rules! tool_results {
    ($($type:ty => $convert:expr,)*) => {$(
        impl IntoToolResult for $type {
            fn into_tool_result(self) -> Result<CallToolResult, Error> {
                Ok($convert(self))
            }
        }
    )*};
}

tool_results! {
    CallToolResult => std::convert::identity,
    String => CallToolResult::from,
    &'static str => CallToolResult::from,
    Content => CallToolResult::from,
    Vec<Content> => CallToolResult::new,
    Value => CallToolResult::structured,
    () => |()| CallToolResult::new([]),
}
