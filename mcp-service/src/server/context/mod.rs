//! What a handler can do besides returning.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use mcp_proto::{
    Answer, Ask, Call, CallError, Capabilities, Capability, Change, Form, Json, JsonObject, Method,
    Notification, Now, Peer, Principal, Question, Revision, RpcError, TraceContext, User, types::*,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{
    asking::{Asking, ClientTask, Elicited},
    channel::{ChannelClientRequester, PendingQuestion, Questions},
    requester::ClientRequester,
};
use crate::{
    Error, Server, error::withhold, item::ItemKind, runtime::SharedRuntime, schema, server::Live,
    sync::lock,
};

mod asking;
mod blocking;
mod channel;
mod memo;
mod requester;

/// A handler's link to its call and its caller. It is cheap to clone.
///
/// A question is simply awaited. Whether it travels as a request, a round or part of a task is not
/// the handler's concern, and the code before it runs once, unless the tool is replayed or resumed.
/// Questions that are awaited together, as with `join!`, are asked together. If the call is
/// cancelled, the handler's future is dropped.
///
/// ```
/// use mcp_service::{Context, Error};
///
/// async fn summarize(cx: Context, (): ()) -> Result<String, Error> {
///     let roots = cx.roots().await?;
///     cx.progress(1);
///     Ok(cx.sample(format!("Describe these folders: {roots:?}")).await?.text())
/// }
/// ```
#[derive(Clone)]
pub struct Context {
    backing: Backing,
    overlay: Option<Arc<Overlay>>,
}

/// What the hooks around a handler have changed and added.
#[derive(Clone, Default)]
struct Overlay {
    call: Option<Call>,
    values: Vec<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
enum Backing {
    Live(Arc<Live>),
    Detached(Arc<dyn ClientRequester>, Arc<Peer>),
}

impl Context {
    /// A context outside any server, for testing a handler. Questions go to `requester`, progress
    /// and logs go nowhere, and the caller seems able to answer everything.
    pub fn detached(requester: impl ClientRequester + 'static) -> Self {
        use Capability::*;
        let all = [ElicitationForm, ElicitationUrl, SamplingTools, Roots];
        let client = Peer::new(Revision::V2025_11_25, &Capabilities::from_iter(all), None);
        Self { backing: Backing::Detached(Arc::new(requester), Arc::new(client)), overlay: None }
    }

    /// Asks the person to fill in a form, made from the flat struct `T`.
    ///
    /// Its fields may be strings, numbers, booleans, enums without data, lists of such an enum, and
    /// `Option`s of those. Anything else fails before the question is sent. A form without
    /// defaults is made once for each type, so use [`Self::elicit_form`] if its fields or choices vary.
    pub fn elicit<T: DeserializeOwned + JsonSchema + 'static>(
        &self,
        message: impl Into<String>,
    ) -> Asking<Elicited<T>> {
        let question = form_of::<T>().map(|form| Elicit::form(message, form).into());
        Asking::new(self, question, asking::read_elicited)
    }

    /// Asks the person to fill in a form that was built by hand.
    pub fn elicit_form(
        &self,
        message: impl Into<String>,
        form: Form,
    ) -> Asking<Elicited<JsonObject>> {
        Asking::new(self, Ok(Elicit::form(message, form).into()), asking::read_elicited)
    }

