//! What a proxy has to know of the clients before it, and of the servers behind it.

use crate::{
    Capabilities, Capability, Json, JsonObject, Notification, Notify, Peer, Question, RpcError,
    dialect::{Asking, Dialect, Scope, TaskStyle},
    method::is_standard_method,
    revision::Feature,
    rpc::Key,
    types::{Elicit, LogLevel, LogMessage, TaskSupport, Tool},
};

/// The capabilities that a proxy has only as far as its caller does.
const QUESTIONS: [Capability; 7] = {
    use Capability::*;
    [
        Roots,
        RootsListChanged,
        Sampling,
        SamplingTools,
        SamplingContext,
        ElicitationForm,
        ElicitationUrl,
    ]
};

/// What a caller takes besides its result. [`ServerSession::takes`](crate::ServerSession::takes)
/// gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Takes {
    questions: [bool; QUESTIONS.len()],
    /// The names and the settings of those that can be passed on.
    extensions: Vec<(String, JsonObject)>,
    can_be_asked: bool,
    takes_url_errors: bool,
    is_legacy: bool,
    log_level: Option<LogLevel>,
    has_chosen_level: bool,
}

impl Takes {
    /// `chosen` is the level that the caller has named, and `default` the one that it gets otherwise.
    pub(crate) fn new(
        client: &Peer,
        method_has_rounds: bool,
        chosen: Option<LogLevel>,
        default: Option<LogLevel>,
    ) -> Self {
        let Dialect { asking, scope, .. } = Dialect::of(client.revision);
        let questions = QUESTIONS.map(|capability| match (capability, scope) {
            // Each request may bring other roots, and only this lets a legacy server be told so.
            (Capability::RootsListChanged, Scope::Request) => {
                client.capabilities.has(Capability::Roots)
            }
            _ => client.capabilities.has(capability),
        });
        Self {
            questions,
            extensions: Vec::from_iter(
                client
                    .capabilities
                    .relayed_extensions()
                    .map(|(name, it)| (name.into(), it.clone())),
            ),
            can_be_asked: asking == Asking::Requests || method_has_rounds,
            takes_url_errors: client.revision.has(Feature::ElicitationIds),
            is_legacy: scope == Scope::Session,
            log_level: chosen.or(default),
            has_chosen_level: chosen.is_some(),
        }
    }

    /// The same with every kind of question and no extension, for a connection that any caller may use.
    #[must_use]
    pub fn for_anyone(&self) -> Self {
        Self { questions: [true; QUESTIONS.len()], extensions: Vec::new(), ..*self }
    }

    /// Leaves out the other extensions.
    pub fn keep_extensions(&mut self, keep: impl Fn(&str) -> bool) {
        self.extensions.retain(|(name, _)| keep(name));
    }

    /// Whether a server would be told of the same capabilities for both.
    pub fn has_same_capabilities(&self, other: &Self) -> bool {
        self.questions == other.questions && self.extensions == other.extensions
    }

    /// Whether the caller has declared any kind of question.
    pub fn has_questions(&self) -> bool {
        self.questions.contains(&true)
    }

    /// Whether the caller has declared roots.
    pub fn has_roots(&self) -> bool {
        QUESTIONS.into_iter().zip(self.questions).any(|it| it == (Capability::Roots, true))
    }

    /// Whether this call can carry a question. A modern list, for one, cannot.
    pub fn can_be_asked(&self) -> bool {
        self.can_be_asked
    }

    /// Whether its roots stay the same until it says otherwise. A modern caller has no way to.
    pub fn announces_roots(&self) -> bool {
        self.is_legacy
    }

    /// Whether the call's own request stays open while a question is asked, and so may time out.
    pub fn waits_while_asked(&self) -> bool {
        self.is_legacy
    }

    /// The least severe log messages that it gets, if it gets any.
    pub fn log_level(&self) -> Option<LogLevel> {
        self.log_level
    }

    /// The same, only if it has asked for them.
    pub fn chosen_log_level(&self) -> Option<LogLevel> {
        self.log_level.filter(|_| self.has_chosen_level)
    }

