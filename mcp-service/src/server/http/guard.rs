use std::fmt;

use http::{Response, request::Parts};
use mcp_proto::http::Refusal;

use crate::BoxFuture;

/// Decides who may use an [`HttpService`](crate::HttpService), as `oauth::ProtectedResource` does.
pub trait Guard: Send + Sync + 'static {
    /// Answers a request for what anyone may read, such as how to get a token.
    fn public_response(&self, request: &Parts) -> Option<Response<Vec<u8>>> {
        let _ = request;
        None
    }

    /// Checks a request before its body is read, and adds the caller's
    /// [`Principal`](crate::Principal) to its extensions.
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>>;

    /// Checks that a request that it admitted has the [scopes](crate::Tool::scope) of the tools
    /// that it calls.
    fn require(&self, request: &Parts, scopes: &[String]) -> Result<(), Refusal>;
}

impl fmt::Debug for dyn Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard")
    }
}
