//! From the file's text to its servers.

use std::collections::HashSet;

use jsonc_parser::{
    ParseOptions,
    ast::{Object, Value},
    parse_to_ast,
};

use super::{ConfigError, Entry, Pairs};

/// What apps call the field for a URL.
const URL_FIELDS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
/// The client finds out which of these a server really speaks.
const HTTP_TYPES: [&str; 5] =
    ["http", "sse", "streamable-http", "streamable_http", "streamableHttp"];

type Read<T> = Result<T, ConfigError>;

pub(super) fn read(text: &str) -> Read<Vec<(String, Entry)>> {
    // Those would make `"a""b"` two arguments, and drop the backslashes of a Windows path.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &Default::default(), &options).map_err(ConfigError::new)?;
    let root = parsed.value.as_ref().and_then(Value::as_object);
    let sections = root.into_iter().flat_map(|root| &root.properties);
    let mut sections = sections
        .filter(|section| matches!(section.name.as_str(), "mcpServers" | "servers"))
        .peekable();
    if sections.peek().is_none() {
        return Err(ConfigError::new("it must be an object with `mcpServers` or `servers`"));
    }

    let (mut servers, mut names) = (Vec::new(), HashSet::new());
    for section in sections {
        let must_be = "must be an object with a member for each server";
        let not_object = || ConfigError::new(must_be).in_field(section.name.as_str());
        for server in &section.value.as_object().ok_or_else(not_object)?.properties {
            let name = server.name.as_str();
            let entry = match (names.insert(name), server.value.as_object()) {
                (true, Some(fields)) => Fields(fields).entry(),
                (true, None) => Err(ConfigError::new("it must be an object")),
                (false, _) => Err(ConfigError::new("it is there twice; rename or remove one")),
            };
            servers.push((name.to_owned(), entry.map_err(|error| error.in_server(name))?));
        }
    }
    Ok(servers)
}

struct Fields<'a>(&'a Object<'a>);

impl Fields<'_> {
    fn entry(&self) -> Read<Entry> {
        let flag = |value: &Value<'_>| Some(value.as_boolean_lit()?.value);
        if self.get("disabled", "true or false", flag)? == Some(true) {
            return Ok(Entry::Disabled);
        }

        let command = self.text("command")?;
        let url = URL_FIELDS.iter().find_map(|field| self.text(field).transpose()).transpose()?;
        let problem = |field, problem: &str| Err(ConfigError::new(problem).in_field(field));
        match (self.text("type")?.as_deref(), command, url) {
            (Some("stdio"), Some(command), _) | (None, Some(command), None) => Ok(Entry::Child {
                command,
                args: self.get("args", "a list of strings", list)?.unwrap_or_default(),
                env: self.pairs("env")?,
                cwd: self.text("cwd")?,
            }),
            (Some("stdio"), None, _) => problem("command", "is missing"),
            (Some(other), ..) if !HTTP_TYPES.contains(&other) => {
                problem("type", &format!("must be \"stdio\", \"http\" or \"sse\", not {other:?}"))
            }
            (Some(_), _, Some(url)) | (None, None, Some(url)) => {
                Ok(Entry::Http { url, headers: self.pairs("headers")? })
            }
            (Some(_), _, None) => problem("url", "is missing"),
            (None, None, None) => problem("command", "or `url` is missing"),
            (None, Some(_), Some(_)) => {
                problem("type", "must say whether `command` or `url` counts")
            }
        }
    }

    /// An empty string counts as left out, as in a template that has not been filled in.
    fn text(&self, field: &str) -> Read<Option<String>> {
        let text =
            self.get(field, "a string", |value| Some(value.as_string_lit()?.value.to_string()));
        Ok(text?.filter(|text| !text.is_empty()))
    }

    fn pairs(&self, field: &str) -> Read<Pairs> {
        let members = self.get(field, "an object", |value| value.as_object().cloned())?;
        let members = members.iter().flat_map(|object| &object.properties);
        let pair = |name: &str, value: &Value<'_>| {
            let not_text =
                || ConfigError::new("must be a string").in_field(&format!("{field}.{name}"));
            let text =
                value.as_null_keyword().is_none().then(|| scalar(value).ok_or_else(not_text));
            Ok((name.to_owned(), text.transpose()?))
        };
        members.map(|member| pair(member.name.as_str(), &member.value)).collect()
    }

    fn get<'s, T>(
        &'s self,
        field: &str,
        expected: &str,
        read: impl Fn(&'s Value<'s>) -> Option<T>,
    ) -> Read<Option<T>> {
        let mut found = self.0.properties.iter().filter(|member| member.name.as_str() == field);
        let problem = match (found.next().map(|member| &member.value), found.next()) {
            (_, Some(_)) => "is there twice".into(),
            (None | Some(Value::NullKeyword(_)), _) => return Ok(None),
            (Some(value), _) => match read(value) {
                Some(value) => return Ok(Some(value)),
                None => format!("must be {expected}"),
            },
        };
        Err(ConfigError::new(problem).in_field(field))
    }
}

fn list(value: &Value<'_>) -> Option<Vec<String>> {
    value.as_array()?.elements.iter().map(scalar).collect()
}

/// People write `8080` and `true` without quotes. A number is kept as it was written.
fn scalar(value: &Value<'_>) -> Option<String> {
    match value {
        Value::StringLit(text) => Some(text.value.to_string()),
        Value::NumberLit(number) => Some(number.value.into()),
        Value::BooleanLit(flag) => Some(flag.value.to_string()),
        _ => None,
    }
}
