//! A protected server and its issuer. No request leaves the process.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Frame},
    service::Service,
};
use hyper_util::service::TowerToHyperService;
use mcp_service::adapter::{self, HttpStack};
use mcp_tokio::{
    CallError, Client, ClientBuilder, Error, HttpOptions, HttpService, HttpTarget, Server, Web,
    http::{HeaderMap, Request, Response},
    oauth::{CredentialStore, OAuth, ProtectedResource, SignIn},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    issuer::{Fields, ISSUER, Issuer, LIFETIME, fields, unix},
    support::*,
};

pub(crate) const SERVER: &str = "https://mcp.test/mcp";
pub(crate) const SERVER_METADATA: &str =
    "https://mcp.test/.well-known/oauth-protected-resource/mcp";
pub(crate) const TOKEN_ENDPOINT: &str = "https://auth.test/token";
pub(crate) const KEYS: &str = "https://auth.test/keys";
pub(crate) const CODE: &str = "authorization_code";
pub(crate) const REFRESH: &str = "refresh_token";
pub(crate) const EXPIRY: Duration = Duration::from_secs(LIFETIME);
pub(crate) const REDIRECT: &str = "https://app.test/back";

#[derive(Clone)]
pub(crate) struct World(Arc<Mutex<State>>);

pub(crate) struct State {
    pub(crate) issuer: Issuer,
    pub(crate) server: Option<Server>,
    service: Option<HttpService>,
    /// Responses by URL, in place of the real ones.
    pub(crate) staged: HashMap<String, Response<String>>,
    pub(crate) delays: HashMap<&'static str, Duration>,
    /// Of the issuer's responses, and of staged ones.
    pub(crate) leaves_bodies_open: bool,
    pub(crate) seen: Vec<Seen>,
    /// The parameters of each page that a person was sent to.
    pub(crate) visits: Vec<Fields>,
    /// How many HTTP clients have been set up.
    pub(crate) stacks: usize,
}

pub(crate) struct Seen {
    pub(crate) url: String,
    pub(crate) form: Fields,
    pub(crate) has_token: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) pinned: Option<Vec<IpAddr>>,
}

impl World {
    pub(crate) fn new() -> Self {
        let (service, staged, delays, leaves_bodies_open, seen, visits) = Default::default();
        let state = State {
            issuer: Issuer::new(),
            server: None,
            service,
            staged,
            delays,
            leaves_bodies_open,
            seen,
            visits,
            stacks: 0,
        };
        let world = Self(Arc::new(state.into()));
        world.protect(mcp_tests::protection(world.web(), SERVER, ISSUER).unwrap());
        world
    }

    pub(crate) fn protect(&self, resource: ProtectedResource) {
        self.serve(HttpOptions::new().guard(resource));
    }

    pub(crate) fn serve(&self, options: HttpOptions) {
        let server = mcp_tests::add_protected_tools(mcp_tests::reference_server()).build().unwrap();
        let options = options.allow_host("mcp.test");
        self.state().server = Some(server.clone());
        self.state().service = Some(HttpService::new(server, Paused::current(), options));
    }

