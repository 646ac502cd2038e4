//! The table of methods: who may send which one, and when.

use std::borrow::Cow;

pub use self::{kind::Kind, rule::Rule, spec::Spec, table::is_standard_method};
pub(crate) use self::{rule::Side, table::intern};
use crate::{CallError, Capabilities, Peer, Revision, rpc::Body};

mod kind;
mod rule;
mod spec;
mod table;

/// The methods that a session knows: the standard ones, and those of its extensions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Methods {
    extensions: Vec<&'static Spec>,
}

impl Methods {
    /// An extension takes the place of an earlier one of its name.
    pub(crate) fn add(&mut self, spec: &'static Spec) {
        self.extensions.retain(|known| known.name() != spec.name());
        self.extensions.push(spec);
    }

    pub(crate) fn extensions(&self) -> &[&'static Spec] {
        &self.extensions
    }

    /// Why the extensions cannot be used as they are, by a peer that has `declared` this.
    pub(crate) fn mistake(&self, declared: &Capabilities) -> Option<String> {
        if let Some(name) = declared.misnamed_extension() {
            return Some(format!(
                "the extension {name:?} must be named like `com.example/feature`"
            ));
        }
        let mut specs = self.extensions.iter().enumerate();
        specs.find_map(|(index, spec)| spec.mistake(&self.extensions[..index]))
    }

    /// The rule for `method`, if `sender` may send it in `revision` given what was `declared`.
    #[inline]
    pub(crate) fn check(
        &self,
        method: &str,
        sender: Side,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<&'static Rule, CallError> {
        match self.find(method) {
            Some((spec, rule)) => spec.check(rule, sender, revision, declared).map(|()| rule),
            None => Rule::check(method, sender, revision, declared),
        }
    }

    /// Fails if the rule [needs](Rule::needs_client) what `client` has not declared.
    #[inline]
    pub(crate) fn check_client(&self, rule: &Rule, client: &Peer) -> Result<(), CallError> {
        match rule.needs_client.then(|| self.find(rule.name)).flatten() {
            Some((spec, _)) => spec.settings_of(client).map(drop),
            None => Ok(()),
        }
    }

    /// The rule for `method`, if it is an extension's.
    #[inline]
    pub(crate) fn of_extension(&self, method: &str) -> Option<&'static Rule> {
        self.find(method).map(|(_, rule)| rule)
    }

    /// What a modern request repeats in its `Mcp-Name` header.
    pub(crate) fn mirrored_target<'a>(
        &self,
        method: &str,
        params: &'a Body,
    ) -> Option<Cow<'a, str>> {
        let rule = self.of_extension(method).or_else(|| Rule::modern(method))?;
        params.text(rule.target.filter(|_| rule.is_mirrored)?)
    }

    /// The topic that the notification `method` announces, if it is an extension's.
    pub(crate) fn topic_of(&self, method: &str) -> Option<&'static str> {
        self.of_extension(method)?.topic
    }

    /// The notification that announces `topic`, if a server that `declared` this sends that in `revision`.
    pub(crate) fn announcement(
        &self,
        topic: &str,
        revision: Revision,
        declared: &Capabilities,
    ) -> Option<&'static Rule> {
        let mut topics = self.extensions.iter().flat_map(|spec| spec.topics());
        let (_, method) = topics.find(|(flag, _)| *flag == topic)?;
        self.check(method, Side::Server, revision, declared).ok()
    }

    /// What a peer in `revision` is told of our `capabilities`.
    pub(crate) fn declared_in(
        &self,
        revision: Revision,
        capabilities: &Capabilities,
    ) -> Capabilities {
        let lacks = |name: &str| {
            self.extensions.iter().any(|it| it.name() == name && !it.revisions.contains(revision))
        };
        capabilities.fitted(revision).keep_extensions(|name| !lacks(name))
    }

    #[inline]
    fn find(&self, method: &str) -> Option<(&'static Spec, &'static Rule)> {
        self.extensions
            .iter()
            .find_map(|spec| Some((*spec, spec.rules().iter().find(|rule| rule.name == method)?)))
    }
}
