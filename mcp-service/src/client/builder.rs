use std::{fmt, sync::Arc, time::Duration};

use mcp_proto::{
    Answer, Capabilities, Capability, ClientConfig, Json, JsonObject, Limits, Method, Notification,
    Question, Revision, Revisions, RpcError, Takes, TraceContext, extension::Spec, types::*,
};

use super::callbacks::{Asker, Callbacks, Slot, Tap};
use crate::{Error, random::system_entropy, runtime::SharedRuntime, sync::Shutdown, trace};

/// Builds a [`Client`](crate::Client), whose capabilities follow from its callbacks. A runtime crate
/// connects it.
///
/// Each callback runs as a task of its own. Its error, or its panic, refuses that one question.
///
/// ```
/// use mcp_service::{Client, types::ElicitResult};
///
/// let builder = Client::builder("agent", "1.0")
///     .on_form(|_, _| async { Ok(ElicitResult::decline()) })
///     .on_sample(|_, _| async { Ok("The model's reply") });
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    config: ClientConfig,
    capabilities: Capabilities,
    runs_tasks: bool,
    has_roots: bool,
    has_timeout: bool,
    revisions: Revisions,
    /// Set if it is a gateway's, and declares what this caller has.
    caller: Option<Takes>,
    pub(super) callbacks: Callbacks,
    pub(super) strict_output: bool,
}

impl ClientBuilder {
    /// Starts a client that describes itself in full: with a title, a website, icons.
    pub fn new(info: Implementation) -> Self {
        Self {
            config: ClientConfig::new(info, system_entropy()),
            capabilities: Capabilities::new(),
            runs_tasks: false,
            has_roots: false,
            has_timeout: false,
            revisions: Revisions::ALL,
            caller: None,
            callbacks: Callbacks::default(),
            strict_output: false,
        }
    }

    /// Shows forms to the person. Defaults are filled in afterwards, and the answer is checked.
    pub fn on_form<F, Fut>(self, callback: F) -> Self
    where
        F: Fn(Asker, Elicit) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ElicitResult, Error>> + Send + 'static,
    {
        self.declare(Capability::ElicitationForm).on(Slot::Form, elicitation, callback)
    }

    /// Asks the person whether to visit a URL. Show it whole, and never open it unasked.
    pub fn on_url<F, Fut>(self, callback: F) -> Self
    where
        F: Fn(Asker, Elicit) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ElicitResult, Error>> + Send + 'static,
    {
        self.declare(Capability::ElicitationUrl).on(Slot::Url, elicitation, callback)
    }

    /// Samples a model. The answer may be a plain string. If the person says no, return
    /// [`RpcError::user_rejected`].
    pub fn on_sample<F, Fut, R>(self, callback: F) -> Self
    where
        F: Fn(Asker, CreateMessage) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        R: Into<CreateMessageResult>,
    {
        let request =
            |question| if let Question::Sample(request) = question { Some(*request) } else { None };
        self.declare(Capability::Sampling).on(Slot::Sample, request, move |asker, request| {
            let sampling = callback(asker, request);
            async move { Ok::<CreateMessageResult, _>(sampling.await?.into()) }
        })
    }

    /// Says that the sampling callback can handle `tools` and `toolChoice`.
    pub fn sampling_tools(self) -> Self {
        self.declare(Capability::SamplingTools)
    }

    /// Says that the sampling callback honours `includeContext`.
    pub fn sampling_context(self) -> Self {
        self.declare(Capability::SamplingContext)
    }

    /// Sets the roots. There are none by default.
    pub fn roots(self, roots: Vec<Root>) -> Self {
        Self { config: self.config.roots(roots), has_roots: true, ..self }
    }

    /// Lists the roots each time that the server asks.
    pub fn on_roots<F, Fut>(mut self, callback: F) -> Self
    where
        F: Fn(Asker) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Root>, Error>> + Send + 'static,
    {
        self.config = self.config.roots_on_demand();
        self.on(Slot::Roots, |_| Some(()), move |asker, ()| callback(asker))
    }

    /// Answers any question that has no callback of its own, and so declares forms, URLs, sampling
    /// and roots. See also [`PendingCall::on_question`](crate::PendingCall::on_question).
    pub fn on_question<F, Fut>(mut self, callback: F) -> Self
    where
        F: Fn(Asker, Question) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Answer, Error>> + Send + 'static,
    {
        use Capability::*;
        if !self.has_roots {
            self.config = self.config.roots_on_demand();
        }
        [ElicitationForm, ElicitationUrl, Sampling].into_iter().fold(self, Self::declare).on(
            Slot::Any,
            Some,
            callback,
        )
    }

    /// Answers a legacy server's requests for a custom method.
    pub fn on_request<M, F, Fut>(mut self, callback: F) -> Self
    where
        M: Method + 'static,
        F: Fn(Asker, M) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<M::Result, Error>> + Send + 'static,
    {
        self.config = self.config.method(M::NAME);
        self.on(
            Slot::Other(M::NAME.into()),
            |question| question.params().parse().ok(),
            move |asker, params| {
                let answering = callback(asker, params);
                async move { Ok(Answer::Other(Json::new(&answering.await?)?)) }
            },
        )
    }

    /// Listens to the server's notifications: log messages, changes, task status and unknown ones.
    ///
    /// Listeners run in order on one task, after caches have been updated, and should not block. If
    /// there is one, a modern server is subscribed to for changes to its lists.
    pub fn on_notification(
        mut self,
        listener: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.listeners.push(Arc::new(listener));
        self
    }

    /// Lets a 2025-11-25 server run its elicitation and sampling here as tasks.
    pub fn run_tasks(self) -> Self {
        Self { runs_tasks: true, ..self }
    }

