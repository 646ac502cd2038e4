//! Secrets, and what signs and checks them.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, AlgorithmFamily, crypto::aws_lc::DEFAULT_PROVIDER};
use mcp_service::Error;
use serde::{Deserialize, Serialize};

use crate::OAuthError;

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Secret(pub(crate) String);

impl Secret {
    pub(crate) fn random() -> Result<Self, Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| format!("there is no randomness: {error}"))?;
        Ok(Self(BASE64_URL_SAFE_NO_PAD.encode(bytes)))
    }

    /// PKCE's `S256`.
    pub(crate) fn challenge(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.0.as_bytes()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// A shared secret is not among them: a published key must never serve as one.
pub(crate) fn signing_algorithm(name: &str) -> Result<Algorithm, OAuthError> {
    let algorithm = name.parse::<Algorithm>().ok().filter(|a| a.family() != AlgorithmFamily::Hmac);
    algorithm.ok_or_else(|| {
        OAuthError(format!(
            "{name:?} is not a public-key algorithm such as RS256, PS256, ES256 or EdDSA"
        ))
    })
}

/// jsonwebtoken panics if a program enables both of its back ends and chooses neither.
pub(crate) fn choose_back_end() {
    _ = DEFAULT_PROVIDER.install_default();
}
