//! Who has an item, and what runs around its handler.

use std::{sync::Arc, time::Duration};

use mcp_proto::User;

use super::hook::{Filter, Hook};
#[cfg(feature = "rate-limit")]
use super::rate_limit::Limiter;
use crate::{future::guard, item::ItemKind};

/// What an item or a module says. Once an item is in a server, it has all that its modules said.
#[derive(Clone, Default)]
pub(super) struct Policy {
    pub(super) rules: Vec<Rule>,
    pub(super) scopes: Vec<String>,
    pub(super) filters: Vec<Filter>,
    /// The outermost first.
    pub(super) hooks: Vec<Hook>,
    pub(super) timeout: Option<Duration>,
    #[cfg(feature = "rate-limit")]
    pub(super) limiters: Vec<Arc<Limiter>>,
}

type Rule = Arc<dyn Fn(&User) -> bool + Send + Sync>;

impl Policy {
    /// Adds what the module or the server around it says.
    pub(super) fn inherit(&mut self, outer: &Self) {
        self.rules.splice(..0, outer.rules.iter().cloned());
        self.scopes.splice(..0, outer.scopes.iter().cloned());
        self.filters.splice(..0, outer.filters.iter().cloned());
        self.hooks.splice(..0, outer.hooks.iter().cloned());
        self.timeout = self.timeout.or(outer.timeout);
        #[cfg(feature = "rate-limit")]
        self.limiters.extend(outer.limiters.iter().cloned());
    }

    /// Timeouts and rate limits are for tools alone.
    pub(super) fn for_kind(mut self, kind: ItemKind) -> Self {
        if kind != ItemKind::Tool {
            self.timeout = None;
            #[cfg(feature = "rate-limit")]
            self.limiters.clear();
        }
        self
    }

    /// Nobody has an empty scope, so a setting that is missing opens nothing.
    pub(super) fn require(&mut self, scopes: &str) {
        let mut scopes = scopes.split_whitespace().map(String::from);
        self.scopes.push(scopes.next().unwrap_or_default());
        self.scopes.extend(scopes);
    }

    /// Whether a call may go straight to the handler, once the rules have let it through.
    pub(super) fn is_direct(&self) -> bool {
        #[cfg(feature = "rate-limit")]
        if !self.limiters.is_empty() {
            return false;
        }
        self.scopes.is_empty()
            && self.filters.is_empty()
            && self.hooks.is_empty()
            && self.timeout.is_none()
    }

    /// Runs the application's rules, so no lock may be held. One that panics says no.
    #[inline]
    pub(super) fn is_for(&self, user: &User) -> bool {
        self.rules.iter().all(|rule| guard("a rule", || rule(user)) == Some(true))
    }

    pub(super) fn missing_scope(&self, user: &User) -> Option<&str> {
        self.scopes.iter().map(String::as_str).find(|scope| !user.has_scope(scope))
    }
}

/// Gives a type with a `policy` the setters that items and modules share.
macro_rules! guarded {
    ($type:ident) => {
        impl $type {
            /// Gives it only to the users for whom `rule` is true. For anyone else it does not
            /// exist: in lists, calls, reads, completions, subscriptions and change notices.
            ///
            /// All rules must hold, a module's too. A rule runs often and must not block, so have
            /// a guard look up what it needs, and put that in the user's scopes or claims.
            pub fn only_for(
                mut self,
                rule: impl Fn(&crate::User) -> bool + Send + Sync + 'static,
            ) -> Self {
                self.policy.rules.push(std::sync::Arc::new(rule));
                self
            }

            /// Refuses a caller that lacks this OAuth scope. It stays in lists, and over HTTP the
            /// refusal lets the client ask for a token that has the scope.
            ///
            /// Only the [user of the process's own stdio](crate::User::local) needs none.
            pub fn scope(mut self, scope: impl AsRef<str>) -> Self {
                self.policy.require(scope.as_ref());
                self
            }

            /// Wraps each use of it, as [`ServerBuilder::around`](crate::ServerBuilder::around)
            /// wraps every call. The hook does not run for lists.
            pub fn around<F, Fut>(mut self, hook: F) -> Self
            where
                F: Fn(crate::Context, crate::Next) -> Fut + Send + Sync + 'static,
                Fut: Future<Output = Result<crate::Reply, crate::Error>> + Send + 'static,
            {
                self.policy.hooks.push(super::hook::Hook::new(hook));
                self
            }
        }
    };
}

pub(super) use guarded;
