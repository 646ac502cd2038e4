//! How many connections a listener holds, and which makes room for a new one.

use std::{
    io::{self, PipeReader, PipeWriter},
    sync::Arc,
    time::Duration,
};

use mcp_proto::http::Refusal;

use crate::server::http::{Connection, Connections};

const MAX_CONNECTIONS: usize = 32_768;
const MIN_CONNECTIONS: usize = 16;
/// How many connections may be open just to be told that there is no room.
const MAX_REFUSED: usize = 16;
/// How many may be open although they have lost their places.
const MAX_CLOSING: usize = 8;
/// For how long fewer connections are held, once the process has run out of descriptors.
const SHORTAGE: Duration = Duration::from_secs(5);

pub(super) struct Admission {
    capacity: usize,
    served: Arc<Connections>,
    refused: Arc<Connections>,
    descriptors: Descriptors,
}

enum Descriptors {
    /// The pipe is there to be closed, so that a newcomer can be refused even if nobody can leave.
    Enough {
        _spare: Option<(PipeReader, PipeWriter)>,
    },
    Short {
        until: Duration,
    },
}

impl Admission {
    /// An eighth of the free descriptors, and 32 more, are left for the rest of the process.
    pub(super) fn new(free_descriptors: Option<usize>) -> Self {
        let ours = |free: usize| (free - free / 8).saturating_sub(32);
        let capacity = free_descriptors.map_or(usize::MAX, ours);
        let capacity = capacity.clamp(MIN_CONNECTIONS, MAX_CONNECTIONS);
        Self {
            capacity,
            served: Connections::new(capacity),
            refused: Connections::new(MAX_REFUSED),
            descriptors: Descriptors::Enough { _spare: io::pipe().ok() },
        }
    }

    /// A connection that is refused stays open for its client to be told.
    pub(super) fn admit(
        &mut self,
        connection: &Arc<Connection>,
        now: Duration,
    ) -> Result<(), Refusal> {
        if matches!(self.descriptors, Descriptors::Short { until } if until <= now) {
            self.descriptors = Descriptors::Enough { _spare: io::pipe().ok() };
            self.served.set_capacity(self.capacity);
        }
        connection.admit(&self.served).inspect_err(|_| connection.admit_to_refuse(&self.refused))
    }

    /// Whether so many of the `open` connections have lost their places, that they should get to
    /// close before another is accepted.
    pub(super) fn is_overdrawn(&self, open: usize) -> bool {
        open > self.served.held() + self.refused.held() + MAX_CLOSING
    }

    /// The rest of the process has taken more descriptors than were left for it. Gives some back.
    pub(super) fn handle_shortage(&mut self, now: Duration) {
        let held = self.served.held();
        if matches!(self.descriptors, Descriptors::Enough { .. }) {
            tracing::warn!(
                "the process has run out of file descriptors with {held} connections open; raise its limit (`ulimit -n`)"
            );
        }
        self.descriptors = Descriptors::Short { until: now + SHORTAGE };
        let excess = held.div_ceil(8);
        self.served.set_capacity((held - excess).max(MIN_CONNECTIONS));
        if evict(&self.served, excess) == 0 {
            evict(&self.refused, 1);
        }
    }
}

/// Whether an error says that the process or the system has no descriptor left.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    // std has no kind for `WSAEMFILE`, or for `ENFILE` and `EMFILE`, which every Unix numbers alike.
    let codes: &[i32] = if cfg!(windows) { &[10024] } else { &[23, 24] };
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Returns how many could be closed.
fn evict(connections: &Connections, wanted: usize) -> usize {
    let victims = std::iter::from_fn(|| connections.victim());
    victims.filter(|(victim, chosen)| Connection::give_way(victim, *chosen)).take(wanted).count()
}
