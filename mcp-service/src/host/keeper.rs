//! Keeps a subscription up when its stream or its connection ends.

use futures_lite::future::or;
use mcp_proto::{CallError, Change, types::SubscriptionFilter};

use super::{
    backoff::Backoff,
    fleet::Fleet,
    member::{Connection, Member},
};
use crate::{Client, Subscription};

/// Subscribes again whenever a subscription ends. Its methods return the error that stops them.
pub(super) struct Keeper<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) member: &'a Member,
    pub(super) filter: &'a SubscriptionFilter,
}

pub(super) enum Event {
    Changed(Change),
    /// The subscription is in force again, after a break in which changes may have been missed.
    Restored,
}

impl Keeper<'_> {
    /// Goes on with each new connection, and reports everything as changed after a break.
    pub(super) async fn keep_across(
        &self,
        mut connection: Connection,
        first: Subscription,
        tell: impl Fn(Change),
    ) -> CallError {
        let mut first = Some(Ok(first));
        let on_event = |event| match event {
            Event::Changed(change) => tell(change),
            Event::Restored => self.filter.changes().for_each(&tell),
        };
        loop {
            let kept = async { Some(self.keep(&connection.client, first.take(), on_event).await) };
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
        on_event: impl Fn(Event),
    ) -> CallError {
        let mut backoff = Backoff::new();
        loop {
            let attempt = match first.take() {
                Some(first) => first,
                None => {
                    let again = client.subscribe(self.filter.clone()).await;
                    again.inspect(|_| on_event(Event::Restored))
                }
            };
            match attempt {
                Ok(mut subscription) => {
                    let since = self.fleet.now();
                    while let Some(Ok(change)) = subscription.next().await {
                        on_event(Event::Changed(change));
                    }
                    backoff.lasted(self.fleet.now() - since);
                }
                Err(error) if may_pass(&error) => {}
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
