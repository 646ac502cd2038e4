//! What is reported of each request when it ends.

use std::{borrow::Cow, fmt, time::Duration};

use crate::{
    CallId, Json, Message, RequestEnd, RequestId, Revision, Target, TraceContext, User,
    budget::Caller,
    message::Frame,
    method::Rule,
    rpc::{Body, Key, Quoted},
};

/// One request that has ended: who sent it, what it was for, and what came of it.
///
/// A request that starts a call ends with that call, even if it was answered long before with a
/// task or a round of questions. Each poll and each retry is a request of its own.
///
/// `Display` gives one line that is safe for a log. Neither that nor `Debug` shows arguments, or
/// the whole of a task's id.
#[derive(Clone)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Who sent it.
    pub user: User,
    /// Whom it counted for: the user's principal, or else an address. In a legacy session that is the
    /// address from which the session was opened.
    pub caller: Caller,
    /// Its id, unless it was refused before that could be read.
    pub id: Option<RequestId>,
    /// Its method. That is empty if it was refused before that could be read.
    pub method: Cow<'static, str>,
    /// The revision that it was in, unless it was refused before that was known.
    pub revision: Option<Revision>,
    /// The call that it started, if it did.
    pub call: Option<CallId>,
    /// The task that its call became, if it did.
    pub task_id: Option<String>,
    /// Whether it went on with a call that had begun before: with the answers to a round of
    /// questions, or as a task that has moved to this replica.
    pub is_continuation: bool,
    /// How long it took.
    pub duration: Duration,
    /// What came of it. For a call that is what its handler gave, even if the reply was then lost.
    pub end: RequestEnd,
    /// Its method's, once it has been let in.
    pub(crate) rule: &'static Rule,
    params: Body,
}

impl AuditEntry {
    /// The entry of a request of which nothing could be read.
    pub fn unread(user: User) -> Self {
        Self {
            caller: Caller::from(&user),
            user,
            id: None,
            method: Cow::Borrowed(""),
            revision: None,
            call: None,
            task_id: None,
            is_continuation: false,
            duration: Duration::ZERO,
            end: RequestEnd::Answered,
            rule: Rule::CUSTOM,
            params: Body::default(),
        }
    }

    /// An entry for each request in `message`, for a transport that audits what it refuses.
    pub fn each_in(message: &Message, user: &User) -> impl Iterator<Item = Self> {
        message.frames().iter().filter_map(|frame| match frame {
            Frame::Request { id, method, params } => {
                Some(Self::new(user, id, method.clone(), params))
            }
            _ => None,
        })
    }

    pub(crate) fn new(
        user: &User,
        id: &RequestId,
        method: Cow<'static, str>,
        params: &Body,
    ) -> Self {
        let revision = params.text(Key::Revision).and_then(|name| name.parse().ok());
        Self {
            id: Some(id.clone()),
            revision,
            method,
            params: params.clone(),
            ..Self::unread(user.clone())
        }
    }

    /// The name of the tool or the prompt, the URI of the resource, or the id of the task that it
    /// named.
    pub fn target(&self) -> Option<Cow<'_, str>> {
        match Target::of(&self.method, self.rule, &self.params) {
            Some(target) => Some(target.into_name()),
            None => self.params.text(self.rule.target.or_else(|| Rule::target_of(&self.method))?),
        }
    }

    /// Its parameters, as they came. They may hold secrets, such as a person's answers.
    pub fn params(&self) -> &Json {
        self.params.json()
    }

    /// The W3C trace context in its `_meta`.
    pub fn trace_context(&self) -> Option<TraceContext> {
        TraceContext::in_meta(&self.params.get(Key::Meta)?)
    }

    /// Whoever knows the id of a task without an owner can read it, so only its start is shown.
    fn shown_target(&self) -> Option<Cow<'_, str>> {
        let target = self.target()?;
        if Rule::target_of(&self.method) != Some(Key::TaskId) {
            return Some(target);
        }
        Some(target.chars().take(8).chain("...".chars()).collect())
    }
}

impl fmt::Display for AuditEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&self.caller.to_string()).fmt(f)?;
        if !self.method.is_empty() {
            write!(f, " {}", Quoted(&self.method))?;
        }
        if let Some(target) = self.shown_target() {
            write!(f, " {}", Quoted(&target))?;
        }
        match &self.end {
            RequestEnd::Answered => f.write_str(": answered"),
            RequestEnd::ToolFailed => f.write_str(": the tool failed"),
            RequestEnd::Error(error) => write!(f, ": {}", error.redacted()),
            RequestEnd::Stopped(reason) => write!(f, ": stopped ({reason:?})"),
        }
    }
}

impl fmt::Debug for AuditEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AuditEntry").field(&format_args!("{self}")).finish()
    }
}
