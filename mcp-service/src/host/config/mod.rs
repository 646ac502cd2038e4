//! The `mcpServers` file of desktop apps and editors.

use std::{fmt, path::Path, sync::Arc};

use mcp_proto::CallError;

pub use self::error::ConfigError;
use self::{
    entry::{Entry, Transport},
    error::Result,
    place::Place,
    read::{Server, read},
    text::read_text,
    variables::Variables,
};
use super::source::{Configured, Endpoint, Source};

mod child;
mod compare;
mod entry;
mod error;
mod fields;
mod filter;
mod place;
mod policy;
mod read;
mod text;
mod variables;
#[cfg(feature = "http")]
mod web;

/// The servers of a JSON file as desktop apps and editors write it. Needs the `config` feature.
///
/// ```
/// let config: mcp_service::HostConfig = r#"{
///     "mcpServers": {
///         // Comments and trailing commas are fine.
///         "files": { "command": "npx", "args": ["-y", "file-server", "${HOME}"] },
///         "wiki": { "url": "https://wiki.example/mcp", "headers": { "X-Key": "${WIKI_KEY}" } },
///     },
/// }"#.parse()?;
/// assert_eq!(config.names().collect::<Vec<_>>(), ["files", "wiki"]);
/// # Ok::<(), mcp_service::ConfigError>(())
/// ```
///
/// An entry that cannot be used fails only its own server, when the host connects to it. What the
/// file forbids can be neither listed nor called, and a child gets few of this process's variables.
#[derive(Clone)]
#[must_use]
pub struct HostConfig {
    place: Place,
    servers: Vec<Server>,
    only: Option<String>,
    variables: Variables,
    headers: Vec<(String, String)>,
    #[cfg(feature = "http")]
    authorizer: Option<Arc<dyn crate::Authorizer>>,
    #[cfg(feature = "http")]
    roots: Vec<Vec<u8>>,
}

impl HostConfig {
    /// Reads a file, which may be UTF-8, or UTF-16 with a byte order mark.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = read_text(path).map_err(ConfigError::new);
        let config = text.and_then(|text| Self::new(&text, Place::of(path)));
        config.map_err(|error| error.in_file(Some(path)))
    }

    /// Reads its file again, and keeps all that has been set since it was loaded.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        let path = self.place.file.as_ref().ok_or(ConfigError::new("it is not from a file"))?;
        let Self { servers, mut variables, .. } = Self::load(path)?;
        variables.given.clone_from(&self.variables.given);
        let config = Self { servers, variables, ..self.clone() };
        self.only.iter().try_fold(config, |config, name| config.only(name))
    }

    /// The servers' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|server| server.name.as_str())
    }

    /// Leaves out every server but one.
    pub fn only(mut self, name: &str) -> Result<Self, ConfigError> {
        if !self.names().any(|known| known == name) {
            let names = self.names().collect::<Vec<_>>();
            let problem = format!("there is no server {name:?}; the servers are {names:?}");
            return Err(ConfigError::new(problem).in_file(self.place.file.as_deref()));
        }
        self.servers.retain(|server| server.name == name);
        Ok(Self { only: Some(name.into()), ..self })
    }

    /// Gives `${name}` a value, in place of any other. An editor's `input:token`, or a different
    /// `workspaceFolder`, can be supplied this way.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.given.insert(name.into(), value.into());
        self
    }

    /// Sends a header to every server that has a URL, in place of any of that name in the file.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Gets tokens from `authorizer` for every server that has a URL and no `Authorization` header.
    #[cfg(feature = "http")]
    pub fn authorizer(self, authorizer: impl crate::Authorizer) -> Self {
        Self { authorizer: Some(Arc::new(authorizer)), ..self }
    }

    /// Trusts the certificates in `pem` beside the system's, for every server that has a URL.
    #[cfg(feature = "http")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.roots.push(pem.into());
        self
    }

    /// How the server called `name` is reached, if it has a URL.
    #[cfg(feature = "http")]
    pub fn http_target(&self, name: &str) -> Result<Option<crate::HttpTarget>, ConfigError> {
        let target = match self.entry(name) {
            Some(Ok(Some(Entry { transport: Transport::Http(web), .. }))) => {
                web.target(self).map(Some)
            }
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(None),
        };
        target.map_err(|error| self.locate(error, name))
    }

    pub(crate) fn into_sources(self) -> impl Iterator<Item = (String, Source)> {
        let config = Arc::new(self);
        config.servers.clone().into_iter().map(move |Server { name, entry }| {
            let Some(entry) = entry.transpose() else { return (name, Source::Disabled) };
            let (config, server) = (config.clone(), name.clone());
            let configure = move || {
                let configured = entry.clone().and_then(|entry| config.configure(entry));
                configured.map_err(|error| {
                    CallError::InvalidRequest(config.locate(error, &server).to_string())
                })
            };
            (name, Source::Configured(Arc::new(configure)))
        })
    }

    /// Fails if the entry of the server `name` has a mistake, or names a program that is not there.
    pub(crate) fn check(&self, name: &str) -> Result<()> {
        let Some(entry) = self.entry(name).cloned().and_then(Result::transpose) else {
            return Ok(());
        };
        let configured = entry.and_then(|entry| self.configure(entry));
        let checked = configured.and_then(|configured| match &configured.endpoint {
            Endpoint::Child(command) => child::check_program(command),
            #[cfg(feature = "http")]
            Endpoint::Http(_) => Ok(()),
        });
        checked.map_err(|error| self.locate(error, name))
    }

    fn entry(&self, name: &str) -> Option<&Result<Option<Entry>>> {
        Some(&self.servers.iter().find(|server| server.name == name)?.entry)
    }

    fn new(text: &str, place: Place) -> Result<Self> {
        let (servers, variables) = read(text, &place)?;
        Ok(Self {
            place,
            servers,
            only: None,
            variables,
            headers: Vec::new(),
            #[cfg(feature = "http")]
            authorizer: None,
            #[cfg(feature = "http")]
            roots: Vec::new(),
        })
    }

    fn configure(&self, entry: Entry) -> Result<Configured> {
        let Entry { transport, filter, timeout, revision } = entry;
        let endpoint = match transport {
            Transport::Child(child) => {
                Endpoint::Child(Box::new(child.command(&self.variables, &self.place)?))
            }
            #[cfg(feature = "http")]
            Transport::Http(web) => Endpoint::Http(Box::new(web.target(self)?)),
        };
        let filter = (!filter.allows_all()).then(|| Box::new(filter) as _);
        Ok(Configured { endpoint, filter, timeout, revision })
    }

    fn locate(&self, error: ConfigError, server: &str) -> ConfigError {
        error.in_server(server).in_file(self.place.file.as_deref())
    }
}

impl std::str::FromStr for HostConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::new(text.trim_start_matches('\u{feff}'), Place::nowhere())
    }
}

/// Values may be secrets, so only the names are shown.
impl fmt::Debug for HostConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
