use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use mcp_service::{BoxFuture, JsonObject, Principal, User};

use crate::scopes::Scopes;

/// Checks access tokens: as JWTs, by introspection, or in a table of your own.
pub trait TokenVerifier: Send + Sync + 'static {
    /// The authorization servers whose tokens it takes. Clients are sent to these.
    fn issuers(&self) -> Vec<String>;

    /// Checks that `token` is genuine, has not expired, was issued for `resource`, and is bound to
    /// no key.
    fn verify<'a>(
        &'a self,
        token: &'a str,
        resource: &'a str,
    ) -> BoxFuture<'a, Result<VerifiedToken, VerifyError>>;

    /// The same for a token that came with a [DPoP](crate::Dpop) proof. It must be bound to the key
    /// with this `thumbprint`, as `cnf.jkt` says. By default all are refused.
    fn verify_bound<'a>(
        &'a self,
        token: &'a str,
        resource: &'a str,
        thumbprint: &'a str,
    ) -> BoxFuture<'a, Result<VerifiedToken, VerifyError>> {
        let _ = (token, resource, thumbprint);
        Box::pin(async {
            Err(VerifyError::invalid(
                "this server takes that issuer's tokens only as bearer tokens",
            ))
        })
    }
}

/// What a valid token says of its bearer. It does not hold the token.
#[derive(Clone, Debug)]
pub struct VerifiedToken {
    pub(super) principal: Principal,
    pub(super) scopes: Scopes,
    claims: Arc<JsonObject>,
    /// Since the Unix epoch.
    pub(super) expiry: Option<Duration>,
}

impl VerifiedToken {
    /// A token for `principal`, whose name must be unique among its verifier's issuers.
    pub fn new(principal: Principal, scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { principal, scopes: Scopes::of(scopes), claims: Arc::default(), expiry: None }
    }

    /// Adds whatever else handlers may want to know. An `exp` among them is its expiry, unless it
    /// is [given one](Self::with_expiry).
    #[must_use]
    pub fn with_claims(self, claims: JsonObject) -> Self {
        let exp = claims.get("exp").and_then(|exp| Duration::try_from_secs_f64(exp.as_f64()?).ok());
        Self { claims: claims.into(), expiry: self.expiry.or(exp), ..self }
    }

    /// Sets when it stops being accepted. A stream that only listens is ended then.
    #[must_use]
    pub fn with_expiry(self, expiry: SystemTime) -> Self {
        Self {
            expiry: Some(expiry.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
            ..self
        }
    }

    /// Who it stands for.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Whether it has this scope, or one that [implies](super::ProtectedResource::scope_implies) it.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.has(scope)
    }

    /// Its claims, such as `client_id` or `email`.
    pub fn claims(&self) -> &JsonObject {
        &self.claims
    }

    pub(super) fn to_user(&self) -> User {
        let user = User::from(self.principal.clone()).with_scopes(self.scopes.iter());
        self.expiry.into_iter().fold(user.with_claims(self.claims.clone()), User::with_expiry)
    }
}

/// Why a token was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The token is no good. The caller gets 401, and is told this reason.
    #[error("the token is not valid: {0}")]
    Invalid(String),
    /// It could not be checked. The caller gets 503, and this reason is logged.
    #[error("a token could not be checked: {0}")]
    Unavailable(String),
}

impl VerifyError {
    pub(super) fn invalid(why: &str) -> Self {
        Self::Invalid(why.into())
    }
}
