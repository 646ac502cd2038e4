//! Tool lists as the function definitions of model APIs. `docs/export.md` has the sources.

use std::collections::HashMap;

use mcp_proto::types::Tool;
use serde_json::Value;

pub(crate) use self::name::hash;
pub use self::provider::Provider;

mod fit;
mod name;
mod node;
mod provider;
mod read;
mod rules;

/// Tools as one provider's function definitions, and the way back from a function to its tool.
///
/// Arguments are never renamed or encoded, so what the model writes goes to the tool as it is. A
/// constraint that the provider would refuse becomes text in a description.
///
/// ```
/// use mcp_service::{Functions, JsonObject, Provider, types::Tool};
///
/// let tools = [Tool::new("files.read", JsonObject::new())];
/// let functions = Functions::new(Provider::Anthropic, tools);
///
/// let name = functions.definitions()[0]["name"].as_str().unwrap();
/// assert!(name.starts_with("files_read_"));
/// assert_eq!(functions.resolve(name).unwrap().name, "files.read");
/// ```
#[derive(Clone, Debug)]
pub struct Functions<T> {
    definitions: Vec<Value>,
    tools: HashMap<String, T>,
}

impl<T: Exportable> Functions<T> {
    /// Exports every tool, even beyond [`Provider::max_functions`]: which to leave out is for the
    /// application to say.
    pub fn new(provider: Provider, tools: impl IntoIterator<Item = T>) -> Self {
        let tools = Vec::from_iter(tools);
        let names = name::assign(&tools, &provider.rules().names);
        let define = |(name, tool): (&String, &T)| provider.define(name, tool.definition());
        let definitions = names.iter().zip(&tools).map(define).collect();
        Self { definitions, tools: names.into_iter().zip(tools).collect() }
    }

    /// One for each tool, in order: a request's `tools`, or Gemini's `functionDeclarations`.
    pub fn definitions(&self) -> &[Value] {
        &self.definitions
    }

    /// The tool that a model means by this name, unless it made the name up.
    pub fn resolve(&self, exported_name: &str) -> Option<&T> {
        self.tools.get(exported_name)
    }
}

/// A tool that [`Functions`] can export. This trait is sealed.
pub trait Exportable: sealed::Named {}

impl Exportable for Tool {}

impl sealed::Named for Tool {
    fn definition(&self) -> &Tool {
        self
    }
}

pub(crate) mod sealed {
    pub trait Named {
        fn definition(&self) -> &super::Tool;

        /// The name that it keeps if that is valid and unique.
        fn export_name(&self) -> &str {
            &self.definition().name
        }

        /// What tells it from another tool of that name.
        fn server_name(&self) -> Option<&str> {
            None
        }
    }
}
