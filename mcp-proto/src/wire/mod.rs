//! What a session lends to each of its parts: its settings, the time, and the way out.

use std::sync::Arc;

pub(crate) use self::outbox::{Address, BatchId, Grant, Outbox};
use crate::{
    CallError, Json, Notification, Now, Peer, RpcError, StreamId,
    json::Object,
    method::{Rule, Side},
    rpc::Key,
    settings::Settings,
    store::RecordId,
    types::LogLevel,
};

mod outbox;
mod trail;

#[derive(Debug)]
pub(crate) struct Wire {
    pub(crate) settings: Arc<Settings>,
    pub(crate) now: Now,
    pub(crate) outbox: Outbox,
    /// Nothing more will be read, so no question can be answered.
    pub(crate) input_ended: bool,
    /// Questions that are requests go on the main stream, not on that of their call.
    pub(crate) ask_on_main: bool,
    /// The lowest level of log message that a client has asked for, if that holds for the session.
    pub(crate) log_level: Option<LogLevel>,
}

impl Wire {
    pub(crate) fn new(settings: Arc<Settings>, stream_per_message: bool) -> Self {
        Self {
            outbox: Outbox::new(&settings, stream_per_message),
            settings,
            now: Now::default(),
            input_ended: false,
            ask_on_main: false,
            log_level: None,
        }
    }

    /// The least severe log messages that a session's client gets.
    pub(crate) fn session_log_level(&self) -> LogLevel {
        self.log_level.unwrap_or(LogLevel::Info)
    }

    /// The rule of a notification that the application has made, if `sender` may send it to `peer`.
    pub(crate) fn check_notification(
        &self,
        Notification { method, params }: &Notification,
        sender: Side,
        peer: &Peer,
    ) -> Result<&'static Rule, CallError> {
        let Settings { methods, capabilities, .. } = &*self.settings;
        let rule = methods.check(method, sender, peer.revision, capabilities)?;
        methods.check_client(rule, peer)?;
        if !params.is_object() {
            let why = "a notification's parameters must be an object";
            return Err(CallError::InvalidRequest(why.into()));
        }
        Ok(rule)
    }

    pub(crate) fn stream_for_questions(&self, own: StreamId) -> StreamId {
        if self.ask_on_main { StreamId::MAIN } else { own }
    }

    /// Threads may read the clock in one order and take the session's lock in another.
    pub(crate) fn set_time(&mut self, now: Now) {
        if now.mono >= self.now.mono {
            self.now = now;
        }
    }
}

pub(crate) fn busy(limit: &'static str) -> RpcError {
    RpcError::transient(format!("busy: {}", CallError::Limit(limit)))
}

pub(crate) fn write_related_task(meta: &mut Object<'_>, task: RecordId) {
    meta.nest(Key::RelatedTask.name(), |related| related.put("taskId", &task));
}

/// Writes `params`, with the task that they belong to added to their `_meta`.
pub(crate) fn spread_for_task(out: &mut Object<'_>, params: &Json, task: RecordId) {
    spread_with_meta(out, params, &[Key::RelatedTask], |meta| write_related_task(meta, task));
}

/// Writes `params`, whose `_meta` loses the `replaced` entries and gains those that `add` writes.
fn spread_with_meta(
    out: &mut Object<'_>,
    params: &Json,
    replaced: &[Key],
    add: impl FnOnce(&mut Object<'_>),
) {
    out.spread_raw(params, |key| key != Key::Meta.name());
    out.nest_if_any(Key::Meta.name(), |meta| {
        if let Some(theirs) = params.get(Key::Meta.name()) {
            meta.spread_raw(&theirs, |key| replaced.iter().all(|it| it.name() != key));
        }
        add(meta);
    });
}
