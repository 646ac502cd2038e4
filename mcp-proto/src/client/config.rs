use std::{sync::Arc, time::Duration};

use crate::{
    Capabilities, Capability, Entropy, Limits, Revisions, Takes,
    extension::Spec,
    settings::Settings,
    types::{Implementation, Root},
};

/// How a [`ClientSession`](crate::ClientSession) behaves.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientConfig {
    pub(super) settings: Arc<Settings>,
    pub(super) timeout: Timeout,
    pub(super) probe_timeout: Duration,
    /// `None` if the application is asked each time.
    pub(super) roots: Option<Vec<Root>>,
    pub(super) methods: Vec<String>,
    pub(super) look_up_tools: bool,
    pub(super) stream_per_message: bool,
}

impl ClientConfig {
    /// A client that speaks every revision, and declares only that it has roots.
    pub fn new(info: Implementation, entropy: Entropy) -> Self {
        let config = Self {
            settings: Arc::new(Settings::new(info, entropy)),
            timeout: Timeout::Default,
            probe_timeout: Duration::from_secs(5),
            roots: Some(Vec::new()),
            methods: Vec::new(),
            look_up_tools: true,
            stream_per_message: false,
        };
        config.capabilities(Capabilities::new())
    }

    /// Sets the questions that the application will answer. Others are refused by the session.
    ///
    /// The session adds roots, and the tasks extension where a call's [`TaskMode`](crate::TaskMode)
    /// allows it.
    pub fn capabilities(self, capabilities: Capabilities) -> Self {
        self.edit(|settings| {
            settings.capabilities = capabilities.with(Capability::RootsListChanged)
        })
    }

    /// Adds the rules of an extension. To tell the server of it,
    /// [declare](Capabilities::with_extension) it among the [capabilities](Self::capabilities).
    pub fn extension(self, spec: &'static Spec) -> Self {
        self.edit(|settings| settings.methods.add(spec))
    }

    /// The extensions that have been added.
    pub fn extensions(&self) -> &[&'static Spec] {
        self.settings.methods.extensions()
    }

    /// For a proxy: declares only what its `caller` has, and leaves the roots to the application.
    pub fn on_behalf_of(self, caller: &Takes) -> Self {
        self.roots_on_demand().edit(|settings| settings.capabilities = caller.capabilities())
    }

    /// Limits the client to some revisions, such as one era.
    pub fn revisions(self, revisions: impl Into<Revisions>) -> Self {
        self.edit(|settings| settings.revisions = revisions.into())
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        self.edit(|settings| settings.limits = limits)
    }

    /// Sets the timeout of the handshake, and of calls that name none. It bounds a call's task too.
    ///
    /// The default is 60 seconds, which start anew whenever the server answers a poll of the task.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Timeout::Chosen(timeout), ..self }
    }

    /// Sets how long to wait for `server/discover` before trying `initialize`, and for the list of
    /// tools before calling one without it: 5 seconds by default.
    pub fn probe_timeout(self, probe_timeout: Duration) -> Self {
        Self { probe_timeout, ..self }
    }

    /// Sets the roots, which the session lists by itself.
    pub fn roots(self, roots: Vec<Root>) -> Self {
        Self { roots: Some(roots), ..self }
    }

    /// Has the application list the roots, as an answer to [`Question::Roots`](crate::Question).
    pub fn roots_on_demand(self) -> Self {
        Self { roots: None, ..self }
    }

    /// Accepts a legacy server's requests for a custom method, as [`Question::Other`](crate::Question).
    pub fn method(mut self, name: impl Into<String>) -> Self {
        self.methods.push(name.into());
        self
    }

    /// Whether to list the tools before the first call of one, which is the default. Without their
    /// definitions a call's arguments and its result cannot be checked.
    ///
    /// They are listed again after a change, and a minute after the list went stale or a listing
    /// failed. A stale list is also renewed before it refuses a call, or when it lacks a new name.
    pub fn look_up_tools(self, look_up_tools: bool) -> Self {
        Self { look_up_tools, ..self }
    }

    /// Sends each message on a new stream, as HTTP does, instead of on
    /// [`StreamId::MAIN`](crate::StreamId::MAIN). What comes back on that exchange must be handed
    /// to the session under the same stream.
    pub fn stream_per_message(self) -> Self {
        Self { stream_per_message: true, ..self }
    }

    /// The timeout of calls that name none.
    #[doc(hidden)]
    pub fn call_timeout(&self) -> Duration {
        self.timeout.duration()
    }

    fn edit(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(Arc::make_mut(&mut self.settings));
        self
    }
}

/// How long a call may take.
#[derive(Clone, Copy, Debug)]
pub(super) enum Timeout {
    /// The application has chosen none. It bounds the server's silence, and not a task's work.
    Default,
    Chosen(Duration),
}

impl Timeout {
    pub(super) fn duration(self) -> Duration {
        match self {
            Self::Default => Duration::from_secs(60),
            Self::Chosen(duration) => duration,
        }
    }
}
