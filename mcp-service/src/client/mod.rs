//! A client: calls as futures, and the server's questions as callbacks.

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_proto::{
    CallError, ClientSession, Json, JsonObject, Method, Notification, Now, Peer, Request, Response,
    extension::Spec, types::*,
};
use serde::Serialize;

pub use self::{
    builder::ClientBuilder,
    callbacks::Asker,
    notifications::Notifications,
    pending::PendingCall,
    stream::{CallEvent, CallStream},
    subscription::Subscription,
    task::TaskHandle,
    testing::TestClient,
};
pub(crate) use self::{
    call::{Call, Done},
    tool_rules::{ToolFilter, ToolRules},
};
use self::{calling::Calling, output::OutputChecks};
use crate::{BoxFuture, hub::Hub, sync::Flag};

mod builder;
mod call;
mod callbacks;
mod calling;
mod connection;
#[cfg(feature = "http")]
pub(crate) mod http;
mod notifications;
mod output;
mod pending;
pub(crate) mod pipe;
#[cfg(feature = "opentelemetry")]
mod spans;
mod stream;
mod subscription;
mod task;
pub(crate) mod testing;
mod tool_rules;

/// A connection to one server, of any revision.
///
/// Clones share it, and any number of calls may be under way at once. Each call is a
/// [`PendingCall`], which takes options before it is awaited. Dropping the last clone closes the
/// connection in the background; [`Client::close`] waits for that.
///
/// ```
/// # async fn run(client: mcp_service::Client) -> Result<(), mcp_service::CallError> {
/// for tool in client.list_tools().await? {
///     println!("{:?}", tool.name);
/// }
/// let sum = client.call_tool("add", serde_json::json!({ "a": 40, "b": 2 })).await?;
/// client.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Handle>);

struct Handle {
    connection: connection::Owner,
    server: Arc<Peer>,
    outputs: OutputChecks,
    tool_rules: OnceLock<ToolRules>,
    screen: OnceLock<Box<Screen>>,
}

/// Gives a call as it may be sent.
type Screen = dyn Fn(Call) -> BoxFuture<'static, Result<Call, CallError>> + Send + Sync;

