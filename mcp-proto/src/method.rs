//! The table of methods: who may send which one, and when.

use std::borrow::Cow;

use crate::{
    CallError, Capabilities, Capability, Method, Notify, Revision, Revisions, RpcError,
    rpc::{Body, Key},
    types::*,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

/// What the specification says about one method in some revisions.
#[derive(Debug)]
pub(crate) struct Rule {
    name: &'static str,
    /// `None` if either side may send it.
    sender: Option<Side>,
    revisions: Revisions,
    /// What the receiver of a request, or the sender of a notification, must have declared.
    needs: Option<Capability>,
    /// The member that names what the request is about. It is required, and a string.
    pub(crate) target: Option<Key>,
    /// A modern server may answer with `input_required`.
    pub(crate) rounds: bool,
    /// A modern result carries cache hints.
    pub(crate) cacheable: bool,
    /// Running it twice does no harm.
    pub(crate) repeatable: bool,
    /// Its result says only that it succeeded.
    pub(crate) is_command: bool,
    /// The result's list, for a paged method.
    pub(crate) items: Option<&'static str>,
    /// What the receiver must have declared to run it as a 2025-11-25 task.
    pub(crate) as_task: Option<Capability>,
}

impl Rule {
    /// Methods that the specification does not define are the application's business.
    pub(crate) const CUSTOM: &Self = &Self::new("", None, Revisions::ALL);

    pub(crate) const READ: &Self = &READ;

    /// The rule for `method`, if `sender` may send it in `revision` given what was `declared`.
    pub(crate) fn check(
        method: &str,
        sender: Side,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<&'static Self, CallError> {
        let mut rows = TABLE.iter().filter(|rule| rule.name == method).peekable();
        if rows.peek().is_none() {
            return Ok(Self::CUSTOM);
        }
        let rule = rows
            .find(|rule| {
                rule.revisions.contains(revision) && rule.sender.is_none_or(|s| s == sender)
            })
            .ok_or_else(|| CallError::not_in(revision, format!("`{method}`")))?;
        match rule.needs {
            Some(capability) if !declared.has(capability) => {
                Err(CallError::MissingCapability(capability))
            }
            _ => Ok(rule),
        }
    }

    /// What a modern request repeats in its `Mcp-Name` header.
    pub(crate) fn mirrored_target<'a>(method: &str, params: &'a Body) -> Option<Cow<'a, str>> {
        let mut rows = TABLE.iter().filter(|rule| rule.revisions.overlaps(Revisions::MODERN));
        params.text(rows.find(|rule| rule.name == method)?.target?)
    }

    /// The member that names what `method` is about.
    pub(crate) fn target_of(method: &str) -> Option<Key> {
        TABLE.iter().find(|rule| rule.name == method)?.target
    }

    /// Whether the specification has `side` send `method`.
    pub(crate) fn is_sent_by(side: Side, method: &str) -> bool {
        TABLE.iter().any(|rule| rule.name == method && rule.sender.is_none_or(|s| s == side))
    }

    /// Whether a legacy server is likely to ask questions while it handles `method`.
    pub(crate) fn may_ask(method: &str) -> bool {
        let rule = TABLE.iter().find(|rule| rule.name == method);
        rule.is_none_or(|rule| rule.rounds || rule.name == GetTaskResult::NAME)
    }

    /// Whether a modern server may answer `method` with `input_required`.
    pub(crate) fn has_rounds(method: &str) -> bool {
        TABLE.iter().any(|rule| rule.name == method && rule.rounds)
    }

    /// The member of the result that holds the list, if `method` is paged.
    pub(crate) fn items_of(method: &str) -> Option<&'static str> {
        TABLE.iter().find(|rule| rule.name == method)?.items
    }

    /// Whether it is one of the `tasks/*` methods, which a session answers from its records.
    pub(crate) fn is_about_task(&self) -> bool {
        self.target == Some(Key::TaskId) || self.name == ListTasks::NAME
    }

    /// Whether a receiver that `declared` this runs the method as a 2025-11-25 task on request.
    pub(crate) fn offers_task(&self, revision: Revision, declared: &Capabilities) -> bool {
        self.as_task.is_some_and(|needed| needed.exists_in(revision) && declared.has(needed))
    }

    /// Whether a request is to run as a task. A receiver that offers none ignores `task`.
    pub(crate) fn wants_task(
        &self,
        params: &Body,
        revision: Revision,
        declared: &Capabilities,
    ) -> Result<bool, RpcError> {
        if !self.offers_task(revision, declared) {
            return Ok(false);
        }
        let task = params.parse::<TaskParams>(Key::Task).map_err(RpcError::invalid_params)?;
        Ok(task.is_some())
    }

    const fn new(name: &'static str, sender: Option<Side>, revisions: Revisions) -> Self {
        Self {
            name,
            sender,
            revisions,
            needs: None,
            target: None,
            rounds: false,
            cacheable: false,
            repeatable: false,
            is_command: false,
            items: None,
            as_task: None,
        }
    }

    const fn needs(self, capability: Capability) -> Self {
        Self { needs: Some(capability), ..self }
    }

    const fn about(self, target: Key) -> Self {
        Self { target: Some(target), ..self }
    }

    const fn rounds(self) -> Self {
        Self { rounds: true, ..self }
    }

    const fn cacheable(self) -> Self {
        Self { cacheable: true, ..self }.repeatable()
    }

    const fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    const fn command(self) -> Self {
        Self { is_command: true, ..self }
    }

    const fn lists(self, items: &'static str) -> Self {
        Self { items: Some(items), ..self }.cacheable()
    }

    const fn task_needs(self, capability: Capability) -> Self {
        Self { as_task: Some(capability), ..self }
    }
}

