use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use mcp_proto::{
    CallError, Change, Request,
    types::{Listen, SubscriptionFilter},
};

use super::{
    Client,
    calling::{InFlight, Own, Update},
};

/// A stream of changes. Dropping it unsubscribes.
///
/// It ends when the server closes it, after an error if that was not graceful. A change that is
/// repeated before it has been taken comes once. If a modern server's stream breaks and is opened
/// again, as when its token expires, every list and resource in the filter counts as changed.
pub struct Subscription {
    call: InFlight,
    filter: SubscriptionFilter,
    _client: Client,
}

impl Subscription {
    pub(super) async fn open(
        client: &Client,
        filter: SubscriptionFilter,
    ) -> Result<Self, CallError> {
        let mut call =
            InFlight::start(client.hub(), Request::new(&Listen::new(filter)), None, Own::default());
        loop {
            match call.next_update().await {
                Some(Update::Listening(filter)) => {
                    return Ok(Self { call, filter: *filter, _client: client.clone() });
                }
                Some(Update::Done(Err(error), _)) => return Err(error),
                Some(Update::Done(Ok(_), _)) | None => {
                    return Err(CallError::Closed(
                        "the server ended the subscription at once".into(),
                    ));
                }
                Some(_) => {}
            }
        }
    }

    /// The part of the filter that the server honoured when the subscription opened.
    pub fn filter(&self) -> &SubscriptionFilter {
        &self.filter
    }

    /// The next change.
    pub async fn next(&mut self) -> Option<Result<Change, CallError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Subscription {
    type Item = Result<Change, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            return Poll::Ready(match ready!(self.call.poll_update(cx)) {
                Some(Update::Changed(change)) => Some(Ok(change)),
                Some(Update::Done(result, _)) => result.err().map(Err),
                Some(_) => continue,
                None => None,
            });
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("filter", &self.filter).finish_non_exhaustive()
    }
}
