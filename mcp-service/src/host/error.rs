use std::fmt;

use mcp_proto::CallError;

use crate::ItemKind;

/// Why a host's call failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HostError {
    /// The host has no such server.
    #[non_exhaustive]
    UnknownServer {
        /// The name or the index that was asked for.
        key: String,
        /// The servers that there are.
        servers: Vec<String>,
    },
    /// No server lists this name.
    #[non_exhaustive]
    NotFound {
        /// What was looked for.
        kind: ItemKind,
        /// Its name or URI.
        name: String,
        /// Why any server, which may have it, could not be asked.
        failures: Vec<HostError>,
    },
    /// Several servers list this name.
    #[non_exhaustive]
    Ambiguous {
        /// What was looked for.
        kind: ItemKind,
        /// Its name or URI.
        name: String,
        /// The candidates.
        servers: Vec<String>,
    },
    /// The server is not connected, or is too slow to wait for. Nothing was run.
    #[non_exhaustive]
    Unavailable {
        /// Its name.
        server: String,
        /// Why.
        error: CallError,
    },
    /// The call failed at this server.
    #[non_exhaustive]
    Call {
        /// Its name.
        server: String,
        /// Why.
        error: CallError,
    },
    /// A [hook](crate::HostBuilder::before_call) refused the call. Nothing was sent.
    #[non_exhaustive]
    Refused {
        /// The server that it was for.
        server: String,
        /// What the hook said.
        reason: String,
    },
}

impl HostError {
    /// The server that the error is of, if it is of one.
    pub fn server(&self) -> Option<&str> {
        match self {
            Self::Unavailable { server, .. }
            | Self::Call { server, .. }
            | Self::Refused { server, .. } => Some(server),
            _ => None,
        }
    }

    /// What went wrong with that server.
    pub fn call_error(&self) -> Option<&CallError> {
        match self {
            Self::Unavailable { error, .. } | Self::Call { error, .. } => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownServer { key, servers } => {
                write!(f, "there is no server {key:?}; the servers are {servers:?}")
            }
            Self::NotFound { kind, name, failures } => {
                write!(f, "no server lists the {kind} {name:?}")?;
                failures.iter().try_for_each(|failure| write!(f, "; {failure}"))
            }
            Self::Ambiguous { kind, name, servers } => {
                write!(f, "the {kind} {name:?} is on several servers; choose one of {servers:?}")
            }
            Self::Unavailable { server, error } => {
                write!(f, "server {server:?} is not available: {error}")
            }
            Self::Call { server, error } => write!(f, "server {server:?}: {error}"),
            Self::Refused { server, reason } => {
                write!(f, "the call to server {server:?} was refused: {reason}")
            }
        }
    }
}

impl std::error::Error for HostError {}
