//! One server's connections: which a call gets, and which gives way when there are too many.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use mcp_proto::{Attribution, budget::Caller};

use super::{connection::Connection, downstream::Downstream};

/// A client that has gone during a question may never say so. So a connection whose calls have all
/// waited this long for answers is closed, if there is no other room.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// The oldest connection is first. Calls go to the first that will do, so the others become idle.
#[derive(Default)]
pub(super) struct Pool(Vec<Slot>);

/// A connection keeps its slot until its process has gone.
pub(super) struct Slot {
    pub(super) connection: Arc<Connection>,
    pub(super) leases: usize,
    /// Whether a call has it for its turn.
    pub(super) is_taken: bool,
    pub(super) last_used: Duration,
}

impl Pool {
    pub(super) fn connections(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.0.iter().map(|slot| &slot.connection)
    }

    /// The connections that the client's calls may use.
    pub(super) fn open_to<'a>(
        &'a mut self,
        client: &'a Downstream,
        server: Option<Attribution>,
    ) -> impl Iterator<Item = &'a mut Slot> {
        // A session's connection, or one that all users share, is given each caller's roots in turn.
        let roots =
            client.roots.as_deref().filter(|_| client.session.is_none() && client.user.is_some());
        self.0.iter_mut().filter(move |Slot { connection, .. }| {
            connection.founder.shares_with(client, server)
                && !connection.retired.is_set()
                && roots.is_none_or(|roots| connection.roots.can_be(roots))
        })
    }

    pub(super) fn slot(&mut self, connection: &Arc<Connection>) -> Option<&mut Slot> {
        self.0.iter_mut().find(|slot| Arc::ptr_eq(&slot.connection, connection))
    }

    pub(super) fn add(&mut self, connection: Arc<Connection>, now: Duration) -> &mut Slot {
        self.0.push_mut(Slot { connection, leases: 0, is_taken: false, last_used: now })
    }

    pub(super) fn remove(&mut self, connection: &Arc<Connection>) {
        self.0.retain(|slot| !Arc::ptr_eq(&slot.connection, connection));
    }

    /// The last eighth is for users who have none.
    pub(super) fn has_room_for(&self, client: &Downstream, max: usize) -> bool {
        let has_rivals = client.user.is_some();
        let reserved = if has_rivals && self.held_by(&client.user) > 0 { max / 8 } else { 0 };
        self.0.len() + reserved < max
    }

    /// Whether no more than a quarter is left.
    pub(super) fn is_crowded(&self, max: usize) -> bool {
        self.0.len() > max - max / 4
    }

    /// The connection to close for this client. Those of the user who has the most go first, and
    /// none goes for a user who has more. An idle one goes only if `takes_idle`.
    pub(super) fn victim(
        &self,
        client: &Downstream,
        takes_idle: bool,
        now: Duration,
    ) -> Option<&Arc<Connection>> {
        // One at a time, since the room that it leaves may do for all who wait.
        if self.connections().any(|connection| connection.ended.is_set()) {
            return None;
        }
        let can_go = |slot: &&Slot| match slot.leases {
            0 => takes_idle,
            _ => {
                let since = slot.connection.calls.asking_since();
                since.is_some_and(|since| now.saturating_sub(since) >= ABANDONED_AFTER)
            }
        };
        let own = self.held_by(&client.user);
        let slots =
            self.0.iter().filter(can_go).map(|it| (self.held_by(&it.connection.founder.user), it));
        let slots = slots.filter(|(held, _)| *held >= own);
        let first =
            slots.min_by_key(|(held, slot)| (slot.leases > 0, Reverse(*held), slot.last_used));
        first.map(|(_, slot)| &slot.connection)
    }

    fn held_by(&self, user: &Option<Caller>) -> usize {
        self.connections().filter(|connection| connection.founder.user == *user).count()
    }
}
