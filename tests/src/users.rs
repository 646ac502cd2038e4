//! Principals without an authorization server.

use http::{header::AUTHORIZATION, request::Parts};
use mcp_tokio::{BoxFuture, Guard, Principal, Refusal};

/// Takes `Authorization: Bearer NAME` for the principal NAME, unverified, and lets a request without
/// that header in as nobody's.
#[derive(Debug)]
pub struct Users;

impl Guard for Users {
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async {
            let Some(header) = request.headers.get(AUTHORIZATION) else { return Ok(()) };
            let name = header.to_str().ok().and_then(|header| header.strip_prefix("Bearer "));
            let name = name.ok_or_else(|| Refusal::unauthorized("send `Bearer NAME`"))?;
            request.extensions.insert(Principal::new(name));
            Ok(())
        })
    }

    fn require(&self, _: &Parts, _: &[String]) -> Result<(), Refusal> {
        Err(Refusal::forbidden("a name carries no scopes"))
    }
}
