//! Which servers to talk to.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use clap::Args;
use mcp_tokio::{HostBuilder, HostConfig, HttpTarget, http};
use url::Url;

use crate::{account::saved_tokens, exit::Failure};

#[derive(Args)]
pub(crate) struct Target {
    /// Connect over HTTP or HTTPS
    #[arg(long, global = true)]
    url: Option<String>,
    /// Use the servers in this JSON file of an editor or a desktop app
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use only this server of the file
    #[arg(long, global = true, value_name = "NAME")]
    server: Option<String>,
    /// Send this HTTP header. May be repeated
    #[arg(long = "header", short = 'H', global = true, value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// What follows `--`.
    #[arg(skip)]
    pub(crate) command: Vec<OsString>,
}

impl Target {
    /// Whether it is a whole file, which may hold any number of servers.
    pub(crate) fn is_several(&self) -> bool {
        self.config.is_some() && self.server.is_none()
    }

    /// The one HTTP server that it names.
    pub(crate) fn into_http(self) -> Result<HttpTarget, Failure> {
        let headers =
            self.headers.iter().map(|line| header(line)).collect::<Result<Vec<_>, _>>()?;
        let with_headers = |target: HttpTarget| {
            headers.iter().fold(target, |it, (name, value)| it.header(name, value))
        };
        match (self.url, self.config, self.server) {
            _ if !self.command.is_empty() => {}
            (Some(url), None, None) => return Ok(with_headers(web_url(&url)?.into())),
            (None, Some(path), Some(name)) => {
                let target = HostConfig::load(path)?.only(&name)?.http_target(&name);
                if let Some(target) = target? {
                    return Ok(with_headers(target));
                }
            }
            _ => {}
        }
        Err(Failure::usage("name one HTTP server: --url URL, or --config FILE --server NAME"))
    }

    pub(crate) fn add_to(self, host: HostBuilder) -> Result<HostBuilder, Failure> {
        let Self { url, config, server, headers, command } = self;
        let headers = headers.iter().map(|line| header(line)).collect::<Result<Vec<_>, _>>()?;
        let mistake = match (url, config, command.split_first()) {
            (_, None, _) if server.is_some() => "--server needs --config",
            (Some(url), None, None) => return web(host, &url, &headers),
            (None, Some(_), None) if server.is_none() && !headers.is_empty() => {
                "--header with --config needs --server, or every server would get it"
            }
            (None, Some(path), None) => return file(host, &path, server.as_deref(), &headers),
            (None, None, Some(_)) if !headers.is_empty() => "--header needs an HTTP server",
            (None, None, Some((program, args))) => return Ok(child(host, program, args)),
            (None, None, None) => "name a server: --url URL, --config FILE, or -- COMMAND ARGS...",
            _ => "give only one of --url, --config and -- COMMAND",
        };
        Err(Failure::usage(mistake))
    }
}

type Header<'a> = (&'a str, &'a str);

fn web(host: HostBuilder, url: &str, headers: &[Header<'_>]) -> Result<HostBuilder, Failure> {
    let url = web_url(url)?;
    let mut target = HttpTarget::new(&url);
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
        target = target.authorizer(saved_tokens());
    }
    let target = headers.iter().fold(target, |target, (name, value)| target.header(name, value));
    // The rest of a URL may hold a key.
    let name = &url[url::Position::BeforeHost..url::Position::AfterPort];
    Ok(host.server(name, move |client| mcp_tokio::connect_http(client, target.clone())))
}

fn web_url(url: &str) -> Result<Url, Failure> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(Failure::usage("--url must look like https://example.com/mcp"))
}

fn file(
    host: HostBuilder,
    path: &Path,
    server: Option<&str>,
    headers: &[Header<'_>],
) -> Result<HostBuilder, Failure> {
    let mut config = HostConfig::load(path)?.authorizer(saved_tokens());
    if let Some(name) = server {
        config = config.only(name)?;
    }
    Ok(host
        .config(headers.iter().fold(config, |config, &(name, value)| config.header(name, value))))
}

fn child(host: HostBuilder, program: &OsString, args: &[OsString]) -> HostBuilder {
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
    let (program, args) = (program.clone(), args.to_vec());
    host.server(&name, move |client| {
        let mut command = Command::new(&program);
        command.args(&args);
        mcp_tokio::connect_child(client, command)
    })
}

/// Not a clap parser, whose error would repeat a secret.
fn header(line: &str) -> Result<Header<'_>, Failure> {
    let header = line.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
    let is_valid = |&(name, value): &Header<'_>| {
        http::HeaderName::try_from(name).is_ok() && http::HeaderValue::try_from(value).is_ok()
    };
    header.filter(is_valid).ok_or(Failure::usage("--header must look like 'Name: value'"))
}
