//! The server's side: a protected resource (RFC 9728, RFC 6750).

use std::fmt;

use mcp_service::{
    BoxFuture, Guard, Refusal, User,
    http::{
        HeaderMap, Method, Response,
        header::{
            ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, AUTHORIZATION, CONTENT_TYPE,
        },
        request::Parts,
    },
};
use serde_json::json;
use url::Url;

use self::{
    challenge::{Challenge, Scheme},
    claims::Presented,
    issuers::Issuers,
};
pub use self::{
    dpop::Dpop,
    introspection::IntrospectionVerifier,
    jwt::JwtVerifier,
    verifier::{TokenVerifier, VerifiedToken, VerifyError},
};
use crate::{OAuthError, crypto::PUBLIC_KEY_ALGORITHMS, net::Link, scopes::Scopes};

mod challenge;
mod claims;
mod dpop;
mod introspection;
mod issuers;
mod jwt;
mod keys;
mod kind;
mod reports;
mod verifier;

/// Lets only callers with a valid token use an HTTP service, and tells the others how to get one.
///
/// A caller's [`Principal`](mcp_service::Principal) owns its sessions, tasks and parked calls.
/// Rules and handlers find its scopes and claims in its [`User`].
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
    /// As it was given, since issuers compare it as text.
    resource: String,
    url: Url,
    metadata: Url,
    issuers: Issuers,
    dpop: Option<Dpop>,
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
            url: link.url,
            issuers: Issuers::new(verifier),
            dpop: None,
            scopes: Scopes::default(),
            implied: Vec::new(),
        })
    }

    /// Also takes the tokens of another verifier. A JWT goes to the first verifier of the issuer that
    /// it names, and any other token, such as an opaque one, to those of the first issuer. So a later
    /// issuer's tokens must be JWTs: an opaque one would be shown to the first, and refused.
    ///
    /// Two issuers may give different people one name, so every principal becomes `ISSUER#NAME`.
    pub fn verifier(mut self, verifier: impl TokenVerifier) -> Self {
        self.issuers.add(verifier);
        self
    }

    /// Offers or demands tokens that are bound to a key. Without this they are refused.
    pub fn dpop(self, dpop: Dpop) -> Self {
        Self { dpop: Some(dpop), ..self }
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

    async fn verify(&self, request: &Parts) -> Result<VerifiedToken, Refusal> {
        let challenge = self.challenge_for(&self.scopes);
        let (scheme, token) = self.token(&request.headers).ok_or_else(|| challenge.no_token())?;
        let presented = Presented { token, resource: &self.resource, thumbprint: None };
        let bad_token = |error| challenge.bad_token(scheme, error);
        let (Scheme::Dpop, Some(dpop)) = (scheme, &self.dpop) else {
            return self.issuers.verify(presented).await.map_err(bad_token);
        };

        let bad_proof = |error| challenge.bad_proof(error);
        let proof = dpop.check(request, token, &self.url).map_err(bad_proof)?;
        let bound = Presented { thumbprint: Some(&proof.thumbprint), ..presented };
        let verified = self.issuers.verify(bound).await.map_err(bad_token)?;
        dpop.spend(&proof).map_err(bad_proof)?;
        Ok(verified)
    }

    /// The request's one token, if it is of a scheme that we take.
    fn token<'a>(&self, headers: &'a HeaderMap) -> Option<(Scheme, &'a str)> {
        let mut values = headers.get_all(AUTHORIZATION).iter();
        let (Some(value), None) = (values.next(), values.next()) else { return None };
        let (name, token) = value.to_str().ok()?.split_once(' ')?;
        let scheme = self.schemes().iter().find(|it| it.name().eq_ignore_ascii_case(name))?;
        Some((*scheme, token.trim()))
    }

    fn schemes(&self) -> &'static [Scheme] {
        match &self.dpop {
            None => &[Scheme::Bearer],
            Some(dpop) if dpop.is_required => &[Scheme::Dpop],
            Some(_) => &[Scheme::Bearer, Scheme::Dpop],
        }
    }

    fn challenge_for<'a>(&'a self, scopes: &'a Scopes) -> Challenge<'a> {
        Challenge { offered: self.schemes(), metadata: &self.metadata, scopes }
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
            "authorization_servers": self.issuers.names(),
            "bearer_methods_supported": ["header"],
        });
        if !self.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.scopes);
        }
        if let Some(dpop) = &self.dpop {
            metadata["dpop_signing_alg_values_supported"] = json!(PUBLIC_KEY_ALGORITHMS);
            metadata["dpop_bound_access_tokens_required"] = dpop.is_required.into();
        }
        let response = Response::builder()
            .header(CONTENT_TYPE, "application/json")
            .header(ACCESS_CONTROL_ALLOW_ORIGIN, "*")
            .header(ACCESS_CONTROL_ALLOW_HEADERS, "*");
        response.body(metadata.to_string().into()).ok()
    }

    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async {
            // Handlers can print the headers.
            for (name, value) in &mut request.headers {
                if name == AUTHORIZATION || name == "dpop" {
                    value.set_sensitive(true);
                }
            }
            let mut verified = self.verify(request).await?;
            verified.scopes = self.with_implied(verified.scopes);
            let has_scopes = verified.scopes.covers(&self.scopes);
            request.extensions.insert(verified.principal().clone());
            request.extensions.insert(verified.to_user());
            request.extensions.insert(verified);
            if has_scopes { Ok(()) } else { Err(self.challenge(request, &[])) }
        })
    }

    fn challenge(&self, request: &Parts, scopes: &[String]) -> Refusal {
        let has =
            |scope| request.extensions.get::<User>().is_some_and(|user| user.has_scope(scope));
        // Naming all at once spares the person a second sign-in.
        let needed = self.scopes.clone().with(scopes);
        let lacking = needed.iter().find(|scope| !has(scope)).unwrap_or_default();
        let scheme = self.token(&request.headers).map_or(Scheme::Bearer, |(scheme, _)| scheme);
        self.challenge_for(&needed).lacks_scope(scheme, lacking)
    }
}

impl fmt::Debug for ProtectedResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtectedResource")
            .field("resource", &self.resource)
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}
