//! Results on their way out: fitted to the caller's revision, and stamped as its era requires.

use std::{fmt, sync::Arc};

use serde::Serialize;

use super::{relayed::Relayed, request::Inbound};
use crate::{
    Capability, Entropy, ErrorCode, Json, JsonObject, Method, Peer, Question, Revision, RpcError,
    dialect::Scope,
    extension,
    fit::Fit,
    json::Object,
    revision::Feature,
    rpc::Key,
    settings::Settings,
    store::{Asked, Outcome, RecordId},
    types::*,
    wire::{Grant, Wire, write_related_task},
};

/// The result of a call. Each result type converts to one, and is then fitted to the caller.
pub struct Reply(Kind);

enum Kind {
    Tool(Box<CallToolResult>),
    Typed(Box<dyn FnOnce(Revision) -> Json + Send + Sync>),
    Raw(Json),
    Relayed(Box<Relayed>),
    /// Another server's result, of a type that only an extension knows.
    Foreign(Json),
}

impl Reply {
    /// Any object, for a custom method. It is not fitted to the caller's revision.
    pub fn raw(result: impl Into<Json>) -> Self {
        Self(Kind::Raw(result.into()))
    }

    /// The result of `method`, which is fitted to the caller if that is a standard one.
    pub fn parse(method: &str, result: Json) -> Result<Self, serde_json::Error> {
        fn read<M: Method<Result: Into<Reply>>>(json: &Json) -> Result<Reply, serde_json::Error> {
            json.parse::<M::Result>().map(Into::into)
        }
        match method {
            CallTool::NAME => read::<CallTool>(&result),
            ListTools::NAME => read::<ListTools>(&result),
            GetPrompt::NAME => read::<GetPrompt>(&result),
            ListPrompts::NAME => read::<ListPrompts>(&result),
            ReadResource::NAME => read::<ReadResource>(&result),
            ListResources::NAME => read::<ListResources>(&result),
            ListResourceTemplates::NAME => read::<ListResourceTemplates>(&result),
            Complete::NAME => read::<Complete>(&result),
            _ => Ok(Self::raw(result)),
        }
    }

    /// Another server's result of `method`, for a proxy. It keeps its bytes, unless it has something
    /// that the caller's revision lacks.
    pub fn relayed(method: &str, result: Json) -> Self {
        Self(Kind::Relayed(Relayed::new(method, result).into()))
    }

    /// One page of an extension's items.
    pub fn page(
        kind: &extension::Kind,
        items: Vec<Json>,
        next: Option<String>,
        scope: Option<CacheScope>,
    ) -> Self {
        Self::raw(Json::object(|page| {
            page.put(kind.list(), &items);
            page.put_some("nextCursor", next);
            page.put_some("cacheScope", scope);
        }))
    }

    pub(crate) fn foreign(result: Json) -> Self {
        Self(Kind::Foreign(result))
    }

    /// The tool's result, if this was made from one.
    pub fn as_tool_result(&self) -> Option<&CallToolResult> {
        match &self.0 {
            Kind::Tool(result) => Some(result),
            Kind::Relayed(result) => result.as_tool_result(),
            _ => None,
        }
    }

    /// Whether it is a tool's result with `isError`.
    pub(super) fn is_tool_failure(&self) -> bool {
        match &self.0 {
            Kind::Tool(result) => result.failed(),
            Kind::Typed(_) | Kind::Foreign(_) => false,
            Kind::Raw(result) => result.has_error_flag(),
            Kind::Relayed(result) => result.json().has_error_flag(),
        }
    }

    /// Makes a call's outcome what its caller can read.
    pub(crate) fn fit(
        outcome: Result<Self, RpcError>,
        request: &Inbound,
        entropy: &Entropy,
    ) -> Result<Self, RpcError> {
        let revision = request.peer.revision;
        let error = match outcome.map(|reply| reply.0) {
            Ok(Kind::Tool(mut result)) => {
                result.fit(revision);
                return Ok(Self(Kind::Tool(result)));
            }
            Ok(Kind::Typed(encode)) => return Ok(Self::raw(encode(revision))),
            Ok(Kind::Raw(result)) if result.is_object() => return Ok(Self::raw(result)),
            Ok(Kind::Relayed(mut result)) if result.json().is_object() => {
                result.fit(revision);
                return Ok(Self(Kind::Relayed(result)));
            }
            Ok(Kind::Foreign(result)) if request.dialect.scope == Scope::Request => {
                return Ok(Self::foreign(result));
            }
            Ok(Kind::Foreign(_)) => cannot_relay(),
            Ok(Kind::Raw(_) | Kind::Relayed(_)) => {
                RpcError::internal("the handler's result is not an object")
            }
            Err(error) => error,
        };

        let takes_urls = revision.has(Feature::ElicitationIds)
            && request.peer.capabilities.has(Capability::ElicitationUrl);
        match error.code {
            ErrorCode::RESOURCE_NOT_FOUND if !revision.has(Feature::ResourceNotFoundCode) => {
                Err(RpcError { code: ErrorCode::INVALID_PARAMS, ..error })
            }
            ErrorCode::MISSING_CAPABILITY if revision.has(Feature::MissingCapabilityCode) => {
                Err(error)
            }
            ErrorCode::MISSING_CAPABILITY if request.method == CallTool::NAME => {
                Ok(CallToolResult::error(error.message).into())
            }
            ErrorCode::URL_ELICITATION_REQUIRED if takes_urls => {
                Err(complete_urls(error, &request.peer, entropy))
            }
            ErrorCode::MISSING_CAPABILITY | ErrorCode::URL_ELICITATION_REQUIRED => {
                Err(RpcError::internal(error.message))
            }
            _ => Err(error),
        }
    }

