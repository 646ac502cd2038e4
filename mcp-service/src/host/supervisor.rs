//! The task that keeps one server connected.

use std::{future::pending, sync::Arc};

use futures_lite::future::or;
use mcp_proto::{CallError, Capability, Request, types::*};

use super::{
    backoff::Backoff,
    fleet::Fleet,
    keeper::{Event, Keeper},
    member::{Connection, Link, Member},
    source::Connect,
};
use crate::{
    Client, ClientBuilder,
    future::guarded,
    sync::{ShutdownGuard, lock},
};

pub(super) struct Supervisor {
    pub(super) fleet: Arc<Fleet>,
    pub(super) index: usize,
    pub(super) client: ClientBuilder,
    pub(super) connect: Connect,
    pub(super) reconnects: bool,
    pub(super) _guard: ShutdownGuard,
}

impl Supervisor {
    pub(super) async fn run(self) {
        or(self.fleet.shutdown.begun(), self.keep_connected()).await;
    }

    async fn keep_connected(&self) {
        let (member, mut backoff) = (self.member(), Backoff::new());
        for number in 0.. {
            let (error, had_connected) = match self.attempt(number).await {
                Ok(client) => {
                    let since = self.fleet.now();
                    let error = self.watch(&client).await;
                    backoff.lasted(self.fleet.now() - since);
                    (error, true)
                }
                Err(error) => (error, false),
            };
            tracing::warn!(server = &*member.name, "{error}");
            // A mistake in the configuration will be the same next time, and a person who did not
            // sign in must not be asked again and again.
            let is_final = !self.reconnects
                || matches!(error, CallError::InvalidRequest(_) | CallError::SignInFailed(_));
            // Calls wait for a server that will be back soon, but not for one that keeps crashing.
            if had_connected && !is_final && backoff.is_short() {
                member.set(Link::Connecting { since: self.fleet.now() });
            } else {
                member.set(Link::Failed { error, is_final });
            }
            if is_final {
                return pending().await;
            }
            backoff.pause(&*self.fleet.runtime).await;
        }
    }

    async fn attempt(&self, number: u64) -> Result<Client, CallError> {
        let roots = lock(&self.fleet.settings).roots.clone();
        let builder = match &roots {
            Some(roots) => self.client.clone().roots(roots.to_vec()),
            None => self.client.clone(),
        };
        let connecting = guarded("connecting", async { (self.connect)(builder).await });
        let panicked = || CallError::Closed("the function that connects panicked".into());
        let client = connecting.await.ok_or_else(panicked)??;

        // Under the lock, a change of settings either is seen here or sees the connection.
        let settings = lock(&self.fleet.settings);
        if let Some(newer) = settings.roots.as_ref().filter(|_| settings.roots != roots) {
            client.set_roots(newer.to_vec());
        }
        if let Some(level) = settings.log_level {
            client.with_session(|session, now| {
                session.request(now, Request::new(&SetLevel::new(level)))
            });
        }
        self.member().set(Link::Connected(Connection { client: client.clone(), number }));
        Ok(client)
    }

    /// Returns why the connection is of no more use. Calls that are under way on it may go on.
    async fn watch(&self, client: &Client) -> CallError {
        or(client.closed(), or(self.ping_when_suspect(client), self.listen_for_changes(client)))
            .await
    }

    /// Over HTTP no connection closes when the server goes, so a failed call prompts a ping.
    async fn ping_when_suspect(&self, client: &Client) -> CallError {
        if !(self.reconnects && client.is_over_http()) {
            return pending().await;
        }
        loop {
            self.member().suspected().await;
            let answer = match client.ping().await {
                Err(CallError::NotInRevision { .. }) => {
                    client.request(&Discover::new()).await.map(drop)
                }
                answer => answer,
            };
            if let Some(error) = answer.err().filter(CallError::suggests_loss) {
                return error;
            }
        }
    }

    /// The session makes its lists stale by itself, once the server tells it of changes.
    async fn listen_for_changes(&self, client: &Client) -> CallError {
        use Capability::*;
        let announces = |capability| client.server().capabilities.has(capability);
        if [ToolsListChanged, PromptsListChanged, ResourcesListChanged].into_iter().any(announces) {
            let filter = SubscriptionFilter::lists();
            let first = client.subscribe(filter.clone()).await;
            let keeper = Keeper { fleet: &self.fleet, member: self.member(), filter: &filter };
            let on_event = |event| {
                if let Event::Restored = event {
                    client.with_session(|session, _| session.forget_lists());
                }
            };
            let error = keeper.keep(client, Some(first), on_event).await;
            tracing::warn!(server = &*self.member().name, "changes will not be heard of: {error}");
        }
        pending().await
    }

    fn member(&self) -> &Member {
        &self.fleet.members[self.index]
    }
}

/// This runs even if the runtime drops the task, so that no call waits for ever.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.member().set(Link::Closed);
    }
}