    /// Supplies the W3C trace context of each call that is not given one. It runs inside the call's
    /// `tracing` span, so an OpenTelemetry propagator can read it from there.
    pub fn trace_context(
        mut self,
        current: impl Fn() -> Option<TraceContext> + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.trace_context = Some(Arc::new(current));
        self
    }

    /// Gives each call and each of the server's questions a span, and measures them. A call's span
    /// is a child of the one that is current. Needs the `opentelemetry` feature.
    #[cfg(feature = "opentelemetry")]
    pub fn telemetry(mut self, telemetry: crate::Telemetry) -> Self {
        self.callbacks.spans = Some(super::spans::Spans { telemetry, link: Default::default() });
        self
    }

    /// Fails a call whose result does not match its tool's output schema, or cannot be checked
    /// against it. By default that is only logged.
    pub fn strict_output(self) -> Self {
        Self { strict_output: true, ..self }
    }

    /// Limits the client to some revisions, such as one era. By default it finds the best of all.
    pub fn revisions(self, revisions: impl Into<Revisions>) -> Self {
        let revisions = revisions.into();
        Self { config: self.config.revisions(revisions), revisions, ..self }
    }

    /// Sets the timeout of connecting, and of calls that name none. It bounds a call's task too, and
    /// takes the place of any `timeout` in a host's configuration file.
    ///
    /// The default is 60 seconds, which start anew whenever the server answers a poll of the task.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { config: self.config.timeout(timeout), has_timeout: true, ..self }
    }

    /// Sets how long a server gets to show that it is modern: 5 seconds by default.
    pub fn probe_timeout(self, timeout: Duration) -> Self {
        Self { config: self.config.probe_timeout(timeout), ..self }
    }

    /// Whether to list the tools before the first call of one, which is the default. Without their
    /// definitions a call's arguments and its result cannot be checked.
    pub fn look_up_tools(self, look_up: bool) -> Self {
        Self { config: self.config.look_up_tools(look_up), ..self }
    }

    /// Sets the session's limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { config: self.config.limits(limits), ..self }
    }

    pub(crate) fn add_extension(self, spec: &'static Spec, settings: JsonObject) -> Self {
        let capabilities = self.capabilities.with_extension(spec.name(), settings);
        Self { config: self.config.extension(spec), capabilities, ..self }
    }

    pub(crate) fn extensions(&self) -> &[&'static Spec] {
        self.config.extensions()
    }

    /// For one server of a host, which subscribes to changes by itself.
    pub(crate) fn hosted(mut self, name: Arc<str>, host: Arc<Shutdown>) -> Self {
        (self.callbacks.server_name, self.callbacks.host) = (Some(name), Some(host));
        self
    }

    /// For a gateway's connection. `callback` gets every question that names no call.
    pub(crate) fn on_behalf_of<F, Fut>(mut self, caller: Takes, tap: Tap, callback: F) -> Self
    where
        F: Fn(Asker, Question) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Answer, Error>> + Send + 'static,
    {
        self.callbacks.answerers.clear();
        (self.caller, self.callbacks.tap) = (Some(caller), Some(tap));
        self.on(Slot::Any, Some, callback)
    }

    /// `runtime`, made to name a host's server in whatever the connection logs.
    pub(crate) fn runtime(&self, runtime: SharedRuntime) -> SharedRuntime {
        match &self.callbacks.server_name {
            Some(name) => trace::in_span(runtime, trace::server_span(name)),
            None => runtime,
        }
    }

    /// Whether the application has set one.
    pub(crate) fn has_timeout(&self) -> bool {
        self.has_timeout
    }

    pub(crate) fn may_speak(&self, revision: Revision) -> bool {
        self.revisions.contains(revision)
    }

    pub(crate) fn call_timeout(&self) -> Duration {
        self.config.call_timeout()
    }

    pub(crate) fn config(&self) -> ClientConfig {
        use Capability::*;
        if let Some(caller) = &self.caller {
            return self.config.clone().on_behalf_of(caller);
        }
        let samples = self.callbacks.has(&Slot::Sample) || self.callbacks.has(&Slot::Any);
        let mut declared = self.capabilities.clone();
        if !samples {
            let mut object = declared.as_object().clone();
            object.shift_remove("sampling");
            declared = object.into();
        }
        let as_tasks = [(samples, TasksSampling), (declared.has(Elicitation), TasksElicitation)];
        for (_, capability) in
            as_tasks.into_iter().filter(|(answers, _)| *answers && self.runs_tasks)
        {
            declared = declared.with(capability).with(TasksList).with(TasksCancel);
        }
        self.config.clone().capabilities(declared)
    }

    fn declare(self, capability: Capability) -> Self {
        Self { capabilities: self.capabilities.with(capability), ..self }
    }

    fn on<P: 'static, A, Fut>(
        mut self,
        slot: Slot,
        read: fn(Question) -> Option<P>,
        callback: impl Fn(Asker, P) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: Into<Answer>,
        Fut: Future<Output = Result<A, Error>> + Send + 'static,
    {
        self.callbacks.answerers.insert(
            slot,
            Arc::new(move |asker, question| {
                let answering = read(question).map(|params| callback(asker, params));
                Box::pin(async move {
                    let answering = answering
                        .ok_or_else(|| RpcError::invalid_params("the parameters are malformed"))?;
                    Ok(answering.await?.into())
                })
            }),
        );
        self
    }
}

fn elicitation(question: Question) -> Option<Elicit> {
    if let Question::Elicit(elicit) = question { Some(*elicit) } else { None }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("config", &self.config).finish_non_exhaustive()
    }
}