    pub(super) fn into_outcome(self, revision: Revision) -> Outcome {
        let result = match self.0 {
            Kind::Tool(mut tool) => {
                let result = Json::object(|out| {
                    let meta = write_tool_result(&mut tool, out);
                    out.put_some(Key::Meta.name(), meta);
                });
                return Outcome::Result { result, is_error: tool.is_error == Some(true) };
            }
            Kind::Typed(encode) => encode(revision),
            Kind::Raw(result) => result,
            Kind::Relayed(result) => result.unstamped(),
            Kind::Foreign(_) => return Outcome::Error(cannot_relay()),
        };
        Outcome::Result { is_error: result.has_error_flag(), result }
    }

    /// Writes the result's members, and those that the caller's era adds to them.
    pub(super) fn write(self, out: &mut Object<'_>, stamp: Stamp<'_>) {
        let meta = match self.0 {
            Kind::Tool(mut result) => write_tool_result(&mut result, out).map(Json::from),
            Kind::Typed(encode) => {
                return Self::raw(encode(stamp.request.peer.revision)).write(out, stamp);
            }
            Kind::Raw(result) => stamp.copy(&result, out),
            Kind::Relayed(result) => stamp.copy(result.json(), out),
            Kind::Foreign(result) => {
                let kind =
                    result.get(Key::ResultType.name()).and_then(|it| it.parse::<String>().ok());
                let meta = stamp.copy(&result, out);
                return stamp.finish(out, &kind.unwrap_or_default(), meta);
            }
        };
        stamp.finish(out, "complete", meta);
    }

    fn typed(mut result: impl Fit + Serialize + Send + Sync + 'static) -> Self {
        Self(Kind::Typed(Box::new(move |revision| {
            result.fit(revision);
            Json::encode(&result)
        })))
    }
}

fn cannot_relay() -> RpcError {
    RpcError::internal(
        "the result is of an extension's own type, which cannot be passed on in this call; connect to its server directly",
    )
}

/// Writes all but its `_meta`, which it returns.
#[inline]
fn write_tool_result(result: &mut CallToolResult, out: &mut Object<'_>) -> Option<JsonObject> {
    let CallToolResult { content, structured_content, is_error, meta, extra } = result;
    out.list("content", content, write_block);
    out.put_some("structuredContent", structured_content.as_ref());
    out.put_some("isError", *is_error);
    if !extra.is_empty() {
        extra.shift_remove(Key::ResultType.name());
        out.spread(extra);
    }
    meta.take()
}

/// Text is most of what tools return, and serde_json escapes it a byte at a time.
fn write_block(block: &Content, out: &mut Object<'_>) {
    let Content::Text(TextContent { text, annotations, meta, extra }) = block else {
        return out.spread(block);
    };
    out.raw("type", r#""text""#);
    out.text("text", text);
    out.put_some("annotations", annotations.as_ref());
    out.put_some(Key::Meta.name(), meta.as_ref());
    if !extra.is_empty() {
        out.spread(extra);
    }
}

/// Holds the error's elicitations to the rules of any other, which also gives each an id.
fn complete_urls(error: RpcError, client: &Peer, entropy: &Entropy) -> RpcError {
    let mut prepared = Vec::new();
    for mut question in error.url_elicitations().into_iter().map(Question::from) {
        match question.prepare(client, entropy) {
            Ok(()) if question.elicitation_id().is_some() => prepared.push(question.params()),
            Ok(()) => {}
            Err(why) => return RpcError::internal(format!("{}: {why}", error.message)),
        }
    }
    if prepared.is_empty() {
        return RpcError::internal(format!("{}: no URL was given", error.message));
    }
    let data = Json::object(|data| {
        if let Some(given) = &error.data {
            data.spread_raw(given, |key| key != "elicitations");
        }
        data.put("elicitations", &prepared);
    });
    error.data(data)
}

impl From<CallToolResult> for Reply {
    fn from(result: CallToolResult) -> Self {
        Self(Kind::Tool(Box::new(result)))
    }
}

macro_rules! typed_replies {
    ($($result:ty),*) => {$(
        impl From<$result> for Reply {
            fn from(result: $result) -> Self {
                Self::typed(result)
            }
        }
    )*};
}

typed_replies!(
    EmptyResult,
    ListToolsResult,
    ListPromptsResult,
    ListResourcesResult,
    ListResourceTemplatesResult,
    ReadResourceResult,
    GetPromptResult,
    CompleteResult
);

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Tool(result) => result.fmt(f),
            Kind::Typed(_) => f.write_str("Reply"),
            Kind::Raw(result) | Kind::Foreign(result) => result.fmt(f),
            Kind::Relayed(result) => result.json().fmt(f),
        }
    }
}

