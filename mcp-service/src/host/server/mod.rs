//! Calls to one chosen server.

use std::{any::Any, borrow::Cow, fmt, sync::Arc};

use mcp_proto::{CallError, Json, Method, Request, Response, types::*};
use serde::Serialize;

pub(super) use self::route::Route;
pub use self::{
    listing::{Hosted, Listing},
    subscription::HostedSubscription,
    task::HostedTask,
};
use super::{
    Host, HostError, ServerState, fetch,
    fleet::{Fleet, Wait},
    list::{Entry, Unless},
    member::{Connection, Member},
};
use crate::{
    Client, ItemKind, PendingCall,
    client::{Call, Done},
};

mod listing;
mod route;
mod subscription;
mod task;

/// One of a host's servers. Its calls are those of [`Client`], and take names without a prefix.
///
/// A call made while the server is connecting waits for up to its timeout, which then starts anew.
/// One that was under way when the connection was lost fails, and is not made again: it may have run.
/// The handle outlasts a restart. Once the server has been removed, its calls fail.
#[derive(Clone)]
pub struct HostedServer {
    host: Host,
    pub(super) member: Arc<Member>,
}

impl HostedServer {
    pub(super) fn new(host: &Host, member: Arc<Member>) -> Self {
        Self { host: host.clone(), member }
    }

    /// The name that it was added under.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// How many servers were added to the host before it. Removing one changes no other's index.
    pub fn index(&self) -> usize {
        self.member.index
    }

    /// Where its connection stands.
    pub fn state(&self) -> ServerState {
        self.member.state()
    }

    /// Its present connection. Unlike this handle, that is of no use after a reconnection.
    pub async fn client(&self) -> Result<Client, HostError> {
        Ok(self.connection(self.wait()).await?.client)
    }

    /// Ends its calls, stops its process, and waits for a new connection. This also tries a server
    /// that has failed again at once, even if the host had given it up.
    pub async fn restart(&self) -> Result<(), HostError> {
        self.member.restart(self.fleet().now());
        self.connection(self.wait()).await.map(drop)
    }

    /// Lists its tools that are [for a model](Tool::is_for_model), through the host's cache.
    pub async fn list_tools(&self) -> Result<Vec<Hosted<Tool>>, HostError> {
        self.list(ItemKind::Tool, Entry::is_shown).await
    }

    /// Lists its tools, with those that only its own pages are to call.
    pub async fn list_all_tools(&self) -> Result<Vec<Hosted<Tool>>, HostError> {
        self.list(ItemKind::Tool, |_| true).await
    }

    /// Lists its prompts.
    pub async fn list_prompts(&self) -> Result<Vec<Hosted<Prompt>>, HostError> {
        self.list(ItemKind::Prompt, Entry::is_shown).await
    }

    /// Lists its resources.
    pub async fn list_resources(&self) -> Result<Vec<Hosted<Resource>>, HostError> {
        self.list(ItemKind::Resource, Entry::is_shown).await
    }

    /// Lists its resource templates.
    pub async fn list_resource_templates(
        &self,
    ) -> Result<Vec<Hosted<ResourceTemplate>>, HostError> {
        self.list(ItemKind::ResourceTemplate, Entry::is_shown).await
    }

    /// Has its lists fetched again when next needed, for a server that changes them unannounced.
    pub fn forget_lists(&self) {
        if let Some(connection) = self.member.current() {
            connection.client.with_session(|session, _| session.forget_lists());
        }
    }

