use std::collections::BTreeMap;

use super::{CacheScope, Content, Icon, Millis, Role, lenient::respelled};

paged! { ListPrompts = "prompts/list" -> ListPromptsResult { prompts: Prompt } }
methods! { GetPrompt = "prompts/get" -> GetPromptResult; }

wire! {
    /// `prompts/get`: fills in a prompt.
    pub struct GetPrompt: meta {
        /// The prompt's name.
        name: String,
    } optional {
        /// Its arguments.
        #[serde(deserialize_with = "respelled")]
        arguments: BTreeMap<String, String>,
    }

    /// The result of [`GetPrompt`].
    pub struct GetPromptResult: meta {
        /// The prompt.
        #[serde(deserialize_with = "respelled")]
        messages: Vec<PromptMessage>,
    } decorative {
        /// What it is for.
        description: String,
    }

    /// A prompt's definition.
    pub struct Prompt: meta {
        /// What it is fetched by.
        name: String,
    } decorative {
        /// A name for people.
        title: String,
        /// What it is for.
        description: String,
        /// What it takes.
        arguments: Vec<PromptArgument>,
        /// Images for it.
        icons: Vec<Icon>,
    }

    /// One argument of a [`Prompt`].
    pub struct PromptArgument {
        /// Its key.
        name: String,
    } decorative {
        /// A name for people.
        title: String,
        /// What it means.
        description: String,
        /// Whether it must be given.
        required: bool,
    }

    /// One message of a prompt.
    pub struct PromptMessage {
        /// Who says it.
        role: Role,
        /// What is said.
        content: Content,
    }
}

impl PromptMessage {
    /// A message from the person.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}
