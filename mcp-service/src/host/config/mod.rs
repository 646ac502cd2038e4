//! The `mcpServers` file of desktop apps and editors.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use mcp_proto::CallError;

use self::{expand::expand, read::read};
use super::builder::{Endpoint, Source};

mod expand;
mod read;

/// The servers of a JSON file with `mcpServers` or `servers`. Needs the `config` feature.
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
/// Variables are expanded on connecting, so one that is not set fails only the server that uses it.
#[derive(Clone)]
#[must_use]
pub struct HostConfig {
    file: Option<PathBuf>,
    servers: Vec<(String, Entry)>,
    variables: HashMap<String, String>,
    headers: Vec<(String, String)>,
    #[cfg(feature = "http")]
    authorizer: Option<Arc<dyn crate::Authorizer>>,
}

#[derive(Clone)]
enum Entry {
    Child {
        command: String,
        args: Vec<String>,
        env: Pairs,
        cwd: Option<String>,
    },
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "connecting to it fails"))]
    Http {
        url: String,
        headers: Pairs,
    },
    Disabled,
}

/// `None` stands for null.
type Pairs = Vec<(String, Option<String>)>;

impl HostConfig {
    /// Reads a file, which may be UTF-8, or UTF-16 with a byte order mark.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let file = Some(path.as_ref().to_owned());
        let in_file = |error| ConfigError { file: file.clone(), ..error };
        let bytes = std::fs::read(&path).map_err(|error| in_file(ConfigError::new(error)))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed || text.contains('\0') {
            return Err(in_file(ConfigError::new("it is not UTF-8 text; save it as that")));
        }
        Ok(Self { file: file.clone(), ..text.parse().map_err(in_file)? })
    }

    /// The servers' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|(name, _)| name.as_str())
    }

    /// Leaves out every server but one.
    pub fn only(mut self, name: &str) -> Result<Self, ConfigError> {
        if !self.names().any(|known| known == name) {
            let names = self.names().collect::<Vec<_>>();
            let problem = format!("there is no server {name:?}; the servers are {names:?}");
            return Err(ConfigError { file: self.file.clone(), ..ConfigError::new(problem) });
        }
        self.servers.retain(|(known, _)| known == name);
        Ok(self)
    }

    /// Gives `${name}` a value, in place of any in the environment. An editor's `workspaceFolder`
    /// or `input:token` can be supplied this way.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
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

    /// How the server called `name` is reached, if it has a URL.
    #[cfg(feature = "http")]
    pub fn http_target(&self, name: &str) -> Result<Option<crate::HttpTarget>, ConfigError> {
        let found = self.servers.iter().find(|(known, _)| known == name);
        let Some((_, entry @ Entry::Http { .. })) = found else { return Ok(None) };
        Ok(match self.endpoint(name, entry)? {
            Endpoint::Http(target) => Some(*target),
            _ => None,
        })
    }

    pub(super) fn into_sources(self) -> impl Iterator<Item = (String, Source)> {
        let config = Arc::new(self);
        config.servers.clone().into_iter().map(move |(name, entry)| {
            let (config, server) = (config.clone(), name.clone());
            let source = match entry {
                Entry::Disabled => Source::Disabled,
                entry => Source::Configured(Arc::new(move || {
                    config
                        .endpoint(&server, &entry)
                        .map_err(|error| CallError::InvalidRequest(error.to_string()))
                })),
            };
            (name, source)
        })
    }

    fn endpoint(&self, server: &str, entry: &Entry) -> Result<Endpoint, ConfigError> {
        let mistake = |field: &str, problem: String| {
            let error = ConfigError::new(problem).in_field(field).in_server(server);
            ConfigError { file: self.file.clone(), ..error }
        };
        let value = |field: &str, text: &str| {
            expand(text, |name| self.look_up(name)).map_err(|problem| mistake(field, problem))
        };
        match entry {
            Entry::Child { command, args, env, cwd } => {
                let mut child = Command::new(value("command", command)?);
                for argument in args {
                    child.arg(value("args", argument)?);
                }
                for (name, text) in env {
                    match text {
                        Some(text) => child.env(name, value(&format!("env.{name}"), text)?),
                        None => child.env_remove(name),
                    };
                }
                if let Some(directory) = cwd {
                    child.current_dir(value("cwd", directory)?);
                }
                Ok(Endpoint::Child(Box::new(child)))
            }
            #[cfg(feature = "http")]
            Entry::Http { url, headers } => {
                let checked = |field: &str, target: crate::HttpTarget| match target.url() {
                    Ok(_) => Ok(target),
                    Err(error) => Err(mistake(field, format!("is not valid: {error}"))),
                };
                let mut target = checked("url", value("url", url)?.into())?;
                for (name, text) in headers {
                    let is_ours =
                        self.headers.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name));
                    if let Some(text) = text.as_ref().filter(|_| !is_ours) {
                        let field = format!("headers.{name}");
                        target = checked(&field, target.header(name, &value(&field, text)?))?;
                    }
                }
                let target =
                    self.headers.iter().fold(target, |t, (name, text)| t.header(name, text));
                let has_own = target.headers.contains_key(http::header::AUTHORIZATION);
                Ok(Endpoint::Http(Box::new(match self.authorizer.clone().filter(|_| !has_own) {
                    Some(authorizer) => target.authorizer(authorizer),
                    None => target,
                })))
            }
            _ => Err(mistake("url", "needs the feature `http-client`".into())),
        }
    }

    fn look_up(&self, name: &str) -> Option<String> {
        let name = name.strip_prefix("env:").unwrap_or(name);
        self.variables.get(name).cloned().or_else(|| match name {
            "userHome" => std::env::home_dir()?.into_os_string().into_string().ok(),
            _ => std::env::var(name).ok(),
        })
    }
}

impl std::str::FromStr for HostConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let servers = read(text.trim_start_matches('\u{feff}'))?;
        Ok(Self {
            file: None,
            servers,
            variables: HashMap::new(),
            headers: Vec::new(),
            #[cfg(feature = "http")]
            authorizer: None,
        })
    }
}

/// Values may be secrets, so only the names are shown.
impl fmt::Debug for HostConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

/// A mistake in a [`HostConfig`]. Its message names the file, the server and the field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    server: Option<String>,
    field: Option<String>,
    problem: String,
}

impl ConfigError {
    fn new(problem: impl ToString) -> Self {
        Self { file: None, server: None, field: None, problem: problem.to_string() }
    }

    fn in_server(self, server: &str) -> Self {
        Self { server: Some(server.into()), ..self }
    }

    fn in_field(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{}: ", file.display()))?;
        self.server.iter().try_for_each(|server| write!(f, "server {server:?}: "))?;
        self.field.iter().try_for_each(|field| write!(f, "`{}` ", field.escape_debug()))?;
        f.write_str(&self.problem)
    }
}

impl std::error::Error for ConfigError {}
