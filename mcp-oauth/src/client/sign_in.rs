//! How a person gets to the authorization server, and its reply to us.

use std::{fmt, future::pending, pin::pin, sync::Arc};

use futures_util::future::select;
use mcp_service::{BoxFuture, Error, Web};
use url::Url;

use super::loopback::Loopback;
use crate::crypto::Secret;

type Callback<T> = Arc<dyn Fn(String) -> BoxFuture<'static, Result<T, Error>> + Send + Sync>;

/// How to have a person sign in.
#[derive(Clone)]
#[must_use]
pub struct SignIn(Kind);

#[derive(Clone)]
enum Kind {
    Loopback { open: Callback<()>, port: Option<u16> },
    Redirect { uri: String, visit: Callback<String> },
}

impl SignIn {
    /// For an application on the person's own machine. `open` shows them a URL, or opens it in
    /// their browser, which comes back to `http://127.0.0.1:PORT/callback`.
    pub fn loopback<F, Fut>(open: F) -> Self
    where
        F: Fn(String) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self(Kind::Loopback { open: Arc::new(move |url| Box::pin(open(url))), port: None })
    }

    /// For an application with a redirect URI of its own. `visit` sends the person to a URL, and
    /// returns the whole URL at which they came back.
    pub fn redirect<F, Fut>(uri: impl Into<String>, visit: F) -> Self
    where
        F: Fn(String) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, Error>> + Send + 'static,
    {
        Self(Kind::Redirect { uri: uri.into(), visit: Arc::new(move |url| Box::pin(visit(url))) })
    }

    /// Fixes the [loopback](Self::loopback) port, for a client that was registered with one.
    pub fn port(mut self, fixed: u16) -> Self {
        if let Kind::Loopback { port, .. } = &mut self.0 {
            *port = Some(fixed);
        }
        self
    }

    /// `earlier` is a redirect URI that is registered already, and is worth keeping.
    pub(super) fn prepare(&self, earlier: Option<&str>) -> Result<WayBack<'_>, Error> {
        Ok(match &self.0 {
            Kind::Redirect { uri, visit } => WayBack::Redirect(uri, visit),
            Kind::Loopback { open, port: Some(port) } => {
                WayBack::Loopback(Loopback::bind(*port)?, open)
            }
            Kind::Loopback { open, port: None } => {
                let earlier =
                    earlier.and_then(|uri| Loopback::bind(Url::parse(uri).ok()?.port()?).ok());
                WayBack::Loopback(earlier.map_or_else(|| Loopback::bind(0), Ok)?, open)
            }
        })
    }
}

pub(super) enum WayBack<'a> {
    Loopback(Loopback, &'a Callback<()>),
    Redirect(&'a str, &'a Callback<String>),
}

impl WayBack<'_> {
    pub(super) fn uri(&self) -> &str {
        match self {
            Self::Loopback(listener, _) => listener.uri.as_str(),
            Self::Redirect(uri, _) => uri,
        }
    }

    /// Returns the URL at which the person came back.
    pub(super) async fn visit(self, web: &Web, url: Url, state: &Secret) -> Result<Url, Error> {
        match self {
            Self::Redirect(_, visit) => Url::parse(&visit(url.into()).await?)
                .map_err(|error| format!("the sign-in did not end at a URL: {error}").into()),
            Self::Loopback(listener, open) => {
                let opening = pin!(async {
                    open(url.into()).await?;
                    pending().await
                });
                let waiting = pin!(async { Ok(listener.reply_to(web, state).await) });
                select(opening, waiting).await.factor_first().0
            }
        }
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn").finish_non_exhaustive()
    }
}
