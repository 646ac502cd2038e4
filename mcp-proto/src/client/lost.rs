//! Requests whose reply seems to have come in a form that we cannot take.

use std::{collections::VecDeque, time::Duration};

use crate::{CallError, Now, RequestId, collections::digest};

/// How long a proper reply may still take, since the sign may have been only a line of a log.
const GRACE: Duration = Duration::from_secs(2);
const CAPACITY: usize = 1024;
const RECENT_QUESTIONS: usize = 64;

#[derive(Debug, Default)]
pub(super) struct LostReplies {
    /// In the order of their deadlines.
    suspects: VecDeque<Suspect>,
    /// The digests of the ids of the server's latest requests.
    questions: VecDeque<u64>,
}

#[derive(Debug)]
struct Suspect {
    deadline: Duration,
    request: i64,
    error: CallError,
    /// The digest of the id in the line that may be a log's.
    quoted: Option<u64>,
}

impl LostReplies {
    /// Each side counts its own ids. If `quoted` is also that of a question, the line was a log of
    /// that question or of our answer.
    pub(super) fn add(
        &mut self,
        now: Now,
        request: i64,
        error: CallError,
        quoted: Option<&RequestId>,
    ) {
        if self.suspects.len() < CAPACITY {
            let (deadline, quoted) = (now.after(GRACE), quoted.map(digest));
            self.suspects.push_back(Suspect { deadline, request, error, quoted });
        }
    }

    pub(super) fn note_question(&mut self, id: &RequestId) {
        if self.questions.len() == RECENT_QUESTIONS {
            self.questions.pop_front();
        }
        self.questions.push_back(digest(id));
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.suspects.front().map(|suspect| suspect.deadline)
    }

    /// A request whose time is up, and the error to end it with.
    pub(super) fn pop_due(&mut self, now: Now) -> Option<(i64, CallError)> {
        loop {
            let suspect = self.suspects.pop_front_if(|it| it.deadline <= now.mono)?;
            if !suspect.quoted.is_some_and(|id| self.questions.contains(&id)) {
                return Some((suspect.request, suspect.error));
            }
        }
    }
}
