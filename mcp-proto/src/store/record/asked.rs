use serde::{Deserialize, Serialize};

use super::Fingerprint;
use crate::{Answer, CallError, Capability, Json, Peer, Question};

/// A question as it goes on the wire.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub(crate) method: String,
    pub(crate) params: Json,
    /// An elicitation that this process asked, since parsing its form would cost more than checking
    /// the answer. Other questions are cheap to parse, and may be too large to hold twice.
    #[serde(skip)]
    parsed: Option<Question>,
    /// Set if a resumable task asks it. A record keeps this in the question's slot.
    #[serde(skip)]
    pub(crate) fingerprint: Option<Fingerprint>,
}

impl Asked {
    pub(crate) fn new(question: Question) -> Self {
        Self {
            method: question.method().into(),
            params: question.params(),
            parsed: matches!(question, Question::Elicit(_)).then_some(question),
            fingerprint: None,
        }
    }

    pub(crate) fn read_answer(&self, result: &Json) -> Result<Answer, CallError> {
        self.with_question(|question| question.read_answer(result))
    }

    /// What `client` would have to declare to be asked this.
    pub(crate) fn missing_capability(&self, client: &Peer) -> Option<Capability> {
        match self.with_question(|question| question.check_declared(client)) {
            Err(CallError::MissingCapability(needed)) => Some(needed),
            _ => None,
        }
    }

    /// Roughly how much memory it holds. A form that was built for it alone is several times its text.
    pub(crate) fn weight(&self) -> usize {
        let copies = if self.parsed.is_some() { 4 } else { 1 };
        size_of::<Self>() + copies * self.params.held_bytes()
    }

    fn with_question<T>(
        &self,
        act: impl FnOnce(&Question) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        match &self.parsed {
            Some(question) => act(question),
            None => act(&Question::from_request(&self.method, &self.params)?),
        }
    }
}
