//! One handler, from its start until it responds or its call ends.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, OnceLock},
    task::{self, Poll, Waker, ready},
};

use futures_channel::oneshot;
use mcp_proto::{
    Answer, Ask, AskId, Call, CallError, CallId, Method, Now, Reply, RpcError, ServerSession,
    types::{CallTool, CallToolResult},
};
use tracing::{Span, field::Empty};

use super::{
    Next, Replying, Server, Serving,
    serving::{AnswerSender, Waiting},
};
use crate::{
    Error,
    future::guard,
    hub::Hub,
    sync::{Flag, lock},
};

type Outcome = Result<Reply, RpcError>;

/// Starts the calls that came in together. Those that finish at once respond a few at a time, which
/// shares out the cost of entering the session while their memory is still warm.
pub(super) struct Starter<'a> {
    pub(super) hub: &'a Arc<Hub<Serving>>,
    inline: bool,
    finished: [Option<(CallId, Outcome)>; 6],
    count: usize,
}

impl<'a> Starter<'a> {
    pub(super) fn new(hub: &'a Arc<Hub<Serving>>, inline: bool) -> Self {
        Self { hub, inline, finished: Default::default(), count: 0 }
    }

    pub(super) fn start(&mut self, server: Server, call: Call) {
        let id = call.id();
        let mut running = Running::new(self.hub.clone(), server, call);
        if self.inline
            && let Poll::Ready(outcome) =
                running.advance(&mut task::Context::from_waker(Waker::noop()))
        {
            // Spawning costs more than a quick handler does.
            return self.finish(id, outcome);
        }
        // The task polls with a real waker, but not at all if the call has ended by then.
        running.live.ended();
        self.hub.runtime.spawn(Box::pin(running));
    }

    fn finish(&mut self, call: CallId, outcome: Outcome) {
        self.finished[self.count] = Some((call, outcome));
        self.count += 1;
        if self.count == self.finished.len() {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let finished = &mut self.finished[..std::mem::take(&mut self.count)];
        if !finished.is_empty() {
            respond(self.hub, finished.iter_mut().filter_map(Option::take));
        }
    }
}

impl Drop for Starter<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

fn respond(hub: &Arc<Hub<Serving>>, outcomes: impl IntoIterator<Item = (CallId, Outcome)>) {
    let mut ended = Vec::new();
    hub.with(|serving, now| {
        for (call, outcome) in outcomes {
            serving.session.respond(now, call, outcome);
            if let Some(waiting) = serving.waiting.remove(&call) {
                ended.push(waiting);
            }
        }
    });
    ended.iter().for_each(|waiting| waiting.ended.set());
}

struct Running {
    live: Arc<Live>,
    handler: Option<Replying>,
    span: Span,
    is_over: bool,
}

impl Running {
    fn new(hub: Arc<Hub<Serving>>, server: Server, call: Call) -> Self {
        // A queued call starts inside whichever call made room for it, and that is not its parent.
        let span = tracing::info_span!(
            parent: None,
            "mcp.serve",
            method = ?call.method(),
            target = Empty,
            traceparent = Empty,
        );
        if !span.is_disabled() {
            span.record("target", call.target().as_deref());
            span.record("traceparent", call.trace_context().map(|trace| trace.traceparent));
        }
        let staged = Mutex::new(Some(Vec::new()));
        let live = Arc::new(Live {
            hub,
            server,
            call,
            staged,
            ended: OnceLock::new(),
            #[cfg(feature = "replay")]
            memos: Mutex::default(),
        });
        Self { live, handler: None, span, is_over: false }
    }

    /// Polls the handler. Its outcome is the caller's to respond with.
    fn advance(&mut self, task: &mut task::Context<'_>) -> Poll<Outcome> {
        let Self { live, handler, span, is_over } = self;
        let _entered = span.enter();
        if handler.is_some() {
            *lock(&live.staged) = Some(Vec::new());
        }
        let polled = guard("a handler", || {
            let polled = handler.get_or_insert_with(|| Next::enter(live, 0)).as_mut().poll(task);
            // Printing an error runs the application's code too.
            polled.map(|outcome| outcome.or_else(|error| live.report(error)))
        });
        let staged = lock(&live.staged).take().unwrap_or_default();

        let panicked = || Err(RpcError::internal("the handler panicked; see the server's log"));
        let polled = polled.unwrap_or_else(|| Poll::Ready(panicked()));
        match polled {
            Poll::Ready(_) => *is_over = true,
            Poll::Pending => live.pose(staged),
        }
        polled
    }
}

impl Future for Running {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<()> {
        if !self.live.ended.get().is_some_and(|ended| ended.is_set()) {
            self.live.hub.runtime.hand_off();
            match self.advance(task) {
                Poll::Ready(outcome) => {
                    self.live.respond(outcome);
                    return Poll::Ready(());
                }
                Poll::Pending => ready!(self.live.ended().poll(task)),
            }
        }
        let Self { handler, span, is_over, .. } = &mut *self;
        *is_over = true;
        span.in_scope(|| guard("a handler", || handler.take().map(drop)));
        Poll::Ready(())
    }
}

/// A runtime that shuts down drops its tasks, and then waits for its blocking threads. One of those
/// may be waiting for this call's answer, or for its end.
impl Drop for Running {
    fn drop(&mut self) {
        if !self.is_over {
            self.live.respond(Err(RpcError::internal(
                "the server shut down before the call had finished",
            )));
        }
    }
}

/// What a [`Context`](crate::Context) knows of its call.
pub(crate) struct Live {
    pub(crate) hub: Arc<Hub<Serving>>,
    pub(crate) server: Server,
    pub(crate) call: Call,
    /// While the handler is being polled, its questions gather here, so that they make one round.
    staged: Mutex<Option<Vec<Staged>>>,
    ended: OnceLock<Arc<Flag>>,
    #[cfg(feature = "replay")]
    memos: Mutex<std::collections::BTreeMap<String, usize>>,
}

struct Staged {
    ask: Ask,
    sender: AnswerSender,
    posed_as: Arc<OnceLock<AskId>>,
}

impl Live {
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
        crate::context::memo::check_outside_step()?;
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
        answer.unwrap_or(Err(CallError::Cancelled))
    }

    /// How many memos have begun under `key` before this one.
    #[cfg(feature = "replay")]
    pub(crate) fn count_memo(&self, key: &str) -> usize {
        let mut counts = lock(&self.memos);
        *counts.entry(key.into()).and_modify(|count| *count += 1).or_default()
    }

    fn respond(&self, outcome: Outcome) {
        respond(&self.hub, [(self.call.id(), outcome)]);
    }

    fn pose(&self, questions: Vec<Staged>) {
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

    fn report(&self, error: Error) -> Outcome {
        match error.as_rpc() {
            None if self.call.method() == CallTool::NAME => {
                Ok(CallToolResult::error(error.to_string()).into())
            }
            _ => Err(error.into_rpc()),
        }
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
