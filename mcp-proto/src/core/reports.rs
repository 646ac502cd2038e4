//! Progress and log messages, which must reach whichever request now stands for their call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CallId, Core, Inbound, calls::Route};
use crate::{
    Capability, Json, JsonObject, Notify, Peer, StreamId,
    fit::Fit,
    json::Object,
    rpc::Key,
    store::RecordId,
    types::{LogLevel, LogMessage, Progress},
    wire::write_related_task,
};

/// A parked call's report crosses the store, since its retry may be on another session.
#[derive(Debug, Serialize, Deserialize)]
enum Report {
    Progress(Progress),
    Log(LogMessage),
}

impl Core {
    /// Drops progress that does not rise.
    pub(crate) fn progress(&mut self, call: CallId, mut progress: Progress) {
        let Some(running) = self.calls.get_mut(call.0) else { return };
        if !progress.progress.is_finite() || progress.progress <= running.progress {
            return;
        }
        running.progress = progress.progress;
        progress.total.take_if(|total| !total.is_finite());
        running.unheard = None;
        match running.route {
            Route::Parked(_) if !running.asks.is_empty() => running.unheard = Some(progress.into()),
            // A modern task has no progress, but its status message serves the same reader.
            Route::Task(_) if running.request.is_modern() => {
                progress
                    .message
                    .into_iter()
                    .for_each(|message| self.set_task_message(call, message));
            }
            _ => drop(self.report(call, Report::Progress(progress))),
        }
    }

    /// A retry has come, and can carry what was kept for it.
    pub(super) fn report_unheard(&mut self, call: CallId) {
        if let Some(progress) =
            self.calls.get_mut(call.0).and_then(|running| running.unheard.take())
        {
            self.report(call, Report::Progress(*progress));
        }
    }

    /// Drops a message that meets a backed-up stream, and later says how many were dropped.
    pub(crate) fn log(&mut self, call: CallId, message: LogMessage) {
        let Some(running) = self.calls.get_mut(call.0) else { return };
        if !self.wire.settings.capabilities.has(Capability::Logging) {
            return;
        }
        let mut dropped = std::mem::take(&mut running.dropped_logs);
        if dropped > 0 {
            let note = format!("{dropped} log messages were dropped: the client was not reading");
            let level = message.level.max(LogLevel::Warning);
            if self.report(call, Report::Log(LogMessage::new(level, note))) {
                dropped = 0;
            }
        }
        dropped += u64::from(!self.report(call, Report::Log(message)));
        if let Some(running) = self.calls.get_mut(call.0) {
            running.dropped_logs = dropped;
        }
    }

    /// Who listens to a call, and where. A modern one is heard only while a request for it is open here.
    pub(crate) fn audience(&self, call: CallId) -> Option<(Arc<Peer>, StreamId)> {
        let running = self.calls.get(call.0)?;
        let stream = match running.route {
            Route::Direct => running.request.address.stream,
            Route::Task(id) if !running.request.is_modern() => self.stream_for_task(id),
            Route::Parked(id) => self.retries_of(id).last()?.address.stream,
            Route::Task(_) => return None,
        };
        Some((running.request.peer.clone(), stream))
    }

    pub(super) fn on_signal(&mut self, id: RecordId, payload: &Json) {
        for request in self.retries_of(id) {
            if let Ok(report) = payload.parse() {
                self.send_report(&request, request.address.stream, None, report);
            }
        }
    }

    /// Returns false if the report was wanted but dropped.
    fn report(&mut self, call: CallId, report: Report) -> bool {
        let Some(running) = self.calls.get(call.0) else { return true };
        let request = Arc::clone(&running.request);
        match running.route {
            Route::Direct => self.send_report(&request, request.address.stream, None, report),
            Route::Task(_) if request.is_modern() => true,
            Route::Task(id) => {
                self.send_report(&request, self.stream_for_task(id), Some(id), report)
            }
            Route::Parked(id) => {
                self.records.signal(id, Json::encode(&report));
                true
            }
        }
    }

    fn send_report(
        &mut self,
        to: &Inbound,
        stream: StreamId,
        task: Option<RecordId>,
        report: Report,
    ) -> bool {
        let write_meta = |out: &mut Object<'_>, meta: Option<JsonObject>| {
            out.nest_if_any(Key::Meta.name(), |out| {
                meta.iter().for_each(|meta| out.spread(meta));
                task.into_iter().for_each(|task| write_related_task(out, task));
            });
        };
        match report {
            Report::Progress(mut progress) => {
                let Some(token) = to.params.id(Key::ProgressToken) else { return true };
                let topic = token.clone();
                let meta = progress.meta.take();
                progress.progress_token = Some(token);
                progress.fit(to.peer.revision);
                self.wire.outbox.notify_latest(
                    stream,
                    || format!("progress {topic}"),
                    Progress::NAME,
                    |out| {
                        out.spread(&progress);
                        write_meta(out, meta);
                    },
                );
            }
            Report::Log(mut message) => {
                let wanted = if to.is_modern() { to.log_level } else { Some(self.log_level) };
                if wanted.is_none_or(|wanted| message.level < wanted) {
                    return true;
                }
                if self.wire.outbox.is_backed_up(stream) {
                    return false;
                }
                let meta = message.meta.take();
                self.wire.outbox.notify(stream, LogMessage::NAME, |out| {
                    out.spread(&message);
                    write_meta(out, meta);
                });
            }
        }
        true
    }
}
