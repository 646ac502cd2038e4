use std::{net::SocketAddr, time::Duration};

use mcp_service::{
    CallError, Client, ClientBuilder, Error, HttpTarget, Web,
    adapter::{self, HttpSettings, HttpStack},
    http::{Request, Response},
};
use reqwest::{Certificate, Proxy, redirect::Policy};

use crate::runtime::Tokio;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Connects to a server over HTTP or HTTPS. `target` is a URL, or an [`HttpTarget`].
///
/// It finds out by itself whether the server is modern, legacy, or still on HTTP+SSE. Needs the
/// `http-client` feature.
pub async fn connect_http(
    client: ClientBuilder,
    target: impl Into<HttpTarget>,
) -> Result<Client, CallError> {
    adapter::connect_http(&client, web(), target.into()).await
}

/// The current runtime and its HTTP client, for OAuth. Needs the `http-client` feature.
pub fn web() -> Web {
    Web::new(Tokio::current(), Reqwest::new)
}

struct Reqwest(reqwest::Client);

impl Reqwest {
    fn new(settings: &HttpSettings) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .redirect(Policy::none());
        match &settings.proxy {
            Some(url) => {
                builder = builder.proxy(Proxy::all(url).map_err(reqwest::Error::without_url)?)
            }
            None if !settings.system_proxy => builder = builder.no_proxy(),
            None => {}
        }
        if let Some((host, addresses)) = &settings.pinned {
            let addresses = addresses.iter().map(|ip| SocketAddr::new(*ip, 0)).collect::<Vec<_>>();
            builder = builder.resolve_to_addrs(host, &addresses);
        }
        for pem in &settings.roots {
            let certificates =
                Some(Certificate::from_pem_bundle(pem)?).filter(|found| !found.is_empty());
            builder = builder
                .tls_certs_merge(certificates.ok_or("no certificate was found in the PEM text")?);
        }
        Ok(Self(builder.build()?))
    }
}

impl HttpStack for Reqwest {
    type Body = reqwest::Body;

    async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Self::Body>, Error> {
        // A URL may hold a key, so it stays out of errors.
        let sent = async { self.0.execute(request.try_into()?).await };
        Ok(sent.await.map_err(reqwest::Error::without_url)?.into())
    }
}
