//! A request that has been let in, and what is known about its sender.

use std::{borrow::Cow, sync::Arc};

use serde::Deserialize;

use crate::{
    Capability, Json, Peer, Principal, RpcError, StreamId,
    dialect::{Asking, Dialect, Scope, TaskStyle},
    message::Origin,
    method::Rule,
    rpc::{Body, Key},
    store::{Access, OriginalRequest},
    types::LogLevel,
    wire::Address,
};

#[derive(Clone, Debug)]
pub(crate) struct Inbound {
    pub(crate) address: Address,
    pub(crate) method: Cow<'static, str>,
    pub(crate) rule: &'static Rule,
    pub(crate) params: Body,
    pub(crate) peer: Arc<Peer>,
    pub(crate) dialect: Dialect,
    pub(crate) origin: Origin,
    /// A modern request's own level.
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) wants_task: bool,
    /// What `peer` holds, if it was made for this request.
    pub(crate) peer_bytes: u32,
    /// It comes from the record of a task that began on another replica.
    pub(crate) is_resumed: bool,
    /// If it is a read that the session has made: the subscription that waits for it.
    pub(crate) subscription: Option<Arc<Inbound>>,
}

impl Inbound {
    pub(crate) fn principal(&self) -> Option<&Principal> {
        self.origin.user.principal()
    }

    /// Whether no request of the client's carries its progress, logs and notifications.
    pub(crate) fn is_unheard(&self) -> bool {
        self.is_resumed || self.subscription.is_some()
    }

    /// Whether it may be answered with a round of questions.
    fn has_rounds(&self) -> bool {
        self.dialect.asking == Asking::Rounds && self.rule.rounds
    }

    /// Whether it comes back for a later round.
    pub(crate) fn is_retry(&self) -> bool {
        self.params.has(Key::RequestState) && self.has_rounds()
    }

    /// Whether it comes back for a later round of a call that has no record.
    pub(super) fn is_replayed(&self) -> bool {
        #[cfg(feature = "replay")]
        return self.sealed_state().is_some();
        #[cfg(not(feature = "replay"))]
        false
    }

    /// The state of a retry of a replayed call, which has no record.
    #[cfg(feature = "replay")]
    pub(super) fn sealed_state(&self) -> Option<Cow<'_, str>> {
        let state = self.is_retry().then(|| self.params.text(Key::RequestState))?;
        state.filter(|state| crate::replay::is_sealed(state))
    }

    /// An answer that a first request brought without being asked.
    pub(super) fn early_answer(&self, key: &str) -> Option<Json> {
        let answers = self.params.get(Key::InputResponses)?;
        answers.get(key).filter(|_| self.has_rounds() && !self.is_retry())
    }

    pub(crate) fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RpcError> {
        self.params.json().parse().map_err(|error| {
            RpcError::invalid_params(format!("bad parameters for `{}`: {error}", self.method))
        })
    }

    pub(crate) fn target(&self) -> Option<Cow<'_, str>> {
        self.params.text(self.rule.target?)
    }

    /// The task that a request says it is part of, which its result must say too.
    pub(super) fn related_task(&self) -> Option<&str> {
        self.params
            .raw(Key::RelatedTask)
            .filter(|_| self.dialect.tasks == TaskStyle::Requested && !self.rule.is_about_task())
    }

    /// Where tasks are an extension, each request that deals with one must declare it.
    pub(crate) fn require_tasks(&self) -> Result<(), RpcError> {
        const EXTENSION: Capability = Capability::TasksExtension;
        if self.dialect.tasks == TaskStyle::Extension && !self.peer.capabilities.has(EXTENSION) {
            return Err(RpcError::missing_capability(EXTENSION));
        }
        Ok(())
    }

    /// Checks the members that the session relies on, or promises to the application.
    pub(crate) fn check_params(&self) -> Result<(), RpcError> {
        let wrong = |key: Key, what| {
            let message = format!("`{}` needs `{}` to be {what}", self.method, key.name());
            Err(RpcError::invalid_params(message))
        };
        if let Some(key) = self.rule.target.filter(|_| self.target().is_none()) {
            return wrong(key, "a string");
        }
        let objects: &[Key] = match self.dialect.asking {
            _ if !self.rule.rounds => &[],
            _ if !self.rule.is_standard => &[Key::InputResponses],
            Asking::Requests => &[Key::Arguments],
            Asking::Rounds => &[Key::Arguments, Key::InputResponses],
        };
        // PHP writes an empty object as a list.
        let is_wrong = |json: &str| !json.starts_with('{') && json != "[]";
        match objects.iter().find(|key| self.params.raw(**key).is_some_and(is_wrong)) {
            Some(key) => wrong(*key, "an object"),
            None => Ok(()),
        }
    }

    /// What holding it costs, bookkeeping included.
    pub(super) fn weight(&self) -> usize {
        // A subscription's URIs are held as they came, and parsed.
        let subscription = self.subscription.as_ref().map(|it| it.params.json().held_bytes());
        self.params.json().held_bytes() + 512 + 2 * subscription.unwrap_or(0)
    }

    /// Its weight, and what is kept with it about its sender.
    pub(crate) fn kept_bytes(&self) -> usize {
        self.weight() + self.peer_bytes as usize + self.origin.attached_bytes as usize
    }

    /// What it costs once its handler has started, which is taken to copy its arguments once.
    pub(crate) fn footprint(&self) -> usize {
        const HANDLER: usize = 2 << 10;
        const SESSION: usize = 8 << 10;
        let has_session =
            self.dialect.scope == Scope::Request && self.address.stream != StreamId::MAIN;
        self.kept_bytes() + self.weight() + HANDLER + usize::from(has_session) * SESSION
    }

    pub(super) fn access(&self) -> Access {
        Access { principal: self.principal().cloned(), revision: self.peer.revision }
    }

    /// What each of its retries must repeat.
    pub(super) fn original(&self) -> OriginalRequest {
        const VARYING: [Key; 3] = [Key::Meta, Key::RequestState, Key::InputResponses];
        // Any of an extension's parameters may decide what its call does.
        let arguments = if self.rule.is_standard {
            self.params.get(Key::Arguments)
        } else {
            let is_fixed = |key: &str| VARYING.iter().all(|it| it.name() != key);
            Some(Json::object(|out| out.spread_raw(self.params.json(), is_fixed)))
        };
        OriginalRequest {
            method: self.method.clone(),
            target: self.rule.target.and_then(|key| self.params.get(key)),
            arguments: arguments.filter(|it| !it.is_empty_object()),
        }
    }
}
