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

    /// Checks a request before its body is read, and adds the caller to its extensions: as a
    /// [`User`](crate::User), or as a [`Principal`](crate::Principal) if only its name is known.
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>>;

    /// Refuses a request that it admitted, but whose user lacks one of the
    /// [scopes](crate::Tool::scope) that it needs. By default that is a plain 403.
    fn challenge(&self, request: &Parts, needed: &[String]) -> Refusal {
        let _ = request;
        lacks_scopes(needed)
    }
}

pub(super) fn lacks_scopes(needed: &[String]) -> Refusal {
    Refusal::forbidden(&format!("the caller lacks a scope; this needs `{}`", needed.join(" ")))
}

impl fmt::Debug for dyn Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard")
    }
}
