use std::{fmt, time::Duration};

#[cfg(feature = "rate-limit")]
use super::rate_limit::{Limiter, RateLimit};
use super::{
    ExtensionItem, Prompt, Resource, ResourceTemplate, Tool,
    entry::Draft,
    hook::Filter,
    policy::{Policy, guarded},
};
use crate::{Context, Error, item::Item};

/// A set of tools, prompts and resources, with rules and hooks that hold for them alone.
///
/// What a module says holds for all that is in it, whether that was added before or after.
///
/// ```
/// use mcp_service::{Context, Error, Module, Server, Tool, with_state};
///
/// #[derive(Clone)]
/// struct Ledger(&'static str);
///
/// async fn balance(ledger: Ledger, _: Context, (): ()) -> Result<String, Error> {
///     Ok(format!("{} is balanced", ledger.0))
/// }
///
/// fn billing(ledger: &Ledger) -> Module {
///     Module::new("billing")
///         .only_for(|user| user.has_scope("finance"))
///         .tool(Tool::new("balance", with_state(ledger, balance)))
/// }
///
/// // It has the tools `eu_balance` and `us_balance`.
/// let server = Server::builder("company", "1.0")
///     .mount("eu", billing(&Ledger("Europe")))
///     .mount("us", billing(&Ledger("America")))
///     .build()?;
/// # Ok::<(), mcp_service::BuildError>(())
/// ```
#[must_use]
pub struct Module {
    name: String,
    drafts: Vec<Draft>,
    policy: Policy,
}

guarded!(Module);

impl Module {
    /// An empty module. Its name appears only in the error for a clash.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), drafts: Vec::new(), policy: Policy::default() }
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.add([tool.into()])
    }

    /// Adds a prompt.
    pub fn prompt(self, prompt: Prompt) -> Self {
        self.add([prompt.into()])
    }

    /// Adds a resource.
    pub fn resource(self, resource: Resource) -> Self {
        self.add([resource.into()])
    }

    /// Adds a family of resources.
    pub fn resource_template(self, template: ResourceTemplate) -> Self {
        self.add([template.into()])
    }

    /// Adds an item of an extension's own kind.
    pub fn item(self, item: ExtensionItem) -> Self {
        self.add([item.into()])
    }

    /// Adds all that `module` has, under the same names.
    pub fn merge(self, module: Self) -> Self {
        self.add(module.into_drafts(""))
    }

    /// Adds all that `module` has, with `prefix` and an underscore before each name. URIs stay as
    /// they are.
    pub fn mount(self, prefix: &str, module: Self) -> Self {
        self.add(module.into_drafts(prefix))
    }

    /// As [`ServerBuilder::filter`](crate::ServerBuilder::filter), for this module's items.
    pub fn filter<F, Fut>(mut self, filter: F) -> Self
    where
        F: Fn(Context, Vec<Item>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Item>, Error>> + Send + 'static,
    {
        self.policy.filters.push(Filter::new(filter));
        self
    }

    /// Sets the [timeout](Tool::timeout) of each of its tools that has none.
    pub fn tool_timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Limits each caller's calls of all its tools together. Needs the `rate-limit` feature.
    #[cfg(feature = "rate-limit")]
    pub fn rate_limit(mut self, limit: RateLimit) -> Self {
        self.policy.limiters.push(Limiter::new(limit));
        self
    }

    pub(super) fn into_drafts(mut self, prefix: &str) -> Vec<Draft> {
        for draft in &mut self.drafts {
            draft.policy.inherit(&self.policy);
            draft.modules.insert(0, self.name.clone());
            if !prefix.is_empty() {
                draft.add_prefix(prefix);
            }
        }
        self.drafts
    }

    fn add(mut self, drafts: impl IntoIterator<Item = Draft>) -> Self {
        self.drafts.extend(drafts);
        self
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("name", &self.name).finish_non_exhaustive()
    }
}
