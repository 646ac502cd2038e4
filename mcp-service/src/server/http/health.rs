//! What an orchestrator or a load balancer asks.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    task::{Context, Poll},
};

use http::{HeaderValue, Request, Response, StatusCode, header::CACHE_CONTROL};

use super::{HttpBody, HttpService};

/// A tower service that answers any request with 200 if all is well, and with 503 if not. It needs
/// no token, and takes any `Host`.
///
/// [`HttpService::liveness`] and [`HttpService::readiness`] make one.
#[derive(Clone, Debug)]
pub struct Probe(Option<HttpService>);

impl Probe {
    pub(super) const LIVENESS: Self = Self(None);

    pub(super) fn readiness(service: HttpService) -> Self {
        Self(Some(service))
    }

    pub(crate) fn response(is_well: bool) -> Response<HttpBody> {
        let (status, text) = if is_well {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        };
        let mut response = Response::new(Vec::from(text).into());
        *response.status_mut() = status;
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }
}

impl<B> tower_service::Service<Request<B>> for Probe {
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        ready(Ok(Self::response(self.0.as_ref().is_none_or(HttpService::is_ready))))
    }
}
