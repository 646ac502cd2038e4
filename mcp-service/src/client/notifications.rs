use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use mcp_proto::{CallError, Notification, Response};

use super::{
    Client,
    calling::{InFlight, Update},
};

/// The notifications of one call, in order. Dropping it cancels the call.
///
/// It ends with the call, after an error if that failed. If the reader lags by more than
/// [`Limits::max_unread_bytes`](crate::Limits), an extension's call or a custom one fails, after the
/// notifications that were kept. A standard call goes on without some of them.
pub struct Notifications {
    call: InFlight,
    response: Option<Response>,
    _client: Client,
}

impl Notifications {
    pub(super) fn new(client: Client, call: InFlight) -> Self {
        Self { call, response: None, _client: client }
    }

    /// The next notification. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Result<Notification, CallError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The call's result, once the stream has ended without an error.
    pub fn response(&self) -> Option<&Response> {
        self.response.as_ref()
    }
}

impl Stream for Notifications {
    type Item = Result<Notification, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match ready!(self.call.poll_update(cx)) {
                Some(Update::Notification(notification)) => {
                    return Poll::Ready(Some(Ok(*notification)));
                }
                Some(Update::Done(Ok(response), _)) => self.response = Some(response),
                Some(Update::Done(Err(error), _)) => return Poll::Ready(Some(Err(error))),
                Some(_) => {}
                None => return Poll::Ready(None),
            }
        }
    }
}

impl fmt::Debug for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifications").finish_non_exhaustive()
    }
}
