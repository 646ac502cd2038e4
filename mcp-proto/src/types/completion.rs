use std::collections::BTreeMap;

use super::lenient::respelled;

methods! { Complete = "completion/complete" -> CompleteResult; }

wire! {
    /// `completion/complete`: suggests values for an argument.
    pub struct Complete: meta {
        /// The prompt or the resource template.
        #[serde(rename = "ref")]
        reference: Reference,
        /// The argument that is being typed.
        argument: CompletionArgument,
    } optional {
        /// What has been chosen already.
        #[serde(deserialize_with = "respelled")]
        context: CompletionContext,
    }

    /// A prompt or a resource template.
    pub struct Reference {
        /// `ref/prompt` or `ref/resource`.
        #[serde(rename = "type")]
        kind: String,
    } optional {
        /// The prompt's name.
        name: String,
        /// The resource's URI template.
        uri: String,
    }

    /// An argument, as far as it has been typed.
    pub struct CompletionArgument {
        /// Its name.
        name: String,
        /// The text so far.
        value: String,
    }

    /// What a completion may depend on.
    #[derive(Default)]
    pub struct CompletionContext {} optional {
        /// The other arguments.
        #[serde(deserialize_with = "respelled")]
        arguments: BTreeMap<String, String>,
    }

    /// The result of [`Complete`].
    pub struct CompleteResult: meta {
        /// The suggestions.
        completion: Completion,
    }

    /// Suggested values.
    pub struct Completion {
        /// The best first. A session sends 100 at most, and says that there are more.
        #[serde(default, deserialize_with = "respelled")]
        values: Vec<String>,
    } decorative {
        /// How many there are in all.
        total: u64,
        /// Whether there are more than these.
        has_more: bool,
    }
}

impl Reference {
    /// Refers to a prompt.
    pub fn prompt(name: impl Into<String>) -> Self {
        Self::new("ref/prompt").name(name)
    }

    /// Refers to a resource template.
    pub fn resource(uri_template: impl Into<String>) -> Self {
        Self::new("ref/resource").uri(uri_template)
    }
}