    /// Asks the person to visit a URL. Accepting means that they agreed to, not that they are done.
    pub fn elicit_url(
        &self,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Asking<Elicited<()>> {
        Asking::new(self, Ok(Elicit::url(message, url).into()), asking::read_elicited)
    }

    /// Asks the client's model for a message. A string is a request with that one prompt.
    pub fn sample(&self, request: impl Into<CreateMessage>) -> Asking<CreateMessageResult> {
        Asking::new(self, Ok(request.into().into()), asking::read_sampled)
    }

    /// Asks for the client's roots.
    pub fn roots(&self) -> Asking<Vec<Root>> {
        Asking::new(self, Ok(Question::Roots), asking::read_roots)
    }

    /// Asks any question, and gives the whole answer with its `_meta`.
    pub fn ask(&self, question: impl Into<Question>) -> Asking<Answer> {
        Asking::new(self, Ok(question.into()), Ok)
    }

    /// Sends a legacy client any request.
    pub async fn request<M: Method>(&self, params: &M) -> Result<M::Result, CallError> {
        let params =
            Json::new(params).map_err(|error| CallError::InvalidRequest(error.to_string()))?;
        let result = self.requester().request(M::NAME, params).await;
        self.disclose(result.and_then(|result| result.parse().map_err(asking::malformed)))
    }

    /// The state of a task that the client runs: see [`Asking::into_task`].
    pub async fn get_task_info(&self, task_id: &str) -> Result<Task, CallError> {
        let task = self.ask_about_task(GetTask::NAME, task_id, None).await?;
        self.disclose(task.parse().map_err(asking::malformed))
    }

    /// Waits for a task that the client runs. Unlike [`ClientTask::result`], this cannot check the
    /// result against its question.
    pub async fn get_task_result(&self, task_id: &str) -> Result<Json, CallError> {
        self.ask_about_task(GetTaskResult::NAME, task_id, None).await
    }

    /// One page of the tasks that the client runs.
    pub async fn list_tasks_page(
        &self,
        cursor: Option<String>,
    ) -> Result<ListTasksResult, CallError> {
        let mut request = ListTasks::new();
        request.cursor = cursor;
        self.request(&request).await
    }

    /// Cancels a task that the client runs.
    pub async fn cancel_task(&self, task_id: &str) -> Result<(), CallError> {
        self.ask_about_task(CancelTask::NAME, task_id, None).await.map(drop)
    }

    /// Makes the call a task from here on, and returns its id. If the caller cannot follow one this
    /// fails, and the call goes on as it was. See [`Tool::task_deferred`](crate::Tool).
    pub fn start_task(&self) -> Result<String, CallError> {
        let live =
            self.as_live().ok_or(CallError::MissingCapability(Capability::TasksExtension))?;
        self.disclose(live.with(|session, now| session.start_task(now, live.call.id())))
    }

    /// The id of the task that the call has become, if it has.
    pub fn task_id(&self) -> Option<String> {
        let live = self.as_live()?;
        live.hub.peek(|serving| serving.session.task_id(live.call.id()))
    }

    /// Whether the call is a [resumable](crate::Tool::resumable) task that began on another replica.
    /// It then has its user, its arguments and its caller's capabilities, but no HTTP request.
    pub fn is_resumed(&self) -> bool {
        self.call().is_some_and(Call::is_resumed)
    }

    /// Sets the status message of the call's task, if it has one.
    pub fn set_task_message(&self, message: impl Into<String>) {
        let (Some(live), message) = (self.as_live(), message.into()) else { return };
        live.with(|session, now| session.set_task_message(now, live.call.id(), message));
    }

    /// Reports progress: a number, or a [`Progress`] with a total and a message. It is sent only if
    /// the caller asked for it, and it has risen.
    pub fn progress(&self, progress: impl Into<Progress>) {
        let (Some(live), progress) = (self.as_live(), progress.into()) else { return };
        live.with(|session, now| session.progress(now, live.call.id(), progress));
    }

    /// Sends the caller a log message, if it wants this level.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.log_message(LogMessage::new(level, data));
    }

    /// Like [`Self::log`], for a message that names its logger.
    pub fn log_message(&self, message: LogMessage) {
        if let Some(live) = self.as_live() {
            live.with(|session, _| session.log(live.call.id(), message));
        }
    }

    /// Sends the caller an extension's notification or a custom one. It fails if the caller is not
    /// reading, where [`Self::send`] would wait.
    pub fn notify(&self, notification: &Notification) -> Result<(), CallError> {
        let Some(live) = self.as_live() else { return Ok(()) };
        self.disclose(live.with(|session, _| session.notify(Some(live.call.id()), notification)))
    }

    /// As [`Self::notify`], but waits while the caller is not reading, so that little is held for it.
    /// It fails as busy if the server's budget has no room. If the future is dropped, nothing is sent.
    ///
    /// After a round of questions over HTTP, the handler cannot tell whether its caller reads. It
    /// then does not wait, and fails once it has sent `max_backlog_bytes` since that round.
    pub async fn send(&self, notification: &Notification) -> Result<(), CallError> {
        let Some(live) = self.as_live() else { return Ok(()) };
        self.disclose(live.send_notification(|| notification).await)
    }

    /// As [`Self::send`], but makes the notification only when it can go. What waits is not in the
    /// server's budget, so use this where many callers get copies of something large.
    pub async fn send_with(&self, make: impl FnOnce() -> Notification) -> Result<(), CallError> {
        let Some(live) = self.as_live() else { return Ok(()) };
        self.disclose(live.send_notification(make).await)
    }

