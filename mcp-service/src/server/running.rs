//! One handler, from its start until it responds or its call ends.

use std::{
    pin::Pin,
    sync::Arc,
    task::{self, Poll, Waker, ready},
};

use mcp_proto::{Call, CallId, Reply, RpcError};
use tracing::{Span, field::Empty};

use super::{Live, Next, Replying, Server, Serving};
use crate::{
    error::withhold,
    future::{catch, guard},
    hub::Hub,
    sync::lock,
};

pub(super) type Outcome = Result<Reply, RpcError>;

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

pub(super) fn respond(
    hub: &Arc<Hub<Serving>>,
    outcomes: impl IntoIterator<Item = (CallId, Outcome)>,
) {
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
    ending: Option<crate::BoxFuture<'static, ()>>,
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
        let live = Arc::new(Live::new(hub, server, call));
        Self { live, handler: None, span, is_over: false, ending: None }
    }

    /// Polls the handler. Its outcome is the caller's to respond with.
    fn advance(&mut self, task: &mut task::Context<'_>) -> Poll<Outcome> {
        let Self { live, handler, span, is_over, .. } = self;
        let _entered = span.enter();
        if handler.is_some() {
            *lock(&live.staged) = Some(Vec::new());
        }
        let polled = catch(|| {
            let polled = handler.get_or_insert_with(|| Next::enter(live, 0)).as_mut().poll(task);
            // Printing an error runs the application's code too.
            polled
                .map(|outcome| outcome.or_else(|error| live.disclosure.report(&live.call, &error)))
        });
        let staged = lock(&live.staged).take().unwrap_or_default();

        let polled = polled.unwrap_or_else(|panic| {
            Poll::Ready(Err(RpcError::internal(withhold("server", "a handler panicked", &panic))))
        });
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
                Poll::Pending => {
                    let live = self.live.clone();
                    let ending = || Box::pin(async move { live.ended().wait().await }) as _;
                    ready!(self.ending.get_or_insert_with(ending).as_mut().poll(task));
                }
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