    /// Calls a tool, listed or not, and [for a model](Tool::is_for_model) or not. Give a name that
    /// a model wrote to [`Host::call_tool`] instead.
    pub fn call_tool(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> PendingCall<CallToolResult, HostError> {
        self.call(Call::tool(name.as_ref(), &arguments), |_, done| done.tool_result())
    }

    /// Starts a tool as a task.
    pub fn call_tool_as_task(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> PendingCall<HostedTask, HostError> {
        self.call(Call::tool(name.as_ref(), &arguments).detached(), HostedTask::created)
    }

    /// Reads a task's state.
    pub fn get_task(&self, task_id: &str) -> PendingCall<Task, HostError> {
        self.request(&GetTask::new(task_id))
    }

    /// Waits for a task's result, answering its questions meanwhile. Giving up leaves it running.
    pub fn get_task_result(&self, task_id: &str) -> PendingCall<CallToolResult, HostError> {
        self.call(Call::of(&GetTaskResult::new(task_id)), |_, done| done.tool_result())
    }

    /// Lists the tasks that this host may see. Only 2025-11-25 has this.
    pub fn list_tasks(&self) -> PendingCall<Vec<Task>, HostError> {
        self.call(Call::list::<ListTasks>(), |_, done| Ok(done.parse::<ListTasksResult>()?.tasks))
    }

    /// Cancels a task.
    pub fn cancel_task(&self, task_id: &str) -> PendingCall<(), HostError> {
        self.call(Call::of(&CancelTask::new(task_id)), |_, _| Ok(()))
    }

    /// Reads a resource, listed or not.
    pub fn read_resource(
        &self,
        uri: impl Into<String>,
    ) -> PendingCall<ReadResourceResult, HostError> {
        self.request(&ReadResource::new(uri))
    }

    /// Fills in a prompt.
    pub fn get_prompt(
        &self,
        name: impl Into<String>,
        arguments: &[(&str, &str)],
    ) -> PendingCall<GetPromptResult, HostError> {
        self.call(Call::prompt(name.into(), arguments), |_, done| done.parse())
    }

    /// Asks for values of `argument` that follow from what has been `typed`.
    pub fn complete(
        &self,
        reference: Reference,
        argument: &str,
        typed: &str,
    ) -> PendingCall<Completion, HostError> {
        self.call(Call::completion(reference, argument, typed), |_, done| done.completion())
    }

    /// Subscribes to changes, across reconnections, until the subscription is dropped.
    pub async fn subscribe(
        &self,
        filter: SubscriptionFilter,
    ) -> Result<HostedSubscription, HostError> {
        HostedSubscription::open(self.clone(), filter).await
    }

    /// Calls any method.
    pub fn request<M: Method<Result: 'static>>(
        &self,
        params: &M,
    ) -> PendingCall<M::Result, HostError> {
        self.call(Call::of(params), |_, done| done.parse())
    }

    /// Calls any method, and gives the result as the server wrote it.
    pub fn request_raw(
        &self,
        method: impl Into<Cow<'static, str>>,
        params: impl Into<Json>,
    ) -> PendingCall<Response, HostError> {
        self.call(Call::new(Request::raw(method, params)), |_, done| done.checked().cloned())
    }

    /// Its connection, if it has one now.
    pub(crate) fn current_client(&self) -> Option<Client> {
        Some(self.member.current()?.client)
    }

    async fn connection(&self, wait: Wait) -> Result<Connection, HostError> {
        let connection = self.fleet().until(wait.deadline, self.member.connection()).await;
        let connection = connection.unwrap_or(Err(CallError::Timeout(wait.timeout)));
        connection.map_err(|error| self.member.unavailable(error))
    }

    fn fleet(&self) -> &Arc<Fleet> {
        self.host.fleet()
    }

    fn wait(&self) -> Wait {
        self.fleet().wait(self.member.call_timeout)
    }

    async fn list<T: Any + Send + Sync>(
        &self,
        kind: ItemKind,
        is_wanted: fn(&Entry) -> bool,
    ) -> Result<Vec<Hosted<T>>, HostError> {
        let wait = self.wait();
        self.connection(wait).await?;
        fetch::alone(self.fleet(), kind, &self.member, Unless::Fresh, wait).await?;
        Ok(Listing::cached(self, kind, is_wanted))
    }

    fn call<T: 'static>(
        &self,
        call: Call,
        read: fn(Self, Done) -> Result<T, CallError>,
    ) -> PendingCall<T, HostError> {
        Route::To(self.member.clone()).call(&self.host, call, read)
    }
}

impl fmt::Debug for HostedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostedServer").field(&self.name()).finish()
    }
}

/// How a server is chosen. A name or an index converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerKey<'a> {
    /// By the name that it was added under.
    Name(&'a str),
    /// By its [index](HostedServer::index).
    Index(usize),
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for ServerKey<'a> {
    fn from(name: &'a T) -> Self {
        Self::Name(name.as_ref())
    }
}

impl From<usize> for ServerKey<'_> {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl fmt::Display for ServerKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Index(index) => index.fmt(f),
        }
    }
}
