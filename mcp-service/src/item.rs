//! The things that a server offers, whatever their kind.

use std::{borrow::Cow, fmt, sync::Arc};

use mcp_proto::{
    Change, Json, JsonObject, RpcError, Target,
    extension::Kind,
    types::{self, ToolAnnotations},
};
use serde_json::Value;

/// A server's tool, prompt, resource, template or extension's item, as its hooks see it.
#[derive(Clone, Debug)]
pub struct Item(Arc<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    kind: ItemKind,
    name: String,
    full_name: String,
    annotations: Option<ToolAnnotations>,
}

impl Item {
    pub(crate) fn new(kind: ItemKind, name: &str, annotations: Option<ToolAnnotations>) -> Self {
        Self(Arc::new(Facts { kind, name: name.into(), full_name: name.into(), annotations }))
    }

    pub(crate) fn add_prefix(&mut self, prefix: &str) {
        if self.kind().takes_prefix() {
            Arc::make_mut(&mut self.0).full_name.insert_str(0, prefix);
        }
    }

    /// Its kind.
    pub fn kind(&self) -> ItemKind {
        self.0.kind
    }

    /// A tool's or a prompt's name, a resource's URI, a template's text, or what names an extension's item.
    ///
    /// It has no [prefix](crate::Module::mount), so a module's hooks work wherever it is mounted.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same with any prefixes, as clients know it.
    pub fn full_name(&self) -> &str {
        &self.0.full_name
    }

    /// A tool's hints about its behaviour.
    pub fn annotations(&self) -> Option<&ToolAnnotations> {
        self.0.annotations.as_ref()
    }

    /// The same for its clones, and for no other item that is alive.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// An item as clients are shown it.
#[expect(clippy::large_enum_variant, reason = "a list has one kind, and it is mostly tools")]
pub(crate) enum Definition {
    Tool(types::Tool),
    Prompt(types::Prompt),
    Resource(types::Resource),
    Template(types::ResourceTemplate),
    Extension { kind: &'static Kind, name: String, json: Json },
}

impl Definition {
    pub(crate) fn add_prefix(&mut self, prefix: &str) {
        if let Self::Tool(types::Tool { name, .. }) | Self::Prompt(types::Prompt { name, .. }) =
            self
        {
            name.insert_str(0, prefix);
        }
    }

    pub(crate) fn input_schema(&self) -> Option<Cow<'_, JsonObject>> {
        match self {
            Self::Tool(tool) => Some(Cow::Borrowed(&tool.input_schema)),
            Self::Extension { json, .. } => json.get("inputSchema")?.parse().ok().map(Cow::Owned),
            _ => None,
        }
    }

    /// Whether it refers to a resource, as a tool does to its page or a skill to its files.
    pub(crate) fn mentions(&self, uri: &str) -> bool {
        let own = match self {
            Self::Tool(tool) => serde_json::to_string(&tool.meta),
            // Written anew, so that both are escaped alike.
            Self::Extension { json, .. } => json.parse::<Value>().map(|it| it.to_string()),
            _ => return false,
        };
        own.is_ok_and(|own| own.contains(&Value::from(uri).to_string()))
    }

    pub(crate) fn item(&self) -> Item {
        match self {
            Self::Tool(tool) => Item::new(ItemKind::Tool, &tool.name, tool.annotations.clone()),
            Self::Prompt(prompt) => Item::new(ItemKind::Prompt, &prompt.name, None),
            Self::Resource(resource) => Item::new(ItemKind::Resource, &resource.uri, None),
            Self::Template(it) => Item::new(ItemKind::ResourceTemplate, &it.uri_template, None),
            Self::Extension { kind, name, .. } => Item::new(ItemKind::Extension(kind), name, None),
        }
    }
}

/// The kinds of things that a server offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemKind {
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// A resource.
    Resource,
    /// A resource template.
    ResourceTemplate,
    /// An item that an extension defines.
    Extension(&'static Kind),
}

impl ItemKind {
    /// Its place among the four lists that a host keeps.
    pub(crate) fn index(self) -> usize {
        match self {
            Self::Tool => 0,
            Self::Prompt => 1,
            Self::Resource => 2,
            Self::ResourceTemplate => 3,
            Self::Extension(_) => unreachable!("a host's methods name only the standard kinds"),
        }
    }

    pub(crate) fn takes_prefix(self) -> bool {
        matches!(self, Self::Tool | Self::Prompt)
    }

    /// The change of its list, if that is announced.
    pub(crate) fn list(self) -> Option<Change> {
        Some(match self {
            Self::Tool => Change::Tools,
            Self::Prompt => Change::Prompts,
            Self::Resource | Self::ResourceTemplate => Change::Resources,
            Self::Extension(kind) => Change::Extension(kind.list_topic()?.into()),
        })
    }

    /// The error for one that does not exist, and so for one that is hidden.
    pub(crate) fn not_found(self, name: &str) -> RpcError {
        match self {
            Self::Tool => RpcError::tool_not_found(name),
            Self::Prompt => RpcError::prompt_not_found(name),
            Self::Resource | Self::ResourceTemplate => RpcError::resource_not_found(name),
            Self::Extension(kind) => kind.error_for(name),
        }
    }

    /// What a request is for, and its name or URI.
    pub(crate) fn of<'a>(target: &'a Target<'_>) -> (Self, &'a str) {
        match target {
            Target::Tool(name) => (Self::Tool, name),
            Target::Prompt(name) => (Self::Prompt, name),
            Target::Resource(uri) => (Self::Resource, uri),
            Target::Template(text) => (Self::ResourceTemplate, text),
            Target::Extension(kind, name) => (Self::Extension(kind), name),
        }
    }
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::ResourceTemplate => "resource template",
            Self::Extension(kind) => return write!(f, "{} item", kind.list()),
        })
    }
}