    /// Counts `bytes` in the server's budget, in the caller's name, until the result is dropped. Use
    /// it for what a handler keeps while its caller is not reading. It fails as busy if there is no room.
    pub fn hold(&self, bytes: usize) -> Result<impl Send + use<>, CallError> {
        self.disclose(self.as_live().map(|live| live.hold(bytes)).transpose())
    }

    /// Fails as a call of this item would now, if it is not among the server's own, or is kept from the
    /// caller by a rule, a filter or a scope. Use it before telling of another item, and now and then in a long call.
    pub async fn check_access(&self, kind: ItemKind, name: &str) -> Result<(), Error> {
        let Some(server) = self.server() else { return Ok(()) };
        server.check_access(self, kind, name).await
    }

    /// What the caller would be told if the handler failed with `error`, for a notification to carry.
    /// What is not for the caller goes to the log.
    pub fn rpc_error(&self, error: &Error) -> RpcError {
        if let Some(error) = error.downcast_ref::<RpcError>() {
            return error.clone();
        }
        let message = self.as_live().and_then(|live| live.disclosure.message(&live.call, error));
        RpcError::internal(message.unwrap_or_else(|| withhold("server", "a handler failed", error)))
    }

    /// For a method that is [paged](crate::extension::Rule::paged): the part of `all` that the
    /// request's cursor names, and the result's `nextCursor`.
    pub fn page<T>(&self, all: Vec<T>) -> Result<(Vec<T>, Option<String>), RpcError> {
        let Some(server) = self.server() else { return Ok((all, None)) };
        server.page(self.served(), all)
    }

    /// The time, on the clock of [`Self::sleep`]. A [detached](Self::detached) context has none, and gives zero.
    pub fn now(&self) -> Now {
        self.as_live().map(|live| live.hub.runtime.now()).unwrap_or_default()
    }

    /// As [`Server::publish`], for the server that runs the handler.
    pub fn publish(&self, change: &Change) {
        if let Some(server) = self.server() {
            server.publish(change);
        }
    }

    /// Waits, on whichever runtime serves the call. A [detached](Self::detached) context does not wait.
    pub async fn sleep(&self, duration: Duration) {
        if let Some(runtime) = self.runtime() {
            runtime.sleep(duration).await;
        }
    }

    /// Whether the call is over, for work that runs outside the handler's future.
    pub fn is_cancelled(&self) -> bool {
        self.as_live().is_some_and(|live| live.ended().is_set())
    }

    /// Completes when the call is over, for work that runs outside the handler's future.
    pub async fn cancelled(&self) {
        match self.as_live() {
            Some(live) => live.ended().wait().await,
            None => std::future::pending().await,
        }
    }

    /// The caller's revision, capabilities and name, as it gave them.
    ///
    /// These are those of its first request. A question is checked against those of its latest.
    pub fn client(&self) -> &Peer {
        match &self.backing {
            Backing::Live(live) => live.call.client(),
            Backing::Detached(_, client) => client,
        }
    }

    /// Who the transport has verified the caller to be.
    pub fn principal(&self) -> Option<&Principal> {
        self.call()?.principal()
    }

    /// The caller, with its scopes and claims. Nothing is known of one that nothing has verified.
    pub fn user(&self) -> &User {
        static UNKNOWN: LazyLock<User> = LazyLock::new(User::default);
        self.call().map_or_else(|| &*UNKNOWN, Call::user)
    }

