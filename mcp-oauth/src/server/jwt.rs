use std::{sync::Arc, time::Duration};

use jsonwebtoken::{Algorithm, Validation};
use mcp_service::{BoxFuture, JsonObject, Principal, Web};
use serde_json::Value;

use super::{TokenVerifier, VerifiedToken, VerifyError, keys::Keys};
use crate::{
    OAuthError,
    crypto::{choose_back_end, signing_algorithm},
    net::is_same,
};

/// Checks JWT access tokens against the keys that their issuer publishes.
///
/// A token needs the issuer's signature, its name in `iss`, the resource in `aud`, an `exp` that has
/// not passed, and a `sub`, which becomes the principal. Scopes come from `scope` or `scp`.
///
/// The keys are fetched when first needed, every ten minutes, and when a token names a new one. If
/// the issuer is down, the last keys serve for a day.
#[derive(Debug)]
#[must_use]
pub struct JwtVerifier {
    keys: Arc<Keys>,
    audience: Option<String>,
    algorithms: Vec<Algorithm>,
    leeway: Duration,
}

impl JwtVerifier {
    /// For the tokens of one issuer, such as `https://auth.example.com`.
    pub fn new(web: Web, issuer: impl Into<String>) -> Self {
        use Algorithm::*;
        choose_back_end();
        Self {
            keys: Keys::new(web, issuer.into(), None),
            audience: None,
            algorithms: vec![RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA],
            leeway: Duration::from_secs(30),
        }
    }

    /// Fetches the keys from this URL, instead of the one in the issuer's metadata.
    pub fn jwks_url(self, url: impl Into<String>) -> Self {
        let keys = Keys::new(self.keys.web.clone(), self.keys.issuer.clone(), Some(url.into()));
        Self { keys, ..self }
    }

    /// Expects this in `aud`, for an issuer that knows the server by another name than its URL.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self { audience: Some(audience.into()), ..self }
    }

    /// Accepts only these algorithms, such as `ES256`. By default that is all with a public key.
    /// `none` and those with a shared secret are never accepted.
    pub fn algorithms(
        self,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, OAuthError> {
        let algorithms = names.into_iter().map(|name| signing_algorithm(name.as_ref()));
        Ok(Self { algorithms: algorithms.collect::<Result<_, _>>()?, ..self })
    }

    /// Sets how far the issuer's clock may be from ours: 30 seconds by default.
    pub fn leeway(self, leeway: Duration) -> Self {
        Self { leeway, ..self }
    }

    async fn signed_claims(&self, token: &str) -> Result<JsonObject, VerifyError> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("it is no signed JWT"))?;
        if !self.algorithms.contains(&header.alg) || header.crit.is_some() {
            return Err(invalid("its algorithm or an extension is not accepted"));
        }
        // The claims are checked apart, on the runtime's clock.
        let mut only_signature = Validation::new(header.alg);
        only_signature.required_spec_claims.clear();
        (only_signature.validate_exp, only_signature.validate_aud) = (false, false);

        let keys = self.keys.get(&header).await?;
        let mut candidates = keys.iter().filter(|key| key.suits(&header));
        let decoded =
            candidates.find_map(|key| jsonwebtoken::decode(token, &key.key, &only_signature).ok());
        Ok(decoded.ok_or_else(|| invalid("the issuer did not sign it"))?.claims)
    }

    fn check(&self, claims: JsonObject, resource: &str) -> Result<VerifiedToken, VerifyError> {
        let texts = |name: &str| {
            let values = claims.get(name).map_or(&[][..], |value| match value {
                Value::Array(values) => values,
                value => std::slice::from_ref(value),
            });
            values.iter().filter_map(Value::as_str)
        };
        let text = |name: &str| claims.get(name).and_then(Value::as_str).unwrap_or_default();
        let time = |name: &str| claims.get(name).and_then(Value::as_f64);
        let now = self.keys.web.runtime().now().unix.as_secs_f64();
        let (leeway, audience) =
            (self.leeway.as_secs_f64(), self.audience.as_deref().unwrap_or(resource));

        let demands = [
            (is_same(text("iss"), &self.keys.issuer), "it is from another issuer"),
            (texts("aud").any(|named| is_same(named, audience)), "it is for another audience"),
            (time("exp").is_some(), "it has no expiry"),
            (time("exp").is_some_and(|end| now < end + leeway), "it has expired"),
            (time("nbf").is_none_or(|start| start <= now + leeway), "its time has not come"),
            (!text("sub").is_empty(), "it has no subject"),
            // Its issuer meant it to be useless without a key, which we would not ask for.
            (!claims.contains_key("cnf"), "it is bound to a key"),
        ];
        if let Some((_, fault)) = demands.iter().find(|(is_met, _)| !is_met) {
            return Err(invalid(fault));
        }
        let scopes = texts("scope").chain(texts("scp"));
        Ok(VerifiedToken::new(Principal::new(text("sub")), scopes).with_claims(claims))
    }
}

impl TokenVerifier for JwtVerifier {
    fn issuers(&self) -> Vec<String> {
        vec![self.keys.issuer.clone()]
    }

    fn verify<'a>(
        &'a self,
        token: &'a str,
        resource: &'a str,
    ) -> BoxFuture<'a, Result<VerifiedToken, VerifyError>> {
        Box::pin(async { self.check(self.signed_claims(token).await?, resource) })
    }
}

fn invalid(why: &str) -> VerifyError {
    VerifyError::Invalid(why.into())
}