    /// Ends the server's streams.
    pub(crate) fn close_server(&self) {
        self.state().service.as_ref().unwrap().begin_shutdown();
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(crate) fn web(&self) -> Web {
        let world = self.clone();
        Web::new(Paused::current(), move |settings| {
            world.state().stacks += 1;
            Ok(Stack(world.clone(), settings.pinned.clone().map(|(_, addresses)| addresses)))
        })
    }

    pub(crate) fn stage(
        &self,
        url: &str,
        status: u16,
        headers: &[(&str, &str)],
        body: impl ToString,
    ) {
        let head =
            headers.iter().fold(Response::builder(), |head, (k, v)| head.header(*k, v.as_bytes()));
        let response = head.status(status).body(body.to_string()).unwrap();
        self.state().staged.insert(url.into(), response);
    }

    pub(crate) fn count(&self, url: &str) -> usize {
        self.state().seen.iter().filter(|seen| seen.url == url).count()
    }

    /// The `grant_type` of each request for a token.
    pub(crate) fn grants(&self) -> Vec<String> {
        self.state().seen.iter().filter_map(|seen| seen.form.get("grant_type").cloned()).collect()
    }

    /// The `scope` of each sign-in.
    pub(crate) fn sign_ins(&self) -> Vec<String> {
        self.state()
            .visits
            .iter()
            .map(|page| page.get("scope").cloned().unwrap_or_default())
            .collect()
    }

    /// An application whose user signs in at once.
    pub(crate) fn person(&self, user: &'static str) -> OAuth {
        self.slow_person(user, Duration::ZERO, |back| back)
    }

    pub(crate) fn slow_person(
        &self,
        user: &'static str,
        delay: Duration,
        edit: fn(String) -> String,
    ) -> OAuth {
        OAuth::new("test").sign_in(self.browser(user, delay, edit))
    }

    pub(crate) fn browser(
        &self,
        user: &'static str,
        delay: Duration,
        edit: fn(String) -> String,
    ) -> SignIn {
        let world = self.clone();
        SignIn::redirect(REDIRECT, move |url| {
            let back = world.visit(&url, user);
            async move {
                sleep(delay).await;
                Ok(edit(back))
            }
        })
    }

    pub(crate) fn visit(&self, url: &str, user: &str) -> String {
        let mut state = self.state();
        state.visits.push(fields(url.split_once('?').unwrap().1.as_bytes()));
        state.issuer.consent(url, user)
    }

    pub(crate) async fn connect(
        &self,
        client: ClientBuilder,
        oauth: OAuth,
    ) -> Result<Client, CallError> {
        adapter::connect_http(&client, self.web(), HttpTarget::new(SERVER).authorizer(oauth)).await
    }

    /// A valid token, but for what `changes` replaces, or removes with null.
    pub(crate) fn token(&self, changes: Value) -> String {
        self.state().issuer.key.sign(&claims(changes))
    }

    pub(crate) async fn send(&self, request: Request<Vec<u8>>) -> Response<Body> {
        Stack(self.clone(), None).send(request).await.unwrap()
    }
}

pub(crate) fn claims(changes: Value) -> Value {
    let mut claims = json!({ "iss": ISSUER, "aud": SERVER, "sub": "ada", "exp": unix() + LIFETIME, "scope": "mcp" });
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    claims
}

/// The one record in a store, as it is written.
pub(crate) fn record(store: &impl CredentialStore) -> Value {
    let [only] = store.list().unwrap().try_into().unwrap();
    json!(only)
}

pub(crate) async fn whoami(client: &Client) -> Result<String, CallError> {
    Ok(client.call_tool("whoami", ()).await?.text())
}

pub(crate) type Body = UnsyncBoxBody<Bytes, Infallible>;

struct Stack(World, Option<Vec<IpAddr>>);

impl HttpStack for Stack {
    type Body = Body;

    async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, Error> {
        let (url, form) = (request.uri().to_string(), fields(request.body()));
        let (response, service, delay) = {
            let mut state = self.0.state();
            let response = state.staged.get(&url).cloned().or_else(|| match request.uri().host() {
                Some("mcp.test") => None,
                host => {
                    let path = if host == Some("auth.test") { request.uri().path() } else { "" };
                    Some(state.issuer.answer(path, &form, request.headers()))
                }
            });
            let delay = state.delays.get(&*url).copied().unwrap_or(Duration::from_millis(1));
            let has_token = request.headers().contains_key("authorization");
            let headers = request.headers().clone();
            state.seen.push(Seen { url, form, has_token, headers, pinned: self.1.clone() });
            (response, state.service.clone().unwrap(), delay)
        };
        sleep(delay).await;
        Ok(match response {
            Some(response) if self.0.state().leaves_bodies_open => response.map(|body| {
                let frames = stream::iter([Ok(Frame::data(body.into()))]).chain(stream::pending());
                StreamBody::new(frames).boxed_unsync()
            }),
            Some(response) => response.map(|body| Full::from(body).boxed_unsync()),
            None => {
                let request = request.map(Full::<Bytes>::from);
                TowerToHyperService::new(service).call(request).await?.map(BodyExt::boxed_unsync)
            }
        })
    }
}
