use std::fmt;

use serde::{Deserialize, Serialize};

/// A set of scopes, in the order in which they were first named.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Scopes(Vec<String>);

impl Scopes {
    /// A server can name new ones for ever.
    const MAX: usize = 1024;

    /// Each item may be several scopes, with spaces between.
    pub(crate) fn with(mut self, more: impl IntoIterator<Item: AsRef<str>>) -> Self {
        for item in more {
            for scope in item.as_ref().split_whitespace() {
                if self.0.len() < Self::MAX && !self.has(scope) {
                    self.0.push(scope.into());
                }
            }
        }
        self
    }

    pub(crate) fn of(scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::default().with(scopes)
    }

    pub(crate) fn has(&self, scope: &str) -> bool {
        self.iter().any(|ours| ours == scope)
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.iter().all(|scope| self.has(scope))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The `scope` parameter, which is left out rather than empty.
    pub(crate) fn parameter(&self) -> Option<(&'static str, String)> {
        (!self.is_empty()).then(|| ("scope", self.to_string()))
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}
