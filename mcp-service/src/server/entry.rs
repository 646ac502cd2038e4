//! One tool, prompt, resource, template or extension's item: on its way into a server, and in it.

use std::{mem, sync::Arc};

use mcp_proto::{Capability, User, extension::Spec};

use super::{
    ExtensionItem, Prompt, Resource, ResourceTemplate, Tool,
    policy::Policy,
    resource::Variables,
    tool::{ReadyTool, ToolSettings},
};
use crate::{
    BuildError,
    item::{Definition, Item, ItemKind},
};

/// A tool is a [`Tool`] until the server's settings are known, and then a [`ReadyTool`].
pub(super) struct Entry<T = Arc<ReadyTool>> {
    pub(super) item: Item,
    pub(super) policy: Policy,
    /// The names of the modules that it is in, the outermost first.
    pub(super) modules: Vec<String>,
    pub(super) offer: Offer<T>,
}

pub(super) type Draft = Entry<Box<Tool>>;

pub(super) enum Offer<T> {
    Tool(T),
    Prompt(Box<Prompt>),
    Resource(Box<Resource>),
    Template(Box<ResourceTemplate>),
    Extension(Box<ExtensionItem>),
}

impl Draft {
    fn new(item: Item, policy: Policy, offer: Offer<Box<Tool>>) -> Self {
        Self { item, policy, modules: Vec::new(), offer }
    }

    /// Puts `prefix` before its name. A URI or an extension's item stays as it is, since results and notices name it too.
    pub(super) fn add_prefix(&mut self, prefix: &str) {
        let name = match &mut self.offer {
            Offer::Tool(tool) => tool.name_mut(),
            Offer::Prompt(prompt) => prompt.name_mut(),
            Offer::Resource(resource) => resource.name_mut(),
            Offer::Template(template) => template.name_mut(),
            Offer::Extension(_) => return,
        };
        let prefix = format!("{prefix}_");
        name.insert_str(0, &prefix);
        self.item.add_prefix(&prefix);
    }

    /// The capabilities that a server needs to offer it.
    pub(super) fn needs_of_server(&self) -> Vec<Capability> {
        match &self.offer {
            Offer::Tool(tool) => tool.needs_of_server(),
            Offer::Prompt(prompt) => prompt.needs_of_server(),
            Offer::Resource(_) => vec![Capability::Resources],
            Offer::Template(template) => template.needs_of_server(),
            Offer::Extension(_) => Vec::new(),
        }
    }

    /// Checks it, and adds what the `server` says of all that it has.
    pub(super) fn prepare(
        self,
        server: &Policy,
        settings: ToolSettings,
        extensions: &[&Spec],
    ) -> Result<Entry, BuildError> {
        let Self { item, mut policy, modules, offer } = self;
        policy.inherit(server);
        let offer = match offer {
            Offer::Tool(tool) => Offer::Tool(tool.prepare(settings)?.into()),
            Offer::Prompt(prompt) => {
                prompt.check()?;
                Offer::Prompt(prompt)
            }
            Offer::Resource(resource) => {
                resource.check()?;
                Offer::Resource(resource)
            }
            Offer::Template(template) => {
                template.check()?;
                Offer::Template(template)
            }
            Offer::Extension(item) => {
                item.check(extensions)?;
                Offer::Extension(item)
            }
        };
        Ok(Entry { policy: policy.for_kind(item.kind()), item, modules, offer })
    }
}

impl Entry {
    pub(super) fn as_tool(&self) -> Option<&ReadyTool> {
        if let Offer::Tool(tool) = &self.offer { Some(tool) } else { None }
    }

    pub(super) fn mime_type(&self) -> Option<&str> {
        match &self.offer {
            Offer::Resource(it) => it.definition().mime_type.as_deref(),
            Offer::Template(it) => it.definition().mime_type.as_deref(),
            _ => None,
        }
    }

    /// Runs the application's callbacks, so no lock may be held.
    pub(super) fn removed(&self) {
        if let Offer::Extension(item) = &self.offer {
            item.removed();
        }
    }