    /// The URLs that a server's error wants visited, if the caller's revision has no such error.
    pub fn urls_to_ask(&self, error: &RpcError) -> Vec<Elicit> {
        if self.takes_url_errors { Vec::new() } else { error.url_elicitations() }
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        let declared = QUESTIONS.into_iter().zip(self.questions);
        let questions =
            declared.filter_map(|(capability, has)| has.then_some(capability)).collect();
        let add = |all: Capabilities, (name, it): &(String, JsonObject)| {
            all.with_extension(name, it.clone())
        };
        self.extensions.iter().fold(questions, add)
    }
}

impl Capabilities {
    /// The [extensions](Self::extensions) that a proxy can pass on. Those for tasks and for signing in
    /// belong to one connection.
    pub fn relayed_extensions(&self) -> impl Iterator<Item = (&str, &JsonObject)> {
        const OWN: [&str; 4] = ["tasks", "oauth-", "enterprise-managed-authorization", "auth"];
        self.extensions().filter(|(name, _)| {
            let official = name.strip_prefix("io.modelcontextprotocol/");
            !official.is_some_and(|name| OWN.iter().any(|own| name.starts_with(own)))
        })
    }
}

/// How much of what a server sends can be traced to one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribution {
    /// Only results and progress. The server has a session, and may ask and log outside any call.
    Results,
    /// Questions too, but not log messages.
    Questions,
    /// Everything.
    All,
}

impl Attribution {
    /// That of `server`, on a transport that has a stream for each request or else on a pipe.
    pub fn of(server: &Peer, has_streams: bool) -> Self {
        match Dialect::of(server.revision).scope {
            Scope::Session => Self::Results,
            Scope::Request if has_streams => Self::All,
            Scope::Request => Self::Questions,
        }
    }
}

impl Tool {
    /// The definition as a proxy lists it for `server`. The proxy follows a task for a caller that
    /// cannot, so none is required. A modern server does not say which tools may become one, so the
    /// proxy runs any of those as a task of its own.
    #[must_use]
    pub fn relayed(mut self, server: &Peer) -> Self {
        let is_offered = match Dialect::of(server.revision).tasks {
            TaskStyle::Extension => true,
            TaskStyle::Requested => {
                matches!(self.task_support(), TaskSupport::Optional | TaskSupport::Required)
                    && server.capabilities.has(Capability::TasksTools)
            }
        };
        let execution = self.execution.take();
        self.execution = if is_offered {
            Some(execution.unwrap_or_default().task_support(TaskSupport::Optional))
        } else {
            execution.map(|execution| execution.task_support(TaskSupport::Forbidden))
        };
        self
    }
}

impl Question {
    /// The question without what ties it to the connection that it came on.
    #[must_use]
    pub fn relayed(mut self) -> Self {
        let meta = match &mut self {
            Self::Elicit(elicit) => &mut elicit.meta,
            Self::Sample(request) => &mut request.meta,
            Self::Roots | Self::Other { .. } => return self,
        };
        meta.take_if(|meta| {
            meta.shift_remove(Key::RelatedTask.name());
            meta.shift_remove(Key::ProgressToken.name());
            meta.is_empty()
        });
        self
    }
}

impl Notification {
    /// Whether a proxy passes it on as it is: a log message, an extension's notification or a custom one. Any other
    /// concerns the state of one connection.
    pub fn is_for_caller(&self) -> bool {
        self.method() == LogMessage::NAME || !is_standard_method(self.method())
    }
}

/// Whether a server could read another name, URI or arguments in `params` than we do. Some take the
/// first of two members, and Go's reader ignores their case.
pub(crate) fn is_ambiguous(params: &Json) -> bool {
    const DECISIVE: [&str; 4] = ["name", "uri", "arguments", "ref"];
    let (mut is_seen, mut is_ambiguous) = ([false; DECISIVE.len()], false);
    params.for_each_member(|key, _| {
        // Go folds case as Unicode does, in which `ſ` is an `s`.
        let is_like = |name: &&str| {
            key.eq_ignore_ascii_case(name)
                || (!key.is_ascii() && key.to_uppercase().eq_ignore_ascii_case(name))
        };
        if let Some(index) = DECISIVE.iter().position(|name| *name == key) {
            is_ambiguous |= std::mem::replace(&mut is_seen[index], true);
        } else {
            is_ambiguous |= DECISIVE.iter().any(is_like);
        }
    });
    is_ambiguous
}
