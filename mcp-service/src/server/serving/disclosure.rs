//! How much a caller is told of its handler's error.

use std::sync::Mutex;

use mcp_proto::{Call, CallError, Capability, RpcError};

use super::Outcome;
use crate::{Error, error::withhold, sync::lock};

const CAPACITY: usize = 64;

/// The latest errors that a call's context has given its handler. The caller may read those, since
/// they are about itself. A `CallError` from a call to another server has the same type, but is private.
#[derive(Default)]
pub(crate) struct Disclosure(Mutex<Vec<CallError>>);

impl Disclosure {
    /// Lets the caller read this outcome's error, should the handler fail with it.
    pub(crate) fn allow<T>(&self, outcome: Result<T, CallError>) -> Result<T, CallError> {
        outcome.inspect_err(|error| {
            let mut allowed = lock(&self.0);
            if !allowed.contains(error) {
                if allowed.len() == CAPACITY {
                    allowed.remove(0);
                }
                allowed.push(error.clone());
            }
        })
    }

    /// The response for a handler that has failed.
    pub(super) fn report(&self, call: &Call, error: &Error) -> Outcome {
        if let Some(error) = error.downcast_ref::<RpcError>() {
            return Err(error.clone());
        }
        match self.about_caller(call, error) {
            Some(CallError::MissingCapability(capability)) => {
                Err(RpcError::missing_capability(*capability))
            }
            Some(error) => call.failure(error.to_string()),
            None => {
                let withheld = || withhold("server", "a handler failed", error);
                call.failure(error.public_message().unwrap_or_else(withheld))
            }
        }
    }

    /// The error as a text, if the caller may read it.
    pub(crate) fn message(&self, call: &Call, error: &Error) -> Option<String> {
        let is_for_caller =
            error.downcast_ref::<RpcError>().is_some() || self.about_caller(call, error).is_some();
        if is_for_caller { Some(error.to_string()) } else { error.public_message() }
    }

    fn about_caller<'a>(&self, call: &Call, error: &'a Error) -> Option<&'a CallError> {
        error.downcast_ref().filter(|error| match error {
            CallError::Cancelled => true,
            // `cx.client().require(..)` gives this, and does not pass through the context.
            CallError::MissingCapability(capability)
                if !is_for_servers(*capability) && !call.client().capabilities.has(*capability) =>
            {
                true
            }
            error => lock(&self.0).contains(error),
        })
    }
}

/// A client never declares these, so an error about one must come from a call to another server.
fn is_for_servers(capability: Capability) -> bool {
    use Capability::*;
    let lists = [Tools, Prompts, Resources];
    let changes = [ToolsListChanged, PromptsListChanged, ResourcesListChanged, ResourcesSubscribe];
    lists.contains(&capability)
        || changes.contains(&capability)
        || [Completions, Logging, TasksTools].contains(&capability)
}
