//! A running handler's way to its session.

use std::sync::{Arc, Mutex, OnceLock};

use futures_channel::oneshot;
use mcp_proto::{Answer, Ask, AskId, Call, CallError, Now, ServerSession};

use super::{
    Server, Serving,
    disclosure::Disclosure,
    running::{Outcome, respond},
    serving::{AnswerSender, Waiting},
};
use crate::{
    hub::Hub,
    sync::{Flag, lock},
};

/// What a [`Context`](crate::Context) knows of its call.
pub(crate) struct Live {
    pub(crate) hub: Arc<Hub<Serving>>,
    pub(crate) server: Server,
    pub(crate) call: Call,
    pub(crate) disclosure: Disclosure,
    /// While the handler is being polled, its questions gather here, so that they make one round.
    pub(super) staged: Mutex<Option<Vec<Staged>>>,
    pub(super) ended: OnceLock<Arc<Flag>>,
    #[cfg(feature = "replay")]
    memos: Mutex<std::collections::BTreeMap<String, usize>>,
}

pub(super) struct Staged {
    ask: Ask,
    sender: AnswerSender,
    posed_as: Arc<OnceLock<AskId>>,
}

impl Live {
    pub(super) fn new(hub: Arc<Hub<Serving>>, server: Server, call: Call) -> Self {
        Self {
            hub,
            server,
            call,
            disclosure: Disclosure::default(),
            staged: Mutex::new(Some(Vec::new())),
            ended: OnceLock::new(),
            #[cfg(feature = "replay")]
            memos: Mutex::default(),
        }
    }

    /// For a handler, which goes on running while what it has sent is written.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut ServerSession, Now) -> T) -> T {
        self.hub.with_hand_off(|serving, now| act(&mut serving.session, now))
    }

    /// Set when the call is over, in any way.
    pub(crate) fn ended(&self) -> &Flag {
        self.ended.get_or_init(|| {
            let flag = self.hub.peek(|serving| Some(self.waiting(serving)?.ended.clone()));
            flag.unwrap_or_else(|| {
                let flag = Flag::default();
                flag.set();
                flag.into()
            })
        })
    }

    /// Dropping the future withdraws the question.
    pub(crate) async fn ask(&self, ask: Ask) -> Result<Answer, CallError> {
        #[cfg(feature = "replay")]
        super::context::memo::check_outside_step()
            .inspect_err(|error| self.disclosure.allow(error))?;
        let (sender, receiver) = oneshot::channel();
        let mut open =
            OpenQuestion { live: self, receiver, posed_as: Arc::default(), answered: false };
        let mut alone = Vec::new();
        lock(&self.staged).as_mut().unwrap_or(&mut alone).push(Staged {
            ask,
            sender,
            posed_as: open.posed_as.clone(),
        });
        self.pose(alone);

        let answer = (&mut open.receiver).await;
        open.answered = true;
        answer
            .unwrap_or(Err(CallError::Cancelled))
            .inspect_err(|error| self.disclosure.allow(error))
    }

    /// How many memos have begun under `key` before this one.
    #[cfg(feature = "replay")]
    pub(crate) fn count_memo(&self, key: &str) -> usize {
        let mut counts = lock(&self.memos);
        *counts.entry(key.into()).and_modify(|count| *count += 1).or_default()
    }

    pub(super) fn respond(&self, outcome: Outcome) {
        respond(&self.hub, [(self.call.id(), outcome)]);
    }

    pub(super) fn pose(&self, questions: Vec<Staged>) {
        if questions.is_empty() {
            return;
        }
        self.hub.with(|serving, now| {
            for Staged { ask, sender, posed_as } in
                questions.into_iter().filter(|q| !q.sender.is_canceled())
            {
                let id = *posed_as.get_or_init(|| serving.session.ask(now, self.call.id(), ask));
                if let Some(call) = self.waiting(serving) {
                    call.asks.push((id, sender));
                }
            }
        });
    }

    fn waiting<'a>(&self, serving: &'a mut Serving) -> Option<&'a mut Waiting> {
        let new = || Waiting { ended: Arc::default(), asks: Vec::new() };
        let call = self.call.id();
        serving.session.is_open(call).then(|| serving.waiting.entry(call).or_insert_with(new))
    }
}

struct OpenQuestion<'a> {
    live: &'a Live,
    receiver: oneshot::Receiver<Result<Answer, CallError>>,
    posed_as: Arc<OnceLock<AskId>>,
    answered: bool,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self.answered {
            return;
        }
        // Under the lock the question has either been posed, or now never will be.
        self.receiver.close();
        self.live.hub.with_hand_off(|serving, now| {
            let Some(&id) = self.posed_as.get() else { return };
            serving.session.withdraw(now, id);
            if let Some(call) = serving.waiting.get_mut(&self.live.call.id()) {
                call.asks.retain(|(other, _)| *other != id);
            }
        });
    }
}
