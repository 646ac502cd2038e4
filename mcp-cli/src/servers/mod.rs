//! Which servers to talk to.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use mcp_tokio::{HostBuilder, HttpTarget};
use url::{Position, Url};

use self::{child::Child, http::Http};
pub(crate) use self::{child::GATEWAY_TOKEN, endpoint::Endpoint, file::ConfigFile};
use crate::exit::Failure;

mod child;
mod endpoint;
mod file;
mod http;

#[derive(Args)]
pub(crate) struct Target {
    /// Connect over HTTP or HTTPS
    #[arg(long, global = true)]
    url: Option<String>,
    /// Use the servers in this JSON file [default: $MCPCTL_CONFIG, or your own mcpctl/mcp.json]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use only this server of the file
    #[arg(long, global = true, value_name = "NAME")]
    server: Option<String>,
    /// Send this HTTP header. May be repeated
    #[arg(long = "header", short = 'H', global = true, value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Trust the certificates in this PEM file beside the system's. May be repeated
    #[arg(long = "root-certificate", global = true, value_name = "FILE")]
    roots: Vec<PathBuf>,
    /// Set this environment variable for COMMAND. May be repeated
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Start COMMAND in this folder
    #[arg(long, global = true, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// What follows `--`.
    #[arg(skip)]
    pub(crate) command: Option<Vec<OsString>>,
}

impl Target {
    /// Checks the options against each other. It starts nothing, and reads no config file.
    pub(crate) fn resolve(self) -> Result<Servers, Failure> {
        let Self { url, config, server, headers, roots, env, cwd, command } = self;
        let http = Http::new(&headers, &roots)?;
        let command = command.as_deref().map(<[_]>::split_first);
        let mistake = match (url, config, command.flatten()) {
            // As with `-- $UNSET`, which must not act on the default file's servers.
            (None, None, None) if command.is_some() => {
                "name a server: there is no command after --"
            }
            (Some(_), Some(_), _) | (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
                "give only one of --url, --config and -- COMMAND"
            }
            (Some(_), ..) | (.., Some(_)) if server.is_some() => {
                "--server needs --config or the default config file, not --url or -- COMMAND"
            }

            (.., Some(_)) if !headers.is_empty() => "--header needs an HTTP server",
            (.., Some(_)) if !roots.is_empty() => "--root-certificate needs an HTTP server",
            (.., Some((program, args))) => {
                let child = Child::new(program, args, &env, cwd)?;
                return Ok(Servers::One { name: child.name(), endpoint: Endpoint::Child(child) });
            }
            _ if !env.is_empty() || cwd.is_some() => {
                "--env and --cwd need -- COMMAND; in a config file, set `env` and `cwd`"
            }

            (Some(url), ..) => return web(&url, &http),
            (None, path, None) => {
                let path = path.map_or_else(file::default_path, Ok)?;
                if server.is_some() || headers.is_empty() {
                    return Ok(Servers::File(ConfigFile::new(path, server, http)));
                }
                "--header with a config file needs --server, or every server would get it"
            }
        };
        Err(Failure::usage(mistake))
    }

    /// The one HTTP server that it names, without the saved tokens.
    pub(crate) fn into_http(self) -> Result<HttpTarget, Failure> {
        let target = match self.resolve()? {
            Servers::One { endpoint: Endpoint::Http { target, .. }, .. } => Some(*target),
            Servers::One { .. } => None,
            Servers::File(file) => file.http_target()?,
        };
        target.ok_or(Failure::usage("name one HTTP server, with --url URL or --server NAME"))
    }
}

pub(crate) enum Servers {
    One { name: String, endpoint: Endpoint },
    File(ConfigFile),
}

impl Servers {
    /// Whether it is a whole file, which may hold any number of servers.
    pub(crate) fn is_several(&self) -> bool {
        matches!(self, Self::File(file) if file.is_whole())
    }

    /// A name that no other server has, if the user has given it none in a file.
    pub(crate) fn unique_name(&self) -> Option<String> {
        let Self::One { name, endpoint } = self else { return None };
        Some(format!("{name}-{}", endpoint.digest()))
    }

    pub(crate) fn add_to(self, host: HostBuilder) -> Result<HostBuilder, Failure> {
        Ok(match self {
            Self::One { name, endpoint } => {
                host.server(&name, move |client| endpoint.clone().connect(client))
            }
            Self::File(file) => host.config(file.load()?),
        })
    }
}

fn web(url: &str, http: &Http) -> Result<Servers, Failure> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(Failure::usage("--url must look like https://example.com/mcp"))?;
    // The rest of a URL may hold a key.
    let name = url[Position::BeforeHost..Position::AfterPort].to_owned();
    Ok(Servers::One { name, endpoint: Endpoint::http(http.add_to(url.into())) })
}
