//! How calls and requests end.

use crate::RpcError;

/// How a request ended, or the call that it started.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum RequestEnd {
    /// It got a result.
    Answered,
    /// Its tool gave a result with `isError`.
    ToolFailed,
    /// It was refused, or failed, with this error.
    Error(RpcError),
    /// It ended before it had an outcome.
    Stopped(EndReason),
}

/// Why a call ended without a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// The client cancelled it.
    Cancelled,
    /// The client had not come back with the answers when its time passed, or its room was needed.
    Expired,
    /// The session closed.
    Closed,
    /// Its record could not be stored, or was given up for lost.
    StoreFailed,
    /// It is replayed, and its questions have gone out. The answers will come as a new call.
    Replaying,
    /// It is a resumable task, and has passed to another replica.
    Moved,
}
