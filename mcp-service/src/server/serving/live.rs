//! A running handler's way to its session.

use std::{
    borrow::Borrow,
    sync::{Arc, Mutex, OnceLock},
};

use futures_channel::oneshot;
use futures_core::FusedFuture;
use futures_lite::future::or;
use mcp_proto::{
    Answer, Ask, Call, CallError, Json, Notification, Now, RpcError, ServerSession, ToolRules,
    ToolStart,
    budget::{Kind, Need},
    extension::Rule,
};

use super::{AnswerSender, Outcome, Serving, disclosure::Disclosure, stopwatch::Stopwatch};
use crate::{
    Server,
    hub::Hub,
    sync::{Flag, lock},
};

/// What a [`Context`](crate::Context) knows of its call.
pub(crate) struct Live {
    pub(crate) hub: Arc<Hub<Serving>>,
    pub(crate) server: Server,
    pub(crate) call: Call,
    pub(crate) disclosure: Disclosure,
    /// While the handler is being polled its questions gather here, so that they make one round.
    gathered: Mutex<Option<Questions>>,
    ended: OnceLock<Arc<Flag>>,
    /// Set if its tool has a timeout.
    stopwatch: OnceLock<Box<Stopwatch>>,
    #[cfg(feature = "opentelemetry")]
    pub(super) span: Option<Box<super::RequestSpan>>,
    /// How many memos have begun under each key.
    pub(crate) memos: Mutex<std::collections::BTreeMap<String, usize>>,
}

type Questions = Vec<(Ask, AnswerSender)>;

impl Live {
    pub(super) fn new(hub: Arc<Hub<Serving>>, server: Server, call: Call) -> Arc<Self> {
        Arc::new(Self {
            #[cfg(feature = "opentelemetry")]
            span: server.0.telemetry.as_ref().and_then(|_| {
                let span = hub.peek(|serving| serving.open_span(&call))?;
                crate::future::guard("an exporter", || span.begin(&server, &call));
                Some(span.into())
            }),
            hub,
            server,
            call,
            disclosure: Disclosure::default(),
            gathered: Mutex::new(Some(Questions::new())),
            ended: OnceLock::new(),
            stopwatch: OnceLock::new(),
            memos: Mutex::default(),
        })
    }

