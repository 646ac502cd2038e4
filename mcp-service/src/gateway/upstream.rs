//! One of a gateway's servers, which lends its connections to calls.

use std::{
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{CallError, RpcError, ServerSession};

use super::{
    connection::Connection,
    downstream::{Downstream, Sharing},
    hints::Hints,
    pool::{Pool, Slot},
    settings::Settings,
};
use crate::{
    Context,
    future::within,
    host::Source,
    sync::{Condition, lock},
};

/// How long a call waits for its turn before it opens another connection. Quick calls thus stay on
/// one process, which may remember something of each for the next.
const TURN: Duration = Duration::from_secs(1);
/// How many of those it waits when there is no room.
const MAX_TURNS: usize = 60;
/// How often a connection is checked for being of no more use.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Upstream {
    pub(super) name: Arc<str>,
    pub(super) hints: Arc<Hints>,
    pub(super) settings: Arc<Settings>,
    source: Source,
    pool: Mutex<Pool>,
    /// Notified when a turn ends or a connection has gone.
    freed: Condition,
    /// Whether any connection has ended, so that a client may have missed a change.
    has_had_gap: AtomicBool,
    is_retired: AtomicBool,
}

/// What a connection is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// A client's own call, which may have to wait for its turn.
    Call,
    /// The gateway's lists and subscriptions.
    Look,
}

impl Upstream {
    pub(super) fn new(name: &str, source: Source, settings: Arc<Settings>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            hints: Arc::default(),
            settings,
            source,
            pool: Mutex::default(),
            freed: Condition::default(),
            has_had_gap: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
        })
    }

    pub(super) fn caller_of(&self, cx: &Context) -> Result<Downstream, CallError> {
        Downstream::of(cx, &self.settings, &self.hints)
    }

    /// Lends a connection that the client may use, which is opened if need be.
    pub(super) async fn lease(
        self: &Arc<Self>,
        client: &Downstream,
        usage: Use,
    ) -> Result<Lease, RpcError> {
        match self.try_lease(client, usage, false) {
            Some(lease) => Ok(lease),
            None => Box::pin(self.wait_for_lease(client, usage)).await,
        }
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        lock(&self.pool).connections().cloned().collect()
    }

    /// Has each connection end once its calls have.
    #[cfg(feature = "config")]
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        self.connections().iter().for_each(|connection| self.retire_connection(connection));
    }

    fn retire_connection(&self, connection: &Arc<Connection>) {
        let mut pool = lock(&self.pool);
        connection.retired.set();
        if pool.slot(connection).is_some_and(|slot| slot.leases == 0) {
            connection.end();
        }
    }

    async fn wait_for_lease(
        self: &Arc<Self>,
        client: &Downstream,
        usage: Use,
    ) -> Result<Lease, RpcError> {
        for turn in 0..MAX_TURNS {
            let lease = self.freed.until(|| self.try_lease(client, usage, turn > 0));
            if let Some(lease) = within(&*self.settings.runtime, TURN, lease).await {
                return Ok(lease);
            }
        }
        let why = format!(
            "all connections to the server {:?} are in use; try again later, or raise `max_connections`",
            self.name
        );
        Err(RpcError::busy(why, TURN))
    }

    fn try_lease(
        self: &Arc<Self>,
        client: &Downstream,
        usage: Use,
        has_waited: bool,
    ) -> Option<Lease> {
        let server = self.hints.attribution();
        let has_turn = usage == Use::Call && client.sharing(server) == Sharing::InTurn;
        let lend = |slot: &mut Slot| {
            slot.leases += 1;
            slot.is_taken |= has_turn;
            Lease { upstream: self.clone(), connection: slot.connection.clone(), has_turn }
        };
        let mut pool = lock(&self.pool);
        if let Some(slot) = pool.open_to(client, server).find(|slot| !(has_turn && slot.is_taken)) {
            return Some(lend(slot));
        }
        let wants_turn = pool.open_to(client, server).next().is_some();
        // The first connection may yet show that the server needs only one.
        let is_unknown = server.is_none() && pool.connections().next().is_some();
        if (wants_turn || is_unknown) && !has_waited {
            return None;
        }
        let now = self.settings.runtime.elapsed();
        if !pool.has_room_for(client, self.settings.options.max_connections) {
            // A client that only waits for its turn takes no idle connection, nor its state.
            pool.victim(client, !wants_turn, now).inspect(|victim| victim.end());
            return None;
        }
        Some(lend(pool.add(self.open(client, usage), now)))
    }

    fn open(self: &Arc<Self>, client: &Downstream, usage: Use) -> Arc<Connection> {
        let Self { name, source, hints, settings, .. } = &**self;
        let connection =
            Connection::open((name, source), client.clone(), hints.clone(), settings.clone());
        // A client that calls without listing has its lists from an earlier connection.
        let announces = usage == Use::Call && self.has_had_gap.load(Relaxed);
        let (this, kept, guard) = (self.clone(), connection.clone(), settings.shutdown.guard());
        settings.runtime.spawn(Box::pin(async move {
            if announces {
                kept.tell(ServerSession::publish_lists);
            }
            this.keep(&kept).await;
            drop(guard);
        }));
        connection
    }

    /// Closes the connection when its time has come.
    async fn keep(&self, connection: &Arc<Connection>) {
        let watching = async {
            loop {
                self.settings.runtime.sleep(TICK).await;
                self.end_if_unused(connection);
            }
        };
        or(or(connection.ended.wait(), self.settings.shutdown.begun()), watching).await;
        connection.end();
        connection.host.close().await;
        self.has_had_gap.store(true, Relaxed);
        lock(&self.pool).remove(connection);
        self.freed.notify_all();
    }

    fn end_if_unused(&self, connection: &Arc<Connection>) {
        let Settings { runtime, options, .. } = &*self.settings;
        let is_spent = connection.is_spent() || self.is_retired.load(Relaxed);
        let is_idle = |slot: &Slot| runtime.elapsed() - slot.last_used >= options.idle_timeout;
        if lock(&self.pool)
            .slot(connection)
            .is_some_and(|it| it.leases == 0 && (is_spent || is_idle(it)))
        {
            self.retire_connection(connection);
        }
    }
}

/// The use of a connection, which is not idle until this is dropped.
pub(super) struct Lease {
    upstream: Arc<Upstream>,
    connection: Arc<Connection>,
    has_turn: bool,
}

impl Lease {
    /// A task may hold its turn for long and cannot be dropped, so tasks must leave some room.
    pub(super) fn has_room_for_task(&self) -> bool {
        let max = self.upstream.settings.options.max_connections;
        !self.has_turn || !lock(&self.upstream.pool).is_crowded(max)
    }

    /// The server may go on with the call, and what it then asks must not reach whoever is next.
    pub(super) fn give_up(&self) {
        if self.has_turn {
            self.upstream.retire_connection(&self.connection);
        }
    }
}

impl Deref for Lease {
    type Target = Arc<Connection>;

    fn deref(&self) -> &Arc<Connection> {
        &self.connection
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Self { upstream, connection, has_turn } = self;
        if let Some(slot) = lock(&upstream.pool).slot(connection) {
            slot.leases -= 1;
            slot.is_taken &= !*has_turn;
            slot.last_used = upstream.settings.runtime.elapsed();
            if slot.leases == 0 && connection.retired.is_set() {
                connection.end();
            }
        }
        upstream.freed.notify_all();
    }
}
