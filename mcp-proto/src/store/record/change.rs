//! The only ways in which a record changes, and who may ask for each.

use std::{sync::Arc, time::Duration};

use smallvec::{SmallVec, smallvec};

use super::{Asked, OriginalRequest, Outcome, Record, ReplicaId, Resumption, Slot, Stage};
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
            Op::Ask { open, kept, nonce, .. } => self.ask(open, kept, *nonce),
            Op::TimeOut(key) => {
                let is_it = |it: &Slot| it.key == *key && !matches!(it.state, Stage::TimedOut);
                let at = self.0.questions.iter().position(is_it);
                at.map(|at| self.edit().questions[at].state = Stage::TimedOut).is_some()
            }
            // These two change nothing that a client sees.
            Op::Step(key, result) => return Ok(self.add_step(key, result)),
            Op::Release => {
                let data = self.edit();
                (data.home, data.run) = (None, data.run.wrapping_add(1));
                return Ok(true);
            }
            Op::Message(message) => {
                self.edit().message.replace(message.clone()).as_ref() != Some(message)
            }
            Op::Promote { ttl, resumption } => self.promote(now, *ttl, resumption),
            Op::Cancel(_) | Op::Abandon => self.finish(now, Outcome::Cancelled),
            Op::Finish(outcome) => self.finish(now, outcome.clone()),
        };

        if changed {
            self.touch(op, now, limits);
        }
        Ok(changed)
    }

    /// Notes that a client is looking at a task, if that is [due](Self::attendance_due).
    pub(crate) fn attend(&mut self, now: Duration, limits: &Limits) -> bool {
        let is_due = self.attendance_due(limits).is_some_and(|at| at <= now);
        if is_due {
            self.edit().attended = Some(now.into());
        }
        is_due
    }

    /// Makes it the next revision, in which a resumable task runs on `replica`.
    pub(in crate::store) fn take_over(
        &mut self,
        now: Duration,
        replica: ReplicaId,
        has_died: bool,
    ) {
        let data = self.edit();
        (data.home, data.run) = (Some(replica), data.run.wrapping_add(1));
        // Its client may have had no server to ask.
        data.attended = Some(now.into());
        if let Some(task) = &mut data.resumption {
            task.deaths += u32::from(has_died);
        }
        self.keep(now);
        self.advance_revision();
    }

    /// Ends it. From now on a task is kept for its TTL.
    pub(in crate::store) fn finish(&mut self, now: Duration, outcome: Outcome) -> bool {
        let data = self.edit();
        for slot in &mut data.questions {
            (slot.state, slot.fingerprint) = (Stage::Closed, None);
        }
        data.message = match &outcome {
            Outcome::Error(error) => Some(error.message.clone()),
            Outcome::Result { .. } | Outcome::Cancelled => None,
        };
        data.outcome = Some(outcome);
        (data.lease, data.home, data.resumption, data.attended) = (None, None, None, None);
        data.updated = data.updated.max(now.into());
        if let Some(ttl) = data.ttl {
            data.expires = Duration::from(data.updated).saturating_add(ttl.into()).into();
        }
        true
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

    /// Makes the questions those of `open` and `kept`. Any other has been withdrawn, or its answer taken.
    fn ask(&mut self, open: &[(Arc<str>, Arc<Asked>)], kept: &[Arc<str>], nonce: u64) -> bool {
        let questions = &mut self.edit().questions;
        let mut changed = false;
        let may_close = |slot: &&mut Slot| match slot.state {
            Stage::Open(_) => !kept.contains(&slot.key),
            Stage::Answered(_) => slot.fingerprint.is_none(),
            Stage::TimedOut | Stage::Closed => false,
        };
        for slot in questions.iter_mut().filter(may_close) {
            if !open.iter().any(|(key, _)| *key == slot.key) {
                slot.state = Stage::Closed;
                changed = true;
            }
        }
        for (key, asked) in open {
            if !questions.iter().any(|slot| slot.key == *key) {
                let (state, fingerprint) = (Stage::Open(asked.clone()), asked.fingerprint);
                questions.push(Slot { key: key.clone(), nonce, state, fingerprint });
                changed = true;
            }
        }
        changed
    }

    fn promote(&mut self, now: Duration, ttl: Duration, task: &Option<Box<Resumption>>) -> bool {
        if self.0.ttl == Some(ttl.into()) && (self.is_resumable() || task.is_none()) {
            return false;
        }
        let data = self.edit();
        if !data.is_task {
            (data.is_task, data.created, data.attended) = (true, now.into(), Some(now.into()));
        }
        data.ttl = Some(ttl.into());
        data.resumption = data.resumption.take().or_else(|| task.clone());
        self.keep(now);
        true
    }

    fn add_step(&mut self, key: &Arc<str>, result: &Json) -> bool {
        let task = self.step(key).is_none().then(|| self.edit().resumption.as_mut());
        task.flatten().map(|task| task.steps.insert(key.clone(), result.clone())).is_some()
    }

    /// Stamps a change. A parked call's expiry depends on what it waits for.
    fn touch(&mut self, op: &Op, now: Duration, limits: &Limits) {
        let (status, data) = (self.status(), self.edit());
        data.updated = data.updated.max(now.into());
        match (data.is_task, status, op) {
            (true, _, Op::Ask { .. }) => data.attended = Some(now.into()),
            (true, ..) => {}
            (false, TaskStatus::InputRequired, Op::Ask { patience, .. }) => {
                data.expires = now.saturating_add(*patience).into();
            }
            (false, TaskStatus::InputRequired, _) => {}
            (false, TaskStatus::Working, _) => self.keep(now),
            (false, ..) => data.expires = now.saturating_add(limits.question_timeout).into(),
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
        /// Those of an earlier run of the handler.
        kept: Box<[Arc<str>]>,
        nonce: u64,
        patience: Duration,
    },
    TimeOut(Arc<str>),
    /// Makes it a task, or gives a task its tool's terms.
    Promote {
        ttl: Duration,
        resumption: Option<Box<Resumption>>,
    },
    Step(Arc<str>, Json),
    Message(String),
    /// Leaves a resumable task to another replica.
    Release,
    Finish(Outcome),
}

impl Op {
    /// Whether only the session that runs the handler may ask for it.
    pub(crate) fn is_for_home(&self) -> bool {
        use Op::*;
        match self {
            Read(_)
            | Follow(_)
            | Update(..)
            | Cancel(_)
            | Resume { .. }
            | Relay { .. }
            | Abandon => false,
            Ask { .. }
            | TimeOut(_)
            | Promote { .. }
            | Step(..)
            | Message(_)
            | Release
            | Finish(_) => true,
        }
    }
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
