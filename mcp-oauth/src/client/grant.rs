//! The grants that need no browser.

use std::{fmt, sync::Arc};

use mcp_service::{BoxFuture, Error, Web};

use super::{ClientIdentity, SignIn, discovery::Protection, token::Form};
use crate::{net::Link, scopes::Scopes};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

type Source = Arc<dyn Fn() -> BoxFuture<'static, Result<String, Error>> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Grant {
    Person(Option<SignIn>),
    ClientCredentials,
    JwtBearer(Source),
    Enterprise(IdentityProvider),
}

impl Grant {
    /// The request for a token.
    pub(super) async fn form(
        &self,
        web: &Web,
        at: &Protection,
        scopes: &Scopes,
    ) -> Result<Form, Error> {
        let assertion = match self {
            Self::Person(_) | Self::ClientCredentials => None,
            Self::JwtBearer(source) => Some(source().await?.trim().to_owned()),
            Self::Enterprise(provider) => Some(provider.exchange(web, at, scopes).await?),
        };
        let mut form = match assertion {
            Some(jwt) => vec![("grant_type", JWT_BEARER.into()), ("assertion", jwt)],
            None => vec![("grant_type", "client_credentials".into())],
        };
        form.extend(scopes.parameter());
        Ok(form)
    }
}

/// An organization's single sign-on, which decides the servers that its people may use.
#[derive(Clone)]
pub struct IdentityProvider {
    token_endpoint: String,
    identity: ClientIdentity,
    id_token: Source,
}

impl IdentityProvider {
    /// `identity` is ours at the provider. `id_token` gives the person's current ID token from it.
    pub fn new<F, Fut>(
        token_endpoint: impl Into<String>,
        identity: ClientIdentity,
        id_token: F,
    ) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Error>> + Send + 'static,
    {
        let id_token: Source = Arc::new(move || Box::pin(id_token()));
        Self { token_endpoint: token_endpoint.into(), identity, id_token }
    }

    /// Trades the ID token for a grant that the server's issuer will honour (an ID-JAG).
    async fn exchange(&self, web: &Web, at: &Protection, scopes: &Scopes) -> Result<String, Error> {
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange".into()),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag".into()),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token".into()),
            ("subject_token", (self.id_token)().await?.trim().to_owned()),
            ("audience", at.issuer.name().into()),
            ("resource", at.resource.clone()),
        ];
        form.extend(scopes.parameter());
        let endpoint = Link::trusted(&self.token_endpoint)?;
        let reply = self.identity.post(web, &endpoint, None, form).await?;
        Ok(reply.text("access_token").ok_or("the identity provider's reply has no grant")?)
    }
}

impl fmt::Debug for IdentityProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdentityProvider").field("identity", &self.identity).finish_non_exhaustive()
    }
}
