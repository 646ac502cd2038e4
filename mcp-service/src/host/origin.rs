//! Where a server came from, so that a file that is applied again touches only what has changed.

#[cfg(feature = "config")]
use std::sync::Arc;

#[cfg(feature = "config")]
use super::config::HostConfig;

#[derive(Clone)]
pub(super) enum Origin {
    Code,
    #[cfg(feature = "config")]
    Config(Arc<HostConfig>),
}

#[cfg(feature = "config")]
impl Origin {
    /// The earlier version of `config` that the server came from, if it came from one.
    pub(super) fn version_of(&self, config: &HostConfig) -> Option<&HostConfig> {
        match self {
            Self::Config(earlier) if earlier.is_same_file(config) => Some(earlier),
            _ => None,
        }
    }
}
