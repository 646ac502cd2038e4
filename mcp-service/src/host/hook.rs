//! The application's say in each call, before it is sent.

use std::sync::Arc;

use futures_lite::future::or;
use mcp_proto::{CallError, Json, Request};
use serde::Deserialize;
use serde_json::Value;

use super::{HostError, member::Member};
use crate::{BoxFuture, Client, client::Call, future::guarded};

/// A call that is about to be sent, as [`before_call`](crate::HostBuilder::before_call) sees it.
#[derive(Clone, Debug)]
pub struct ProposedCall {
    server: Arc<str>,
    method: String,
    name: Option<String>,
    arguments: Value,
    params: Json,
}

impl ProposedCall {
    /// The name that the host knows the server by.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The method, such as `tools/call`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// A tool's or a prompt's name without any prefix, or a resource's URI.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// A tool's or a prompt's arguments. They are null if there are none.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// All of its parameters.
    pub fn params(&self) -> &Json {
        &self.params
    }

    fn new(server: &Arc<str>, request: &Request) -> Result<Self, CallError> {
        request.check_unambiguous()?;
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Params {
            name: Value,
            uri: Value,
            arguments: Value,
        }
        let (method, params) = (request.method().to_owned(), request.params().clone());
        let Params { name, uri, arguments } = params.parse().map_err(|error| {
            CallError::InvalidRequest(format!("bad parameters for `{method}`: {error}"))
        })?;
        let name = if method.starts_with("resources/") { uri } else { name };
        let name = name.as_str().map(String::from);
        Ok(Self { server: server.clone(), method, name, arguments, params })
    }
}

/// What is to become of a [`ProposedCall`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// Send it as it is.
    Approve,
    /// Send it with these arguments in place of its own.
    Change(Value),
    /// Send nothing. The caller gets [`HostError::Refused`] with this reason.
    Refuse(String),
}

type Hook = dyn Fn(ProposedCall) -> BoxFuture<'static, Decision> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Hooks(Vec<Arc<Hook>>);

impl Hooks {
    pub(super) fn push(&mut self, hook: Arc<Hook>) {
        self.0.push(hook);
    }

    /// A call whose result is known already is never sent.
    pub(super) fn apply_to(&self, call: &Call) -> bool {
        !self.0.is_empty() && call.known.is_none()
    }

    /// Gives the call as it may be sent. Nobody is kept deciding about a server that has gone.
    pub(super) async fn screen(&self, member: &Member, call: Call) -> Result<Call, HostError> {
        let ended = async { Err(member.unavailable(member.ended().await)) };
        or(ended, self.ask_each(member, call)).await
    }

    /// Screens the calls that the application makes on `client` itself.
    pub(super) fn install(&self, member: &Arc<Member>, client: &Client) {
        if self.0.is_empty() {
            return;
        }
        let shared = Arc::new((self.clone(), member.clone()));
        client.screen_calls(Box::new(move |call| {
            let shared = shared.clone();
            Box::pin(async move {
                let (hooks, member) = &*shared;
                if !hooks.apply_to(&call) {
                    return Ok(call);
                }
                hooks.screen(member, call).await.map_err(|error| match error.call_error() {
                    Some(error) => error.clone(),
                    None => CallError::InvalidRequest(error.to_string()),
                })
            })
        }));
    }

    async fn ask_each(&self, member: &Member, mut call: Call) -> Result<Call, HostError> {
        let refused = |reason| HostError::Refused { server: member.name.to_string(), reason };
        for hook in &self.0 {
            let proposed = ProposedCall::new(&member.name, &call.request);
            let proposed = proposed.map_err(|error| member.failed(error))?;
            match guarded("a hook before a call", async { hook(proposed).await }).await {
                Some(Decision::Approve) => {}
                Some(Decision::Change(arguments)) => {
                    call.request = call.request.arguments(&arguments.into());
                }
                Some(Decision::Refuse(reason)) => return Err(refused(reason)),
                None => return Err(refused("the hook that decides on it panicked".into())),
            }
        }
        Ok(call)
    }
}