impl Client {
    /// Starts a client with this name and version.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(Implementation::new(name, version))
    }

    /// The server's revision, capabilities, name and instructions.
    pub fn server(&self) -> &Peer {
        &self.0.server
    }

    /// Whether the server is reached over HTTP, and so may outlive this client.
    pub fn is_over_http(&self) -> bool {
        #[cfg(feature = "http")]
        return self.hub().peek(|calling| calling.http.is_some());
        #[cfg(not(feature = "http"))]
        false
    }

    /// Lists all tools.
    pub fn list_tools(&self) -> PendingCall<Vec<Tool>> {
        self.call(Call::list::<ListTools>(), |done| Ok(done.parse::<ListToolsResult>()?.tools))
    }

    /// Calls a tool, and follows whatever that takes to its result: rounds of questions, or a task.
    ///
    /// `arguments` must serialize as an object, or be `()`. A tool that fails gives a result with
    /// `is_error` set, not an `Err`.
    pub fn call_tool(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> PendingCall<CallToolResult> {
        self.call(Call::tool(name.as_ref(), &arguments), |done| done.tool_result())
    }

    /// Starts a tool as a task, and returns its handle without waiting for the work.
    ///
    /// A modern server decides for itself. If it answers directly, the handle is finished already.
    pub fn call_tool_as_task(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> PendingCall<TaskHandle> {
        self.call(Call::tool(name.as_ref(), &arguments).detached(), |done| {
            Ok(TaskHandle::created(done))
        })
    }

    /// A handle to a task that was started earlier, perhaps on another connection.
    pub fn attach_task(&self, task_id: impl Into<String>) -> TaskHandle {
        TaskHandle::new(self.clone(), task::Origin::Attached { task_id: task_id.into() })
    }

    /// Reads a task's state.
    pub fn get_task(&self, task_id: &str) -> PendingCall<Task> {
        self.request(&GetTask::new(task_id))
    }

    /// Waits for a task's result, answering its questions meanwhile. Giving up leaves it running.
    pub fn get_task_result(&self, task_id: &str) -> PendingCall<CallToolResult> {
        self.call(Call::of(&GetTaskResult::new(task_id)), |done| done.tool_result())
    }

    /// Lists the tasks that this client may see. Only 2025-11-25 has this.
    pub fn list_tasks(&self) -> PendingCall<Vec<Task>> {
        self.call(Call::list::<ListTasks>(), |done| Ok(done.parse::<ListTasksResult>()?.tasks))
    }

    /// Cancels a task. A modern server acknowledges this even if the task has already ended.
    pub fn cancel_task(&self, task_id: &str) -> PendingCall<()> {
        self.command(&CancelTask::new(task_id))
    }

    /// Lists all resources.
    pub fn list_resources(&self) -> PendingCall<Vec<Resource>> {
        self.call(Call::list::<ListResources>(), |done| {
            Ok(done.parse::<ListResourcesResult>()?.resources)
        })
    }

    /// Lists all resource templates.
    pub fn list_resource_templates(&self) -> PendingCall<Vec<ResourceTemplate>> {
        self.call(Call::list::<ListResourceTemplates>(), |done| {
            Ok(done.parse::<ListResourceTemplatesResult>()?.resource_templates)
        })
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: impl Into<String>) -> PendingCall<ReadResourceResult> {
        self.request(&ReadResource::new(uri))
    }

    /// Lists all prompts.
    pub fn list_prompts(&self) -> PendingCall<Vec<Prompt>> {
        self.call(Call::list::<ListPrompts>(), |done| {
            Ok(done.parse::<ListPromptsResult>()?.prompts)
        })
    }

    /// Fills in a prompt.
    pub fn get_prompt(
        &self,
        name: impl Into<String>,
        arguments: &[(&str, &str)],
    ) -> PendingCall<GetPromptResult> {
        self.call(Call::prompt(name.into(), arguments), |done| done.parse())
    }

    /// Asks for values of `argument` that follow from what has been `typed`.
    pub fn complete(
        &self,
        reference: Reference,
        argument: &str,
        typed: &str,
    ) -> PendingCall<Completion> {
        self.call(Call::completion(reference, argument, typed), |done| done.completion())
    }

    /// Chooses the least severe log messages to get. They reach
    /// [`ClientBuilder::on_notification`] as [`LogMessage`]s.
    pub fn set_log_level(&self, level: LogLevel) -> PendingCall<()> {
        self.command(&SetLevel::new(level))
    }

    /// Checks that a legacy server is there. Modern revisions have no ping.
    pub fn ping(&self) -> PendingCall<()> {
        self.command(&Ping::new())
    }

    /// Subscribes to changes, in either era, until the subscription is dropped.
    pub async fn subscribe(&self, filter: SubscriptionFilter) -> Result<Subscription, CallError> {
        Subscription::open(self, filter).await
    }

    /// Calls any method.
    pub fn request<M: Method<Result: 'static>>(&self, params: &M) -> PendingCall<M::Result> {
        self.call(Call::of(params), |done| done.parse())
    }

    /// Calls any method, and gives the result as the server wrote it.
    pub fn request_raw(
        &self,
        method: impl Into<Cow<'static, str>>,
        params: impl Into<Json>,
    ) -> PendingCall<Response> {
        self.call(Call::new(Request::raw(method, params)), |done| done.checked().cloned())
    }

    /// Makes a call for its notifications, as of a method that [streams](crate::extension::Rule::streams).
    /// An error here comes from a host's hook; the server's are in the stream.
    pub async fn stream(&self, request: Request) -> Result<Notifications, CallError> {
        let mut call = Call::new(request.notifications());
        if let Some(screen) = self.0.screen.get() {
            call = screen(call).await?;
        }
        Ok(Notifications::new(self.clone(), call.open(self)))
    }

    /// The settings with which the server has declared an extension. It fails if the server has not,
    /// or this client was not [given](ClientBuilder::extension) the extension.
    pub fn extension(&self, spec: &Spec) -> Result<&JsonObject, CallError> {
        let is_it = |known: &&Spec| known.name() == spec.name();
        if !self.hub().peek(|calling| calling.session.extensions().iter().any(is_it)) {
            let why = format!("add the extension `{}` to the client's builder", spec.name());
            return Err(CallError::InvalidRequest(why));
        }
        spec.settings_of(self.server())
    }

    /// The time, on the clock of [`Self::sleep`].
    pub fn now(&self) -> Now {
        self.hub().runtime.now()
    }

    /// Waits, on whichever runtime serves the connection.
    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.hub().runtime.sleep(duration)
    }

    /// Makes a call that a server has received, as a hook does to hand one to another server. The
    /// reply is fitted to that caller. To pass on a failure as it came, convert it to an
    /// [`RpcError`](crate::RpcError). To stand in for a whole server, use a [`Gateway`](crate::Gateway).
    pub fn relay(&self, call: &crate::Call) -> PendingCall<crate::Reply> {
        let method = call.method().to_owned();
        self.call(Call::new(Request::relay(call)), move |done| Ok(done.response.to_reply(&method)))
    }

    /// Sends a notification of the application's own.
    pub fn notify(&self, notification: &Notification) -> Result<(), CallError> {
        self.with_session(|session, _| session.notify(notification))
    }

    /// Replaces the roots, and tells the server if its revision has a way to.
    pub fn set_roots(&self, roots: Vec<Root>) {
        self.with_session(|session, _| session.set_roots(roots));
    }

    /// Tells the server that [`ClientBuilder::on_roots`] would now answer differently.
    pub fn roots_changed(&self) {
        self.with_session(|session, _| session.roots_changed());
    }

    /// Ends every call, closes the connection for all clones, and waits for a child process to go
    /// and for a token that is being refreshed to be saved.
    pub async fn close(&self) {
        self.0.connection.close();
        self.finished().wait().await;
    }

    /// Waits until the connection has ended, and says why it did.
    pub async fn closed(&self) -> CallError {
        self.finished().wait().await;
        self.closed_by().unwrap_or(CallError::Cancelled)
    }

    fn new(connection: connection::Owner, server: Arc<Peer>, strict_output: bool) -> Self {
        let outputs = OutputChecks::new(strict_output);
        let (tool_rules, screen) = Default::default();
        Self(Arc::new(Handle { connection, server, outputs, tool_rules, screen }))
    }

    fn command<M: Method>(&self, params: &M) -> PendingCall<()> {
        self.call(Call::of(params), |_| Ok(()))
    }

    fn call<T: 'static>(
        &self,
        call: Call,
        read: impl FnOnce(Done) -> Result<T, CallError> + Send + Sync + 'static,
    ) -> PendingCall<T> {
        let client = self.clone();
        PendingCall::new(call, move |mut call| async move {
            if let Some(screen) = client.0.screen.get() {
                call = screen(call).await?;
            }
            read(call.start(client).await?)
        })
    }

    /// Makes a call whose result is for someone else to check.
    pub(crate) fn pass_on(&self, request: Request) -> PendingCall<Response> {
        self.call(Call::new(request), |done| Ok(done.response))
    }

    pub(crate) fn with_session<T>(&self, act: impl FnOnce(&mut ClientSession, Now) -> T) -> T {
        self.hub().with(|calling, now| act(&mut calling.session, now))
    }

    /// Holds all further calls to `rules`, from any clone.
    pub(crate) fn restrict(&self, rules: ToolRules) {
        self.0.tool_rules.get_or_init(|| rules);
    }

    /// Passes all further calls of the public methods through `screen`, from any clone.
    pub(crate) fn screen_calls(&self, screen: Box<Screen>) {
        self.0.screen.get_or_init(|| screen);
    }

    pub(crate) fn peer(&self) -> Arc<Peer> {
        self.0.server.clone()
    }

    /// Why the session has ended, if it has. A child process may take longer to go.
    pub(crate) fn closed_by(&self) -> Option<CallError> {
        self.hub().peek(|calling| calling.closed_by.clone())
    }

    fn hub(&self) -> &Arc<Hub<Calling>> {
        &self.0.connection.hub
    }

    fn finished(&self) -> &Flag {
        &self.0.connection.signals.finished
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.0.server).finish_non_exhaustive()
    }
}
