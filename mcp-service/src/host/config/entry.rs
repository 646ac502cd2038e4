//! One server's entry, in any app's shape.

use std::time::Duration;

use jsonc_parser::ast::Value;
use mcp_proto::Revision;

#[cfg(feature = "http")]
use super::web::Web;
use super::{
    child::Child,
    error::{ConfigError, Result, wrong},
    fields::{Fields, fold, scalar},
    filter::Filter,
    place::App,
};

pub(super) const NO_SANDBOX: &str =
    "asks for a sandbox, and there is none here; turn it off to run the server without one";

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub(super) transport: Transport,
    pub(super) filter: Filter,
    pub(super) timeout: Option<Duration>,
    pub(super) revision: Option<Revision>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Transport {
    Child(Child),
    #[cfg(feature = "http")]
    Http(Web),
}

impl Entry {
    /// `None` if it is disabled.
    pub(super) fn read(name: &str, value: &Value<'_>, app: Option<App>) -> Result<Option<Self>> {
        let fields = flatten(Fields::of(value).ok_or(ConfigError::new("it must be an object"))?);
        if fields.flag("disabled")? == Some(true) || fields.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        refuse_sandbox(&fields)?;
        Ok(Some(Self {
            transport: Transport::read(&fields)?,
            filter: Filter::read(name, &fields)?,
            timeout: timeout(name, &fields, app),
            revision: revision(&fields)?,
        }))
    }
}

impl Transport {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        let kind = fields.first_text(&["type", "transportType", "transport"])?;
        let is_child = match kind.as_deref().map(fold).as_deref() {
            None => None,
            Some("stdio" | "local") => Some(true),
            // The client finds out which of these a server really speaks.
            Some("http" | "sse" | "streamablehttp" | "remote") => Some(false),
            Some(other) => {
                let problem = format!("must be \"stdio\", \"http\" or \"sse\", not {other:?}");
                return Err(wrong("type", problem));
            }
        };
        let url = fields.first_text(&["httpUrl", "url", "serverUrl"])?;
        match (is_child, fields.text("command")?, url) {
            (Some(true), Some(program), _) | (None, Some(program), None) => {
                Child::read(program, fields).map(Self::Child)
            }
            #[cfg(feature = "http")]
            (Some(false), _, Some(url)) | (None, None, Some(url)) => {
                Web::read(url, fields).map(Self::Http)
            }
            #[cfg(not(feature = "http"))]
            (Some(false), _, Some(_)) | (None, None, Some(_)) => {
                Err(wrong("url", "needs the feature `http-client`"))
            }
            (Some(true), None, _) => Err(wrong("command", "is missing")),
            (Some(false), _, None) => Err(wrong("url", "is missing")),
            (None, None, None) => Err(wrong("command", "or `url` is missing")),
            (None, Some(_), Some(_)) => {
                Err(wrong("type", "must say whether `command` or `url` counts"))
            }
        }
    }
}

/// Cline's command line nests an entry's fields in `transport`, and older Zed in `command`.
fn flatten(fields: Fields<'_>) -> Fields<'_> {
    let mut members = Vec::new();
    for (key, value) in fields.members {
        match (key, Fields::of(value)) {
            ("transport", Some(inner)) => members.extend(inner.members),
            ("command", Some(inner)) => {
                let rename = |(key, value)| (if key == "path" { "command" } else { key }, value);
                members.extend(inner.members.into_iter().map(rename));
            }
            _ => members.push((key, value)),
        }
    }
    Fields { members }
}

/// Some apps name the transport in `protocol`, so only what looks like a date counts.
fn revision(fields: &Fields<'_>) -> Result<Option<Revision>> {
    let mut names = fields.all("protocol").into_iter().filter_map(scalar);
    let name = names.rfind(|name| name.starts_with("20") && name.contains('-'));
    let revision = name.map(|name| name.parse()).transpose();
    revision.map_err(|error| wrong("protocol", format!("is not valid: {error}")))
}

fn refuse_sandbox(fields: &Fields<'_>) -> Result<()> {
    match fields.flag("sandboxEnabled")? {
        Some(true) => Err(wrong("sandboxEnabled", NO_SANDBOX)),
        None if fields.all("sandbox").into_iter().any(asks_for_sandbox) => {
            Err(wrong("sandbox", NO_SANDBOX))
        }
        _ => Ok(()),
    }
}

/// A sandbox is set by a flag, a program's name or an object. What does not say no means yes.
pub(super) fn asks_for_sandbox(value: &Value<'_>) -> bool {
    match Fields::of(value) {
        Some(settings) => settings.flag("enabled") != Ok(Some(false)),
        None => !matches!(scalar(value).as_deref(), Some("false" | "")),
    }
}

/// Cline and Zed count seconds, and Gemini CLI and Claude Code milliseconds. Claude Code takes no
/// less than 1,000, and Cline no more than 3,600. So if the app is unknown, only between those is the
/// unit in doubt.
fn timeout(server: &str, fields: &Fields<'_>, app: Option<App>) -> Option<Duration> {
    let number =
        |value: &Value<'_>| scalar(value)?.trim().parse::<f64>().ok().filter(|n| n.is_finite());
    let number = fields.get("timeout", "a number", number).unwrap_or_else(|error| {
        tracing::warn!(target: "mcp::config", server, "{error}, and is ignored");
        None
    });
    let number = number.filter(|number| *number > 0.0)?;
    let seconds = match app {
        _ if number < 1000.0 => number,
        Some(App::Cline | App::Zed) => number,
        Some(App::Claude | App::Gemini) => number / 1000.0,
        None if number > 3600.0 => number / 1000.0,
        None => {
            // Too long a timeout only waits; too short a one would cancel work.
            let advice = format!("if it is milliseconds, write {}", number / 1000.0);
            tracing::warn!(target: "mcp::config", server, "`timeout` counts as seconds; {advice}");
            number
        }
    };
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
