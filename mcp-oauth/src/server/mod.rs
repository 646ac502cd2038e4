//! The server's side: a protected resource (RFC 9728, RFC 6750).

use std::{fmt, sync::Arc};

use mcp_service::{
    BoxFuture, Guard, Refusal,
    http::{
        HeaderMap, HeaderValue, Method, Response,
        header::{
            ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, AUTHORIZATION, CONTENT_TYPE,
        },
        request::Parts,
    },
};
use serde_json::json;
use url::Url;

pub use self::{
    jwt::JwtVerifier,
    verifier::{TokenVerifier, VerifiedToken, VerifyError},
};
use crate::{OAuthError, net::Link, scopes::Scopes};

mod jwt;
mod keys;
mod verifier;

/// Lets only callers with a valid token use an HTTP service, and tells the others how to get one.
///
/// A caller's [`Principal`](mcp_service::Principal) owns its sessions, tasks and parked calls.
/// Handlers find the rest with `cx.http_extension::<VerifiedToken>()`.
///
/// ```
/// use mcp_service_oauth::{JwtVerifier, ProtectedResource};
/// use mcp_service::{Error, HttpOptions, Web};
///
/// fn options(web: Web) -> Result<HttpOptions, Error> {
///     let verifier = JwtVerifier::new(web, "https://auth.example.com");
///     let resource = ProtectedResource::new("https://example.com/mcp", verifier)?.scopes(["read"]);
///     Ok(HttpOptions::new().allow_host("example.com").guard(resource))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ProtectedResource {
    resource: String,
    metadata: Url,
    verifier: Arc<dyn TokenVerifier>,
    scopes: Scopes,
    /// Broader scopes, each with a narrower one.
    implied: Vec<(String, String)>,
}

impl ProtectedResource {
    /// `url` is the endpoint's as clients know it. Tokens must have been issued for that.
    pub fn new(url: impl Into<String>, verifier: impl TokenVerifier) -> Result<Self, OAuthError> {
        let resource = url.into();
        let link = Link::trusted(&resource).map_err(OAuthError::new)?;
        let is_plain = link.url.query().is_none() && link.url.fragment().is_none();
        if !(is_plain && matches!(link.url.scheme(), "http" | "https")) {
            return Err(OAuthError(
                "a resource's URL must look like https://example.com/mcp".into(),
            ));
        }
        Ok(Self {
            resource,
            metadata: link.well_known("oauth-protected-resource").url,
            verifier: Arc::new(verifier),
            scopes: Scopes::default(),
            implied: Vec::new(),
        })
    }

    /// Requires these scopes of every request. A [tool](mcp_service::Tool::scope) may require more.
    pub fn scopes(self, scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { scopes: self.scopes.with(scopes), ..self }
    }

    /// Lets a token with the scope `broader` do all that one with `narrower` can.
    pub fn scope_implies(
        mut self,
        broader: impl Into<String>,
        narrower: impl Into<String>,
    ) -> Self {
        self.implied.push((broader.into(), narrower.into()));
        self
    }

    /// The path of its metadata. In a router of your own, send this to the service too.
    pub fn metadata_path(&self) -> &str {
        self.metadata.path()
    }

    fn with_implied(&self, mut scopes: Scopes) -> Scopes {
        // No chain is longer than all the rules.
        for (broader, narrower) in self.implied.iter().cycle().take(self.implied.len().pow(2)) {
            if scopes.has(broader) {
                scopes = scopes.with([narrower]);
            }
        }
        scopes
    }

    fn challenge(&self, refusal: Refusal, error: Option<&str>, scopes: &Scopes) -> Refusal {
        let error = error.map(|code| ("error", code.to_owned()));
        let metadata = ("resource_metadata", self.metadata.to_string());
        let parameters = error.into_iter().chain(scopes.parameter()).chain([metadata]);
        let parameters =
            Vec::from_iter(parameters.map(|(name, value)| format!("{name}={value:?}")));
        let challenge = HeaderValue::try_from(format!("Bearer {}", parameters.join(", ")));
        challenge.into_iter().fold(refusal, Refusal::challenge)
    }
}

impl Guard for ProtectedResource {
    fn public_response(&self, request: &Parts) -> Option<Response<Vec<u8>>> {
        let reads = matches!(request.method, Method::GET | Method::HEAD | Method::OPTIONS);
        if !reads || request.uri.path().trim_end_matches('/') != self.metadata_path() {
            return None;
        }
        let mut metadata = json!({
            "resource": self.resource,
            "authorization_servers": self.verifier.issuers(),
            "bearer_methods_supported": ["header"],
        });
        if !self.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.scopes);
        }
        let response = Response::builder()
            .header(CONTENT_TYPE, "application/json")
            .header(ACCESS_CONTROL_ALLOW_ORIGIN, "*")
            .header(ACCESS_CONTROL_ALLOW_HEADERS, "*");
        response.body(metadata.to_string().into()).ok()
    }

    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async {
            let Some(token) = bearer_token(&mut request.headers) else {
                let refusal = Refusal::unauthorized("this server needs one bearer token");
                return Err(self.challenge(refusal, None, &self.scopes));
            };
            let mut verified = match self.verifier.verify(token, &self.resource).await {
                Ok(verified) => verified,
                Err(error @ VerifyError::Invalid(_)) => {
                    let refusal = Refusal::unauthorized(&error.to_string());
                    return Err(self.challenge(refusal, Some("invalid_token"), &self.scopes));
                }
                Err(error) => {
                    tracing::warn!("{error}");
                    return Err(Refusal::unavailable("tokens cannot be checked just now"));
                }
            };
            verified.scopes = self.with_implied(verified.scopes);
            request.extensions.insert(verified.principal().clone());
            request.extensions.insert(verified);
            self.require(request, &[])
        })
    }

    fn require(&self, request: &Parts, scopes: &[String]) -> Result<(), Refusal> {
        let has = |scope: &str| {
            request.extensions.get::<VerifiedToken>().is_some_and(|token| token.has_scope(scope))
        };
        // Naming all at once spares the person a second sign-in.
        let needed = self.scopes.clone().with(scopes);
        let Some(lacking) = needed.iter().find(|scope| !has(scope)) else { return Ok(()) };
        let refusal = Refusal::forbidden(&format!("the token lacks the scope {lacking}"));
        Err(self.challenge(refusal, Some("insufficient_scope"), &needed))
    }
}

/// Marks the header as secret too, since handlers can print it.
fn bearer_token(headers: &mut HeaderMap) -> Option<&str> {
    let values = headers.iter_mut().filter(|(name, _)| *name == AUTHORIZATION);
    let count = values.map(|(_, value)| value.set_sensitive(true)).count();
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (count == 1 && scheme.eq_ignore_ascii_case("bearer")).then(|| token.trim())
}

impl fmt::Debug for ProtectedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtectedResource")
            .field("resource", &self.resource)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
