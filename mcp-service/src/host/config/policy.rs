//! The restrictions that stand outside the entries.

use std::path::Path;

use super::{
    entry::{Entry, NO_SANDBOX, Transport, asks_for_sandbox},
    error::{ConfigError, Result, wrong},
    fields::Fields,
    filter::Filter,
};

/// Each turns all servers off when it has this value.
const SWITCHES: [(&str, bool); 3] =
    [("admin.mcp.enabled", false), ("chat.mcp.enabled", false), ("disable_ai", true)];
const ALLOWED_SERVERS: [&str; 2] = ["mcp.allowed", "allowMCPServers"];
const EXCLUDED_SERVERS: [&str; 3] = ["mcp.excluded", "excludeMCPServers", "disabledMcpServers"];

/// What any number of settings say together: whatever one forbids is forbidden.
#[derive(Default)]
pub(super) struct Policy {
    /// Whether the servers are those of a project's `.mcp.json`.
    is_for_mcp_json: bool,
    /// A server must be in each of these lists.
    allowed: Vec<Vec<String>>,
    excluded: Vec<String>,
    denied_tools: Vec<String>,
    /// Each is a list of servers and their tools, outside which no tool is allowed.
    only_tools: Vec<Vec<(String, String)>>,
    excluded_tools: Vec<(String, String)>,
    /// Why every child, or every server on HTTP, must fail: a restriction that we cannot honour.
    fails_children: Option<ConfigError>,
    fails_http: Option<ConfigError>,
}

impl Policy {
    pub(super) fn new(is_for_mcp_json: bool) -> Self {
        Self { is_for_mcp_json, ..Self::default() }
    }

    pub(super) fn add(&mut self, settings: &Fields<'_>, file: Option<&Path>) -> Result<()> {
        for (field, off) in SWITCHES {
            if settings.flag(field)? == Some(off) {
                self.allowed.push(Vec::new());
            }
        }
        for field in ALLOWED_SERVERS {
            self.allowed.extend(settings.names(field)?);
        }
        for field in EXCLUDED_SERVERS {
            self.excluded.extend(settings.names(field)?.into_iter().flatten());
        }
        self.add_vs_code(settings)?;
        self.add_gemini(settings)?;
        self.add_claude(settings)?;
        self.add_zed_permissions(settings)?;
        self.add_zed_profile(settings)?;
        for failure in [&mut self.fails_children, &mut self.fails_http] {
            *failure = failure.take().map(|error| error.in_file(file));
        }
        Ok(())
    }

    /// Gemini CLI's file of `{ "name": { "enabled": false } }`.
    pub(super) fn add_enablement(&mut self, servers: &Fields<'_>) -> Result<()> {
        for (name, state) in &servers.members {
            let state = Fields::of(state).ok_or_else(|| wrong(name, "must be an object"))?;
            if state.flag("enabled")? == Some(false) {
                self.excluded.push((*name).into());
            }
        }
        Ok(())
    }

    pub(super) fn allows(&self, server: &str) -> bool {
        let is_in = |names: &Vec<String>| names.iter().any(|name| is_same(name, server));
        self.allowed.iter().all(is_in) && !is_in(&self.excluded)
    }

    pub(super) fn restrict(&self, server: &str, mut entry: Entry) -> Result<Entry> {
        let is_child = matches!(entry.transport, Transport::Child(_));
        if let Some(error) = if is_child { &self.fails_children } else { &self.fails_http } {
            return Err(error.clone());
        }
        self.restrict_tools(server, &mut entry.filter);
        Ok(entry)
    }

    fn restrict_tools(&self, server: &str, filter: &mut Filter) {
        let own = |tools: &[(String, String)]| {
            let own = tools.iter().filter(|(owner, _)| is_same(owner, server));
            own.map(|(_, tool)| tool.clone()).collect::<Vec<_>>()
        };
        self.only_tools.iter().for_each(|tools| filter.include_only(&own(tools)));
        own(&self.excluded_tools).iter().for_each(|tool| filter.exclude(tool));
        self.denied_tools.iter().for_each(|pattern| filter.deny(pattern));
    }

    fn add_vs_code(&mut self, settings: &Fields<'_>) -> Result<()> {
        const FIELD: &str = "chat.mcp.access";
        match settings.text(FIELD)?.as_deref() {
            None | Some("all") => {}
            Some("none") => self.allowed.push(Vec::new()),
            Some(_) => return Err(wrong(FIELD, "can be honoured only as \"all\" or \"none\"")),
        }
        Ok(())
    }

