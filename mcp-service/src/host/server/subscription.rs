//! Subscriptions that outlive their streams and their connections.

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

use super::{
    HostError, HostedServer,
    backoff::Backoff,
    fleet::Fleet,
    member::{Connection, Member},
};
use crate::{
    Client, Subscription,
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
        let first = first.map_err(|error| server.member().failed(error))?;
        let shared = Arc::new(Shared { changes: Updates::new(), dropped: Flag::default() });
        let (fleet, index) = (server.fleet().clone(), server.index());
        let subscription = Self {
            server,
            filter: first.filter().clone(),
            shared: shared.clone(),
            has_ended: false,
        };

        fleet.runtime.clone().spawn(Box::pin(async move {
            let keeper = Keeper { fleet: &fleet, member: &fleet.members[index], filter: &filter };
            let tell = |news| shared.changes.push(news, PartialEq::eq);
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
        let news = ready!(self.shared.changes.poll(cx));
        self.has_ended = news.is_err();
        Poll::Ready(Some(news.map_err(|error| self.server.member().failed(error))))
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

/// Subscribes again whenever a subscription ends. Its methods return the error that stops them.
pub(super) struct Keeper<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) member: &'a Member,
    pub(super) filter: &'a SubscriptionFilter,
}

pub(super) enum Heard {
    Change(Change),
    Restored,
}

impl Keeper<'_> {
    async fn keep_across(
        &self,
        mut connection: Connection,
        first: Subscription,
        tell: impl Fn(Change),
    ) -> CallError {
        let mut first = Some(Ok(first));
        let on_news = |heard| match heard {
            Heard::Change(change) => tell(change),
            Heard::Restored => everything_in(self.filter).for_each(&tell),
        };
        loop {
            let kept = async { Some(self.keep(&connection.client, first.take(), on_news).await) };
            let lost = async {
                self.member.lost(connection.number).await;
                None
            };
            if let Some(error) = or(kept, lost).await {
                return error;
            }
            drop(connection);
            connection = match self.member.eventual_connection().await {
                Ok(connection) => connection,
                Err(error) => return error,
            };
        }
    }

    /// `first` is an attempt that has been made already, and before which nothing was missed.
    pub(super) async fn keep(
        &self,
        client: &Client,
        mut first: Option<Result<Subscription, CallError>>,
        on_news: impl Fn(Heard),
    ) -> CallError {
        let mut backoff = Backoff::new();
        loop {
            let attempt = match first.take() {
                Some(first) => first,
                None => {
                    let again = client.subscribe(self.filter.clone()).await;
                    again.inspect(|_| on_news(Heard::Restored))
                }
            };
            match attempt {
                Ok(mut subscription) => {
                    let since = self.fleet.now();
                    while let Some(Ok(change)) = subscription.next().await {
                        on_news(Heard::Change(change));
                    }
                    backoff.lasted(self.fleet.now() - since);
                }
                Err(error) if may_pass(&error) => self.member.note(&error),
                Err(error) => return error,
            }
            backoff.pause(&*self.fleet.runtime).await;
        }
    }
}

fn may_pass(error: &CallError) -> bool {
    use CallError::*;
    error.suggests_loss()
        || matches!(error, Closed(_) | Timeout(_) | Http { .. } | Unauthorized(_) | Limit(_))
}

fn everything_in(filter: &SubscriptionFilter) -> impl Iterator<Item = Change> {
    let lists = [
        (filter.tools_list_changed, Change::Tools),
        (filter.prompts_list_changed, Change::Prompts),
        (filter.resources_list_changed, Change::Resources),
    ];
    let lists = lists.into_iter().filter_map(|(wanted, list)| wanted?.then_some(list));
    lists.chain(filter.resource_subscriptions.iter().flatten().cloned().map(Change::Resource))
}
