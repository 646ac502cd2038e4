//! What a parked call says while it cannot see the request that will carry it.

use std::mem;

use crate::{CallError, Json, Limits, incoming::report::Report, types::Progress};

/// How much is kept between two rounds. Nothing charges for it, so it is no more than a call's overhead.
const MAX_KEPT: usize = 16 << 10;
/// A shared store's queue takes 1,024 reports, so by default none finds that full.
const MIN_WEIGHT: usize = 1 << 10;

#[derive(Debug, Default)]
pub(super) struct Unheard {
    /// The latest.
    pub(super) progress: Option<Progress>,
    kept: Vec<Json>,
    kept_bytes: usize,
    /// What has gone to a retry on another session, which cannot say whether its client reads.
    sent_bytes: usize,
}

impl Unheard {
    /// Keeps a notification's report for the next retry.
    pub(super) fn keep(&mut self, report: Json) -> Result<(), CallError> {
        let bytes = self.kept_bytes + report.as_str().len();
        if bytes > MAX_KEPT {
            let why =
                format!("only {MAX_KEPT} bytes of notifications can wait while a question is open");
            return Err(CallError::InvalidRequest(why));
        }
        self.kept.push(report);
        self.kept_bytes = bytes;
        Ok(())
    }

    /// Counts a report that goes to another session, as if none of those before it had been read.
    pub(super) fn count_sent(&mut self, report: &Json, limits: &Limits) -> Result<(), CallError> {
        if self.sent_bytes >= limits.max_backlog_bytes {
            return Err(CallError::Limit("max_backlog_bytes"));
        }
        self.sent_bytes += report.as_str().len().max(MIN_WEIGHT);
        Ok(())
    }

    /// The reports for a new retry, with which the count starts anew.
    pub(super) fn take(&mut self) -> impl Iterator<Item = Json> + use<> {
        let Self { progress, kept, .. } = mem::take(self);
        kept.into_iter().chain(progress.map(|it| Json::encode(&Report::Progress(it))))
    }
}
