//! Who a client is, and how it proves that.

use std::{fmt, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jsonwebtoken::{AlgorithmFamily, EncodingKey, Header};
use mcp_service::{Error, http::HeaderValue};
use serde_json::json;
use url::form_urlencoded::byte_serialize;

use super::token::Form;
use crate::{
    OAuthError,
    crypto::{Secret, choose_back_end, signing_algorithm},
    issuer::Issuer,
    net::Link,
    store::SavedClient,
};

pub(super) const NONE: &str = "none";
pub(super) const BASIC: &str = "client_secret_basic";
pub(super) const POST: &str = "client_secret_post";
const ASSERTION_LIFETIME: u64 = 120;

/// A client that an authorization server knows already.
#[derive(Clone)]
#[must_use]
pub struct ClientIdentity {
    pub(super) id: String,
    proof: Proof,
}

#[derive(Clone)]
enum Proof {
    None,
    Secret { secret: Secret, method: Option<String> },
    Key { key: Arc<EncodingKey>, header: Box<Header> },
}

impl ClientIdentity {
    /// A client with no secret, such as an application on a person's own machine.
    pub fn public(id: impl Into<String>) -> Self {
        Self { id: id.into(), proof: Proof::None }
    }

    /// A client with a secret, which is sent in whichever way its authorization server lists.
    pub fn secret(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { id: id.into(), proof: Proof::Secret { secret: Secret(secret.into()), method: None } }
    }

    /// A client that signs JWTs (`private_key_jwt`), with a key in PEM and an algorithm such as
    /// `ES256` or `RS256`.
    pub fn private_key(
        id: impl Into<String>,
        pem: impl AsRef<[u8]>,
        algorithm: &str,
    ) -> Result<Self, OAuthError> {
        choose_back_end();
        let header = Box::new(Header::new(signing_algorithm(algorithm)?));
        let (pem, ..) = encoding_rs::UTF_8.decode(pem.as_ref());
        let key = match header.alg.family() {
            AlgorithmFamily::Rsa => EncodingKey::from_rsa_pem(pem.as_bytes()),
            AlgorithmFamily::Ec => EncodingKey::from_ec_pem(pem.as_bytes()),
            _ => EncodingKey::from_ed_pem(pem.as_bytes()),
        };
        // Only signing finds a key that is of the wrong curve or size, or is public.
        let key = key.and_then(|key| jsonwebtoken::encode(&header, &json!({}), &key).map(|_| key));
        let key = key.map_err(|error| {
            OAuthError(format!(
                "the key is not an unencrypted PKCS #8 private key for {algorithm}: {error}"
            ))
        })?;
        Ok(Self { id: id.into(), proof: Proof::Key { key: key.into(), header } })
    }

    /// Names the [private key](Self::private_key), for an authorization server that has several.
    pub fn key_id(mut self, id: impl Into<String>) -> Self {
        if let Proof::Key { header, .. } = &mut self.proof {
            header.kid = Some(id.into());
        }
        self
    }

    pub(super) fn from_saved(saved: &SavedClient) -> Self {
        let SavedClient { id, secret, method, .. } = saved.clone();
        Self { id, proof: secret.map_or(Proof::None, |secret| Proof::Secret { secret, method }) }
    }

    /// A private key stays with the application.
    pub(super) fn to_saved(&self) -> SavedClient {
        let secret = self.shared_secret().cloned();
        SavedClient { id: self.id.clone(), secret, method: None, redirect_uri: None }
    }

    pub(super) fn shared_secret(&self) -> Option<&Secret> {
        match &self.proof {
            Proof::Secret { secret, .. } => Some(secret),
            _ => None,
        }
    }

    /// Adds the proof to `form`, or returns it as an `Authorization` header.
    pub(super) fn prove(
        &self,
        form: &mut Form,
        endpoint: &Link,
        issuer: Option<&Issuer>,
        now: Duration,
    ) -> Result<Option<HeaderValue>, Error> {
        match &self.proof {
            Proof::None => {}
            Proof::Secret { secret, method } => {
                let is_listed = |method: &&str| issuer.is_some_and(|it| it.takes_proof(method));
                let listed = [BASIC, POST, NONE].into_iter().find(is_listed);
                match method.as_deref().or(listed) {
                    Some(NONE) => {}
                    Some(POST) => form.push(("client_secret", secret.0.clone())),
                    _ => return self.basic(secret).map(Some),
                }
            }
            Proof::Key { key, header } => {
                let claims = json!({
                    "iss": self.id,
                    "sub": self.id,
                    // Unlike an endpoint, an issuer's name cannot be borrowed by another.
                    "aud": issuer.map_or(endpoint.url.as_str(), Issuer::name),
                    "iat": now.as_secs(),
                    "exp": now.as_secs() + ASSERTION_LIFETIME,
                    "jti": Secret::random()?,
                });
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                form.push(("client_assertion_type", kind.into()));
                form.push(("client_assertion", jsonwebtoken::encode(header, &claims, key)?));
            }
        }
        form.push(("client_id", self.id.clone()));
        Ok(None)
    }

    fn basic(&self, secret: &Secret) -> Result<HeaderValue, Error> {
        // RFC 6749, 2.3.1: both are form-encoded first.
        let [id, secret] =
            [&self.id, &secret.0].map(|s| String::from_iter(byte_serialize(s.as_bytes())));
        let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        let mut header = HeaderValue::try_from(format!("Basic {pair}"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

impl fmt::Debug for ClientIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientIdentity").field("id", &self.id).finish_non_exhaustive()
    }
}
