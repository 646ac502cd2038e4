use std::fmt;

use http::{Response, request::Parts};
use mcp_proto::{Principal, User, http::Refusal};

use crate::BoxFuture;

/// Decides who may use an [`HttpService`](crate::HttpService), as `oauth::ProtectedResource` does.
pub trait Guard: Send + Sync + 'static {
    /// Answers a request for what anyone may read, such as how to get a token.
    fn public_response(&self, request: &Parts) -> Option<Response<Vec<u8>>> {
        let _ = request;
        None
    }

    /// Checks a request before its body is read, and adds the caller to its extensions: as a
    /// [`User`], or as a [`Principal`] if only its name is known.
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>>;

    /// Refuses a request that it admitted, but whose user lacks one of the
    /// [scopes](crate::Tool::scope) that it needs. By default that is a plain 403.
    fn challenge(&self, request: &Parts, needed: &[String]) -> Refusal {
        let _ = request;
        Refusal::forbidden(&format!("this needs the scopes `{}`", needed.join(" ")))
    }
}

/// A name that a layer in front has given, such as a proxy's, must not outrank the guard's user.
pub(super) async fn admit(guard: &dyn Guard, request: &mut Parts) -> Result<(), Refusal> {
    let earlier = request.extensions.get::<Principal>().cloned();
    let verdict = guard.admit(request).await;
    if earlier.is_some()
        && request.extensions.get() == earlier.as_ref()
        && let Some(name) = request.extensions.get().and_then(User::principal).cloned()
    {
        request.extensions.insert(name);
    }
    verdict
}

impl fmt::Debug for dyn Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard")
    }
}