    /// The arguments that its calls repeat in headers.
    #[cfg(feature = "http")]
    pub(super) fn mirrors(&self) -> Option<Arc<mcp_proto::http::Mirrors>> {
        match &self.offer {
            Offer::Tool(tool) => Some(tool.mirrors.clone()),
            Offer::Extension(item) => Some(item.mirrors.clone()),
            _ => None,
        }
    }

    pub(super) fn definition(&self) -> Definition {
        match &self.offer {
            Offer::Tool(it) => Definition::Tool(it.definition().clone()),
            Offer::Prompt(it) => Definition::Prompt(it.definition().clone()),
            Offer::Resource(it) => Definition::Resource(it.definition().clone()),
            Offer::Template(it) => Definition::Template(it.definition().clone()),
            Offer::Extension(it) => Definition::Extension {
                kind: it.kind,
                name: it.name.clone(),
                json: it.definition.clone(),
            },
        }
    }

    /// Whether `user` has it, or with `variables` that one of a template's resources. This runs the
    /// application's rules, so no lock may be held.
    #[inline]
    pub(super) fn is_for(&self, user: &User, variables: Option<&Variables>) -> bool {
        self.policy.is_for(user)
            && match (&self.offer, variables) {
                (Offer::Template(template), Some(variables)) => template.is_for(user, variables),
                _ => true,
            }
    }

    /// Whether anything may keep a user from it.
    pub(super) fn is_guarded(&self) -> bool {
        let has_rules = matches!(&self.offer, Offer::Template(template) if template.has_rules());
        has_rules || !self.policy.rules.is_empty() || !self.policy.is_direct()
    }

    /// Whether it is a template that `other`, of another module, leaves no URI to.
    pub(super) fn is_shadowed_by(&self, other: &Self) -> bool {
        let (Offer::Template(ours), Offer::Template(theirs)) = (&self.offer, &other.offer) else {
            return false;
        };
        self.modules != other.modules && ours.has_same_uris(theirs)
    }

    /// Why it cannot be added beside `other`, which has its name or its URIs.
    pub(super) fn clash(&self, other: &Self) -> BuildError {
        let place = |entry: &Self| match &entry.modules[..] {
            [] => "the server itself".to_owned(),
            modules => format!("the module {:?}", modules.join("/")),
        };
        let (kind, key, first, second) =
            (self.item.kind(), self.item.full_name(), place(other), place(self));
        let remedy = if kind.takes_prefix() {
            "rename one, or mount it under a prefix"
        } else {
            "give one another name or URI"
        };
        BuildError(format!("{kind} {key:?} was added twice, by {first} and by {second}; {remedy}"))
    }
}

impl From<Tool> for Draft {
    fn from(mut tool: Tool) -> Self {
        let definition = tool.definition();
        let item = Item::new(ItemKind::Tool, &definition.name, definition.annotations.clone());
        Self::new(item, mem::take(&mut tool.policy), Offer::Tool(tool.into()))
    }
}

impl From<ExtensionItem> for Draft {
    fn from(mut own: ExtensionItem) -> Self {
        let item = Item::new(ItemKind::Extension(own.kind), &own.name, None);
        Self::new(item, mem::take(&mut own.policy), Offer::Extension(own.into()))
    }
}

impl From<Prompt> for Draft {
    fn from(mut prompt: Prompt) -> Self {
        let item = Item::new(ItemKind::Prompt, &prompt.definition().name, None);
        Self::new(item, mem::take(&mut prompt.policy), Offer::Prompt(prompt.into()))
    }
}

impl From<Resource> for Draft {
    fn from(mut resource: Resource) -> Self {
        let item = Item::new(ItemKind::Resource, &resource.definition().uri, None);
        Self::new(item, mem::take(&mut resource.policy), Offer::Resource(resource.into()))
    }
}

impl From<ResourceTemplate> for Draft {
    fn from(mut template: ResourceTemplate) -> Self {
        let item = Item::new(ItemKind::ResourceTemplate, &template.definition().uri_template, None);
        Self::new(item, mem::take(&mut template.policy), Offer::Template(template.into()))
    }
}
