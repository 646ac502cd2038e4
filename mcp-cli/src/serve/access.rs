//! Where the gateway listens, and whom it lets in.

use std::{env, net::Ipv4Addr};

use mcp_tokio::{
    BoxFuture, Guard, HttpOptions, Refusal, User,
    http::{HeaderValue, header::AUTHORIZATION, request::Parts},
    oauth::{JwtVerifier, ProtectedResource},
};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, lookup_host};

use super::options::Serve;
use crate::{exit::Failure, servers::GATEWAY_TOKEN};

pub(super) async fn listen(
    address: &str,
    serve: &Serve,
) -> Result<(TcpListener, HttpOptions), Failure> {
    let fail = |error| format!("--http {address}: {error}");
    let addresses = match address.parse() {
        Ok(port) => vec![(Ipv4Addr::LOCALHOST, port).into()],
        Err(_) => lookup_host(address).await.map_err(|it| Failure::usage(fail(it)))?.collect(),
    };
    let options = options(serve, addresses.iter().all(|address| address.ip().is_loopback()))?;
    let listener =
        TcpListener::bind(&addresses[..]).await.map_err(|it| Failure::server(fail(it)))?;
    Ok((listener, options))
}

fn options(serve: &Serve, is_loopback: bool) -> Result<HttpOptions, Failure> {
    let options = serve.origins.iter().fold(HttpOptions::new(), HttpOptions::allow_origin);
    let options = match (Tokens::from_env()?, serve.issuer.as_ref().zip(serve.public_url.as_ref()))
    {
        (Some(_), oauth) if oauth.is_some() || serve.danger_open => {
            let why = format!("give only one of {GATEWAY_TOKEN}, --issuer and --danger-open");
            return Err(Failure::usage(why));
        }
        (Some(tokens), _) => options.guard(tokens),
        (None, Some((issuer, url))) => {
            let resource = ProtectedResource::new(url, JwtVerifier::new(mcp_tokio::web(), issuer));
            options.guard(resource.map_err(Failure::usage)?.scopes(&serve.scopes))
        }
        (None, None) if serve.danger_open => options,
        (None, None) if is_loopback => return Ok(options),
        (None, None) => {
            return Err(Failure::usage(format!(
                "anyone who can reach this address could use the servers; \
                set {GATEWAY_TOKEN}, give --issuer, or allow that with --danger-open"
            )));
        }
    };
    // Clients may know the gateway by any name. A page that rebinds its own is refused for its origin.
    Ok(options.danger_allow_any_host())
}

/// The tokens in the environment. Each is a user of its own.
struct Tokens(Vec<String>);

impl Tokens {
    fn from_env() -> Result<Option<Self>, Failure> {
        let Some(text) = env::var_os(GATEWAY_TOKEN) else { return Ok(None) };
        let tokens = text.to_str().unwrap_or_default().split_whitespace().map(String::from);
        let tokens = Vec::from_iter(tokens);
        if tokens.is_empty() {
            return Err(Failure::usage(format!("{GATEWAY_TOKEN} is set, but holds no token")));
        }
        Ok(Some(Self(tokens)))
    }

    fn user(&self, request: &Parts) -> Option<User> {
        let (scheme, shown) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let is_shown = |token: &String| token.as_bytes().ct_eq(shown.trim().as_bytes()).into();
        let index =
            self.0.iter().position(is_shown).filter(|_| scheme.eq_ignore_ascii_case("bearer"))?;
        Some(User::new(format!("token-{}", index + 1)))
    }
}

impl Guard for Tokens {
    fn admit<'a>(&'a self, request: &'a mut Parts) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async {
            let user = self.user(request).ok_or_else(|| {
                let why = "send `Authorization: Bearer TOKEN`, with one of the gateway's tokens";
                Refusal::unauthorized(why).challenge(HeaderValue::from_static("Bearer"))
            })?;
            request.extensions.insert(user);
            Ok(())
        })
    }
}
