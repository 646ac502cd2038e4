use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use futures_lite::future::or;
use mcp_proto::{CallError, Change, types::SubscriptionFilter};

use super::HostedServer;
use crate::{
    host::{HostError, keeper::Keeper},
    sync::{Flag, Updates},
};

/// A stream of one server's changes, which goes on after a reconnection. Dropping it unsubscribes.
///
/// Changes may have been missed during a break, so after one every list and resource in the filter
/// is reported as changed. The stream ends, after an error, only if it cannot be restored.
pub struct HostedSubscription {
    server: HostedServer,
    filter: SubscriptionFilter,
    shared: Arc<Shared>,
    has_ended: bool,
}

struct Shared {
    changes: Updates<Result<Change, CallError>>,
    dropped: Flag,
}

impl HostedSubscription {
    pub(super) async fn open(
        server: HostedServer,
        filter: SubscriptionFilter,
    ) -> Result<Self, HostError> {
        let connection = server.connection(server.wait()).await?;
        let first = connection.client.subscribe(filter.clone()).await;
        let first = first.map_err(|error| server.member.failed(error))?;
        let shared = Arc::new(Shared { changes: Updates::new(), dropped: Flag::default() });
        let (fleet, member) = (server.fleet().clone(), server.member.clone());
        let subscription = Self {
            server,
            filter: first.filter().clone(),
            shared: shared.clone(),
            has_ended: false,
        };

        fleet.runtime.clone().spawn(Box::pin(async move {
            let keeper = Keeper { fleet: &fleet, member: &member, filter: &filter };
            let tell = |change| shared.changes.push(change, PartialEq::eq);
            let keeping = async {
                let error = keeper.keep_across(connection, first, |change| tell(Ok(change))).await;
                tell(Err(error));
            };
            or(shared.dropped.wait(), keeping).await;
        }));
        Ok(subscription)
    }

    /// The part of the filter that the server honoured at first.
    pub fn filter(&self) -> &SubscriptionFilter {
        &self.filter
    }

    /// The next change.
    pub async fn next(&mut self) -> Option<Result<Change, HostError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for HostedSubscription {
    type Item = Result<Change, HostError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let change = ready!(self.shared.changes.poll(cx));
        self.has_ended = change.is_err();
        Poll::Ready(Some(change.map_err(|error| self.server.member.failed(error))))
    }
}

impl Drop for HostedSubscription {
    fn drop(&mut self) {
        self.shared.dropped.set();
    }
}

impl fmt::Debug for HostedSubscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostedSubscription").field("filter", &self.filter).finish_non_exhaustive()
    }
}
