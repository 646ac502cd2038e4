//! Requests whose reply seems to have come in a form that we cannot take.

use std::{collections::VecDeque, time::Duration};

use crate::{CallError, Now};

/// How long a proper reply may still take, since the sign may have been only a line of a log.
const GRACE: Duration = Duration::from_secs(2);
const CAPACITY: usize = 1024;

/// Each request's id and the error to end it with, in the order of their deadlines.
#[derive(Debug, Default)]
pub(super) struct LostReplies(VecDeque<(Duration, i64, CallError)>);

impl LostReplies {
    pub(super) fn add(&mut self, now: Now, request: i64, error: CallError) {
        if self.0.len() < CAPACITY {
            self.0.push_back((now.after(GRACE), request, error));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.0.front().map(|(at, ..)| *at)
    }

    pub(super) fn pop_due(&mut self, now: Now) -> Option<(i64, CallError)> {
        let (_, request, error) = self.0.pop_front_if(|(at, ..)| *at <= now.mono)?;
        Some((request, error))
    }
}
