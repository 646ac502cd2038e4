//! Follows the edits of a config file.

use std::{fs, time::Duration};

use mcp_tokio::{Gateway, HostConfig};

use crate::{exit::Failure, output::screen, servers::ConfigFile};

/// Reading the file works however an editor or a deployment replaces it.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Watched {
    file: ConfigFile,
    /// `None` if it could not be read.
    bytes: Option<Vec<u8>>,
}

impl Watched {
    /// An edit from now on will be noticed, so this comes before the first [load](Self::load).
    pub(super) fn new(file: ConfigFile) -> Self {
        Self { bytes: fs::read(file.path()).ok(), file }
    }

    pub(super) fn load(&self) -> Result<HostConfig, Failure> {
        self.file.load()
    }

    pub(super) async fn follow(mut self, gateway: Gateway) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let bytes = fs::read(self.file.path()).ok();
            if bytes == self.bytes {
                continue;
            }
            self.bytes = bytes;
            match self.load().and_then(|config| Ok(gateway.reconfigure(config)?)) {
                Ok(changed) if changed.is_empty() => {}
                Ok(changed) => screen::note(format!("mcpctl: the edit has changed {changed:?}")),
                Err(failure) => _ = failure.line("the servers stay as they were").report(false),
            }
        }
    }
}
