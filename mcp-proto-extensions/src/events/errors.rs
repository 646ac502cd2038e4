//! The extension's error codes.

use mcp_proto::{ErrorCode, RpcError};
use serde_json::json;

/// There is no such event type, or it has been removed.
pub const NOT_FOUND: ErrorCode = ErrorCode(-32023);
/// The user may not have this event type with these arguments.
pub const FORBIDDEN: ErrorCode = ErrorCode(-32024);
/// A limit of the server's was reached.
pub const RESOURCE_EXHAUSTED: ErrorCode = ErrorCode(-32025);
/// The server lacks a delivery mode, or the event type's schema has changed.
pub const UNSUPPORTED: ErrorCode = ErrorCode(-32026);

/// For an event type that does not exist, or is hidden from the caller.
pub fn not_found(name: &str) -> RpcError {
    let name = name.chars().take(200).collect::<String>();
    let message = format!("unknown event type {name:?}; list the events to see what there is");
    RpcError::new(NOT_FOUND, message).data(json!({ "kind": "event" }))
}

/// For arguments that the caller may not subscribe with.
pub fn forbidden() -> RpcError {
    RpcError::new(FORBIDDEN, "the caller may not have these events; try other arguments")
}

/// Whether the same request may succeed later. Any other error ends a subscription.
pub fn is_transient(error: &RpcError) -> bool {
    matches!(error.code, ErrorCode::INTERNAL_ERROR | RESOURCE_EXHAUSTED)
}