    fn add_gemini(&mut self, settings: &Fields<'_>) -> Result<()> {
        for field in ["tools.exclude", "excludeTools"] {
            self.denied_tools.extend(settings.names(field)?.into_iter().flatten());
        }
        // `sandbox` is Gemini CLI's older name. As an object it is another app's, and not about servers.
        let older = settings.all("sandbox").into_iter().filter(|value| value.as_object().is_none());
        for (field, values) in
            [("tools.sandbox", settings.all("tools.sandbox")), ("sandbox", older.collect())]
        {
            if values.into_iter().any(asks_for_sandbox) {
                self.fails_children = Some(wrong(field, NO_SANDBOX));
            }
        }
        Ok(())
    }

    fn add_claude(&mut self, settings: &Fields<'_>) -> Result<()> {
        // This list is only for `.mcp.json`: another file may have a server of the same name.
        if self.is_for_mcp_json {
            self.excluded.extend(settings.names("disabledMcpjsonServers")?.into_iter().flatten());
        }
        // Other rules are for Claude Code's built-in tools, and must not hide a server's of that name.
        let rules = settings.names("permissions.deny")?.into_iter().flatten();
        self.denied_tools
            .extend(rules.filter(|rule| rule.starts_with("mcp") || rule.starts_with('*')));

        let unchecked = |field, key| {
            Some(wrong(field, format!("has a `{key}`, which cannot be checked; use `serverName`")))
        };
        let field = "deniedMcpServers";
        for item in settings.objects(field)?.into_iter().flatten() {
            match claude_server(field, &item)? {
                Selector::Name(name) => self.excluded.push(name),
                Selector::Command => self.fails_children = unchecked(field, "serverCommand"),
                Selector::Url => self.fails_http = unchecked(field, "serverUrl"),
            }
        }
        let field = "allowedMcpServers";
        let Some(items) = settings.objects(field)? else { return Ok(()) };
        let mut names = Vec::new();
        for item in items {
            let Selector::Name(name) = claude_server(field, &item)? else {
                self.fails_children = unchecked(field, "serverCommand` or `serverUrl");
                self.fails_http = self.fails_children.clone();
                return Ok(());
            };
            names.push(name);
        }
        self.allowed.push(names);
        Ok(())
    }

    fn add_zed_permissions(&mut self, settings: &Fields<'_>) -> Result<()> {
        let mut permitted = Vec::new();
        for (key, rules) in settings.object("agent.tool_permissions.tools")?.members {
            let Some((server, tool)) = key.strip_prefix("mcp:").and_then(|it| it.split_once(':'))
            else {
                continue;
            };
            let rules = Fields::of(rules).ok_or_else(|| wrong(key, "must be an object"))?;
            // Arguments are not looked at, so a pattern that denies some calls denies all.
            let denies_some = rules.objects("always_deny")?.is_some_and(|it| !it.is_empty());
            match zed_denies(&rules, "default")? {
                Some(false) if !denies_some => permitted.push((server.into(), tool.into())),
                None if !denies_some => {}
                _ => self.excluded_tools.push((server.into(), tool.into())),
            }
        }
        if zed_denies(settings, "agent.tool_permissions.default")? == Some(true) {
            self.only_tools.push(permitted);
        }
        Ok(())
    }

    fn add_zed_profile(&mut self, settings: &Fields<'_>) -> Result<()> {
        let name = settings.text("agent.default_profile")?.unwrap_or("write".into());
        let profile = settings.object("agent.profiles")?.object(&name)?;
        let mut enabled = Vec::new();
        for (server, preset) in profile.object("context_servers")?.members {
            let preset = Fields::of(preset).ok_or_else(|| wrong(server, "must be an object"))?;
            for (tool, flag) in preset.object("tools")?.members {
                let flag =
                    flag.as_boolean_lit().ok_or_else(|| wrong(tool, "must be true or false"))?;
                let list = if flag.value { &mut enabled } else { &mut self.excluded_tools };
                list.push((server.into(), tool.into()));
            }
        }
        // Of Zed's built-in profiles, only "write" enables all servers.
        if !profile.flag("enable_all_context_servers")?.unwrap_or(name == "write") {
            self.only_tools.push(enabled);
        }
        Ok(())
    }
}

/// How an item of Claude Code's lists chooses servers.
enum Selector {
    Name(String),
    Command,
    Url,
}

fn claude_server(field: &str, item: &Fields<'_>) -> Result<Selector> {
    if !item.all("serverCommand").is_empty() {
        return Ok(Selector::Command);
    }
    if !item.all("serverUrl").is_empty() {
        return Ok(Selector::Url);
    }
    let name = item.text("serverName")?;
    name.map(Selector::Name).ok_or_else(|| wrong(field, "has an item with no `serverName`"))
}

fn zed_denies(fields: &Fields<'_>, field: &str) -> Result<Option<bool>> {
    fields.get(field, "\"allow\", \"confirm\" or \"deny\"", |value| {
        match &*value.as_string_lit()?.value {
            "deny" => Some(true),
            "allow" | "confirm" => Some(false),
            _ => None,
        }
    })
}

/// Gemini CLI notes servers' names in lower case.
fn is_same(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}
