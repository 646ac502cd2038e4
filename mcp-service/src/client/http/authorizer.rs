//! Where a client's bearer tokens come from.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderMap, HeaderValue, StatusCode, Uri};

use super::{Exchange, secret};
use crate::{BoxFuture, Error, Web, future::within};

/// A source of bearer tokens, such as `oauth::OAuth`.
///
/// It is asked on connecting, when a token is due for renewal, and when the server answers 401, or
/// 403 with a challenge. The requests of one client take turns and share what it returns.
pub trait Authorizer: Send + Sync + 'static {
    /// A token to send from now on. With `None` the server's refusal stands.
    fn token(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Token>, Error>>;
}

impl<A: Authorizer + ?Sized> Authorizer for Arc<A> {
    fn token(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Token>, Error>> {
        (**self).token(request)
    }
}

/// Why a token is wanted, and for which server.
pub struct TokenRequest {
    pub(super) url: Uri,
    pub(super) web: Web,
    pub(super) current: Option<Token>,
    pub(super) challenge: Option<Challenge>,
    pub(super) person: Option<Person>,
}

/// A server's refusal of a request, for want of a good token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Challenge {
    /// 401 or 403.
    pub status: StatusCode,
    /// The response's headers, `WWW-Authenticate` among them.
    pub headers: HeaderMap,
    /// How often this request had got the same status before, each time with another token.
    pub repeats: usize,
}

pub(super) struct Person {
    pub(super) exchange: Exchange,
    pub(super) was_asked: Arc<AtomicBool>,
}

impl TokenRequest {
    /// The server's URL.
    pub fn url(&self) -> &Uri {
        &self.url
    }

    /// The client's runtime, proxy and certificates.
    pub fn web(&self) -> &Web {
        &self.web
    }

    /// The token that was refused, or is due for renewal.
    pub fn current(&self) -> Option<&Token> {
        self.current.as_ref()
    }

    /// The refusal. Without one the server may need no token at all, so return only what is at hand.
    pub fn challenge(&self) -> Option<&Challenge> {
        self.challenge.as_ref()
    }

    /// Whether a person may be asked to sign in. A call must be waiting, and they must not have
    /// signed in for it already, to no avail.
    pub fn may_ask_person(&self) -> bool {
        self.person.is_some()
    }

    /// Runs `signing_in` while the timeouts of all the client's calls stand still, for up to
    /// [`Limits::question_timeout`](crate::Limits).
    pub async fn wait_for_person<T>(
        &self,
        signing_in: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        struct Pause<'a>(&'a Exchange);

        impl Drop for Pause<'_> {
            fn drop(&mut self) {
                self.0.report(|link, session, now| link.transport.end_sign_in(session, now));
            }
        }

        let Person { exchange, was_asked } =
            self.person.as_ref().ok_or("a person would have to sign in")?;
        was_asked.store(true, Relaxed);
        let patience =
            exchange.report(|link, session, now| link.transport.begin_sign_in(session, now));
        let patience = patience.ok_or("the client was closed")?;
        let _pause = Pause(exchange);
        let outcome = within(&**self.web.runtime(), patience, signing_in).await;
        outcome.ok_or_else(|| format!("nobody signed in within {patience:?}"))?
    }
}

/// A bearer token. `Debug` does not show it.
#[derive(Clone, Debug)]
pub struct Token {
    pub(super) header: HeaderValue,
    pub(super) renew_after: Option<Duration>,
}

impl Token {
    /// Fails if `token` cannot go in a header.
    pub fn bearer(token: &str) -> Result<Self, Error> {
        let header = secret(&format!("Bearer {token}"));
        let header = header.ok_or("the token has a character that is not allowed")?;
        Ok(Self { header, renew_after: None })
    }

    /// Has the [`Authorizer`] asked again by the first request after this long.
    #[must_use]
    pub fn renew_after(self, duration: Duration) -> Self {
        Self { renew_after: Some(duration), ..self }
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.header == other.header
    }
}

/// What [`HttpTarget::on_unauthorized`](super::HttpTarget::on_unauthorized) makes of its callback.
pub(super) struct OnUnauthorized<F>(pub(super) F);

impl<F, Fut> Authorizer for OnUnauthorized<F>
where
    F: Fn(HeaderMap) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<String, Error>> + Send + 'static,
{
    fn token(&self, request: TokenRequest) -> BoxFuture<'_, Result<Option<Token>, Error>> {
        Box::pin(async {
            match request.challenge {
                Some(Challenge { status: StatusCode::UNAUTHORIZED, headers, repeats: 0 }) => {
                    Token::bearer(&(self.0)(headers).await?).map(Some)
                }
                _ => Ok(None),
            }
        })
    }
}

impl fmt::Debug for TokenRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenRequest").field("host", &self.url.host()).finish_non_exhaustive()
    }
}
