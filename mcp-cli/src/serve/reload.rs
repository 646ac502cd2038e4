//! Follows the edits of a config file.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use mcp_tokio::{Gateway, HostConfig};

use crate::output::screen;

/// Reading the file works however an editor or a deployment replaces it.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Watched {
    path: PathBuf,
    /// `None` if it could not be read.
    bytes: Option<Vec<u8>>,
}

impl Watched {
    /// An edit from now on will be noticed, so this comes before the file is first loaded.
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.into(), bytes: fs::read(path).ok() }
    }

    pub(super) async fn follow(mut self, config: HostConfig, gateway: Gateway) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let bytes = fs::read(&self.path).ok();
            if bytes == self.bytes {
                continue;
            }
            self.bytes = bytes;
            match config.reload().and_then(|edited| gateway.reconfigure(edited)) {
                Ok(changed) if changed.is_empty() => {}
                Ok(changed) => screen::note(format!("mcpctl: the edit has changed {changed:?}")),
                Err(error) => screen::note(format!("mcpctl: the edit is not applied: {error}")),
            }
        }
    }
}
