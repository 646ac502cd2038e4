use std::{error::Error as StdError, fmt};

use mcp_proto::{CallError, RpcError};

type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a handler or a callback failed. Any error or string converts to it, so `?` just works.
///
/// An [`RpcError`] is sent as it is. A question that the client lacks the capability for is
/// reported as its revision requires. Anything else becomes an `isError` result if it comes from a
/// tool, so that the model can read it, and an internal error otherwise. That goes for a
/// [`CallError`] from another server too: to pass that on as it is, convert it to an [`RpcError`].
pub struct Error(BoxError);

impl Error {
    /// The error that this was made from, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.downcast_ref()
    }

    /// The error that this was made from. Any error converts to this type, so it cannot be one
    /// itself: use `.map_err(Error::into_inner)` to pass it on.
    pub fn into_inner(self) -> Box<dyn StdError + Send + Sync> {
        self.0
    }

    /// The JSON-RPC error that this calls for, unless it is an ordinary failure.
    pub(crate) fn as_rpc(&self) -> Option<RpcError> {
        match self.downcast_ref() {
            Some(CallError::MissingCapability(capability)) => {
                Some(RpcError::missing_capability(*capability))
            }
            _ => self.downcast_ref().cloned(),
        }
    }

    pub(crate) fn into_rpc(self) -> RpcError {
        self.as_rpc().unwrap_or_else(|| RpcError::internal(self.to_string()))
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl AsRef<dyn StdError + Send + Sync> for Error {
    fn as_ref(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.0
    }
}

/// The message, followed by those of its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        let mut causes = std::iter::successors(self.0.source(), |&cause| cause.source());
        causes.try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A server, a store or a guard was not set up rightly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildError(pub(crate) String);

impl BuildError {
    /// An error with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl StdError for BuildError {}
