//! The vocabulary of JSON-RPC 2.0 as MCP uses it: methods, ids, bodies and errors.

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{
    body::{Body, Index, Key},
    quote::{Printable, Quoted},
};
pub use self::{
    error::{ErrorCode, RpcError},
    id::RequestId,
    notification::Notification,
};

mod body;
mod error;
mod id;
mod notification;
mod quote;

/// The parameters of a request. Implement it to add a method of your own.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reindex {
///     full: bool,
/// }
///
/// impl mcp_proto::Method for Reindex {
///     const NAME: &str = "example.com/reindex";
///     type Result = mcp_proto::types::EmptyResult;
/// }
/// ```
pub trait Method: Serialize + DeserializeOwned {
    /// The method's name on the wire.
    const NAME: &'static str;
    /// What the request returns. It must serialize as an object.
    type Result: Serialize + DeserializeOwned;
}

/// The parameters of a notification. Implement it to add one of your own.
pub trait Notify: Serialize + DeserializeOwned {
    /// The method's name on the wire.
    const NAME: &'static str;
}
