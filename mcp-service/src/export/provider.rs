//! The providers, their limits, and the shape of a function definition for each.

use mcp_proto::types::Tool;
use serde_json::{Value, json};

use super::{
    fit,
    media::{GIF, JPEG, PDF, PNG, WEBP},
    name::Alphabet,
    read,
    rules::{Intake, Rules},
};

/// Our own limit, in characters, so that one tool cannot fill the model's context.
const MAX_DESCRIPTION: usize = 16_384;

/// Likewise, for the text of a result.
const MAX_TEXT: usize = 100_000;

/// An API that takes function definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI's Chat Completions.
    OpenAi,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`.
    Gemini,
}

impl Provider {
    /// The most functions that a request may have, where a limit is known.
    pub fn max_functions(self) -> Option<usize> {
        self.rules().max_functions
    }

    pub(super) fn define(self, name: &str, tool: &Tool) -> Value {
        let rules = self.rules();
        let text = [&tool.description, &tool.title].into_iter().flatten().find(|t| !t.is_empty());
        let (text, _) = split(text.map_or(name, String::as_str), MAX_DESCRIPTION);
        let (description, overflow) = split(text, rules.max_description);
        let schema = fit::root(read::schema(tool, rules), overflow, rules);
        match self {
            Self::OpenAi => json!({
                "type": "function",
                "function": { "name": name, "description": description, "parameters": schema },
            }),
            // Unless told not to, Responses tries strict mode, where no argument is optional.
            Self::OpenAiResponses => json!({
                "type": "function",
                "name": name,
                "description": description,
                "parameters": schema,
                "strict": false,
            }),
            Self::Anthropic => {
                json!({ "name": name, "description": description, "input_schema": schema })
            }
            // The older `parameters` has no way to say "a map" or "any value".
            Self::Gemini => {
                json!({ "name": name, "description": description, "parametersJsonSchema": schema })
            }
        }
    }

    pub(super) fn rules(self) -> Rules {
        let common = Rules {
            names: Alphabet { punctuation: "_-", letter_first: false, max_len: 64 },
            arguments: None,
            max_description: MAX_DESCRIPTION,
            max_functions: None,
            subset: false,
        };
        match self {
            Self::OpenAi => Rules { max_description: 1024, max_functions: Some(128), ..common },
            Self::OpenAiResponses => common,
            Self::Anthropic => Rules {
                names: Alphabet { punctuation: "_-", letter_first: false, max_len: 128 },
                arguments: Some(Alphabet { punctuation: "_-.", letter_first: false, max_len: 64 }),
                ..common
            },
            Self::Gemini => Rules {
                names: Alphabet { punctuation: "_-.:", letter_first: true, max_len: 128 },
                max_functions: Some(512),
                subset: true,
                ..common
            },
        }
    }

    pub(super) fn intake(self) -> Intake {
        let common = Intake {
            media: vec![PNG, JPEG, GIF, WEBP, PDF],
            media_in_errors: true,
            max_side: u32::MAX,
            max_text: MAX_TEXT,
        };
        match self {
            Self::OpenAi | Self::OpenAiResponses => common,
            Self::Anthropic => Intake { media_in_errors: false, max_side: 8000, ..common },
            Self::Gemini => Intake { media: vec![PNG, JPEG, WEBP, PDF], ..common },
        }
    }
}

fn split(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at))
}
