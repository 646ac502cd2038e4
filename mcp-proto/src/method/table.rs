//! The methods that the specification defines.

use std::borrow::Cow;

use super::rule::{Rule, Side};
use crate::{
    CallError, Capabilities, Capability, Method, Notify, Revision, Revisions, rpc::Key, types::*,
};

impl Rule {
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
            .find(|rule| rule.allows(sender, revision))
            .ok_or_else(|| CallError::not_in(revision, format!("`{method}`")))?;
        match rule.needs {
            Some(capability) if !declared.has(capability) => {
                Err(CallError::MissingCapability(capability))
            }
            _ => Ok(rule),
        }
    }

    pub(super) fn modern(method: &str) -> Option<&'static Self> {
        TABLE.iter().find(|rule| rule.name == method && rule.revisions.overlaps(Revisions::MODERN))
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
    Rule { sender: Some(Side::Client), ..either(name, revisions) }
}

const fn server(name: &'static str, revisions: Revisions) -> Rule {
    Rule { sender: Some(Side::Server), ..either(name, revisions) }
}

const fn either(name: &'static str, revisions: Revisions) -> Rule {
    Rule { is_standard: true, ..Rule::new(name, None).revisions(revisions) }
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
        client(ListTools::NAME, ALL).needs(Tools).paged("tools").cacheable(),
        client(GetPrompt::NAME, ALL).needs(Prompts).about(Key::Name).rounds().repeatable(),
        client(ListPrompts::NAME, ALL).needs(Prompts).paged("prompts").cacheable(),
        READ,
        client(ListResources::NAME, ALL).needs(Resources).paged("resources").cacheable(),
        client(ListResourceTemplates::NAME, ALL).needs(Resources).paged("resourceTemplates").cacheable(),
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
        either(ListTasks::NAME, ONLY_2025_11).needs(TasksList).paged("tasks").cacheable(),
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
