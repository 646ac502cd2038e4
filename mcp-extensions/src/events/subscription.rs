use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;
use futures_lite::{FutureExt, StreamExt};
use mcp_proto_extensions::events::{
    Exchange, ListEvents, ListEventsResult, PollEventsResult, Received, StreamError, Subscriber,
};
use mcp_service::{
    BoxFuture, CallError, Client,
    extension::{Notifications, Request},
};
use serde::de::DeserializeOwned;

/// A stream of events and gaps. Dropping it unsubscribes.
///
/// It works only while it is read, so a slow reader falls behind at the server, and is told if that
/// has left a gap. A failure that may pass is logged and tried again with the cursor, for as long as
/// it takes. Any other is the stream's last item.
pub struct Subscription<P> {
    client: Client,
    subscriber: Subscriber,
    call: Option<Call>,
    /// A deadline, and the wait for it.
    timer: Option<(Duration, BoxFuture<'static, ()>)>,
    payload: PhantomData<fn() -> P>,
}

enum Call {
    List(Pending<ListEventsResult>),
    Poll(Pending<PollEventsResult>),
    Open(Pending<Notifications>),
    Stream(Box<Notifications>),
}

type Pending<T> = BoxFuture<'static, Result<T, CallError>>;

impl<P: DeserializeOwned> Subscription<P> {
    /// The next event or gap. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Result<Received<P>, CallError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The cursor to store once all that has been handed over is dealt with, unless the event type
    /// has no replay. Going on [after](super::Subscribe::after) it may repeat events, and skips none.
    ///
    /// It also moves while nothing happens, so store it from time to time, and before stopping.
    pub fn cursor(&self) -> Option<&str> {
        self.subscriber.cursor()
    }

    pub(super) async fn open(client: Client, subscriber: Subscriber) -> Result<Self, CallError> {
        let mut this = Self { client, subscriber, call: None, timer: None, payload: PhantomData };
        while !this.subscriber.has_opened() {
            if let Some(Err(error)) = this.subscriber.poll_received::<P>() {
                return Err(error);
            }
            poll_fn(|cx| this.poll_step(cx)).await;
        }
        Ok(this)
    }

    /// Gives the subscriber one input.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(exchange) = self.subscriber.poll_exchange(self.client.now()) {
            self.call = Some(self.start(exchange));
        }
        // The call comes first: a stream whose reader was away has not been silent.
        if self.poll_call(cx).is_pending() {
            ready!(self.poll_timer(cx));
        }
        if !self.subscriber.is_exchanging() {
            self.call = None;
        }
        Poll::Ready(())
    }

    fn start(&self, exchange: Exchange) -> Call {
        let client = self.client.clone();
        match exchange {
            Exchange::List => {
                Call::List(client.request(&ListEvents::default()).all_pages().into_future())
            }
            Exchange::Poll(request, schema) => {
                Call::Poll(client.request(&request).input_schema(&schema).into_future())
            }
            Exchange::Stream(request, schema) => {
                let request = Request::new(&request).input_schema(&schema);
                Call::Open(Box::pin(async move { client.stream(request).await }))
            }
        }
    }

    fn poll_call(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Self { client, subscriber, call: Some(call), .. } = self else { return Poll::Pending };
        match call {
            Call::List(list) => {
                let listed = ready!(list.poll(cx)).inspect_err(log);
                subscriber.handle_list(client.now(), listed.map(|listed| listed.events));
            }
            Call::Poll(poll) => {
                let outcome = ready!(poll.poll(cx)).inspect_err(log);
                subscriber.handle_poll(client.now(), outcome);
            }
            Call::Open(open) => match ready!(open.poll(cx)).inspect_err(log) {
                Ok(stream) => *call = Call::Stream(stream.into()),
                Err(error) => subscriber.handle_stream_end(client.now(), Err(error)),
            },
            Call::Stream(stream) => match ready!(stream.poll_next(cx)).transpose().inspect_err(log)
            {
                Ok(Some(notification)) => {
                    if let Some(StreamError { error, .. }) = notification.parse() {
                        log(&CallError::Rpc(error));
                    }
                    subscriber.handle_notification(client.now(), &notification);
                }
                end => subscriber.handle_stream_end(client.now(), end.map(drop)),
            },
        }
        Poll::Ready(())
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(deadline) = self.subscriber.poll_timeout() else { return Poll::Pending };
        self.timer.take_if(|(set_for, _)| *set_for != deadline);
        let wait =
            || (deadline, self.client.sleep(deadline.saturating_sub(self.client.now().mono)));
        ready!(self.timer.get_or_insert_with(wait).1.poll(cx));
        self.timer = None;
        self.subscriber.handle_timeout(self.client.now());
        Poll::Ready(())
    }
}

impl<P: DeserializeOwned> Stream for Subscription<P> {
    type Item = Result<Received<P>, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            let received = self.subscriber.poll_received();
            if received.is_some() || self.subscriber.has_ended() {
                return Poll::Ready(received);
            }
            ready!(self.poll_step(cx));
        }
    }
}

impl<P> fmt::Debug for Subscription<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cursor = self.subscriber.cursor();
        f.debug_struct("Subscription").field("cursor", &cursor).finish_non_exhaustive()
    }
}

fn log(error: &CallError) {
    tracing::warn!("a request for events failed: {error}");
}
