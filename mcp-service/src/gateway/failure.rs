//! What a client is told when a call fails behind the gateway.

use std::fmt::Display;

use mcp_proto::{CallError, RpcError};

use crate::{Error, error::withhold};

/// The server's own errors are passed on. Most others may name its address or quote its log.
pub(super) fn of_call(server: &str, error: CallError) -> Error {
    match error {
        CallError::Rpc(_) | CallError::Unanswered(_) | CallError::TaskFailed { .. } => {
            RpcError::from(error).into()
        }
        CallError::InvalidRequest(why) => RpcError::invalid_params(why).into(),
        CallError::Timeout(_)
        | CallError::Limit(_)
        | CallError::TaskCancelled(_)
        | CallError::TaskNotFound(_) => format!("the server {server:?}: {error}").into(),
        _ => withheld(server, "failed during the call, which may have been run", &error),
    }
}

/// Nothing was run.
pub(super) fn unavailable(server: &str, cause: &dyn Display) -> Error {
    withheld(server, "is not available", cause)
}

fn withheld(server: &str, what: &str, cause: &dyn Display) -> Error {
    withhold("gateway", &format!("the server {server:?} {what}"), cause).into()
}

/// A call that has ended misses nothing.
pub(super) fn note_dropped(relayed: Result<(), CallError>) {
    if let Some(error) = relayed.err().filter(|error| *error != CallError::Cancelled) {
        tracing::warn!("a notification could not be passed on: {error}");
    }
}
