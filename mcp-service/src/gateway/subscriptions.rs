//! Keeps a subscription upstream for each resource that a client has subscribed to.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{CallError, Change, ErrorCode, Json, Reply, RpcError, types::SubscriptionFilter};

use super::{
    downstream::{Downstream, Session},
    failure,
    upstream::{Lease, Upstream, Use},
};
use crate::{Context, Error, HostError, HostedSubscription, sync::lock};

/// How often a session is asked whether it is still subscribed, and a lost subscription is tried again.
const TICK: Duration = Duration::from_secs(5);

/// Those that are kept, by the session's address and the URI. The session bounds how many it has.
#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashSet<(usize, String)>>);

impl Subscriptions {
    /// Takes the read by which a session checks a subscription. `latest` gives the server after an
    /// edit of the configuration.
    pub(super) async fn open(
        self: &Arc<Self>,
        cx: &Context,
        upstream: &Arc<Upstream>,
        latest: impl Fn() -> Option<Arc<Upstream>> + Send + Sync + 'static,
    ) -> Result<Reply, Error> {
        let settings = upstream.settings.clone();
        let wish = Wish {
            client: upstream.caller_of(cx)?,
            session: Session::of(&cx.as_live().ok_or(CallError::Cancelled)?.hub),
            uri: cx.served().target().unwrap_or_default().into_owned(),
        };
        let first = wish.subscribe(upstream).await?;
        if lock(&self.0).insert(wish.key()) {
            let this = self.clone();
            upstream.settings.runtime.spawn(Box::pin(async move {
                let unwanted = async {
                    while this.is_wanted(&wish) {
                        settings.runtime.sleep(TICK).await;
                    }
                };
                let keeping = wish.keep(first, latest, || settings.runtime.sleep(TICK));
                or(settings.shutdown.begun(), or(unwanted, keeping)).await;
            }));
        }
        Ok(Reply::raw(Json::default()))
    }

    /// Forgets it if not. Under the lock, no new subscription can count on it meanwhile.
    fn is_wanted(&self, wish: &Wish) -> bool {
        let mut kept = lock(&self.0);
        let is_wanted = wish.session.is_subscribed(&wish.uri);
        if !is_wanted {
            kept.remove(&wish.key());
        }
        is_wanted
    }
}

struct Wish {
    client: Downstream,
    session: Session,
    uri: String,
}

impl Wish {
    fn key(&self) -> (usize, String) {
        (self.session.address(), self.uri.clone())
    }

    async fn subscribe(
        &self,
        upstream: &Arc<Upstream>,
    ) -> Result<(Lease, HostedSubscription), Error> {
        let lease = upstream.lease(&self.client, Use::Look).await?;
        let filter = SubscriptionFilter::new().resource(&self.uri);
        let subscribing = async {
            lease.client().await?;
            lease.server()?.subscribe(filter).await
        };
        match subscribing.await {
            Ok(changes) if changes.filter().changes().next().is_some() => Ok((lease, changes)),
            Ok(_) => Err(RpcError::resource_not_found(&self.uri).into()),
            // With this code, a listener's other resources are still honoured.
            Err(HostError::Call { error: CallError::MissingCapability(_), .. }) => {
                let why = format!("the server {:?} takes no subscriptions", upstream.name);
                Err(RpcError::new(ErrorCode::RESOURCE_NOT_FOUND, why).into())
            }
            Err(HostError::Call { error, .. }) => Err(failure::of_call(&upstream.name, error)),
            Err(error) => Err(failure::unavailable(&upstream.name, &error)),
        }
    }

    /// Passes changes on, and moves to a new connection when the old one is retired.
    async fn keep<Pause: Future<Output = ()>>(
        &self,
        first: (Lease, HostedSubscription),
        latest: impl Fn() -> Option<Arc<Upstream>>,
        pause: impl Fn() -> Pause,
    ) {
        let tell = || _ = self.session.with(|it| it.publish(&Change::Resource(self.uri.clone())));
        let mut current = Some(first);
        loop {
            let mut was_retired = false;
            if let Some((lease, mut changes)) = current {
                let passing_on = async {
                    while let Some(Ok(_)) = changes.next().await {
                        tell();
                    }
                };
                or(lease.retired.wait(), passing_on).await;
                was_retired = lease.retired.is_set();
            }
            if !was_retired {
                pause().await;
            }
            current = match latest() {
                // It may have changed during the break.
                Some(upstream) => self.subscribe(&upstream).await.ok().inspect(|_| tell()),
                None => None,
            };
        }
    }
}
