//! Why a call or a question did not get its result, sorted by whose fault that is.

use std::time::Duration;

use crate::{
    Capability, ErrorCode, FormError, Revision, Revisions, RpcError,
    rpc::{Printable, Quoted},
    types::TaskStatus,
};

/// Why a call or a question failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The peer answered with an error.
    #[error("the peer answered with an error: {0}")]
    Rpc(RpcError),
    /// The peer broke a rule of the protocol.
    #[error("the peer broke the protocol: {}", Printable(.0))]
    PeerMisbehaved(String),
    /// A tool's structured result does not match its output schema, or cannot be checked.
    #[error("{}", Printable(.0))]
    OutputMismatch(String),

    /// The peer did not declare what this needs. Nothing was sent.
    #[error("the peer did not declare the capability `{0}`; check for it first")]
    MissingCapability(Capability),
    /// An extension, or one of its settings, was not declared. Nothing was sent.
    #[error("the extension `{name}` was not declared{}; check for it first", with_setting(*.setting))]
    #[non_exhaustive]
    MissingExtension {
        /// The extension.
        name: &'static str,
        /// The setting, if the extension was declared without it.
        setting: Option<&'static str>,
    },
    /// The revision in use lacks what this needs. Nothing was sent.
    #[error("protocol revision {revision} does not have {feature}")]
    #[non_exhaustive]
    NotInRevision {
        /// What is lacking.
        feature: String,
        /// The revision in use.
        revision: Revision,
    },
    /// The two sides have no revision in common.
    #[error("no protocol revision in common: we speak {ours} and the server offers {}", offered(.theirs))]
    #[non_exhaustive]
    NoCommonRevision {
        /// What we speak.
        ours: Revisions,
        /// What the server offered. Empty for a legacy server, which we did not ask.
        theirs: Vec<String>,
    },

    /// The request breaks a rule. Nothing was sent.
    #[error("{}", Printable(.0))]
    InvalidRequest(String),
    /// The schema cannot be a form. Nothing was sent.
    #[error(transparent)]
    InvalidForm(#[from] FormError),
    /// The server asked a question that we refused or could not answer, in a revision where the
    /// refusal cannot be sent. This is the error that we would have sent.
    #[error("the server's question was not answered: {0}")]
    Unanswered(RpcError),

    /// No result came in time.
    #[error("no reply within {0:?}; allow more time if the work is slow")]
    Timeout(Duration),
    /// The call was cancelled.
    #[error("the call was cancelled")]
    Cancelled,
    /// The connection ended, for the reason given.
    #[error("the connection is closed: {}", Printable(.0))]
    Closed(String),
    /// Connecting to an HTTP server brought no response.
    #[error("the server could not be reached; check its URL, and that it is running: {}", Printable(.0))]
    Unreachable(String),
    /// An HTTP exchange failed, or ended without its reply. The request may have been run.
    #[error("the request got no reply, though it may have been run: {}", Printable(.0))]
    Transport(String),
    /// An HTTP server refused the request with this status.
    #[error("the server answered with HTTP status {status}: {}", Printable(.detail))]
    #[non_exhaustive]
    Http {
        /// The status code.
        status: u16,
        /// What the server said, or the name of the status.
        detail: String,
    },
    /// The server wants a token, and none could be had, for the reason given.
    #[error("the server wants authorization: {}", Printable(.0))]
    Unauthorized(String),
    /// A person was asked to sign in, and that brought no token that the server takes.
    #[error("signing in failed: {}", Printable(.0))]
    SignInFailed(String),
    /// The named one of the [`Limits`](crate::Limits) was reached.
    #[error("the limit `{0}` was reached; try again later, or raise it")]
    Limit(&'static str),
    /// The store of tasks failed.
    #[error("the server's store failed: {}", Printable(.0))]
    Store(String),

    /// The task with this id is unknown, has expired, or belongs to someone else.
    #[error("task {} was not found; it may have expired", Quoted(.0))]
    TaskNotFound(String),
    /// The task cannot be cancelled, since it has already ended.
    #[error("task {} has already ended as {status}", Quoted(.task_id))]
    #[non_exhaustive]
    TaskFinished {
        /// The task's id.
        task_id: String,
        /// How it ended.
        status: TaskStatus,
    },
    /// The task ended in an error.
    #[error("task {} failed: {error}", Quoted(.task_id))]
    #[non_exhaustive]
    TaskFailed {
        /// The task's id.
        task_id: String,
        /// What the request would have returned.
        error: RpcError,
    },
    /// The task with this id was cancelled.
    #[error("task {} was cancelled", Quoted(.0))]
    TaskCancelled(String),
}

/// The connection could not be made, or has failed.
impl From<std::io::Error> for CallError {
    fn from(error: std::io::Error) -> Self {
        Self::Closed(error.to_string())
    }
}

/// For passing a failure on. A peer's own error keeps its code, message and data. What is known of
/// a connection is left out, since it can quote an address, a key or a child's standard error.
impl From<CallError> for RpcError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Rpc(error)
            | CallError::Unanswered(error)
            | CallError::TaskFailed { error, .. } => error,
            CallError::MissingCapability(capability) => Self::missing_capability(capability),
            CallError::MissingExtension { name, setting: None } => Self::missing_extension(name),
            CallError::Closed(_)
            | CallError::Unreachable(_)
            | CallError::Transport(_)
            | CallError::Http { .. } => Self::internal("the connection to a peer failed"),
            CallError::Unauthorized(_) | CallError::SignInFailed(_) => {
                Self::internal("a peer refused access")
            }
            CallError::PeerMisbehaved(_) => Self::internal("a peer broke the protocol"),
            CallError::Store(_) => Self::internal("the server's store failed"),
            other => Self::internal(other.to_string()),
        }
    }
}

impl CallError {
    /// Whether an HTTP server may have gone, or have been replaced by one that does not know us.
    /// If a ping fails like this too, connect again.
    pub fn suggests_loss(&self) -> bool {
        // Servers answer a session that they have lost with these codes, as well as with 404.
        const STRANGER: [ErrorCode; 3] =
            [ErrorCode(-32000), ErrorCode::INVALID_REQUEST, ErrorCode::UNSUPPORTED_REVISION];
        match self {
            Self::Transport(_) | Self::Unreachable(_) => true,
            Self::Http { status, .. } => matches!(status, 400 | 404 | 500..),
            Self::Rpc(error) => STRANGER.contains(&error.code),
            _ => false,
        }
    }

    /// Whether the server may still be at work on a call that has ended like this.
    pub fn may_leave_work(&self) -> bool {
        use CallError::*;
        matches!(self, Timeout(_) | Cancelled | Unanswered(_) | Transport(_) | PeerMisbehaved(_))
    }

    pub(crate) fn not_in(revision: Revision, feature: impl Into<String>) -> Self {
        Self::NotInRevision { feature: feature.into(), revision }
    }

    pub(crate) fn malformed(what: &str, error: impl std::fmt::Display) -> Self {
        Self::PeerMisbehaved(format!("{what} is malformed: {error}"))
    }
}

fn with_setting(setting: Option<&str>) -> String {
    setting.map(|setting| format!(" with `{setting}`")).unwrap_or_default()
}

fn offered(revisions: &[String]) -> String {
    match revisions {
        [] => "only legacy ones".into(),
        _ => Quoted(&revisions.join(", ")).to_string(),
    }
}
