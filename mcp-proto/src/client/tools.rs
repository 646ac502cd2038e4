//! The server's tools as last listed, and what they say about a call before it is sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use smallvec::SmallVec;

use super::{
    effect::{Effect, Effects},
    freshness::Freshness,
    link::{Link, Out},
    request::{Request, TaskIf, TaskMode},
};
use crate::{
    CallError, CallId, Capability, Now,
    collections::digest,
    dialect::TaskStyle,
    rpc::{Key, Quoted},
    task_support::{self, Terms, Verdict},
    types::{TaskSupport, Tool},
    wire::Wire,
};

/// How long we make do with a stale listing, or with none after a failure. Many servers' listings
/// are stale at once, and a lookup before each call would double the traffic.
const GRACE: Duration = Duration::from_secs(60);
const MAX_UNLISTED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Tools {
    by_name: BTreeMap<String, Arc<Tool>>,
    /// Whether all have been listed since the last notice of a change.
    known: bool,
    /// A modern server may change its tools unannounced after this.
    fresh_until: Option<Duration>,
    /// When to try again, if the last lookup failed.
    retry_at: Option<Duration>,
    /// The digests of names that a lookup did not find, and that are not worth another.
    unlisted: BTreeSet<u64>,
    lookup: Option<Lookup>,
}

/// A listing that the session makes for itself.
#[derive(Debug)]
struct Lookup {
    call: CallId,
    waiting: BTreeSet<CallId>,
    /// Whether a change has been announced since it began.
    is_outdated: bool,
}

/// What a tool call does next.
pub(super) enum Clearance {
    /// It is sent. This is its tool, if that is known.
    Send(Option<Arc<Tool>>),
    /// It [waits](Tools::wait) for the tools to be listed.
    LookUp,
}

/// Whether a tool call may wait for a lookup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LookUp {
    IfNeeded,
    Never,
    /// It has waited for one already.
    Done,
}

impl Tools {
    /// Fails if the call must be refused. It becomes a call for a task if its tool requires that.
    pub(super) fn check_call(
        &mut self,
        Out { wire, link, .. }: &Out<'_>,
        request: &mut Request,
        look_up: LookUp,
    ) -> Result<Clearance, CallError> {
        let invalid = |why: &str| CallError::InvalidRequest(why.into());
        let name =
            request.params.text(Key::Name).ok_or_else(|| invalid("a tool call needs a `name`"))?;
        if request.params.raw(Key::Arguments).is_some_and(|arguments| !arguments.starts_with('{')) {
            return Err(invalid("a tool's arguments must be an object"));
        }
        if request.asks_for_task() && link.dialect.tasks == TaskStyle::Requested {
            link.require_tasks(Capability::TasksTools)?;
        }

        let tool = self.by_name.get(&*name).cloned();
        if request.task == TaskMode::Allow && needs_task(request.task_if, tool.as_deref(), link) {
            request.task = TaskMode::Follow;
        }
        let checked = tool.as_ref().map_or(Ok(()), |tool| check(tool, request, link));
        match look_up {
            LookUp::IfNeeded if self.needs_lookup(wire.now, &name, checked.is_err()) => {
                return Ok(Clearance::LookUp);
            }
            LookUp::Done if tool.is_none() => self.note_unlisted(&name),
            _ => {}
        }
        // A call is not refused on the word of a definition that could not be renewed.
        if self.retry_at.is_none() {
            checked?;
        }
        Ok(Clearance::Send(tool))
    }

    /// Has `call` wait for the lookup that is under way, or else for the one that `start` makes.
    pub(super) fn wait(&mut self, call: CallId, start: impl FnOnce() -> CallId) {
        let new = || Lookup { call: start(), waiting: BTreeSet::new(), is_outdated: false };
        self.lookup.get_or_insert_with(new).waiting.insert(call);
    }

