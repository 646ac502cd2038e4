use serde_json::Value;

use super::{
    rule::{Rule, Side},
    table::is_standard_method,
};
use crate::{CallError, Capabilities, JsonObject, Peer, Revision, Revisions};

/// An extension's name and its methods.
#[derive(Debug)]
#[must_use]
pub struct Spec {
    name: &'static str,
    rules: &'static [Rule],
    pub(super) revisions: Revisions,
}

impl Spec {
    /// An extension for every revision. Its name is like `com.example/feature`.
    pub const fn new(name: &'static str, rules: &'static [Rule]) -> Self {
        Self { name, rules, revisions: Revisions::ALL }
    }

    /// Limits it to some revisions. In others it is not declared, and has no methods.
    pub const fn revisions(self, revisions: Revisions) -> Self {
        Self { revisions, ..self }
    }

    /// Its name among a peer's capabilities.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its methods.
    pub fn rules(&self) -> &'static [Rule] {
        self.rules
    }

    /// The flag of each of its [topics](Rule::topic), and the method that announces that.
    pub fn topics(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        self.rules.iter().filter_map(|rule| Some((rule.topic?, rule.name)))
    }

    /// The settings with which `peer` has declared it.
    pub fn settings_of<'a>(&self, peer: &'a Peer) -> Result<&'a JsonObject, CallError> {
        self.settings_in(peer.revision, &peer.capabilities)
    }

    /// The settings that turn on its topics and nothing else, which a proxy for several servers
    /// can promise whatever those have.
    pub fn topic_settings(&self) -> JsonObject {
        let topics = self.rules.iter().filter(|rule| rule.topic.is_some());
        topics.filter_map(|rule| Some((rule.setting?.into(), true.into()))).collect()
    }

    /// Why it cannot be used beside the `others`, if it cannot.
    pub(super) fn mistake(&self, others: &[&Self]) -> Option<String> {
        let mut earlier = Vec::from_iter(others.iter().flat_map(|other| other.rules));
        for rule in self.rules {
            let shares_list =
                |other: &&Rule| rule.listed().is_some() && other.listed() == rule.kind;
            let why = if rule.is_custom() || is_standard_method(rule.name) {
                "is not its own to define"
            } else if earlier.iter().any(|other| other.name == rule.name) {
                "is defined twice"
            } else if earlier.iter().any(shares_list) {
                "lists a kind of item that another method lists"
            } else if rule.is_mirrored && rule.target.is_none() {
                "has no name or URI to put in headers"
            } else if rule.streams && (rule.rounds || rule.items.is_some()) {
                "streams, and so cannot have rounds or pages"
            } else {
                earlier.push(rule);
                continue;
            };
            return Some(format!(
                "the method {:?} of the extension {:?} {why}",
                rule.name, self.name
            ));
        }
        None
    }

    /// Fails unless `sender` may send the method of `rule`, given what was `declared`.
    pub(super) fn check(
        &self,
        rule: &Rule,
        sender: Side,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<(), CallError> {
        if !rule.allows(sender, revision) {
            return Err(CallError::not_in(revision, format!("`{}`", rule.name)));
        }
        let settings = self.settings_in(revision, declared)?;
        let is_on = |name| matches!(settings.get(name), Some(Value::Bool(true) | Value::Object(_)));
        if rule.setting.is_none_or(is_on) {
            return Ok(());
        }
        Err(CallError::MissingExtension { name: self.name, setting: rule.setting })
    }

    fn settings_in<'a>(
        &self,
        revision: Revision,
        declared: &'a Capabilities,
    ) -> Result<&'a JsonObject, CallError> {
        if !self.revisions.contains(revision) {
            return Err(CallError::not_in(revision, format!("the extension `{}`", self.name)));
        }
        let missing = CallError::MissingExtension { name: self.name, setting: None };
        declared.extension(self.name).ok_or(missing)
    }
}
