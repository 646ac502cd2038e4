//! Progress, log messages and other notifications, as they go to whichever request now stands for their call.

use serde::{Deserialize, Serialize};

use super::request::Inbound;
use crate::{
    Json, JsonObject, Notification, Notify, StreamId,
    dialect::Scope,
    fit::Fit,
    json::Object,
    rpc::Key,
    store::RecordId,
    types::{LogMessage, Progress},
    wire::{Wire, write_related_task},
};

/// It crosses the store as JSON if its call is parked.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    Progress(Progress),
    Log(LogMessage),
    Other { method: String, params: Json, is_tagged: bool },
}

impl Report {
    /// Sends it if `to` asked for it. Returns false if it was asked for, but had to be dropped.
    pub(super) fn send(
        self,
        wire: &mut Wire,
        to: &Inbound,
        stream: StreamId,
        task: Option<RecordId>,
    ) -> bool {
        match self {
            Self::Progress(mut progress) => {
                let Some(token) = to.params.id(Key::ProgressToken) else { return true };
                let meta = progress.meta.take();
                progress.progress_token = Some(token.clone());
                progress.fit(to.peer.revision);
                let topic = || format!("progress {token}");
                wire.outbox.notify_latest(stream, topic, Progress::NAME, |out| {
                    out.spread(&progress);
                    write_meta(out, meta, task);
                });
            }
            // Its handler may be on another session, and has been told that it was sent.
            Self::Other { .. } if wire.outbox.check_room().is_err() => return false,
            Self::Other { method, params, is_tagged } => {
                let request = is_tagged.then_some((Key::RelatedRequest, &to.address.id));
                wire.outbox.notify_raw(stream, &Notification::raw(method, params), task, request);
            }
            Self::Log(mut message) => {
                let wanted = match to.dialect.scope {
                    Scope::Session => Some(wire.session_log_level()),
                    Scope::Request => to.log_level,
                };
                if wanted.is_none_or(|wanted| message.level < wanted) {
                    return true;
                }
                if wire.outbox.is_backed_up(stream) {
                    return false;
                }
                let meta = message.meta.take();
                wire.outbox.notify(stream, LogMessage::NAME, |out| {
                    out.spread(&message);
                    write_meta(out, meta, task);
                });
            }
        }
        true
    }
}

fn write_meta(out: &mut Object<'_>, meta: Option<JsonObject>, task: Option<RecordId>) {
    out.nest_if_any(Key::Meta.name(), |out| {
        if let Some(mut meta) = meta {
            // One that a proxy passes on names the task of the server behind it.
            meta.shift_remove(Key::RelatedTask.name());
            out.spread(&meta);
        }
        if let Some(task) = task {
            write_related_task(out, task);
        }
    });
}