/// Whether any revision of the specification defines this request or notification.
pub fn is_standard_method(method: &str) -> bool {
    TABLE.iter().any(|rule| rule.name == method)
}

/// Spares an allocation for the names that we know.
pub(crate) fn intern(method: &str) -> Cow<'static, str> {
    match TABLE.iter().find(|rule| rule.name == method) {
        Some(rule) => Cow::Borrowed(rule.name),
        None => Cow::Owned(method.to_owned()),
    }
}

const fn client(name: &'static str, revisions: Revisions) -> Rule {
    Rule::new(name, Some(Side::Client), revisions)
}

const fn server(name: &'static str, revisions: Revisions) -> Rule {
    Rule::new(name, Some(Side::Server), revisions)
}

const fn either(name: &'static str, revisions: Revisions) -> Rule {
    Rule::new(name, None, revisions)
}

const READ: Rule = client(ReadResource::NAME, Revisions::ALL)
    .needs(Capability::Resources)
    .about(Key::Uri)
    .rounds()
    .cacheable();

#[rustfmt::skip]
const TABLE: &[Rule] = {
    use Capability::*;
    const ALL: Revisions = Revisions::ALL;
    const LEGACY: Revisions = Revisions::LEGACY;
    const MODERN: Revisions = Revisions::MODERN;
    const ONLY_2025_11: Revisions = Revisions::only(Revision::V2025_11_25);
    &[
        client(CallTool::NAME, ALL).needs(Tools).about(Key::Name).rounds().task_needs(TasksTools),
        client(ListTools::NAME, ALL).needs(Tools).lists("tools"),
        client(GetPrompt::NAME, ALL).needs(Prompts).about(Key::Name).rounds().repeatable(),
        client(ListPrompts::NAME, ALL).needs(Prompts).lists("prompts"),
        READ,
        client(ListResources::NAME, ALL).needs(Resources).lists("resources"),
        client(ListResourceTemplates::NAME, ALL).needs(Resources).lists("resourceTemplates"),
        // The method is one revision older than its capability.
        client(Complete::NAME, Revisions::only(Revision::V2024_11_05)).repeatable(),
        client(Complete::NAME, ALL).needs(Completions).repeatable(),

        client(Initialize::NAME, LEGACY),
        client(Discover::NAME, MODERN).cacheable(),
        either(Ping::NAME, LEGACY).repeatable().command(),
        client(SetLevel::NAME, LEGACY).needs(Logging).command(),
        client(Subscribe::NAME, LEGACY).needs(ResourcesSubscribe).about(Key::Uri).command(),
        client(Unsubscribe::NAME, LEGACY).needs(ResourcesSubscribe).about(Key::Uri).command(),
        client(Listen::NAME, MODERN),

        // Modern servers put these three in results instead of sending them.
        server(Elicit::NAME, ALL).needs(Elicitation).task_needs(TasksElicitation),
        server(CreateMessage::NAME, ALL).needs(Sampling).task_needs(TasksSampling),
        server(ListRoots::NAME, ALL).needs(Roots),

        either(GetTask::NAME, ONLY_2025_11).needs(Tasks).about(Key::TaskId).repeatable(),
        either(GetTaskResult::NAME, ONLY_2025_11).needs(Tasks).about(Key::TaskId),
        either(CancelTask::NAME, ONLY_2025_11).needs(TasksCancel).about(Key::TaskId).command(),
        either(ListTasks::NAME, ONLY_2025_11).needs(TasksList).lists("tasks"),
        client(GetTask::NAME, MODERN).needs(TasksExtension).about(Key::TaskId).repeatable(),
        client(UpdateTask::NAME, MODERN).needs(TasksExtension).about(Key::TaskId).command(),
        client(CancelTask::NAME, MODERN).needs(TasksExtension).about(Key::TaskId).command(),

        either(Cancelled::NAME, ALL),
        server(Progress::NAME, ALL),
        client(Progress::NAME, LEGACY),
        client(Initialized::NAME, LEGACY),
        client(RootsChanged::NAME, LEGACY).needs(RootsListChanged),
        server(LogMessage::NAME, ALL).needs(Logging),
        server(ToolsChanged::NAME, ALL).needs(ToolsListChanged),
        server(PromptsChanged::NAME, ALL).needs(PromptsListChanged),
        server(ResourcesChanged::NAME, ALL).needs(ResourcesListChanged),
        server(ResourceUpdated::NAME, ALL).needs(ResourcesSubscribe),
        server(ListenAcknowledged::NAME, MODERN),
        server(ElicitationComplete::NAME, ONLY_2025_11),
        either(TaskStatusChanged::NAME, ONLY_2025_11).needs(Tasks),
        server(TaskChanged::NAME, MODERN).needs(TasksExtension),
    ]
};
