//! `tools`, `resources`, `prompts` and `task list`.

use std::collections::BTreeMap;

use console::Term;
use mcp_tokio::{Capability, HostedServer, Json, Method, types::*};
use serde::de::DeserializeOwned;

use crate::{
    exit::Failure,
    output::{Report, screen, table::table},
    session::Session,
};

pub(super) async fn list<T: Listed>(session: &Session) -> Result<Report, Failure> {
    let (lists, status) = session.on_each(async |server| items::<T>(session, server).await).await?;
    let all = lists.iter().flat_map(|(server, items)| items.iter().map(move |i| (server, i)));
    if session.options.json {
        let all = all.map(|(server, item)| attributed(session, server, item)).collect::<Vec<_>>();
        return Ok(Report::json(Json::new(&all)?).status(status));
    }

    let row = |server: &str, cells: Vec<String>| match session.is_several {
        true => [vec![server.into()], cells].concat(),
        false => cells,
    };
    let mut rows = vec![row("SERVER", T::header())];
    for (server, item) in all {
        rows.push(row(server.name(), item.parse::<T>()?.row()));
    }
    let width = Term::stdout().size_checked().map(|(_, columns)| columns.into());
    Ok(Report::text(&table(&rows, width)).status(status))
}

/// Among several servers, the item with its server's name, in place of any that it claims.
pub(super) fn attributed(session: &Session, server: &HostedServer, item: &Json) -> Json {
    if !session.is_several {
        return item.clone();
    }
    let attributed = item.parse().and_then(|mut members: BTreeMap<String, Json>| {
        members.insert("server".into(), Json::new(server.name())?);
        Json::new(&members)
    });
    attributed.unwrap_or_else(|_| item.clone())
}

pub(super) async fn items<T: Listed>(
    session: &Session,
    server: &HostedServer,
) -> Result<Vec<Json>, Failure> {
    let client = server.client().await?;
    if let Some(needed) = T::CAPABILITY.filter(|it| !client.server().capabilities.has(*it)) {
        let name = server.name();
        screen::note(format!(
            "{name}: not asked, since it does not declare the capability `{needed}`"
        ));
        return Ok(Vec::new());
    }
    let list = session.request_raw(server, T::METHOD, Json::default()).all_pages().await?;
    Ok(list.json().get(T::KEY).unwrap_or_default().parse()?)
}

pub(super) trait Listed: DeserializeOwned {
    const METHOD: &str;
    /// The result's member that holds the items.
    const KEY: &str;
    /// A server that lacks this has no items.
    const CAPABILITY: Option<Capability>;
    const COLUMNS: &[&str];

    fn row(self) -> Vec<String>;

    fn header() -> Vec<String> {
        Self::COLUMNS.iter().map(ToString::to_string).collect()
    }
}

impl Listed for Tool {
    const METHOD: &str = ListTools::NAME;
    const KEY: &str = "tools";
    const CAPABILITY: Option<Capability> = Some(Capability::Tools);
    const COLUMNS: &[&str] = &["NAME", "ARGUMENTS", "DESCRIPTION"];

    fn row(self) -> Vec<String> {
        let schema = serde_json::Value::from(self.input_schema);
        let is_required = |name| schema["required"].as_array().is_some_and(|r| r.contains(&name));
        let names = schema["properties"].as_object().into_iter().flatten();
        let arguments = names.map(|(name, _)| (name.clone(), is_required(name.clone().into())));
        vec![self.name, signature(arguments), self.description.or(self.title).unwrap_or_default()]
    }
}

impl Listed for Prompt {
    const METHOD: &str = ListPrompts::NAME;
    const KEY: &str = "prompts";
    const CAPABILITY: Option<Capability> = Some(Capability::Prompts);
    const COLUMNS: &[&str] = Tool::COLUMNS;

    fn row(self) -> Vec<String> {
        let arguments = self.arguments.into_iter().flatten();
        let arguments = arguments.map(|argument| (argument.name, argument.required == Some(true)));
        vec![self.name, signature(arguments), self.description.or(self.title).unwrap_or_default()]
    }
}

impl Listed for Resource {
    const METHOD: &str = ListResources::NAME;
    const KEY: &str = "resources";
    const CAPABILITY: Option<Capability> = Some(Capability::Resources);
    const COLUMNS: &[&str] = &["URI", "TYPE", "DESCRIPTION"];

    fn row(self) -> Vec<String> {
        vec![self.uri, self.mime_type.unwrap_or_default(), self.description.unwrap_or(self.name)]
    }
}

impl Listed for ResourceTemplate {
    const METHOD: &str = ListResourceTemplates::NAME;
    const KEY: &str = "resourceTemplates";
    const CAPABILITY: Option<Capability> = Some(Capability::Resources);
    const COLUMNS: &[&str] = Resource::COLUMNS;

    fn row(self) -> Vec<String> {
        let description = self.description.unwrap_or(self.name);
        vec![self.uri_template, self.mime_type.unwrap_or_default(), description]
    }
}

impl Listed for Task {
    const METHOD: &str = ListTasks::NAME;
    const KEY: &str = "tasks";
    /// A server that cannot list its tasks may still have some.
    const CAPABILITY: Option<Capability> = None;
    const COLUMNS: &[&str] = &["ID", "STATUS", "CREATED", "MESSAGE"];

    fn row(self) -> Vec<String> {
        let message = self.status_message.or(self.error.map(|error| error.message));
        vec![self.task_id, self.status.to_string(), self.created_at, message.unwrap_or_default()]
    }
}

/// Names, with the optional ones in brackets.
fn signature(arguments: impl Iterator<Item = (String, bool)>) -> String {
    let each = arguments.map(|(name, required)| if required { name } else { format!("[{name}]") });
    each.collect::<Vec<_>>().join(" ")
}
