use std::{any::type_name, borrow::Cow, error::Error as StdError, fmt};

use mcp_proto::RpcError;

use crate::{future::catch, random::random_id};

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a handler or a callback failed. Any error or string converts to it, so `?` just works.
///
/// The caller is told only what was written for it:
///
/// | Made from | The caller gets |
/// |---|---|
/// | A string, or [`Error::public`] | Its message |
/// | An [`RpcError`] | That error |
/// | A [`CallError`](crate::CallError) of the handler's own [`Context`](crate::Context) | Its message, since it is about that caller |
/// | Anything else | A reference, under which `tracing` has the error and its causes |
///
/// A message or a reference is an `isError` result if it comes from a tool, so that the model can
/// read it, and an internal error otherwise.
pub struct Error {
    inner: BoxError,
    is_public: bool,
}

impl Error {
    /// Marks an error as fit for the caller, who gets its message but not those of its causes.
    ///
    /// ```
    /// use mcp_service::Error;
    ///
    /// fn port(text: &str) -> Result<u16, Error> {
    ///     text.parse().map_err(Error::public)
    /// }
    /// ```
    pub fn public(error: impl Into<Self>) -> Self {
        Self { is_public: true, ..error.into() }
    }

    /// The error that this was made from, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.inner.downcast_ref()
    }

    /// The error that this was made from, which is then no longer [public](Self::public). Any error
    /// converts to this type, so it cannot be one itself: use `.map_err(Error::into_inner)` to pass
    /// it on.
    pub fn into_inner(self) -> Box<dyn StdError + Send + Sync> {
        self.inner
    }

    /// A text that is for the log alone.
    pub(crate) fn private(text: String) -> Self {
        Self { inner: text.into(), is_public: false }
    }

    pub(crate) fn public_message(&self) -> Option<String> {
        self.is_public.then(|| self.inner.to_string())
    }

    /// What a server is told when a client's callback fails.
    pub(crate) fn into_rpc(self) -> RpcError {
        if let Some(error) = self.downcast_ref::<RpcError>() {
            return error.clone();
        }
        let message = self.public_message();
        RpcError::internal(
            message.unwrap_or_else(|| withhold("client", "a callback failed", &self)),
        )
    }
}

/// Logs `cause` under a new reference, and returns what the peer may be told in its place. `role`
/// is ours: "server" or "client".
pub(crate) fn withhold(role: &str, what: &str, cause: &dyn fmt::Display) -> String {
    let reference = &random_id()[..16];
    // A cause may quote the peer, who must not be able to start a line of the log.
    let cause = cause.to_string().replace(char::is_control, " ");
    // A subscriber may panic, as when nobody reads standard error, and the peer is still owed a reply.
    _ = catch(|| tracing::error!(%reference, "{what}: {cause}"));
    format!("{what}; see reference {reference} in the {role}'s log")
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(error: E) -> Self {
        // Strings are told by their type's name: a boxed one cannot be downcast, since its type is
        // private to std, and a borrowed one has no `TypeId`.
        let strings = [type_name::<&str>(), type_name::<String>(), type_name::<Cow<'_, str>>()];
        Self { inner: error.into(), is_public: strings.contains(&type_name::<E>()) }
    }
}

impl AsRef<dyn StdError + Send + Sync> for Error {
    fn as_ref(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.inner
    }
}

/// The message, followed by those of its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.inner)?;
        let mut causes = std::iter::successors(self.inner.source(), |&cause| cause.source());
        causes.try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A server, a store or a guard was not set up rightly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(pub(crate) String);

impl BuildError {
    /// An error with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}
