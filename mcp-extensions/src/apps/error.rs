use mcp_service::{CallError, ErrorCode, HostError, RpcError};

use super::InvalidPage;

/// Why a page could not be opened, or its request failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum AppError {
    /// The server's page cannot be drawn. Show the tool's result as text.
    #[error(transparent)]
    InvalidPage(#[from] InvalidPage),
    /// The page may not ask for that. Nothing was run.
    #[error("{}", .0.message)]
    Refused(RpcError),
    /// A client's call failed.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A host's call failed.
    #[error(transparent)]
    Host(#[from] HostError),
}

impl AppError {
    /// What went wrong with the server, whether it is a client's or a host's.
    pub fn call_error(&self) -> Option<&CallError> {
        match self {
            Self::Call(error) => Some(error),
            Self::Host(error) => error.call_error(),
            _ => None,
        }
    }
}

/// What the page is told. It leaves out what is known of the connection, which can hold a key.
impl From<AppError> for RpcError {
    fn from(error: AppError) -> Self {
        match error {
            AppError::InvalidPage(error) => Self::internal(error.to_string()),
            AppError::Refused(error) => error,
            AppError::Call(error) | AppError::Host(HostError::Call { error, .. }) => error.into(),
            AppError::Host(HostError::Refused { reason, .. }) => {
                Self::new(ErrorCode::USER_REJECTED, reason)
            }
            AppError::Host(_) => Self::internal("the page's server is not available"),
        }
    }
}
