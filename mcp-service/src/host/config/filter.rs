//! Which of a server's tools may be listed and called.

use wildmatch::WildMatch;

use super::{error::Result, fields::Fields};
use crate::client::ToolFilter;

const INCLUDE_FIELDS: [&str; 5] =
    ["includeTools", "includedTools", "enabledTools", "allowedTools", "tools"];
const EXCLUDE_FIELDS: [&str; 6] = [
    "excludeTools",
    "excludedTools",
    "disabledTools",
    "disallowedTools",
    "deniedTools",
    "blockedTools",
];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Filter {
    server: String,
    /// A tool must be in each of these lists.
    included: Vec<Vec<WildMatch>>,
    excluded: Vec<WildMatch>,
    /// The patterns of the whole file, which may name the server too.
    denied: Vec<WildMatch>,
}

impl Filter {
    pub(super) fn read(server: &str, fields: &Fields<'_>) -> Result<Self> {
        let mut filter = Self { server: server.into(), ..Self::default() };
        for field in INCLUDE_FIELDS {
            if let Some(tools) = fields.names(field)? {
                filter.include_only(&tools);
            }
        }
        for field in EXCLUDE_FIELDS {
            fields.names(field)?.iter().flatten().for_each(|tool| filter.exclude(tool));
        }
        Ok(filter)
    }

    pub(super) fn include_only(&mut self, tools: &[String]) {
        self.included
            .push(tools.iter().map(|tool| WildMatch::new(without_arguments(tool))).collect());
    }

    pub(super) fn exclude(&mut self, tool: &str) {
        self.excluded.push(WildMatch::new_case_insensitive(without_arguments(tool)));
    }

    pub(super) fn deny(&mut self, pattern: &str) {
        self.denied.push(WildMatch::new_case_insensitive(&mend(without_arguments(pattern))));
    }

    pub(super) fn allows_all(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty() && self.denied.is_empty()
    }
}

impl ToolFilter for Filter {
    fn note_tools(&self, tools: &[String]) {
        if !tools.is_empty() && !tools.iter().any(|tool| self.allows(tool)) {
            tracing::warn!(target: "mcp::config", server = self.server, "the configuration allows none of its tools");
        }
        for pattern in &self.excluded {
            if !tools.iter().any(|tool| pattern.matches(tool)) {
                let (server, name) = (&self.server, pattern.pattern());
                tracing::warn!(target: "mcp::config", server, "{name:?} is excluded, but no tool has that name; check its spelling");
            }
        }
    }

    fn allows(&self, tool: &str) -> bool {
        let server = &self.server;
        // How a rule may name it: three ways in Gemini CLI, and in Claude Code alone or with its server.
        let spellings = [
            tool.to_owned(),
            format!("{server}__{tool}"),
            format!("mcp_{server}_{tool}"),
            format!("mcp__{server}__{tool}"),
            format!("mcp__{server}"),
        ];
        self.included.iter().all(|list| has(list, tool))
            && !has(&self.excluded, tool)
            && !spellings.iter().any(|name| has(&self.denied, &mend(name)))
    }
}

fn has(patterns: &[WildMatch], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

/// Arguments are not looked at, so `tool(...)` stands for the whole tool.
fn without_arguments(pattern: &str) -> &str {
    pattern.split_once('(').map_or(pattern, |(tool, _)| tool.trim_end())
}

/// The apps write `_` for what a model's function cannot have in its name.
fn mend(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '*'), "_")
}