    /// Returns whether the call that has ended was the lookup, of which the application knows
    /// nothing. The calls that waited for it go on, even if it ended in `error`.
    pub(super) fn end_call(
        &mut self,
        now: Now,
        effects: &mut Effects,
        call: CallId,
        error: Option<&CallError>,
    ) -> bool {
        let Some(lookup) = self.lookup.take_if(|lookup| lookup.call == call) else {
            if let Some(lookup) = &mut self.lookup {
                lookup.waiting.remove(&call);
            }
            return false;
        };
        // After a failed sign-in, each call that went on would ask the person again.
        let fatal = error.filter(|error| matches!(error, CallError::SignInFailed(_)));
        if error.is_some() && fatal.is_none() && !lookup.is_outdated {
            self.retry_at = Some(now.after(GRACE));
        }
        for call in lookup.waiting {
            effects.push(match fatal {
                Some(error) => Effect::Finish(call, Err(error.clone())),
                None => Effect::ToolsLookedUp(call),
            });
        }
        true
    }

    pub(super) fn invalidate(&mut self) {
        self.by_name.clear();
        (self.known, self.retry_at) = (false, None);
        if let Some(lookup) = &mut self.lookup {
            lookup.is_outdated = true;
        }
    }

    /// `whole` is given if `tools` are all the tools that there are.
    pub(super) fn learn(&mut self, wire: &Wire, tools: Vec<Tool>, whole: Option<Freshness>) {
        if let Some(freshness) = whole {
            self.fresh_until = freshness.until;
            self.by_name.clear();
            (self.known, self.retry_at) = (true, None);
        }
        for tool in tools {
            if self.by_name.len() < wire.settings.limits.max_list_items {
                self.by_name.insert(tool.name.clone(), Arc::new(tool));
            }
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_looking_up(&self) -> bool {
        self.lookup.is_some()
    }

    /// Whether to list the tools before calling `name`, which its definition may have `refused`.
    fn needs_lookup(&self, now: Now, name: &str, refused: bool) -> bool {
        if let Some(at) = self.retry_at {
            return at <= now.mono;
        }
        let is_new = || !self.by_name.contains_key(name) && !self.unlisted.contains(&digest(name));
        let stale_for = self.fresh_until.and_then(|until| now.mono.checked_sub(until));
        !self.known || stale_for.is_some_and(|time| time >= GRACE || refused || is_new())
    }

    fn note_unlisted(&mut self, name: &str) {
        if self.unlisted.len() >= MAX_UNLISTED {
            self.unlisted.clear();
        }
        self.unlisted.insert(digest(name));
    }
}

fn needs_task(task_if: TaskIf, tool: Option<&Tool>, Link { server, .. }: &Link) -> bool {
    let support = tool.filter(|_| server.capabilities.has(Capability::TasksTools));
    match (task_if, support.map(Tool::task_support)) {
        (TaskIf::Asked, _) => false,
        (_, Some(TaskSupport::Required)) | (TaskIf::Offered, Some(TaskSupport::Optional)) => true,
        (TaskIf::Offered, _) => server.capabilities.has(Capability::TasksExtension),
        (TaskIf::Required, _) => false,
    }
}

fn check(tool: &Tool, request: &Request, link: &Link) -> Result<(), CallError> {
    let refuse =
        |why: &str| Err(CallError::InvalidRequest(format!("tool {} {why}", Quoted(&tool.name))));
    let terms = if request.asks_for_task() { Terms::Requested } else { Terms::NotRequested };
    // Only the server knows what it means by a value that the specification does not define.
    if let Verdict::Refused(why) = task_support::verdict(tool.task_support(), terms)
        && link.server.capabilities.has(Capability::TasksTools)
        && !matches!(tool.task_support(), TaskSupport::Other(_))
    {
        return refuse(why);
    }

    // The server's own refusal is a result, which a proxy must pass on.
    if request.is_relayed {
        return Ok(());
    }
    // A schema has few keywords, and finding one by its hash takes longer than looking at each.
    let required = tool.input_schema.iter().find(|(keyword, _)| *keyword == "required");
    let required = required.and_then(|(_, names)| names.as_array()).into_iter().flatten();
    let mut missing = required.filter_map(Value::as_str).collect::<SmallVec<[_; 4]>>();
    if let Some(arguments) = request.params.get(Key::Arguments).filter(|_| !missing.is_empty()) {
        arguments.for_each_member(|given, _| missing.retain(|name| *name != given));
    }
    match missing.as_slice() {
        [] => Ok(()),
        [name] => refuse(&format!("needs the argument {}", Quoted(name))),
        names => refuse(&format!("needs the arguments {}", Quoted(&names.join(", ")))),
    }
}
