//! The things that a server offers, whatever their kind.

use std::{fmt, sync::Arc};

use mcp_proto::{
    Change, Target,
    types::{self, ToolAnnotations},
};

/// A server's tool, prompt, resource or template, as its hooks see it.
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

    /// A tool's or a prompt's name, a resource's URI, or a template's text.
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
}

impl Definition {
    pub(crate) fn add_prefix(&mut self, prefix: &str) {
        if let Self::Tool(types::Tool { name, .. }) | Self::Prompt(types::Prompt { name, .. }) =
            self
        {
            name.insert_str(0, prefix);
        }
    }

    pub(crate) fn item(&self) -> Item {
        match self {
            Self::Tool(tool) => Item::new(ItemKind::Tool, &tool.name, tool.annotations.clone()),
            Self::Prompt(prompt) => Item::new(ItemKind::Prompt, &prompt.name, None),
            Self::Resource(resource) => Item::new(ItemKind::Resource, &resource.uri, None),
            Self::Template(it) => Item::new(ItemKind::ResourceTemplate, &it.uri_template, None),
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
}

impl ItemKind {
    pub(crate) fn takes_prefix(self) -> bool {
        matches!(self, Self::Tool | Self::Prompt)
    }

    /// The list that it is in.
    pub(crate) fn list(self) -> Change {
        match self {
            Self::Tool => Change::Tools,
            Self::Prompt => Change::Prompts,
            Self::Resource | Self::ResourceTemplate => Change::Resources,
        }
    }

    /// What a request is for, and its name or URI.
    pub(crate) fn of<'a>(target: &'a Target<'_>) -> (Self, &'a str) {
        match target {
            Target::Tool(name) => (Self::Tool, name),
            Target::Prompt(name) => (Self::Prompt, name),
            Target::Resource(uri) => (Self::Resource, uri),
            Target::Template(text) => (Self::ResourceTemplate, text),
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
        })
    }
}
