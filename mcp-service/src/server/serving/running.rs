//! One handler, from its start until it responds or its call ends.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use futures_lite::future::or;
use mcp_proto::RpcError;
use tracing::{Span, field::Empty};

use super::{Live, Outcome};
use crate::{
    error::withhold,
    future::{catch, guard},
    server::Replying,
};

macro_rules! serve_span {
    ($call:expr, $($parent:tt)*) => {{
        let (call, method) = ($call, $call.method());
        let span = tracing::info_span!($($parent)* "mcp.serve", ?method, target = Empty, traceparent = Empty);
        if !span.is_disabled() {
            span.record("target", call.target().as_deref());
            span.record("traceparent", call.trace_context().map(|trace| trace.traceparent));
        }
        span
    }};
}

/// Starts a call's handler. If `inline` it is polled at once, and spawned only if it has to wait.
///
/// Returns the outcome of one that did not have to. A handler that is spawned responds by itself.
pub(super) fn start(live: Arc<Live>, inline: bool) -> Option<Outcome> {
    let mut running = Running::new(live);
    if inline && let Poll::Ready(outcome) = running.poll(&mut Context::from_waker(Waker::noop())) {
        return Some(outcome);
    }
    running.spawn();
    None
}

struct Running {
    live: Arc<Live>,
    /// `None` before the first poll.
    handler: Option<Replying>,
    span: Span,
}

impl Running {
    fn new(live: Arc<Live>) -> Self {
        #[cfg(feature = "opentelemetry")]
        if live.span.is_some() {
            return Self { live, handler: None, span: Span::none() };
        }
        // A queued call starts inside whichever call made room for it, and that is not its parent.
        Self { span: serve_span!(&live.call, parent: None,), live, handler: None }
    }

    fn spawn(mut self) {
        let call = FailOnDrop(self.live.clone());
        // From here on the flag records the call's end, even before the task's first poll.
        call.0.ended();
        self.live.hub.runtime.clone().spawn(Box::pin(async move {
            let FailOnDrop(live) = &call;
            let handling = poll_fn(|cx| {
                live.hub.runtime.hand_off();
                self.poll(cx).map(|outcome| live.respond(outcome))
            });
            or(live.ended().wait(), handling).await;
        }));
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        let Self { live, handler, span } = self;
        // A bridge from `tracing` takes a span's parent from the context that is current.
        #[cfg(feature = "opentelemetry")]
        let _attached = live.span.as_ref().map(|request| {
            let attached = request.context().map(opentelemetry::Context::attach);
            if handler.is_none() {
                *span = serve_span!(&live.call,);
            }
            attached
        });
        let _entered = span.enter();
        if handler.is_some() {
            live.gather();
        }
        let poll = || {
            let handler = handler.get_or_insert_with(|| live.server.0.handlers.handle(live));
            // Printing an error runs the application's code too, so that is inside `catch`.
            let report = |error| live.disclosure.report(&live.call, &error);
            handler.as_mut().poll(cx).map(|outcome| outcome.or_else(report))
        };
        match (catch(poll), live.take_gathered()) {
            (Ok(Poll::Pending), questions) => {
                live.send(questions);
                Poll::Pending
            }
            (Ok(ready), _) => {
                #[cfg(feature = "opentelemetry")]
                if let (Some(span), Poll::Ready(Ok(reply))) = (&live.span, &ready) {
                    span.note_reply(reply);
                }
                ready
            }
            (Err(panic), _) => {
                let message = withhold("server", "a handler panicked", &panic);
                Poll::Ready(Err(RpcError::internal(message)))
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.span.in_scope(|| guard("a handler", || self.handler = None));
    }
}

/// A runtime that shuts down drops its tasks, and then waits for its blocking threads. One of those
/// may be waiting for this call's answer or for its end, so the call must end with its task.
struct FailOnDrop(Arc<Live>);

impl Drop for FailOnDrop {
    fn drop(&mut self) {
        if !self.0.ended().is_set() {
            self.0.abandon();
        }
    }
}
