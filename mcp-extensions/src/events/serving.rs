//! Runs an event type's handlers, for a poll or a stream.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_lite::future::{or, pending, yield_now};
use mcp_proto_extensions::events::{
    Batch, EVENTS, Pacing, Page, PollEvents, PollEventsResult, Push, PushStep, Query, StreamEvents,
    Unsent, errors,
};
use mcp_service::{
    BoxFuture, CallError, Context, Error, ItemKind, RpcError, User, extension::Arguments,
    schemars::JsonSchema, types::EmptyResult,
};
use serde::de::DeserializeOwned;

use super::feed::Feed;

/// How long a message waits before its stream counts as stalled.
const STALL: Duration = Duration::from_secs(1);

/// The application's part of an event type.
pub(super) struct Handlers<A, P> {
    pub(super) source: Source<A, P>,
    pub(super) checks: Vec<Box<Check<A>>>,
    pub(super) rules: Vec<Box<Rule<A, P>>>,
}

pub(super) enum Source<A, P> {
    Feed(Feed<P>),
    Upstream(Box<Read<A, P>>),
}

type Read<A, P> =
    dyn Fn(Context, A, Query) -> BoxFuture<'static, Result<Page<P>, Error>> + Send + Sync;
type Check<A> = dyn Fn(Context, A) -> BoxFuture<'static, Result<bool, Error>> + Send + Sync;
type Rule<A, P> = dyn Fn(&User, &A, &P) -> bool + Send + Sync;

pub(super) struct Served<A, P> {
    arguments: Arguments<A>,
    handlers: Handlers<A, P>,
    pacing: Pacing,
    is_removed: AtomicBool,
    removal: event_listener::Event,
}

impl<A, P> Served<A, P>
where
    A: DeserializeOwned + JsonSchema + Clone + Send + Sync,
    P: Send + Sync,
{
    pub(super) fn new(arguments: Arguments<A>, handlers: Handlers<A, P>, pacing: Pacing) -> Self {
        let (is_removed, removal) = Default::default();
        Self { arguments, handlers, pacing, is_removed, removal }
    }

    pub(super) fn remove(&self) {
        self.is_removed.store(true, SeqCst);
        self.removal.notify(usize::MAX);
    }

    pub(super) async fn poll(
        self: Arc<Self>,
        cx: Context,
        request: PollEvents,
    ) -> Result<PollEventsResult, Error> {
        let arguments = self.arguments.read(request.arguments.clone())?;
        self.check(&cx, &arguments).await?;
        let query = Query::of_poll(cx.now(), &request, &self.pacing);
        Ok(self.read(&cx, &arguments, query, false).await?.into_result(&self.pacing))
    }

    pub(super) async fn stream(
        self: Arc<Self>,
        cx: Context,
        request: StreamEvents,
    ) -> Result<EmptyResult, Error> {
        let arguments = self.arguments.read(request.arguments.clone())?;
        self.check(&cx, &arguments).await?;
        let check_access = || cx.check_access(ItemKind::Extension(&EVENTS), &request.name);
        let mut push = Push::new(cx.now(), &request, &self.pacing);
        let mut reading = Reading { future: None, outcome: None };
        loop {
            if self.is_removed.load(SeqCst) {
                reading.future = None;
                // If its name is still there, it has been replaced.
                match check_access().await {
                    Ok(()) => push.close(),
                    Err(error) => push.end(cx.rpc_error(&error)),
                }
            }
            match push.step(cx.now()) {
                PushStep::Send(unsent) => {
                    send(&cx, unsent, &push, &mut reading).await.map_err(RpcError::from)?;
                }
                PushStep::Verify => {
                    let verify = async {
                        check_access().await?;
                        self.check(&cx, &arguments).await
                    };
                    match reading.beside(verify).await {
                        Ok(()) => push.handle_verified(cx.now()),
                        Err(error) => push.end(cx.rpc_error(&error)),
                    }
                }
                PushStep::Read { query, after_pause } => {
                    // A source that always has more must not keep the thread.
                    yield_now().await;
                    reading.future = Some(Box::pin(self.read(&cx, &arguments, query, after_pause)));
                }
                PushStep::Wait(wait) => {
                    or(reading.finish(), or(self.removed(), cx.sleep(wait))).await;
                    if let Some(outcome) = reading.outcome.take() {
                        push.handle_read(outcome.map_err(|error| cx.rpc_error(&error)));
                    }
                }
                PushStep::End(outcome) => return Ok(outcome.map(|()| EmptyResult::new())?),
            }
        }
    }

    async fn check(&self, cx: &Context, arguments: &A) -> Result<(), Error> {
        for check in &self.handlers.checks {
            if !check(cx.clone(), arguments.clone()).await? {
                return Err(errors::forbidden().into());
            }
        }
        Ok(())
    }

    async fn read(
        &self,
        cx: &Context,
        arguments: &A,
        query: Query,
        after_pause: bool,
    ) -> Result<Batch, Error> {
        let page = match &self.handlers.source {
            Source::Feed(feed) => {
                if after_pause {
                    feed.passes(query.cursor.as_deref()).await;
                }
                feed.read(query.cursor.as_deref())
            }
            Source::Upstream(read) => {
                if after_pause {
                    cx.sleep(self.pacing.poll_interval).await;
                }
                read(cx.clone(), arguments.clone(), query.clone()).await?
            }
        };
        let rules = &self.handlers.rules;
        let matches = |payload: &P| rules.iter().all(|rule| rule(cx.user(), arguments, payload));
        Ok(query.select(cx.now(), page, matches))
    }

    async fn removed(&self) {
        let removal = self.removal.listen();
        if !self.is_removed.load(SeqCst) {
            removal.await;
        }
    }
}

/// Sends a message. If the client stalls, all that waits for it goes into the server's budget.
///
/// That is not done at once, since the streams that keep up share the payloads of a feed.
async fn send(
    cx: &Context,
    unsent: Unsent,
    push: &Push,
    reading: &mut Reading<'_>,
) -> Result<(), CallError> {
    let in_hand = unsent.held_bytes();
    let stall = async {
        reading.beside(cx.sleep(STALL)).await;
        // A read is under way only if no event waits.
        reading.finish().await;
        let read = reading.outcome.iter().flatten().map(Batch::held_bytes).sum::<usize>();
        let _held = cx.hold(in_hand + push.held_bytes() + read)?;
        pending().await
    };
    or(cx.send_with(|| unsent.into_notification()), stall).await
}

/// A stream's read of its source, which may outlast several heartbeats.
struct Reading<'a> {
    future: Option<BoxFuture<'a, Result<Batch, Error>>>,
    outcome: Option<Result<Batch, Error>>,
}

impl Reading<'_> {
    async fn finish(&mut self) {
        if let Some(future) = &mut self.future {
            self.outcome = Some(future.await);
            self.future = None;
        }
    }

    /// Keeps the read going during `work`, since it may hold a lock or a connection that `work` needs.
    async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        or(work, async {
            self.finish().await;
            pending().await
        })
        .await
    }
}
