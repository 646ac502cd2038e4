use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Printable, Quoted};
use crate::{
    Capabilities, Capability, Json, Revisions,
    json::lenient::{or_default, respelled},
};

/// The `error` member of a JSON-RPC response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{} (code {code})", Printable(.message))]
#[non_exhaustive]
pub struct RpcError {
    /// What kind of error it is.
    #[serde(deserialize_with = "respelled")]
    pub code: ErrorCode,
    /// What went wrong, for a person, as it was sent. `Display` makes it safe for a terminal.
    #[serde(default, deserialize_with = "or_default")]
    pub message: String,
    /// Details whose shape depends on the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// An error without data.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Adds details.
    #[must_use]
    pub fn data(mut self, data: impl Into<Json>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// The request's parameters are wrong.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// The receiver failed.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, message)
    }

    /// The receiver does not offer `method`.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(ErrorCode::METHOD_NOT_FOUND, format!("method {} not found", Quoted(method)))
    }

    /// For a call of a tool that does not exist.
    pub fn tool_not_found(name: &str) -> Self {
        let name = Quoted(name);
        Self::invalid_params(format!("unknown tool {name}; list the tools to see what there is"))
    }

    /// For a prompt that does not exist.
    pub fn prompt_not_found(name: &str) -> Self {
        let name = Quoted(name);
        Self::invalid_params(format!(
            "unknown prompt {name}; list the prompts to see what there is"
        ))
    }

    /// There is no resource at `uri`. The session sends the code that the peer's revision uses.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(ErrorCode::RESOURCE_NOT_FOUND, format!("resource {} not found", Quoted(uri)))
            .data(json!({ "uri": uri }))
    }

    /// The person refused a sampling request.
    pub fn user_rejected() -> Self {
        Self::new(ErrorCode::USER_REJECTED, "the user rejected the request")
    }

    /// The request cannot be served unless the client declares `capability`.
    pub fn missing_capability(capability: Capability) -> Self {
        let message = format!("the client must declare the capability `{capability}`");
        Self::new(ErrorCode::MISSING_CAPABILITY, message)
            .data(json!({ "requiredCapabilities": Capabilities::new().with(capability) }))
    }

    /// The request cannot be served unless the client declares the extension `name`.
    pub fn missing_extension(name: &str) -> Self {
        let required = Capabilities::new().with_extension(name, Default::default());
        let message = format!("the client must declare the extension `{name}`");
        Self::new(ErrorCode::MISSING_CAPABILITY, message)
            .data(json!({ "requiredCapabilities": required }))
    }

    /// The caller may not do this without the OAuth scope `scope`.
    pub fn missing_scope(scope: &str) -> Self {
        Self::invalid_request(format!(
            "this needs the scope {}, which the caller lacks",
            Quoted(scope)
        ))
    }

    /// The request was not run, and may be sent again after `wait`.
    pub fn busy(message: impl Into<String>, wait: Duration) -> Self {
        let millis = u64::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        Self::internal(message).data(json!({ "retryAfterMs": millis }))
    }

    /// The capabilities that a [`ErrorCode::MISSING_CAPABILITY`] error asks for.
    pub fn required_capabilities(&self) -> Option<Capabilities> {
        self.detail(ErrorCode::MISSING_CAPABILITY, "requiredCapabilities")
    }

    /// The revisions that an [`ErrorCode::UNSUPPORTED_REVISION`] error offers.
    pub fn supported_revisions(&self) -> Option<Vec<String>> {
        self.detail(ErrorCode::UNSUPPORTED_REVISION, "supported")
    }

    /// If the receiver was busy, its store was away or a rate limit was reached: how long to wait
    /// before sending the same request again. This library says so in the error's `data`, as `retryAfterMs`.
    pub fn retry_after(&self) -> Option<Duration> {
        self.detail(ErrorCode::INTERNAL_ERROR, "retryAfterMs").map(Duration::from_millis)
    }

    /// The same error without whatever may quote its request, for a log that must hold no arguments.
    #[must_use]
    pub fn redacted(&self) -> Self {
        Self::new(
            self.code,
            match self.code {
                ErrorCode::INVALID_PARAMS => {
                    "its parameters are wrong, or name what does not exist"
                }
                ErrorCode::HEADER_MISMATCH => "a header disagrees with the body",
                _ => &self.message,
            },
        )
    }

    /// A failure that may soon pass.
    pub(crate) fn transient(message: impl Into<String>) -> Self {
        Self::busy(message, Duration::from_secs(1))
    }

    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    pub(crate) fn not_json(text: &str) -> Self {
        Self::new(ErrorCode::PARSE_ERROR, format!("{} is not JSON", Quoted(text)))
    }

    /// The revisions that a refusal of `initialize` lists. The lifecycle page's own example has them
    /// under -32602, so any code will do.
    pub(crate) fn offered_revisions(&self) -> Option<Vec<String>> {
        let is_dated = |name: &String| name.starts_with(|c: char| c.is_ascii_digit());
        let listed = self.detail::<Vec<String>>(self.code, "supported")?;
        (self.code == ErrorCode::UNSUPPORTED_REVISION || listed.iter().any(is_dated))
            .then_some(listed)
    }

    pub(crate) fn unsupported_revision(requested: &str, supported: Revisions) -> Self {
        let message = format!(
            "protocol version {} is not supported here; this server speaks {supported}",
            Quoted(requested)
        );
        Self::new(ErrorCode::UNSUPPORTED_REVISION, message)
            .data(json!({ "supported": supported.names(), "requested": requested }))
    }

    /// A member of `data`, if the error has this code.
    pub(crate) fn detail<T: serde::de::DeserializeOwned>(
        &self,
        code: ErrorCode,
        name: &str,
    ) -> Option<T> {
        self.data.as_ref().filter(|_| self.code == code)?.get(name)?.parse().ok()
    }
}

/// The code of an [`RpcError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ErrorCode(pub i64);

impl ErrorCode {
    /// The message is not JSON.
    pub const PARSE_ERROR: Self = Self(-32700);
    /// The message is not a valid request.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The method is unknown, or was not declared.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The parameters are wrong.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The receiver failed, or is too busy.
    pub const INTERNAL_ERROR: Self = Self(-32603);
    /// No such resource (until 2025-11-25).
    pub const RESOURCE_NOT_FOUND: Self = Self(-32002);
    /// An HTTP header disagrees with the body (from 2026-07-28).
    pub const HEADER_MISMATCH: Self = Self(-32020);
    /// The client must declare a capability (from 2026-07-28).
    pub const MISSING_CAPABILITY: Self = Self(-32021);
    /// The server does not speak the request's revision (from 2026-07-28).
    pub const UNSUPPORTED_REVISION: Self = Self(-32022);
    /// The person must visit a URL first (2025-11-25).
    pub const URL_ELICITATION_REQUIRED: Self = Self(-32042);
    /// The person refused a sampling request.
    pub const USER_REJECTED: Self = Self(-1);
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
