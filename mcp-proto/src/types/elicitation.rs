use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TaskParams;
use crate::{ErrorCode, Form, JsonObject, RpcError, rpc::Quoted};

methods! { Elicit = "elicitation/create" -> ElicitResult; }
notifications! { ElicitationComplete = "notifications/elicitation/complete"; }

/// `elicitation/create`: asks a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Wire", into = "Wire")]
#[non_exhaustive]
pub struct Elicit {
    /// The question, or the reason to visit the URL.
    pub message: String,
    /// How the person answers.
    pub mode: ElicitMode,
    /// Asks a 2025-11-25 client to run this as a task.
    pub task: Option<TaskParams>,
    /// Metadata, `_meta` on the wire.
    pub meta: Option<JsonObject>,
    /// Members that this library does not know.
    pub extra: JsonObject,
    /// Whether a form request spells out its `mode`.
    pub(crate) names_mode: bool,
}

impl Elicit {
    /// Asks the person to fill in a form. Never ask for a secret this way.
    pub fn form(message: impl Into<String>, form: Form) -> Self {
        Self::new(message.into(), ElicitMode::Form(form))
    }

    /// Asks the person to visit a URL, for what must not pass through the client.
    pub fn url(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(message.into(), ElicitMode::Url { url: url.into(), id: None })
    }

    /// Names a URL elicitation, so that its completion can be announced. A form ignores this.
    #[must_use]
    pub fn id(mut self, elicitation_id: impl Into<String>) -> Self {
        if let ElicitMode::Url { id, .. } = &mut self.mode {
            *id = Some(elicitation_id.into());
        }
        self
    }

    /// Adds an entry to `_meta`.
    #[must_use]
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.meta.get_or_insert_default().insert(key.to_owned(), value.into());
        self
    }

    pub(crate) fn elicitation_id(&self) -> Option<&str> {
        match &self.mode {
            ElicitMode::Url { id, .. } => id.as_deref(),
            ElicitMode::Form(_) => None,
        }
    }

    fn new(message: String, mode: ElicitMode) -> Self {
        Self { message, mode, task: None, meta: None, extra: JsonObject::new(), names_mode: true }
    }
}

/// How a person answers an [`Elicit`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ElicitMode {
    /// By filling in a form.
    Form(Form),
    /// By visiting a URL. Accepting means consent to that, not that it has been done.
    #[non_exhaustive]
    Url {
        /// Show it whole, and never fetch or open it unasked.
        url: String,
        /// What a completion notice will name, in 2025-11-25.
        id: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_schema: Option<Form>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elicitation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskParams>,
    #[serde(rename = "_meta", default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "super::lenient::meta")]
    meta: Option<JsonObject>,
    #[serde(flatten)]
    extra: JsonObject,
}

impl TryFrom<Wire> for Elicit {
    type Error = String;

    fn try_from(wire: Wire) -> Result<Self, String> {
        let Wire { message, task, meta, extra, elicitation_id: id, .. } = wire;
        let mode = match wire.mode.as_deref() {
            None | Some("form") => {
                ElicitMode::Form(wire.requested_schema.ok_or("a form needs `requestedSchema`")?)
            }
            Some("url") => ElicitMode::Url { url: wire.url.ok_or("URL mode needs `url`")?, id },
            Some(mode) => return Err(format!("{} is not an elicitation mode", Quoted(mode))),
        };
        Ok(Self { message, mode, task, meta, extra, names_mode: wire.mode.is_some() })
    }
}

impl From<Elicit> for Wire {
    fn from(Elicit { message, mode, task, meta, extra, names_mode }: Elicit) -> Self {
        let (mode, requested_schema, url, elicitation_id) = match mode {
            ElicitMode::Form(form) => (names_mode.then_some("form"), Some(form), None, None),
            ElicitMode::Url { url, id } => (Some("url"), None, Some(url), id),
        };
        let mode = mode.map(str::to_owned);
        Self { mode, message, requested_schema, url, elicitation_id, task, meta, extra }
    }
}

wire! {
    /// A person's answer.
    pub struct ElicitResult: meta {
        /// What they did.
        action: ElicitAction,
    } optional {
        /// An accepted form's values, as an object.
        content: Value,
    }

    /// `notifications/elicitation/complete`: what a URL elicitation asked for has been done.
    pub struct ElicitationComplete: meta {
        /// The elicitation's id.
        elicitation_id: String,
    }
}

impl ElicitResult {
    /// Submits a form.
    pub fn accept(content: impl Into<Value>) -> Self {
        Self::new(ElicitAction::Accept).content(content)
    }

    /// Consents to a URL, or submits a form as it stands.
    pub fn consent() -> Self {
        Self::new(ElicitAction::Accept)
    }

    /// Says no.
    pub fn decline() -> Self {
        Self::new(ElicitAction::Decline)
    }

    /// Dismisses the question without choosing.
    pub fn cancel() -> Self {
        Self::new(ElicitAction::Cancel)
    }
}

/// What a person did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ElicitAction {
    /// Submitted the form, or consented to the URL.
    Accept,
    /// Said no.
    Decline,
    /// Dismissed it without choosing.
    Cancel,
}

impl RpcError {
    /// The request cannot be served until the person has visited these URLs.
    ///
    /// Only 2025-11-25 has this error; other peers get an internal error with the same message.
    /// It needs at least one URL elicitation. Forms are left out, and the session gives a random id
    /// to one that has none.
    pub fn url_elicitation_required(message: impl Into<String>, elicitations: &[Elicit]) -> Self {
        let urls =
            elicitations.iter().filter(|elicit| matches!(elicit.mode, ElicitMode::Url { .. }));
        Self::new(ErrorCode::URL_ELICITATION_REQUIRED, message)
            .data(json!({ "elicitations": urls.collect::<Vec<_>>() }))
    }

    /// The elicitations of a [`ErrorCode::URL_ELICITATION_REQUIRED`] error.
    pub fn url_elicitations(&self) -> Vec<Elicit> {
        self.detail(ErrorCode::URL_ELICITATION_REQUIRED, "elicitations").unwrap_or_default()
    }
}
