//! HTTP without sockets, on the paused clock.

use http_body_util::Full;
use hyper::{body::Bytes, service::Service};
use hyper_util::service::TowerToHyperService;
use mcp_service::adapter::{self, HttpStack};
use mcp_tokio::{
    http::{HeaderMap, Request, Response},
    *,
};

use crate::support::*;

/// A service, and the headers of each request that it has been sent.
#[derive(Clone)]
pub(crate) struct InMemory {
    pub(crate) service: HttpService,
    pub(crate) headers: Notes<HeaderMap>,
}

impl InMemory {
    pub(crate) fn new(server: &Server) -> Self {
        Self::with(server, HttpOptions::new().guard(mcp_tests::Users))
    }

    pub(crate) fn with(server: &Server, options: HttpOptions) -> Self {
        let service = HttpService::new(server.clone(), Paused::current(), options);
        Self { service, headers: Notes::new() }
    }

    pub(crate) async fn connect(
        self,
        user: &str,
        client: ClientBuilder,
    ) -> Result<Client, CallError> {
        let web = Web::new(Paused::current(), move |_| Ok(self.clone()));
        let target = HttpTarget::new("http://localhost/mcp").bearer_token(user);
        adapter::connect_http(&client, web, target).await
    }

    /// The value of a header in the latest request.
    pub(crate) fn last_header(&self, name: &str) -> Option<String> {
        Some(self.headers.take().pop()?.get(name)?.to_str().unwrap().into())
    }
}

impl HttpStack for InMemory {
    type Body = HttpBody;

    async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<HttpBody>, Error> {
        self.headers.push(request.headers().clone());
        let request = request.map(Full::<Bytes>::from);
        Ok(TowerToHyperService::new(self.service.clone()).call(request).await?)
    }
}
