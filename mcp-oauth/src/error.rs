use mcp_service::Error;

/// Why something could not be set up, or a sign-in or a sign-out failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OAuthError(pub(crate) String);

impl OAuthError {
    pub(crate) fn new(error: Error) -> Self {
        Self(error.to_string())
    }
}