/// What the session adds to a result.
#[derive(Clone, Copy)]
pub(super) struct Stamp<'a> {
    pub(super) settings: &'a Settings,
    pub(super) request: &'a Inbound,
    pub(super) related_task: Option<RecordId>,
}

impl Stamp<'_> {
    /// Copies a result but for what [`Self::finish`] writes, and returns its `_meta`.
    fn copy(self, result: &Json, out: &mut Object<'_>) -> Option<Json> {
        let cacheable = self.request.rule.cacheable;
        let (mut meta, mut ttl, mut scope) = (None, None, None);
        result.for_each_member(|key, value| match key {
            "_meta" => meta = Some(value),
            "resultType" => {}
            "ttlMs" if cacheable => ttl = Some(value),
            "cacheScope" if cacheable => scope = Some(value),
            _ => out.entry(key, &value),
        });

        if cacheable && self.request.dialect.scope == Scope::Request {
            let rule = self.request.rule;
            let is_list = rule.target.is_none() && (rule.is_standard || rule.listed().is_some());
            let (default_ttl, default_scope) =
                if is_list { &self.settings.list_cache } else { &(Millis(0), CacheScope::Private) };
            if self.settings.has_private_lists && self.request.rule.items.is_some() {
                scope = Some(Json::encode(&CacheScope::Private));
            }
            out.entry("ttlMs", &ttl.unwrap_or_else(|| Json::encode(default_ttl)));
            out.entry("cacheScope", &scope.unwrap_or_else(|| Json::encode(default_scope)));
        }
        meta
    }

    pub(super) fn finish(self, out: &mut Object<'_>, result_type: &str, meta: Option<Json>) {
        let stands_alone = self.request.dialect.scope == Scope::Request;
        if stands_alone {
            out.text(Key::ResultType.name(), result_type);
        } else if meta.is_none()
            && self.related_task.is_none()
            && !self.request.rule.streams
            && self.request.related_task().is_none()
        {
            return;
        }
        out.nest_if_any(Key::Meta.name(), |out| {
            let mut is_tagged = self.request.rule.streams;
            if let Some(meta) = &meta {
                out.spread_raw(meta, |key| !Key::is_stamped(key));
                is_tagged |= meta.get(Key::SubscriptionId.name()).is_some();
            }
            if is_tagged {
                out.put(Key::SubscriptionId.name(), &self.request.address.id);
            }
            if stands_alone {
                out.raw(Key::ServerInfo.name(), self.settings.info_json.as_str());
            }
            if let Some(task) = self.related_task {
                write_related_task(out, task);
            } else if let Some(task) = self.request.related_task() {
                out.raw(Key::RelatedTask.name(), task);
            }
        });
    }
}

impl Inbound {
    /// Replies with an outcome that has been fitted to this request.
    pub(crate) fn reply(
        &self,
        wire: &mut Wire,
        outcome: Result<Reply, RpcError>,
        related_task: Option<RecordId>,
    ) {
        self.reply_within(wire, outcome, related_task, &mut |_| Ok(()));
    }

    pub(super) fn reply_within(
        &self,
        wire: &mut Wire,
        outcome: Result<Reply, RpcError>,
        related_task: Option<RecordId>,
        grant: Grant<'_>,
    ) {
        let stamp = Stamp { settings: &wire.settings, request: self, related_task };
        match outcome {
            Ok(reply) => {
                wire.outbox.reply_within(&self.address, |out| reply.write(out, stamp), grant);
            }
            Err(error) => wire.outbox.reply_error(&self.address, &error),
        }
    }

    /// Replies with a result of the session's own making.
    pub(super) fn reply_with(
        &self,
        wire: &mut Wire,
        result_type: &str,
        members: impl FnOnce(&mut Object<'_>, Stamp<'_>),
    ) {
        let stamp = Stamp { settings: &wire.settings, request: self, related_task: None };
        wire.outbox.reply(&self.address, |out| {
            members(out, stamp);
            stamp.finish(out, result_type, None);
        });
    }

    /// Replies with a round of questions, and the state that its retry must bring back.
    pub(super) fn reply_with_round<'a>(
        &self,
        wire: &mut Wire,
        questions: impl Iterator<Item = (&'a Arc<str>, &'a Arc<Asked>)>,
        state: &str,
    ) {
        self.reply_with(wire, "input_required", |out, _| {
            write_input_requests(out, questions);
            out.text(Key::RequestState.name(), state);
        });
    }
}

pub(super) fn write_input_requests<'a>(
    out: &mut Object<'_>,
    questions: impl Iterator<Item = (&'a Arc<str>, &'a Arc<Asked>)>,
) {
    out.nest("inputRequests", |requests| {
        for (key, asked) in questions {
            requests.nest_entry(key, |request| {
                request.text("method", &asked.method);
                request.raw("params", asked.params.as_str());
            });
        }
    });
}
