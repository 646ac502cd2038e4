use super::ServerSession;
use crate::{
    CallId, Json,
    replay::{Recalled, Subject},
};

/// Calls of which nothing is kept between rounds. These need the `replay` feature.
impl ServerSession {
    /// Has a modern call replayed instead of parked, if the session has
    /// [keys](crate::ServerConfig::replay_keys). Use it before the call's first question.
    ///
    /// Once a round of questions has gone out, the call [ends](crate::EndReason::Replaying). The
    /// retry is a new call, on any server with the keys. Handle it from the top: a question that is
    /// the same as one before is answered at once.
    pub fn replay(&mut self, call: CallId) {
        self.act(self.wire.now, |calls, turn| calls.replay(turn.wire, call));
    }

    /// What an earlier round [remembered](Self::remember) under `key`. Each value is given once, in
    /// the order in which they were remembered.
    pub fn recall(&mut self, call: CallId, key: &str) -> Option<Json> {
        self.act(self.wire.now, |calls, _| {
            match calls.journal(call)?.recall(&Subject::memo(key), |_| true)? {
                Recalled::Value(value) => Some(value),
                Recalled::TimedOut => None,
            }
        })
    }

    /// Keeps a value for the later rounds of a call that is replayed.
    pub fn remember(&mut self, call: CallId, key: &str, value: &Json) {
        self.act(self.wire.now, |calls, _| {
            if let Some(journal) = calls.journal(call) {
                journal.remember(Subject::memo(key), value);
            }
        });
    }

    /// Keeps such a call from ending while work is under way whose result is to be remembered. Its
    /// questions wait until each hold has been [released](Self::release_round).
    pub fn hold_round(&mut self, call: CallId) {
        self.act(self.wire.now, |calls, _| calls.hold_round(call, 1));
    }

    /// Undoes one [`Self::hold_round`].
    pub fn release_round(&mut self, call: CallId) {
        self.act(self.wire.now, |calls, _| calls.hold_round(call, -1));
    }
}
