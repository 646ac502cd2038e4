//! The client's side: getting tokens, and keeping them fresh.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use futures_util::lock::Mutex;
use mcp_service::{Authorizer, BoxFuture, Error, HttpTarget, Token, TokenRequest, Web};

use self::{flow::Flow, grant::Grant};
pub use self::{grant::IdentityProvider, identity::ClientIdentity, sign_in::SignIn};
use crate::{CredentialStore, MemoryCredentialStore, OAuthError, scopes::Scopes};

mod account;
mod challenge;
mod code;
mod discovery;
mod flow;
mod grant;
mod identity;
mod loopback;
mod refresh;
mod registration;
mod saved;
mod sign_in;
mod token;

/// Gets tokens for protected servers. Clones share their tokens.
///
/// It finds the authorization server when a server first refuses a request, refreshes tokens as
/// they expire, and asks for more scope when a call needs it.
///
/// ```
/// use mcp_service_oauth::{FileCredentialStore, OAuth, SignIn};
/// use mcp_service::HttpTarget;
///
/// let oauth = OAuth::new("My app").store(FileCredentialStore::new("credentials.json")).sign_in(
///     SignIn::loopback(|url| async move {
///         eprintln!("Sign in at {url}");
///         Ok(())
///     }),
/// );
/// let target = HttpTarget::new("https://example.com/mcp").authorizer(oauth);
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    name: String,
    grant: Grant,
    identity: Option<ClientIdentity>,
    document: Option<String>,
    scopes: Scopes,
    issuer: Option<String>,
    /// The first issuer that was shown the identity, which no other may see.
    trusted: Arc<OnceLock<String>>,
    store: Arc<dyn CredentialStore>,
    changing: Arc<Mutex<()>>,
}

impl OAuth {
    /// For an application that acts for a person, who will see its `name` when signing in.
    ///
    /// Without [`Self::sign_in`] it uses and refreshes only the tokens in its [store](Self::store).
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            grant: Grant::Person(None),
            identity: None,
            document: None,
            scopes: Scopes::default(),
            issuer: None,
            trusted: Arc::default(),
            store: Arc::new(MemoryCredentialStore::new()),
            changing: Arc::default(),
        }
    }

    /// For a program that acts for itself, by the client credentials grant.
    pub fn client_credentials(identity: ClientIdentity) -> Self {
        Self::machine(identity, Grant::ClientCredentials)
    }

    /// For a workload whose platform vouches for it with a JWT (RFC 7523). `assertion` is called
    /// for each new token, since such JWTs are short-lived.
    pub fn jwt_bearer<F, Fut>(identity: ClientIdentity, assertion: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Error>> + Send + 'static,
    {
        Self::machine(identity, Grant::JwtBearer(Arc::new(move || Box::pin(assertion()))))
    }

    /// For a person who has signed in to their organization's `provider` already: enterprise-managed
    /// authorization. `identity` is ours at the server's authorization server.
    pub fn enterprise(identity: ClientIdentity, provider: IdentityProvider) -> Self {
        Self::machine(identity, Grant::Enterprise(provider))
    }

    /// Asks a person to sign in whenever no token will do.
    pub fn sign_in(self, sign_in: SignIn) -> Self {
        Self { grant: Grant::Person(Some(sign_in)), ..self }
    }

    /// Keeps tokens in `store`, instead of in memory.
    pub fn store(self, store: impl CredentialStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Uses a client that was registered beforehand.
    ///
    /// It is shown to one authorization server only: the [named one](Self::issuer), or else the
    /// first that a server points to.
    pub fn identity(self, identity: ClientIdentity) -> Self {
        Self { identity: Some(identity), trusted: Arc::default(), ..self }
    }

    /// Uses the HTTPS URL of the application's client ID metadata document as its id, wherever
    /// that is supported. Elsewhere it registers dynamically.
    pub fn metadata_document(self, url: impl Into<String>) -> Self {
        Self { document: Some(url.into()), ..self }
    }

    /// Asks for these scopes and for any that a refusal names, instead of all that a server lists.
    pub fn scopes(self, scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { scopes: self.scopes.with(scopes), ..self }
    }

    /// Uses only this authorization server, which may be at a private address. A server that does
    /// not name it is refused.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Gets and saves new tokens for a server now, whatever is saved already.
    pub async fn login(&self, web: Web, server: impl Into<HttpTarget>) -> Result<(), OAuthError> {
        let server = server.into();
        self.flow(web, &server)?.login(server.headers().clone()).await.map_err(OAuthError::new)
    }

    /// Forgets a server's tokens, and revokes them if that can be done. Returns whether there
    /// were any.
    pub async fn logout(
        &self,
        web: Web,
        server: impl Into<HttpTarget>,
    ) -> Result<bool, OAuthError> {
        self.flow(web, &server.into())?.logout().await.map_err(OAuthError::new)
    }

    fn machine(identity: ClientIdentity, grant: Grant) -> Self {
        Self { grant, ..Self::new("").identity(identity) }
    }

    fn flow(&self, web: Web, server: &HttpTarget) -> Result<Flow, OAuthError> {
        let url = server.url().map_err(|error| OAuthError(error.to_string()))?;
        Flow::new(self, server.configure(web), &url).map_err(OAuthError::new)
    }
}

impl Authorizer for OAuth {
    fn token(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Token>, Error>> {
        Box::pin(async move {
            Flow::new(self, request.web().clone(), request.url())?.token(&request).await
        })
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("name", &self.name)
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}
