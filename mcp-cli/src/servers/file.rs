//! A config file, and where the default one is.

use std::{
    env,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use mcp_tokio::{HostConfig, HttpTarget};

use super::http::Http;
use crate::{account::saved_tokens, exit::Failure};

const VARIABLE: &str = "MCPCTL_CONFIG";

/// A file of servers, with what the command line says about them.
#[derive(Clone)]
pub(crate) struct ConfigFile {
    path: PathBuf,
    server: Option<String>,
    http: Http,
}

impl ConfigFile {
    pub(super) fn new(path: PathBuf, server: Option<String>, http: Http) -> Self {
        Self { path, server, http }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the file as it is now.
    pub(crate) fn load(&self) -> Result<HostConfig, Failure> {
        let mut config = HostConfig::load(self.path())?.authorizer(saved_tokens());
        if let Some(name) = &self.server {
            config = config.only(name)?;
        }
        Ok(self.http.add_to_all(config))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.server.is_none()
    }

    /// The server that `--server` names, if it has a URL.
    pub(super) fn http_target(&self) -> Result<Option<HttpTarget>, Failure> {
        let Some(name) = &self.server else { return Ok(None) };
        let target = HostConfig::load(self.path())?.only(name)?.http_target(name)?;
        Ok(target.map(|target| self.http.add_to(target)))
    }
}

/// The user's own file. It runs commands, so the current folder must have no say in which it is.
pub(super) fn default_path() -> Result<PathBuf, Failure> {
    if let Some(path) = env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        if Path::new(&path).is_relative() {
            return Err(Failure::usage(format!("{VARIABLE} must be an absolute path")));
        }
        return Ok(path.into());
    }

    let missing = "name a server: --url URL, --config FILE, or -- COMMAND ARGS...";
    let folders = etcetera::choose_base_strategy().ok();
    let path = folders.map(|folders| folders.config_dir().join("mcpctl").join("mcp.json"));
    match path.filter(|path| path.is_absolute()) {
        Some(path) if path.exists() => Ok(path),
        Some(path) => Err(Failure::usage(format!(
            "{missing}\n  or list your servers in {}, which does not exist",
            path.display()
        ))),
        None => Err(Failure::usage(missing)),
    }
}