    /// The `T` that a hook has [passed on](crate::Next::with_value). Of several, the innermost's.
    pub fn value<T: 'static>(&self) -> Option<&T> {
        self.overlay.as_ref()?.values.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// The same context with a [value](Self::value), as for testing a handler without its hooks.
    #[must_use]
    pub fn with_value<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.overlaid(|overlay| overlay.values.push(Arc::new(value)))
    }

    /// Whether the call is a read that only finds out whether the caller may subscribe to the
    /// resource. Its result is thrown away, so a handler may skip the work of making that.
    pub fn is_subscribing(&self) -> bool {
        self.call().is_some_and(Call::is_subscribing)
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.call()?.meta()
    }

    /// The W3C trace context that came with the call, to pass on to calls that it makes.
    pub fn trace_context(&self) -> Option<TraceContext> {
        self.call()?.trace_context()
    }

    /// The request, with any arguments that hooks have changed, unless the context is
    /// [detached](Self::detached).
    pub fn call(&self) -> Option<&Call> {
        let changed = self.overlay.as_ref().and_then(|overlay| overlay.call.as_ref());
        changed.or(self.as_live().map(|live| &live.call))
    }

    /// The head of the HTTP request that started the call: its headers, and the extensions that
    /// layers in front of the service have added.
    #[cfg(feature = "http")]
    pub fn http_request(&self) -> Option<&http::request::Parts> {
        self.call()?.attachment()
    }

    /// The `T` among the extensions of the [HTTP request](Self::http_request).
    #[cfg(feature = "http")]
    pub fn http_extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.http_request()?.extensions.get()
    }

    /// Closes the call's HTTP connection without ending the call, so that long work holds none. The
    /// client comes back for the rest. Only one on 2025-11-25 does, so for any other this does
    /// nothing and returns false.
    #[cfg(feature = "http")]
    pub fn hang_up(&self) -> bool {
        let Some(live) = self.as_live() else { return false };
        live.hub.with_hand_off(|serving, _| {
            serving
                .http()
                .is_some_and(|(exchanges, session)| exchanges.hang_up(session, &live.call))
        })
    }

    /// The server that runs the handler, unless the context is [detached](Self::detached).
    pub fn server(&self) -> Option<&Server> {
        self.as_live().map(|live| &live.server)
    }

    /// What carries the context's questions.
    pub fn requester(&self) -> &dyn ClientRequester {
        match &self.backing {
            Backing::Live(live) => &**live,
            Backing::Detached(requester, _) => &**requester,
        }
    }

    pub(crate) fn live(live: Arc<Live>) -> Self {
        Self { backing: Backing::Live(live), overlay: None }
    }

    pub(super) fn with_call(self, call: Call) -> Self {
        self.overlaid(|overlay| overlay.call = Some(call))
    }

    fn overlaid(mut self, edit: impl FnOnce(&mut Overlay)) -> Self {
        edit(Arc::make_mut(self.overlay.get_or_insert_default()));
        self
    }

    /// The call, for code that only a server's own contexts reach.
    pub(crate) fn served(&self) -> &Call {
        self.call().expect("a server dispatches only the contexts that it made")
    }

    /// Passes on a notification of another server's.
    pub(crate) fn relay(&self, notification: &Notification) -> Result<(), CallError> {
        self.as_live().map_or(Ok(()), |live| live.relay(notification))
    }

    pub(crate) fn runtime(&self) -> Option<SharedRuntime> {
        self.as_live().map(|live| live.hub.runtime.clone())
    }

    async fn ask_about_task(
        &self,
        method: &str,
        task_id: &str,
        timeout: Option<Duration>,
    ) -> Result<Json, CallError> {
        let params = Json::new(&GetTask::new(task_id)).map_err(asking::malformed)?;
        let mut ask = Ask::new(self.disclose(Question::from_request(method, &params))?);
        ask.timeout = timeout;
        Ok(self.requester().ask(ask).await?.to_json())
    }

    /// Lets the caller read this error, should the handler fail with it.
    fn disclose<T>(&self, outcome: Result<T, CallError>) -> Result<T, CallError> {
        match self.as_live() {
            Some(live) => live.disclosure.allow(outcome),
            None => outcome,
        }
    }

    pub(crate) fn as_live(&self) -> Option<&Live> {
        match &self.backing {
            Backing::Live(live) => Some(live),
            Backing::Detached(..) => None,
        }
    }
}

/// The form of a type. The table holds one for each type that the program asks for, and no more.
fn form_of<T: JsonSchema + 'static>() -> Result<Form, CallError> {
    static FORMS: Mutex<BTreeMap<TypeId, Form>> = Mutex::new(BTreeMap::new());
    if let Some(form) = lock(&FORMS).get(&TypeId::of::<T>()) {
        return Ok(form.clone());
    }
    let form = Form::from_schema(&schema::for_form::<T>().into())?;
    // A default may come from a function, and so differ by the day or by the user.
    if form.fields().all(|(_, field)| field.default_value().is_none()) {
        lock(&FORMS).insert(TypeId::of::<T>(), form.clone());
    }
    Ok(form)
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("method", &self.call().map(Call::method))
            .finish_non_exhaustive()
    }
}
