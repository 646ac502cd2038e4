use mcp_proto::{
    Capability,
    types::{self, Complete, GetPrompt, GetPromptResult, PromptArgument, PromptMessage},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Replying,
    arguments::Signature,
    handler::{Completers, described},
    policy::{Policy, guarded},
};
use crate::{BuildError, Context, Error};

type Handler = Box<dyn Fn(Context) -> Result<Replying, Error> + Send + Sync>;

/// A prompt and its handler. Its arguments are the fields of the handler's argument type.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Review {
///     code: String,
/// }
///
/// let prompt = mcp_service::Prompt::new("review", |_, Review { code }| async move { Ok(format!("Review this:\n{code}")) });
/// ```
#[must_use]
pub struct Prompt {
    definition: types::Prompt,
    /// An error if the arguments have a schema that cannot be checked.
    handler: Result<Handler, String>,
    pub(super) completers: Completers,
    pub(super) policy: Policy,
}

described!(Prompt, types::Prompt);
guarded!(Prompt);

impl Prompt {
    /// A prompt. A handler without arguments takes `()`.
    pub fn new<A, R, F, Fut>(name: impl Into<String>, handler: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: IntoPrompt,
        F: Fn(Context, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let signature = Signature::of::<A>();
        let mut definition = types::Prompt::new(name);
        definition.arguments =
            Some(describe(&signature.schema.clone().into())).filter(|all| !all.is_empty());
        let handler = signature.compile().map(|arguments| -> Handler {
            Box::new(move |cx| {
                let given = cx.served().parse::<GetPrompt>()?.arguments.unwrap_or_default();
                let handling = handler(cx, arguments.read_strings(given)?);
                Ok(Box::pin(async move { Ok(handling.await?.into_prompt()?.into()) }))
            })
        });
        Self { definition, handler, completers: Completers::default(), policy: Policy::default() }
    }

    /// Suggests values for one argument.
    pub fn complete<F, Fut>(mut self, argument: &str, handler: F) -> Self
    where
        F: Fn(Context, Complete) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>, Error>> + Send + 'static,
    {
        self.completers.insert(argument, handler);
        self
    }

    pub(super) fn needs_of_server(&self) -> Vec<Capability> {
        [Capability::Prompts].into_iter().chain(self.completers.capability()).collect()
    }

    pub(super) fn check(&self) -> Result<&Handler, BuildError> {
        let name = &self.definition.name;
        self.handler.as_ref().map_err(|why| BuildError(format!("prompt {name:?}: {why}")))
    }

    pub(super) fn get(&self, cx: Context) -> Result<Replying, Error> {
        self.check()?(cx)
    }
}

fn describe(schema: &Value) -> Vec<PromptArgument> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let describe = |(name, field): (&String, &Value)| {
        let required =
            schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
        let mut argument = PromptArgument::new(name).required(required);
        argument.title = field["title"].as_str().map(str::to_owned);
        argument.description = field["description"].as_str().map(str::to_owned);
        argument
    };
    fields.map(describe).collect()
}

/// What a prompt's handler may return. A string is one message from the person.
pub trait IntoPrompt {
    /// Converts it.
    fn into_prompt(self) -> Result<GetPromptResult, Error>;
}

impl IntoPrompt for GetPromptResult {
    fn into_prompt(self) -> Result<GetPromptResult, Error> {
        Ok(self)
    }
}

impl IntoPrompt for Vec<PromptMessage> {
    fn into_prompt(self) -> Result<GetPromptResult, Error> {
        Ok(GetPromptResult::new(self))
    }
}

impl IntoPrompt for String {
    fn into_prompt(self) -> Result<GetPromptResult, Error> {
        Ok(GetPromptResult::new([PromptMessage::user(self)]))
    }
}

impl IntoPrompt for &'static str {
    fn into_prompt(self) -> Result<GetPromptResult, Error> {
        self.to_owned().into_prompt()
    }
}
