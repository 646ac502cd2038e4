use super::{
    Blocks, Role, TaskParams, Tool,
    lenient::{or_default, respelled},
};
use crate::JsonObject;

methods! { CreateMessage = "sampling/createMessage" -> CreateMessageResult; }

wire! {
    /// `sampling/createMessage`: asks the client's model for a message.
    ///
    /// A string converts to a request with that one message and a limit of 1,024 tokens.
    pub struct CreateMessage: meta {
        /// The conversation so far.
        messages: Vec<SamplingMessage>,
        /// The most tokens to generate.
        #[serde(deserialize_with = "respelled")]
        max_tokens: u64,
    } decorative {
        /// What the server would like of the model.
        model_preferences: ModelPreferences,
    } optional {
        /// A system prompt, which the client may change.
        system_prompt: String,
        /// What else the client should show the model.
        include_context: IncludeContext,
        /// The sampling temperature.
        #[serde(deserialize_with = "respelled")]
        temperature: f64,
        /// Text at which to stop.
        #[serde(deserialize_with = "respelled")]
        stop_sequences: Vec<String>,
        /// Parameters for the model's provider.
        #[serde(deserialize_with = "respelled")]
        metadata: JsonObject,
        /// Tools that the model may use.
        tools: Vec<Tool>,
        /// Whether it must use them.
        tool_choice: ToolChoice,
        /// Asks a 2025-11-25 client to run this as a task.
        task: TaskParams,
    }

    /// The model's message.
    ///
    /// A string converts to the assistant's message with that text, from the model `unknown`.
    pub struct CreateMessageResult: meta {
        /// Who speaks.
        #[serde(default = "assistant")]
        role: Role,
        /// What is said.
        content: Blocks,
        /// The model's name.
        #[serde(default, deserialize_with = "or_default")]
        model: String,
    } decorative {
        /// Why it stopped. If absent, the session works it out from the content.
        stop_reason: StopReason,
    }

    /// One message of a conversation with a model.
    pub struct SamplingMessage: meta {
        /// Who speaks.
        role: Role,
        /// What is said.
        content: Blocks,
    }

    /// What matters in choosing a model. Priorities run from 0 to 1.
    #[derive(Default)]
    pub struct ModelPreferences {} decorative {
        /// Models to try, in order.
        hints: Vec<ModelHint>,
        /// How much a low price matters.
        cost_priority: f64,
        /// How much speed matters.
        speed_priority: f64,
        /// How much ability matters.
        intelligence_priority: f64,
    }

    /// A suggested model.
    #[derive(Default)]
    pub struct ModelHint {} decorative {
        /// Part of its name.
        name: String,
    }

    /// How a model is to use its tools.
    #[derive(Default)]
    pub struct ToolChoice {} optional {
        /// Whether it may, must or must not.
        mode: ToolChoiceMode,
    }
}

open_enum! {
    /// Context that a client adds to a sampling request.
    pub enum IncludeContext {
        /// None.
        None,
        /// That of the server that asks.
        ThisServer,
        /// That of all servers.
        AllServers,
    }

    /// Whether a model uses tools.
    pub enum ToolChoiceMode {
        /// As it sees fit.
        Auto,
        /// At least one.
        Required,
        /// None.
        None,
    }

    /// Why a model stopped.
    pub enum StopReason {
        /// It had finished.
        EndTurn,
        /// It wrote a stop sequence.
        StopSequence,
        /// It reached the limit.
        MaxTokens,
        /// It wants tools run.
        ToolUse,
    }
}

impl From<String> for CreateMessage {
    fn from(prompt: String) -> Self {
        Self::new([SamplingMessage::new(Role::User, prompt)], 1024)
    }
}

impl From<&str> for CreateMessage {
    fn from(prompt: &str) -> Self {
        prompt.to_owned().into()
    }
}

impl CreateMessageResult {
    /// The text blocks, a line each.
    pub fn text(&self) -> String {
        self.content.text()
    }
}

impl<T: Into<Blocks>> From<T> for CreateMessageResult {
    fn from(content: T) -> Self {
        Self::new(Role::Assistant, content, "unknown")
    }
}

impl From<CreateMessageResult> for SamplingMessage {
    fn from(result: CreateMessageResult) -> Self {
        Self::new(result.role, result.content)
    }
}

fn assistant() -> Role {
    Role::Assistant
}
