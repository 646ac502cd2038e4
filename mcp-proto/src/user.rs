//! Who is calling, as the transport has verified it.

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::JsonObject;

/// A caller: its name, its scopes, and whatever else its token says. It is cheap to clone.
///
/// The default is a caller of whom nothing is known, and who has no scope.
///
/// ```
/// let ada = mcp_proto::User::new("ada").with_scopes(["notes:read"]);
/// assert!(ada.is("ada") && ada.has_scope("notes:read") && !ada.has_scope("notes:write"));
/// ```
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct User(Option<Arc<Known>>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Known {
    principal: Option<Principal>,
    scopes: Vec<String>,
    claims: Option<Arc<JsonObject>>,
    is_local: bool,
    /// A task outlasts the token that began it, so this is not stored with one.
    #[serde(skip)]
    expiry: Option<Duration>,
}

impl User {
    /// The user with this [principal](Principal), and no scope.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Principal::new(name).into()
    }

    /// Whoever started the process, and speaks on its standard input. It has no name, and every scope.
    pub fn local() -> Self {
        Self::default().edit(|it| it.is_local = true)
    }

    /// Gives it this name, in place of any other.
    #[must_use]
    pub fn with_principal(self, principal: Principal) -> Self {
        self.edit(|it| it.principal = Some(principal))
    }

    /// Adds scopes.
    #[must_use]
    pub fn with_scopes(self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.edit(|it| it.scopes.extend(scopes.into_iter().map(Into::into)))
    }

    /// Sets what else is known of it, such as its groups or its tenant.
    #[must_use]
    pub fn with_claims(self, claims: impl Into<Arc<JsonObject>>) -> Self {
        self.edit(|it| it.claims = Some(claims.into()))
    }

    /// Adds one claim.
    #[must_use]
    pub fn with_claim(self, name: &str, value: impl Into<Value>) -> Self {
        self.edit(|it| {
            _ = Arc::make_mut(it.claims.get_or_insert_default()).insert(name.into(), value.into())
        })
    }

    /// Sets when its credentials expire, as the time since the Unix epoch.
    #[must_use]
    pub fn with_expiry(self, expiry: Duration) -> Self {
        self.edit(|it| it.expiry = Some(expiry))
    }

    /// Its name, which owns its sessions, tasks and parked calls.
    pub fn principal(&self) -> Option<&Principal> {
        self.0.as_ref()?.principal.as_ref()
    }

    /// Whether it has this name.
    pub fn is(&self, name: &str) -> bool {
        self.principal().is_some_and(|principal| principal.as_str() == name)
    }

    /// Whether it is [the one who started the process](Self::local).
    pub fn is_local(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.is_local)
    }

    /// Whether it has this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.0.as_ref().is_some_and(|it| it.is_local || it.scopes.iter().any(|it| it == scope))
    }

    /// Its token's claims, such as `email` or `groups`.
    pub fn claims(&self) -> &JsonObject {
        static NONE: LazyLock<JsonObject> = LazyLock::new(JsonObject::new);
        self.0.as_ref().and_then(|it| it.claims.as_deref()).unwrap_or(&NONE)
    }

    /// When its credentials expire, as the time since the Unix epoch.
    pub fn expiry(&self) -> Option<Duration> {
        self.0.as_ref()?.expiry
    }

    fn edit(mut self, edit: impl FnOnce(&mut Known)) -> Self {
        edit(Arc::make_mut(self.0.get_or_insert_default()));
        self
    }
}

impl From<Principal> for User {
    fn from(principal: Principal) -> Self {
        Self::default().with_principal(principal)
    }
}

/// It leaves out the claims, which may be personal.
impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User")
            .field("principal", &self.principal())
            .field("scopes", &self.0.as_ref().map_or(&[][..], |it| &it.scopes))
            .field("is_local", &self.is_local())
            .finish_non_exhaustive()
    }
}

/// An identity that the transport has verified.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Principal(Arc<str>);

impl Principal {
    /// A principal. Equal names are the same owner.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self(name.into())
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
