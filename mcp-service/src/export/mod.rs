//! Tools, calls and results in the formats of model APIs. `docs/export.md` has the sources.

use std::collections::HashMap;

use mcp_proto::types::{CallToolResult, Tool};
use serde_json::Value;

pub(crate) use self::name::hash;
pub use self::{call::FunctionCall, provider::Provider};
use self::{output::Output, rules::Intake};

mod call;
mod fit;
mod media;
mod name;
mod node;
mod output;
mod provider;
mod read;
mod reply;
mod rules;

/// Tools as one provider's functions: their [definitions](Self::definitions) for a request, and the
/// [answer](Self::answer) to the calls in the response.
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
    provider: Provider,
    intake: Intake,
    definitions: Vec<Value>,
    tools: HashMap<String, T>,
}

impl<T: Exportable> Functions<T> {
    /// Exports every tool that is [for a model](Tool::is_for_model), even beyond
    /// [`Provider::max_functions`]: which to leave out is for the application to say.
    pub fn new(provider: Provider, tools: impl IntoIterator<Item = T>) -> Self {
        let tools = Vec::from_iter(tools.into_iter().filter(|it| it.definition().is_for_model()));
        let names = name::assign(&tools, &provider.rules().names);
        let define = |(name, tool): (&String, &T)| provider.define(name, tool.definition());
        let definitions = names.iter().zip(&tools).map(define).collect();
        let tools = names.into_iter().zip(tools).collect();
        Self { provider, intake: provider.intake(), definitions, tools }
    }

    /// Replaces every attachment of a result with a note, for a model that takes only text there.
    #[must_use]
    pub fn text_only(mut self) -> Self {
        self.intake.media.clear();
        self
    }

    /// Attaches WAV and MP3 too, for an OpenAI model that takes sound. The other providers have no
    /// place for it in a result.
    #[must_use]
    pub fn with_audio(mut self) -> Self {
        if matches!(self.provider, Provider::OpenAi | Provider::OpenAiResponses) {
            self.intake.media.extend([media::WAV, media::MP3]);
        }
        self
    }

    /// Sets after how many characters the text of a result is cut. The default is 100,000.
    #[must_use]
    pub fn max_text(mut self, chars: usize) -> Self {
        self.intake.max_text = chars;
        self
    }

    /// One for each exported tool, in order: a request's `tools`, or Gemini's `functionDeclarations`.
    pub fn definitions(&self) -> &[Value] {
        &self.definitions
    }

    /// The tool that a model means by this name, unless it made the name up.
    pub fn resolve(&self, exported_name: &str) -> Option<&T> {
        self.tools.get(exported_name)
    }

    pub(crate) fn calls<'a>(&'a self, response: &'a Value) -> Vec<FunctionCall<'a, T>> {
        FunctionCall::all(self.provider, response, &self.tools)
    }

    /// `results` has one for each of `calls`.
    pub(crate) fn messages(
        &self,
        calls: &[FunctionCall<'_, T>],
        results: &[CallToolResult],
    ) -> Vec<Value> {
        let outputs = results.iter().map(|result| Output::new(result, &self.intake));
        reply::messages(self.provider, &Vec::from_iter(calls.iter().zip(outputs)))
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
    pub trait Named: Clone {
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
