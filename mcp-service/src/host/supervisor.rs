//! The task that keeps one server connected.

use std::{future::pending, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{CallError, Request, types::*};

use super::{
    backoff::Backoff,
    fleet::Fleet,
    keeper::{Event, Keeper},
    member::{Connection, Link, Member},
    source::Connect,
    watchdog::Watchdog,
};
use crate::{
    Client, ClientBuilder,
    future::guarded,
    sync::{Shutdown, ShutdownGuard, lock},
};

pub(super) struct Supervisor {
    pub(super) fleet: Arc<Fleet>,
    pub(super) member: Arc<Member>,
    pub(super) client: ClientBuilder,
    pub(super) connect: Connect,
    pub(super) reconnects: bool,
    pub(super) max_silence: Duration,
    /// The connection in use, which an order takes out of the member before it has been closed.
    pub(super) current: Option<Client>,
    pub(super) attempts: u64,
    pub(super) _guard: ShutdownGuard,
}

impl Supervisor {
    /// A server's process may hold a port or a lock, so the old one goes before a new one starts.
    pub(super) async fn run(mut self, replaced: Option<Arc<Member>>) {
        if let Some(replaced) = replaced {
            replaced.gone.wait().await;
        }
        let member = self.member.clone();
        while member.resume(self.fleet.now()) {
            // It covers connections that were lost or half made, as well as the current one.
            let connections = Arc::<Shutdown>::default();
            let reason = or(member.interrupted(), async {
                self.keep_connected(&connections).await;
                pending().await
            })
            .await;
            if let Some(client) = self.current.take() {
                client.with_session(|session, now| session.close(now, reason));
            }
            connections.begin();
            connections.completed().await;
        }
    }

    /// Returns when there is no point in another attempt.
    async fn keep_connected(&mut self, connections: &Arc<Shutdown>) {
        let (member, mut backoff) = (self.member.clone(), Backoff::new());
        loop {
            self.attempts += 1;
            let (error, had_connected) = match self.attempt(connections).await {
                Ok(client) => {
                    let since = self.fleet.now();
                    self.current = Some(client.clone());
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
                member.report(Link::Connecting { since: self.fleet.now() });
            } else {
                member.report(Link::Failed { error, is_final });
            }
            // A server that hung takes a while to be stopped.
            if let Some(client) = self.current.take().filter(|it| it.closed_by().is_some()) {
                client.closed().await;
            }
            if is_final {
                return;
            }
            backoff.pause(&*self.fleet.runtime).await;
        }
    }

    async fn attempt(&self, connections: &Arc<Shutdown>) -> Result<Client, CallError> {
        let roots = lock(&self.fleet.settings).roots.clone();
        let mut builder = self.client.clone().hosted(self.member.name.clone(), connections.clone());
        if let Some(roots) = &roots {
            builder = builder.roots(roots.to_vec());
        }
        let connecting = guarded("connecting", async { (self.connect)(builder).await });
        let panicked = || CallError::Closed("the function that connects panicked".into());
        let client = connecting.await.ok_or_else(panicked)??;
        self.fleet.hooks.install(&self.member, &client);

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
        let connection = Connection { client: client.clone(), number: self.attempts };
        self.member.report(Link::Connected(connection));
        Ok(client)
    }

    /// Returns why the connection is of no more use.
    async fn watch(&self, client: &Client) -> CallError {
        or(client.closed(), or(self.check_health(client), self.listen_for_changes(client))).await
    }

    /// Calls that are under way may go on if the server seems to have gone, but not if it hangs.
    async fn check_health(&self, client: &Client) -> CallError {
        if !self.reconnects {
            return pending().await;
        }
        let max_silence = self.max_silence;
        let watchdog = Watchdog { client, runtime: &*self.fleet.runtime, max_silence };
        or(watchdog.gone(), async {
            watchdog.hung().await;
            let reason = format!(
                "the server answered nothing for {max_silence:?} and is being restarted; \
                 if it was only busy, raise `max_silence`"
            );
            client.with_session(|session, now| session.close(now, &reason));
            CallError::Closed(reason)
        })
        .await
    }

    /// The session makes its lists stale by itself, once the server tells it of changes.
    async fn listen_for_changes(&self, client: &Client) -> CallError {
        let filter = client.with_session(|session, _| session.announced());
        if filter.changes().next().is_some() {
            let first = client.subscribe(filter.clone()).await;
            let keeper = Keeper { fleet: &self.fleet, member: &self.member, filter: &filter };
            let on_event = |event| {
                if let Event::Restored = event {
                    client.with_session(|session, _| session.forget_lists());
                }
            };
            let error = keeper.keep(client, Some(first), on_event).await;
            tracing::warn!(server = &*self.member.name, "changes will not be heard of: {error}");
        }
        pending().await
    }
}

/// This runs even if the runtime drops the task, so that no call waits for ever.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.member.close();
        self.member.gone.set();
    }
}
