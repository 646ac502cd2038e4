use std::time::Duration;

use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE},
};

use crate::{
    Json, RequestId, RpcError,
    budget::Busy,
    http::{JSON, response},
};

pub(super) const METHODS: HeaderValue = HeaderValue::from_static("GET, POST, DELETE, OPTIONS");

/// Why an HTTP request did not reach a session.
#[derive(Clone, Debug, thiserror::Error)]
#[error("HTTP {status}: {}", error.message)]
pub struct Refusal {
    status: StatusCode,
    id: Option<RequestId>,
    error: RpcError,
    /// Boxed, since every request's result has room for a refusal.
    headers: Option<Box<HeaderMap>>,
}

impl Refusal {
    pub(super) fn not_acceptable(wanted: &str) -> Self {
        Self::new(StatusCode::NOT_ACCEPTABLE, format!("`Accept` must allow {wanted}"))
    }

    /// The session has ended, never existed, or is someone else's.
    pub fn unknown_session() -> Self {
        let why = "this session has ended or never existed; send `initialize` for a new one";
        Self::new(StatusCode::NOT_FOUND, why)
    }

    /// The body is longer than `limit` bytes.
    pub fn body_too_large(limit: usize) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {limit} bytes"))
    }

    /// The body had not all come after `limit`.
    pub fn body_too_slow(limit: Duration) -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {limit:?}"))
    }

    /// The body could not be read to its end.
    pub fn body_broken() -> Self {
        Self::bad_request("the body was cut off")
    }

    /// The server cannot take the request now, for the reason given.
    pub fn unavailable(why: &str) -> Self {
        let error = RpcError::transient(format!("{why}; try again later"));
        Self::with(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    /// The server's budget has no room for the request.
    pub fn busy(busy: Busy) -> Self {
        Self::with(StatusCode::SERVICE_UNAVAILABLE, busy.into())
    }

    /// The request has no valid credentials: 401.
    pub fn unauthorized(why: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, why)
    }

    /// The caller is known, but may not do this: 403.
    pub fn forbidden(why: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, why)
    }

    /// Says in `WWW-Authenticate` which credentials would do.
    #[must_use]
    pub fn challenge(self, challenge: HeaderValue) -> Self {
        self.header(WWW_AUTHENTICATE, challenge)
    }

    /// Sets a header of the response.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.get_or_insert_default().insert(name, value);
        self
    }

    /// The error in its response.
    pub fn error(&self) -> &RpcError {
        &self.error
    }

    /// The response: its status, and a JSON-RPC error that says why.
    pub fn into_response(self) -> Response<Vec<u8>> {
        let body = Json::object(|message| {
            message.put("jsonrpc", "2.0");
            message.put_some("id", self.id.as_ref());
            message.put("error", &self.error);
        });
        let mut response = response(self.status, Some(JSON), body.as_str().into());
        response.headers_mut().extend(match self.status {
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, METHODS)),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response.headers_mut().extend(*self.headers.unwrap_or_default());
        response
    }

    pub(super) fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self::with(status, RpcError::invalid_request(why))
    }

    pub(super) fn bad_request(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// A bad request with a code of its own.
    pub(super) fn invalid(error: RpcError) -> Self {
        Self::with(StatusCode::BAD_REQUEST, error)
    }

    fn with(status: StatusCode, error: RpcError) -> Self {
        Self { status, id: None, error, headers: None }
    }

    pub(super) fn of_request(self, id: Option<RequestId>) -> Self {
        Self { id, ..self }
    }
}
