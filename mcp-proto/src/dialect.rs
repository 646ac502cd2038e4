//! How the two eras differ in asking, replying and cancelling.

use crate::Revision;

/// A revision's ways. It is looked up where a call enters or a question leaves, and the parts of a
/// session act on its members, so that none of them compares revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(crate) scope: Scope,
    pub(crate) asking: Asking,
    pub(crate) tasks: TaskStyle,
    pub(crate) cancelling: Cancelling,
}

/// What a peer's revision, capabilities, name, log level and subscriptions hold for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The session, which opens with `initialize`.
    Session,
    /// The request that carries them. Its result names its type and its server.
    Request,
}

/// How a server puts a question to its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asking {
    /// As a request of its own.
    Requests,
    /// In a reply, which the client answers by sending its request again.
    Rounds,
}

/// Who decides that a call is a task, and how its outcome is fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskStyle {
    /// The caller asks for a task, and `tasks/result` brings its questions and its outcome.
    Requested,
    /// The server decides, if the caller has the extension. `tasks/get` shows everything.
    Extension,
}

/// How a caller whose request has a stream of its own gives it up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cancelling {
    /// With `notifications/cancelled`. A stream that closes may be resumed.
    Notice,
    /// By closing the stream.
    Closing,
}

impl Dialect {
    pub(crate) fn of(revision: Revision) -> Self {
        if revision.is_modern() { MODERN } else { LEGACY }
    }
}

const LEGACY: Dialect = Dialect {
    scope: Scope::Session,
    asking: Asking::Requests,
    tasks: TaskStyle::Requested,
    cancelling: Cancelling::Notice,
};

const MODERN: Dialect = Dialect {
    scope: Scope::Request,
    asking: Asking::Rounds,
    tasks: TaskStyle::Extension,
    cancelling: Cancelling::Closing,
};
