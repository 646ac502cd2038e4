//! The server's tools as last listed, and what they say about a call before it is sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    ClientSession, Freshness, Request, TaskMode,
    calls::{Round, Step},
};
use crate::{
    CallError, CallId, Capability, Limits, Method, Now, Peer,
    collections::digest,
    rpc::{Key, Quoted},
    task_support::{self, Terms, Verdict},
    types::{ListTools, TaskSupport, Tool},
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
    /// The lookup that is under way.
    looking_up: Option<Freshness>,
    pub(super) waiting: BTreeSet<CallId>,
}

impl Tools {
    pub(super) fn invalidate(&mut self) {
        self.by_name.clear();
        (self.known, self.retry_at) = (false, None);
    }

    /// `complete` is given if `tools` are all the tools that there are.
    pub(super) fn learn(&mut self, tools: Vec<Tool>, complete: Option<Freshness>, limits: &Limits) {
        if let Some(freshness) = complete {
            self.fresh_until = freshness.until;
            self.by_name.clear();
            (self.known, self.retry_at) = (true, None);
        }
        for tool in tools {
            if self.by_name.len() < limits.max_list_items {
                self.by_name.insert(tool.name.clone(), Arc::new(tool));
            }
        }
    }

    fn has_been_stale_for(&self, time: Duration, now: Now) -> bool {
        self.fresh_until.is_some_and(|until| until.saturating_add(time) <= now.mono)
    }

    /// Whether to list the tools before calling `name`, which its definition may have `refused`.
    fn needs_lookup(&self, now: Now, name: &str, refused: bool) -> bool {
        if let Some(at) = self.retry_at {
            return at <= now.mono;
        }
        let is_new = !self.by_name.contains_key(name) && !self.unlisted.contains(&digest(name));
        let grace = if refused || is_new { Duration::ZERO } else { GRACE };
        !self.known || self.has_been_stale_for(grace, now)
    }

    fn note_unlisted(&mut self, name: &str) {
        if self.unlisted.len() >= MAX_UNLISTED {
            self.unlisted.clear();
        }
        self.unlisted.insert(digest(name));
    }
}

impl ClientSession {
    pub(super) fn start_tool_call(
        &mut self,
        call: CallId,
        server: &Peer,
        looked_up: bool,
    ) -> Result<(), CallError> {
        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(()) };
        let request = &outgoing.request;
        let name = request.params.text(Key::Name);
        let name =
            name.ok_or_else(|| CallError::InvalidRequest("a tool call needs a `name`".into()))?;
        if request.params.raw(Key::Arguments).is_some_and(|arguments| !arguments.starts_with('{')) {
            return Err(CallError::InvalidRequest("a tool's arguments must be an object".into()));
        }
        if request.asks_for_task() && !server.revision.is_modern() {
            match Capability::TasksTools.exists_in(server.revision) {
                true => server.require(Capability::TasksTools)?,
                false => return Err(CallError::not_in(server.revision, "tasks")),
            }
        }

        let (now, tool) = (self.wire.now, self.tools.by_name.get(&*name).cloned());
        let is_required = |tool: &Arc<Tool>| *tool.task_support() == TaskSupport::Required;
        if request.task_if_required
            && request.task == TaskMode::Allow
            && tool.as_ref().is_some_and(is_required)
            && server.capabilities.has(Capability::TasksTools)
        {
            outgoing.request.task = TaskMode::Follow;
            return self.start_tool_call(call, server, looked_up);
        }
        let verdict = tool.as_ref().map_or(Ok(()), |tool| check(tool, request, server));
        if self.config.look_up_tools
            && !looked_up
            && self.tools.needs_lookup(now, &name, verdict.is_err())
        {
            self.tools.waiting.insert(call);
            if self.tools.looking_up.is_none() {
                self.tools.looking_up = self.changes.mark(ListTools::NAME);
                let request =
                    Request::new(&ListTools::new()).all_pages().timeout(self.config.probe_timeout);
                let lookup = self.add_call(request, true);
                self.start(lookup);
            }
            return Ok(());
        }

        if looked_up && tool.is_none() {
            self.tools.note_unlisted(&name);
        }
        // A call is not refused on the word of a definition that could not be renewed.
        if self.tools.retry_at.is_none() {
            verdict?;
        }
        outgoing.tool = tool;
        outgoing.step = Step::Sending(Round::default());
        self.send_own_request(call);
        Ok(())
    }

    /// Sends the calls that waited, even if the listing failed.
    pub(super) fn tools_looked_up(&mut self, failure: Option<CallError>) {
        let is_current = self.tools.looking_up.take().is_some_and(|at| !self.changes.since(&at));
        // Each call would ask the person again.
        if let Some(error @ CallError::SignInFailed(_)) = &failure {
            let waiting = std::mem::take(&mut self.tools.waiting);
            return waiting.into_iter().for_each(|call| self.finish(call, Err(error.clone())));
        }
        if is_current && failure.is_some() {
            self.tools.retry_at = Some(self.wire.now.after(GRACE));
        }
        let Some(server) = self.server().cloned() else { return };
        for call in std::mem::take(&mut self.tools.waiting) {
            if let Err(error) = self.start_tool_call(call, &server, true) {
                self.finish(call, Err(error));
            }
        }
    }
}

fn check(tool: &Tool, request: &Request, server: &Peer) -> Result<(), CallError> {
    let refuse =
        |why: &str| Err(CallError::InvalidRequest(format!("tool {} {why}", Quoted(&tool.name))));
    let terms = if request.asks_for_task() { Terms::Requested } else { Terms::NotRequested };
    if server.capabilities.has(Capability::TasksTools)
        && !matches!(tool.task_support(), TaskSupport::Other(_))
        && let Verdict::Refused(why) = task_support::verdict(tool.task_support(), terms)
    {
        return refuse(why);
    }

    // The server's own refusal is a result, which a proxy must pass on.
    if request.is_relayed {
        return Ok(());
    }
    let required =
        tool.input_schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let mut missing = required.filter_map(Value::as_str).collect::<Vec<_>>();
    if let Some(arguments) = request.params.get(Key::Arguments).filter(|_| !missing.is_empty()) {
        arguments.for_each_member(|given, _| missing.retain(|name| *name != given));
    }
    match missing.as_slice() {
        [] => Ok(()),
        [name] => refuse(&format!("needs the argument {}", Quoted(name))),
        names => refuse(&format!("needs the arguments {}", Quoted(&names.join(", ")))),
    }
}
