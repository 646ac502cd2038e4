//! The only ways in which a record changes, and who may ask for each.

use std::{sync::Arc, time::Duration};

use smallvec::{SmallVec, smallvec};

use super::{Asked, OriginalRequest, Outcome, Record, Slot, Stage};
use crate::{
    Json, Limits, Principal, Revision, RpcError, dialect::Dialect, rpc::Quoted, types::TaskStatus,
};

impl Record {
    /// Returns whether `op` changed the record. Applying it again changes nothing, so it can be
    /// repeated when a store cannot say whether a write took effect.
    pub(crate) fn apply(
        &mut self,
        op: &Op,
        now: Duration,
        limits: &Limits,
    ) -> Result<bool, Rejection> {
        self.authorize(op)?;
        if self.0.outcome.is_some() {
            return match op {
                Op::Cancel(_) => Err(Rejection::Finished(self.status())),
                _ => Ok(false),
            };
        }

        let changed = match op {
            Op::Read(_) | Op::Follow(_) => false,
            Op::Update(_, answers) => self.answer_all(answers, self.0.questions.len())?,
            Op::Resume { nonce, answers, declared, .. } => {
                // A state answers the questions that were shown with it, not later ones.
                let shown = self.0.questions.iter().rposition(|slot| slot.nonce == *nonce);
                let shown = shown.map_or(0, |last| last + 1);
                let answered =
                    answers.as_ref().map_or(Ok(false), |all| self.answer_all(all, shown))?;
                if answered {
                    self.edit().declared.clone_from(declared);
                }
                answered
            }
            Op::Relay { key, result } => {
                let at =
                    self.0.questions.iter().position(|slot| slot.key == *key && slot.is_open());
                at.map(|at| self.edit().questions[at].state = Stage::Answered(result.clone()))
                    .is_some()
            }
            Op::Ask { open, nonce, .. } => self.ask(open, *nonce),
            Op::Message(message) => {
                self.edit().message.replace(message.clone()).as_ref() != Some(message)
            }
            Op::Promote { ttl } if !self.0.is_task => {
                let data = self.edit();
                (data.is_task, data.created) = (true, now.into());
                data.expires = now.saturating_add(*ttl).into();
                true
            }
            Op::Promote { .. } => false,
            Op::Cancel(_) | Op::Abandon => self.finish(Outcome::Cancelled),
            Op::Finish(outcome) => self.finish(outcome.clone()),
        };

        if changed {
            self.touch(op, now, limits);
        }
        Ok(changed)
    }

    /// A record that someone else owns does not exist, as far as the caller can tell.
    fn authorize(&self, op: &Op) -> Result<(), Rejection> {
        let allowed = match op {
            Op::Read(by) | Op::Follow(by) | Op::Update(by, _) | Op::Cancel(by) => {
                self.is_task_of(by)
            }
            Op::Resume { by, original, nonce, .. } => {
                self.0.owner == by.principal
                    && self.0.origin.as_deref() == Some(original)
                    && self.0.questions.iter().any(|slot| slot.nonce == *nonce)
            }
            _ => true,
        };
        allowed.then_some(()).ok_or(Rejection::NotFound)
    }

    pub(crate) fn is_task_of(&self, by: &Access) -> bool {
        let same_style = self.style() == Dialect::of(by.revision).tasks;
        self.0.is_task && same_style && self.0.owner == by.principal
    }

    /// Takes the answers to the first `shown` questions, all or none. Other keys are not parsed.
    fn answer_all(&mut self, answers: &Json, shown: usize) -> Result<bool, Rejection> {
        let mut found: SmallVec<[Option<Json>; 1]> = smallvec![None; shown];
        answers.for_each_member(|key, answer| {
            let is_asked = |slot: &Slot| *slot.key == *key && slot.is_open();
            if let Some(at) = self.0.questions[..shown].iter().position(is_asked) {
                found[at] = Some(answer);
            }
        });
        for (Slot { key, state, .. }, answer) in self.0.questions.iter().zip(&found) {
            if let (Stage::Open(asked), Some(answer)) = (state, answer) {
                let bad = |error| Rejection::BadAnswer(format!("under {}: {error}", Quoted(key)));
                asked.read_answer(answer).map_err(bad)?;
            }
        }

        let mut changed = false;
        for (at, answer) in found.into_iter().enumerate() {
            let Some(answer) = answer else { continue };
            self.edit().questions[at].state = Stage::Answered(Ok(answer));
            changed = true;
        }
        Ok(changed)
    }

    /// Makes the questions those of `open`. Any other has been withdrawn, or its answer taken.
    fn ask(&mut self, open: &[(Arc<str>, Arc<Asked>)], nonce: u64) -> bool {
        let questions = &mut self.edit().questions;
        let mut changed = false;
        for slot in questions.iter_mut().filter(|slot| !matches!(slot.state, Stage::Closed)) {
            if !open.iter().any(|(key, _)| *key == slot.key) {
                slot.state = Stage::Closed;
                changed = true;
            }
        }
        for (key, asked) in open {
            if !questions.iter().any(|slot| slot.key == *key) {
                questions.push(Slot { key: key.clone(), nonce, state: Stage::Open(asked.clone()) });
                changed = true;
            }
        }
        changed
    }

    fn finish(&mut self, outcome: Outcome) -> bool {
        let data = self.edit();
        for slot in &mut data.questions {
            slot.state = Stage::Closed;
        }
        data.message = match &outcome {
            Outcome::Error(error) => Some(error.message.clone()),
            Outcome::Result { .. } | Outcome::Cancelled => None,
        };
        data.outcome = Some(outcome);
        data.lease = None;
        true
    }

    /// Stamps a change. A task's expiry is fixed; a parked call's depends on what it waits for.
    fn touch(&mut self, op: &Op, now: Duration, limits: &Limits) {
        let wait = match (self.status(), op) {
            _ if self.0.is_task => None,
            (TaskStatus::InputRequired, Op::Ask { patience, .. }) => Some(*patience),
            (TaskStatus::InputRequired, _) => None,
            (TaskStatus::Working, _) => Some(limits.max_task_ttl),
            _ => Some(limits.question_timeout),
        };
        let data = self.edit();
        data.updated = data.updated.max(now.into());
        if let Some(wait) = wait {
            data.expires = now.saturating_add(wait).into();
        }
    }
}

/// Who is asking.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(crate) principal: Option<Principal>,
    pub(crate) revision: Revision,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    // For a peer.
    Read(Access),
    /// A read for a subscription, which has no reply that could tell of a failure.
    Follow(Access),
    Update(Access, Json),
    Cancel(Access),
    Resume {
        by: Access,
        original: OriginalRequest,
        nonce: u64,
        answers: Option<Json>,
        declared: Option<Json>,
    },
    // For a peer that has been let in already.
    Relay {
        key: Arc<str>,
        result: Result<Json, RpcError>,
    },
    Abandon,
    // For the home.
    Ask {
        open: SmallVec<[(Arc<str>, Arc<Asked>); 1]>,
        nonce: u64,
        patience: Duration,
    },
    Promote {
        ttl: Duration,
    },
    Message(String),
    Finish(Outcome),
}

#[derive(Clone, Debug)]
pub(crate) enum Rejection {
    NotFound,
    Finished(TaskStatus),
    BadAnswer(String),
    Store(String),
    /// The budget has no room, as this error says.
    Busy(RpcError),
}
