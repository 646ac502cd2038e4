//! Exit statuses, and which failure gets which.

use std::{fmt::Display, io};

use mcp_tokio::{CallError, ConfigError, ErrorCode, HostError, Json, RpcError, types::ElicitMode};
use serde::Serialize;

use crate::output::{screen, text::one_line};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Success = 0,
    /// The result has `isError`.
    ToolFailed = 1,
    Usage = 2,
    /// The protocol or the transport failed.
    Failed = 3,
    Interrupted = 130,
}

#[derive(Debug)]
pub(crate) struct Failure {
    status: Status,
    cause: String,
    server: Option<String>,
    /// The error that the server answered with.
    refusal: Option<Box<RpcError>>,
}

impl Failure {
    pub(crate) fn new(status: Status, cause: impl ToString) -> Self {
        Self { status, cause: cause.to_string(), server: None, refusal: None }
    }

    pub(crate) fn usage(cause: impl ToString) -> Self {
        Self::new(Status::Usage, cause)
    }

    pub(crate) fn server(cause: impl ToString) -> Self {
        Self::new(Status::Failed, cause)
    }

    /// For a call that did not go through the host, whose errors name their server themselves.
    pub(crate) fn call(server: &str, error: CallError) -> Self {
        Self::server(format!("server {server:?}: {error}")).at(server).explained(&error)
    }

    /// Names the server for `--json`.
    pub(crate) fn at(self, server: &str) -> Self {
        Self { server: Some(server.into()), ..self }
    }

    /// Adds a line under the cause.
    pub(crate) fn line(self, line: impl Display) -> Self {
        Self { cause: format!("{}\n  {line}", self.cause), ..self }
    }

    /// Adds all that `reason` says, but not its status.
    pub(crate) fn because(self, reason: Self) -> Self {
        Self { refusal: reason.refusal, ..self }.line(reason.cause)
    }

    pub(crate) fn report(self, as_json: bool) -> Status {
        match self.to_json() {
            Ok(error) if as_json => screen::note(format!(r#"{{"error":{error}}}"#)),
            _ => screen::note(format!("mcpctl: {}", self.cause)),
        }
        self.status
    }

    fn to_json(&self) -> serde_json::Result<Json> {
        #[derive(Serialize)]
        struct Error<'a> {
            status: u8,
            message: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            server: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            code: Option<ErrorCode>,
            #[serde(skip_serializing_if = "Option::is_none")]
            data: Option<&'a Json>,
        }

        Json::new(&Error {
            status: self.status as u8,
            message: &self.cause,
            server: self.server.as_deref(),
            code: self.refusal.as_ref().map(|refusal| refusal.code),
            data: self.refusal.as_ref().and_then(|refusal| refusal.data.as_ref()),
        })
    }

    /// Adds what the kind of error tells: whose fault it is, and what to do.
    fn explained(mut self, error: &CallError) -> Self {
        match error {
            CallError::Rpc(refusal) | CallError::TaskFailed { error: refusal, .. } => {
                for visit in refusal.url_elicitations() {
                    if let ElicitMode::Url { url, .. } = &visit.mode {
                        let (url, why) = (one_line(url), one_line(&visit.message));
                        self = self.line(format!("it wants you to visit {url} first: {why}"));
                    }
                }
                Self { refusal: Some(Box::new(refusal.clone())), ..self }
            }
            CallError::Unauthorized(_) => self.line(
                "if it takes a sign-in, run `mcpctl login`, with --scope for any scopes named",
            ),
            CallError::InvalidRequest(_) => Self { status: Status::Usage, ..self },
            _ => self,
        }
    }
}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        match &error {
            HostError::Call { server, error: cause, .. }
            | HostError::Unavailable { server, error: cause, .. } => {
                Self::server(&error).at(server).explained(cause)
            }
            HostError::Ambiguous { .. } => Self::usage(format!("{error} with --server")),
            // The name may be right, and its server down.
            HostError::NotFound { failures, .. } if !failures.is_empty() => Self::server(error),
            HostError::UnknownServer { .. } | HostError::NotFound { .. } => Self::usage(error),
            _ => Self::server(error),
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::server(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::server(format!("the server's result is malformed: {error}"))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Status::Failed, error)
    }
}
