use std::{fmt, sync::Arc};

use mcp_proto_extensions::events::{EVENTS, EventDefinition, Pacing, Page, Query};
use mcp_service::{
    BuildError, Context, Error, JsonObject, User,
    extension::{Arguments, ExtensionItem, schema_of},
    schemars::JsonSchema,
    serde_json::Value,
};
use serde::de::DeserializeOwned;

use super::{
    feed::Feed,
    serving::{Handlers, Served, Source},
};

/// A kind of event that a server offers, by poll and by push.
///
/// A subscription's arguments are an `A`, which is a struct or `()`, and each payload is a `P`.
/// [`Self::build`] makes it an item, which takes `only_for`, `scope` and hooks as a tool does.
#[must_use]
pub struct EventType<A, P> {
    definition: EventDefinition,
    handlers: Handlers<A, P>,
    pacing: Pacing,
}

impl<A, P> EventType<A, P>
where
    A: DeserializeOwned + JsonSchema + Clone + Send + Sync + 'static,
    P: JsonSchema + Send + Sync + 'static,
{
    /// The events that the application emits into `feed`.
    pub fn emitted(name: impl Into<String>, feed: &Feed<P>) -> Self {
        Self::new(name.into(), Source::Feed(feed.clone()))
    }

    /// The events that `read` finds after a cursor, in a database or another service.
    ///
    /// It is called for each poll, and for a stream at each [`Pacing::poll_interval`]. The cursor
    /// comes from the client, so check it. An [`RpcError`](mcp_service::RpcError) such as
    /// [`forbidden`](super::errors::forbidden) ends the subscription, and after any other error the
    /// read is tried again.
    ///
    /// ```
    /// use mcp_service::schemars;
    /// use mcp_service_extensions::events::{EventType, Page};
    ///
    /// #[derive(serde::Serialize, schemars::JsonSchema)]
    /// struct Line {
    ///     text: &'static str,
    /// }
    ///
    /// let log = ["started", "ready"];
    /// let lines = EventType::upstream("log.line", move |_, (), query| async move {
    ///     let start = match query.cursor.map(|cursor| cursor.parse::<usize>()) {
    ///         Some(Ok(start)) if start <= log.len() => start,
    ///         Some(_) => return Ok(Page::after_gap(log.len().to_string())),
    ///         None => return Ok(Page::at(log.len().to_string())),
    ///     };
    ///     let mut page = Page::at(start.to_string());
    ///     for (index, text) in log.into_iter().enumerate().skip(start).take(query.max_events) {
    ///         page.push((index + 1).to_string(), Line { text })?;
    ///     }
    ///     Ok(page.has_more(start + query.max_events < log.len()))
    /// });
    /// ```
    pub fn upstream<F, Fut>(name: impl Into<String>, read: F) -> Self
    where
        F: Fn(Context, A, Query) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Page<P>, Error>> + Send + 'static,
    {
        let read = move |cx, arguments, query| Box::pin(read(cx, arguments, query)) as _;
        Self::new(name.into(), Source::Upstream(Box::new(read)))
    }

    /// Says when it happens, for a model.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.description = Some(description.into());
        self
    }

    /// Adds an entry to its definition's `_meta`.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.definition.meta.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Decides whether the caller may subscribe with these arguments. It is asked for each poll, when
    /// a stream opens, and again at each [`Pacing::heartbeat`]. All such checks must hold.
    pub fn allows<F, Fut>(mut self, check: F) -> Self
    where
        F: Fn(Context, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<bool, Error>> + Send + 'static,
    {
        self.handlers.checks.push(Box::new(move |cx, arguments| Box::pin(check(cx, arguments))));
        self
    }

    /// Gives each event only to the subscriptions for which `rule` is true. All rules must hold, and
    /// without one every subscriber gets every event. A rule runs often, and must not block.
    pub fn matches(mut self, rule: impl Fn(&User, &A, &P) -> bool + Send + Sync + 'static) -> Self {
        self.handlers.rules.push(Box::new(rule));
        self
    }

    /// Sets how much is sent at once, and how often.
    pub fn pacing(self, pacing: Pacing) -> Self {
        Self { pacing, ..self }
    }

    /// Makes the item for [`ServerBuilder::item`](mcp_service::ServerBuilder::item). It fails unless
    /// the arguments and the payload are objects.
    ///
    /// When the item is removed its streams are terminated. When it is replaced they are closed, and
    /// their clients come back to the new one.
    pub fn build(self) -> Result<ExtensionItem, BuildError> {
        let Self { mut definition, handlers, pacing } = self;
        let fail = |why: &dyn fmt::Display| {
            BuildError::new(format!("event type {:?}: {why}", definition.name))
        };
        let arguments = Arguments::<A>::new().map_err(|why| fail(&why))?;
        let mut payload = schema_of::<P>();
        // An enum's schema names no type. `Entry` checks each payload.
        if payload.entry("type").or_insert("object".into()) != "object" {
            return Err(fail(&"its payload must be a struct"));
        }
        (definition.input_schema, definition.payload_schema) =
            (arguments.schema().clone(), payload);

        let served = Arc::new(Served::new(arguments, handlers, pacing));
        let (polled, streamed) = (served.clone(), served.clone());
        Ok(ExtensionItem::new(&EVENTS, &definition)
            .method(move |cx, request| polled.clone().poll(cx, request))
            .method(move |cx, request| streamed.clone().stream(cx, request))
            .on_removed(move || served.remove()))
    }

    fn new(name: String, source: Source<A, P>) -> Self {
        Self {
            definition: EventDefinition::new(name, JsonObject::new(), JsonObject::new()),
            handlers: Handlers { source, checks: Vec::new(), rules: Vec::new() },
            pacing: Pacing::default(),
        }
    }
}

impl<A, P> fmt::Debug for EventType<A, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventType").field("name", &self.definition.name).finish_non_exhaustive()
    }
}
