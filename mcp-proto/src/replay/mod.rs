//! What a call has learnt so far, which travels with the client between its rounds.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::keys::ReplayKeys;
pub(crate) use self::keys::is_sealed;
use crate::{Json, json::canonical, types::Millis};

mod keys;

/// Its layout is what clients hold: a new one needs a new prefix in [`keys`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub(crate) round: u32,
    pub(crate) expires: Millis,
    entries: Vec<Entry>,
}

/// A question or a memo.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    #[serde(rename = "of")]
    subject: Subject,
    /// What a question went out under, until its round has come back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deadline: Option<Millis>,
    /// As text, so that a null is not taken for no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    /// Whether this run of the handler has come to it. The same question may be asked twice.
    #[serde(skip)]
    is_used: bool,
}

/// A digest of all that a question says, or of a memo's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject(String);

impl Subject {
    pub(crate) fn question(name: Option<&str>, method: &str, params: &Json) -> Self {
        Self::of(&(method, name, canonical(params)))
    }

    pub(crate) fn memo(key: &str) -> Self {
        Self::of(&key)
    }

    fn of(what: &impl Serialize) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(Json::encode(what).as_str())[..16]))
    }
}

pub(crate) enum Recalled {
    Value(Json),
    TimedOut,
}

impl Journal {
    /// Takes a retry's answers. A question that is left without one is forgotten, and so asked anew.
    pub(crate) fn take_answers(&mut self, answers: Option<&Json>, now: Duration) {
        for entry in &mut self.entries {
            let Some(key) = entry.key.take() else { continue };
            // Only a deadline that has passed stays, as the question's outcome.
            entry.deadline.take_if(|deadline| now < Duration::from(*deadline));
            if entry.deadline.is_none() {
                entry.value = answers.and_then(|all| all.get(&key)).map(|it| it.as_str().into());
            }
        }
        self.entries.retain(|entry| entry.value.is_some() || entry.deadline.is_some());
    }

    /// The first that this run has not yet had. One that is not `valid` is dropped.
    pub(crate) fn recall(
        &mut self,
        subject: &Subject,
        valid: impl FnOnce(&Json) -> bool,
    ) -> Option<Recalled> {
        let at = self.entries.iter().position(|it| !it.is_used && it.subject == *subject)?;
        self.entries[at].is_used = true;
        let Some(value) = &self.entries[at].value else { return Some(Recalled::TimedOut) };
        let value = serde_json::from_str(value).ok().filter(valid);
        if value.is_none() {
            self.entries.remove(at);
        }
        value.map(Recalled::Value)
    }

    pub(crate) fn remember(&mut self, subject: Subject, value: &Json) {
        let value = Some(value.as_str().into());
        self.entries.push(Entry { subject, key: None, deadline: None, value, is_used: true });
    }

    /// Notes a question that is to go out under `key`.
    pub(crate) fn ask(&mut self, subject: Subject, key: &str) {
        let key = Some(key.to_owned());
        self.entries.push(Entry { subject, key, deadline: None, value: None, is_used: true });
    }

    /// Readies it to go out. `open` gives the timeout of each question that has not been withdrawn.
    pub(crate) fn close_round(
        &mut self,
        now: Duration,
        patience: Duration,
        open: impl Fn(&str) -> Option<Option<Duration>>,
    ) {
        self.entries.retain_mut(|entry| {
            let Some(key) = &entry.key else { return true };
            let timeout = open(key);
            entry.deadline = timeout.flatten().map(|timeout| now.saturating_add(timeout).into());
            timeout.is_some()
        });
        self.round += 1;
        self.expires = now.saturating_add(patience).into();
    }
}
