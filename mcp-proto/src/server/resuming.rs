use std::sync::Arc;

use super::{ServerSession, shutting_down};
use crate::{
    AuditEntry, CallError, CallId, Json, Method, Now, Peer, StreamId, User,
    dialect::{Dialect, TaskStyle},
    incoming::Inbound,
    message::Origin,
    method::{Rule, Side},
    rpc::Body,
    store::Record,
    types::CallTool,
};

/// Tasks that [outlive their replica](crate::ToolRules::resumable).
impl ServerSession {
    /// Runs a task that this replica has [taken over](crate::store::Rescue). It comes as a
    /// [`ServerEvent::Call`](crate::ServerEvent::Call): handle it from the top. A question that is
    /// the same as one before gets the same answer, or goes on waiting for it.
    ///
    /// Returns false if the task cannot run in this session.
    #[must_use]
    pub fn resume(&mut self, now: Now, task: Record) -> bool {
        self.wire.set_time(now);
        if self.incoming.is_home(task.id()) {
            return false;
        }
        let Some(request) = self.restore_request(&task) else { return false };
        self.incoming.resume(&mut self.wire, request, task);
        true
    }

    /// The result that an earlier run of a call's handler [stored](Self::store_step) under `key`.
    pub fn recall_step(&self, call: CallId, key: &str) -> Option<Json> {
        self.incoming.calls().recall_step(call, key)
    }

    /// Keeps the result of a step, under a key that no other step of the call has. Returns whether
    /// the handler must wait for [`ServerEvent::StepsStored`](crate::ServerEvent::StepsStored). A
    /// call that is not a resumable task keeps nothing, and need not wait.
    pub fn store_step(
        &mut self,
        now: Now,
        call: CallId,
        key: &str,
        result: &Json,
    ) -> Result<bool, CallError> {
        self.act(now, |calls, turn| calls.store_step(turn, call, key, result))
    }

    /// Ends a call whose handler cannot go on here. A resumable task is released for another replica,
    /// and any other call fails.
    pub fn abandon(&mut self, now: Now, call: CallId) {
        self.act(now, |calls, turn| calls.abandon(turn, call, &shutting_down()));
    }

    fn restore_request(&mut self, task: &Record) -> Option<Arc<Inbound>> {
        let (kept, by) = (task.resumption()?, task.access());
        let offered = &self.wire.settings.capabilities;
        let rule = Rule::check(CallTool::NAME, Side::Client, by.revision, offered).ok()?;
        let info = kept.client.as_ref().and_then(|info| info.parse().ok());
        let peer = Peer::new(by.revision, &kept.capabilities.parse().ok()?, info);
        let user = kept.user.as_ref().and_then(|user| user.parse().ok());
        let user = user.or(by.principal.map(User::from)).unwrap_or_default();
        let params = Body::new(kept.params.clone());
        // The request was answered long ago.
        let mut address = self.wire.outbox.owe(kept.request_id.clone(), StreamId::MAIN, None);
        self.wire.outbox.forget(&address);
        self.wire.outbox.open_entry(self.wire.now, &mut address, |id| {
            let mut entry = AuditEntry::new(&user, id, CallTool::NAME.into(), &params);
            (entry.revision, entry.is_continuation) = (Some(by.revision), true);
            entry
        });
        Some(Arc::new(Inbound {
            address,
            method: CallTool::NAME.into(),
            rule,
            params,
            peer: peer.into(),
            dialect: Dialect::of(by.revision),
            origin: Origin { user, ..Origin::default() },
            log_level: None,
            wants_task: task.style() == TaskStyle::Requested,
            peer_bytes: 0,
            is_resumed: true,
            subscription: None,
        }))
    }
}