    /// Acts on the session for the handler.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut ServerSession, Now) -> T) -> T {
        self.hub.with_hand_off(|serving, now| act(&mut serving.session, now))
    }

    /// Applies a tool's rules. Returns what its handler must wait for, if anything.
    pub(crate) fn start_tool(
        &self,
        rules: &ToolRules,
    ) -> Result<Option<oneshot::Receiver<()>>, RpcError> {
        self.hub.with_hand_off(|serving, now| {
            let start = serving.session.start_tool(now, self.call.id(), rules)?;
            Ok((start == ToolStart::OnceStored).then(|| serving.until_stored(self.call.id())))
        })
    }

    /// Keeps the result of a step, if the call is a resumable task, and waits until it is stored.
    pub(crate) async fn store_step(&self, key: &str, result: &Json) -> Result<(), CallError> {
        let stored = self.hub.with_hand_off(|serving, now| {
            let must_wait = serving.session.store_step(now, self.call.id(), key, result)?;
            Ok(must_wait.then(|| serving.until_stored(self.call.id())))
        });
        match self.disclosure.allow(stored)? {
            Some(stored) => stored.await.map_err(|_| CallError::Cancelled),
            None => Ok(()),
        }
    }

    /// Waits until the call's stream has room. Each call that has waited then sends once, unless the
    /// others have backed the stream up meanwhile. A busy one could otherwise keep a pipe to itself.
    pub(crate) async fn send_notification<N: Borrow<Notification>>(
        &self,
        make: impl FnOnce() -> N,
    ) -> Result<(), CallError> {
        let call = self.call.id();
        let mut room = self.hub.peek(|serving| serving.until_room(call));
        while let Some(flag) = room {
            or(flag.wait(), self.ended().wait()).await;
            room = self.hub.peek(|serving| serving.until_unblocked(call));
        }
        let notification = make();
        loop {
            // A call on another thread may have come between.
            let sent = self.hub.with_hand_off(|serving, now| match serving.until_unblocked(call) {
                Some(flag) => Err(flag),
                None => Ok(serving
                    .grant(now, notification.borrow(), self.need_to_notify())
                    .and_then(|()| serving.session.notify(Some(call), notification.borrow()))),
            });
            match sent {
                Ok(sent) => return sent,
                Err(flag) => or(flag.wait(), self.ended().wait()).await,
            }
        }
    }

    /// Charges the caller for bytes that wait to be sent, until the result is dropped.
    pub(crate) fn hold(&self, bytes: usize) -> Result<impl Send + use<>, CallError> {
        let caller = self.hub.peek(|serving| serving.caller().clone());
        let mut charge = self.server.0.storage.budget.charge(&caller, Kind::Response);
        let claimed = charge.claim(&*self.hub.runtime, bytes, Need::Transfer);
        claimed.map(|()| charge).map_err(|busy| CallError::Rpc(busy.into()))
    }

    /// Passes on a notification of another server's.
    pub(crate) fn relay(&self, notification: &Notification) -> Result<(), CallError> {
        self.hub.with_hand_off(|serving, now| {
            serving.grant(now, notification, self.need_to_notify())?;
            serving.session.relay(Some(self.call.id()), notification)
        })
    }

    /// Streams that are not read must leave the budget's reserve to their caller's small calls.
    fn need_to_notify(&self) -> Need {
        let is_stream = self.call.extension_rule().is_some_and(Rule::is_stream);
        if is_stream { Need::Transfer } else { Need::Small }
    }

    /// Set when the call is over, in any way. The first use gives the call its entry in the session.
    pub(crate) fn ended(&self) -> &Flag {
        self.ended.get_or_init(|| {
            let flag = self.hub.peek(|it| Some(it.waiting(self.call.id())?.ended.clone()));
            flag.unwrap_or_else(|| Flag::already_set().into())
        })
    }

    /// Times the handler from now on.
    pub(crate) fn start_stopwatch(&self) -> &Stopwatch {
        self.stopwatch.get_or_init(|| Stopwatch::start(self.hub.runtime.clone()).into())
    }

    /// Whom the call counts for.
    #[cfg(feature = "rate-limit")]
    pub(crate) fn caller(&self) -> mcp_proto::budget::Caller {
        self.hub.peek(|serving| serving.caller().clone())
    }

    /// Dropping the future withdraws the question.
    pub(crate) fn ask(&self, ask: Ask) -> impl Future<Output = Result<Answer, CallError>> {
        #[cfg(feature = "opentelemetry")]
        let mut ask = ask;
        #[cfg(feature = "opentelemetry")]
        let span = self.span.as_ref().and_then(|span| span.ask(&self.call, &mut ask));
        let (sender, receiver) = oneshot::channel();
        let mut open = OpenQuestion { live: self, receiver };
        let pause = self.stopwatch.get().map(|stopwatch| stopwatch.pause());
        let mut alone = Questions::new();
        lock(&self.gathered).as_mut().unwrap_or(&mut alone).push((ask, sender));
        self.send(alone);
        async move {
            let answer = (&mut open.receiver).await.unwrap_or(Err(CallError::Cancelled));
            drop(pause);
            #[cfg(feature = "opentelemetry")]
            if let Some(span) = span {
                span.end(&answer);
            }
            open.live.disclosure.allow(answer)
        }
    }

    /// Holds questions back until [`Self::take_gathered`]. A new call does so from the start.
    pub(super) fn gather(&self) {
        *lock(&self.gathered) = Some(Questions::new());
    }

    pub(super) fn take_gathered(&self) -> Questions {
        lock(&self.gathered).take().unwrap_or_default()
    }

    pub(super) fn send(&self, questions: Questions) {
        if questions.is_empty() {
            return;
        }
        self.hub.with(|serving, now| {
            for (ask, sender) in questions.into_iter().filter(|(_, sender)| !sender.is_canceled()) {
                let id = serving.session.ask(now, self.call.id(), ask);
                if let Some(waiting) = serving.waiting(self.call.id()) {
                    waiting.asks.push((id, sender));
                }
            }
        });
    }

    /// Ends the call, since its handler cannot go on.
    pub(super) fn abandon(&self) {
        self.hub.with(|serving, now| serving.session.abandon(now, self.call.id()));
    }

    pub(super) fn respond(&self, outcome: Outcome) {
        Serving::respond(&self.hub, [(self.call.id(), outcome)]);
    }
}

/// Withdraws a question that is dropped before its answer has come.
struct OpenQuestion<'a> {
    live: &'a Live,
    receiver: oneshot::Receiver<Result<Answer, CallError>>,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self.receiver.is_terminated() {
            return;
        }
        // `send` skips a question whose receiver is closed, so it is either found below or never sent.
        self.receiver.close();
        self.live.hub.with_hand_off(|serving, now| {
            let Some(waiting) = serving.waiting.get_mut(&self.live.call.id()) else { return };
            while let Some(index) = waiting.asks.iter().position(|(_, it)| it.is_canceled()) {
                serving.session.withdraw(now, waiting.asks.swap_remove(index).0);
            }
        });
    }
}
