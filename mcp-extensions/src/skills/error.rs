use mcp_proto_extensions::skills::{InvalidSkill, VerifyError};
use mcp_service::{CallError, HostError};

/// Why a skill could not be listed, loaded or read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SkillError {
    /// A call failed, or one side lacks the extension.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The host has no connection to the server, or did not let the call through.
    #[error(transparent)]
    Host(HostError),
    /// The server's entry is not valid, so the skill must not be loaded.
    #[error(transparent)]
    Invalid(#[from] InvalidSkill),
    /// A file is not in the entry, or is not what the entry says.
    #[error(transparent)]
    Verify(#[from] VerifyError),
}

/// A call fails in the same way with a host as without one.
impl From<HostError> for SkillError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Call { error, .. } => Self::Call(error),
            other => Self::Host(other),
        }
    }
}
