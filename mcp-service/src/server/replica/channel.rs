//! The one channel that all replicas share. Each numbers its notices, so that a listener can tell
//! when it has missed one, and catch up.

use std::{collections::HashMap, sync::Weak, time::Duration};

use futures_lite::StreamExt;
use mcp_proto::{
    Json,
    store::{ReplicaId, StoreEvent},
};
use serde::{Deserialize, Serialize};

use super::{Notice, RETRY_PAUSE, Replica, tell};
use crate::{
    future::{guarded, within},
    runtime::SharedRuntime,
    server::{Server, Shared},
    sync::lock,
};

/// A replica says something this often, so one that hears nothing has lost its subscription.
const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_OUTBOX_BYTES: usize = 1 << 20;

/// The notices that have yet to be published, in order.
#[derive(Clone, Default)]
pub(super) struct Outbox {
    notices: Vec<Json>,
    bytes: usize,
    /// The number of the first.
    first: u64,
    /// How many have been lost since the last message. Their numbers are skipped.
    lost: u64,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.notices.is_empty() && self.lost == 0
    }

    pub(super) fn note_loss(&mut self) {
        self.lost += 1;
    }
}

#[derive(Serialize, Deserialize)]
struct Message {
    from: ReplicaId,
    /// The number of its first notice. A release that numbers none never seems to skip one.
    #[serde(default)]
    first: u64,
    notices: Vec<Json>,
}

/// For each replica, the number of its next notice, and when it was last heard.
#[derive(Default)]
struct Senders(HashMap<ReplicaId, (u64, Duration)>);

impl Senders {
    /// A message may come twice, or overlap the one before, if its sender tried again.
    fn has_gap(&mut self, message: &Message, now: Duration) -> bool {
        if !self.0.contains_key(&message.from) {
            self.0.retain(|_, (_, heard)| now.saturating_sub(*heard) < 12 * HEARTBEAT);
        }
        let (next, heard) = self.0.entry(message.from).or_default();
        let has_gap = message.first > *next;
        *next = message.first.saturating_add(message.notices.len() as u64).max(*next);
        *heard = now;
        has_gap
    }
}

impl Replica {
    /// Tells the other replicas.
    pub(crate) fn announce(&self, notice: &Notice) {
        let Ok(notice) = Json::new(notice) else { return };
        let mut outbox = lock(&self.outbox);
        if outbox.bytes + notice.as_str().len() > MAX_OUTBOX_BYTES {
            outbox.note_loss();
            return tracing::debug!("a notice for the other replicas was dropped");
        }
        outbox.bytes += notice.as_str().len();
        outbox.notices.push(notice);
        drop(outbox);
        self.changed.notify_all();
    }

    pub(super) async fn speak(&self, server: &Weak<Shared>, runtime: &SharedRuntime) {
        while server.strong_count() > 0 {
            let has_notices = || (!lock(&self.outbox).is_empty()).then_some(());
            within(&**runtime, HEARTBEAT, self.changed.until(has_notices)).await;
            // They stay in the outbox until they are out, so that a failure loses none.
            let Outbox { notices, bytes, first, lost } = lock(&self.outbox).clone();
            let (count, message) =
                (notices.len(), Message { from: self.id, first: first + lost, notices });
            let sending = async { self.store.publish(&serde_json::to_vec(&message)?).await };
            if self.attempt(runtime, sending).await.is_err() {
                runtime.sleep(RETRY_PAUSE).await;
                continue;
            }
            {
                let outbox = &mut lock(&self.outbox);
                outbox.notices.drain(..count);
                outbox.bytes -= bytes;
                outbox.first += lost + count as u64;
                outbox.lost -= lost;
            }
            self.changed.notify_all();
        }
    }

    pub(super) async fn listen(&self, server: &Weak<Shared>, runtime: &SharedRuntime) {
        let (mut is_first, mut has_warned) = (true, false);
        let mut senders = Senders::default();
        loop {
            match self.attempt(runtime, async { self.store.subscribe().await }).await {
                Ok(mut messages) => {
                    if std::mem::take(&mut has_warned) {
                        tracing::info!("the store can be reached again");
                    }
                    self.assume_changes(server, is_first);
                    while let Some(Some(Some(message))) =
                        within(&**runtime, 3 * HEARTBEAT, guarded("the store", messages.next()))
                            .await
                    {
                        if let Ok(message) = serde_json::from_slice(&message) {
                            self.hear(server, message, &mut senders, runtime.elapsed());
                        }
                    }
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(
                        "the store cannot be reached, and calls that need it will fail: {error}"
                    );
                }
                Err(_) => {}
            }
            is_first = false;
            runtime.sleep(RETRY_PAUSE).await;
        }
    }

    /// Anything may have changed while we were not listening.
    fn assume_changes(&self, server: &Weak<Shared>, is_first: bool) {
        self.catch_up.ring();
        if !is_first {
            for notice in [Notice::Lease, Notice::Tools, Notice::Prompts, Notice::Resources] {
                self.act_on(server, notice);
            }
        }
    }

    fn hear(&self, server: &Weak<Shared>, message: Message, senders: &mut Senders, now: Duration) {
        if message.from == self.id {
            return;
        }
        if senders.has_gap(&message, now) {
            self.catch_up.ring();
        }
        for notice in message.notices.iter().filter_map(|notice| notice.parse().ok()) {
            self.act_on(server, notice);
        }
    }

    fn act_on(&self, server: &Weak<Shared>, notice: Notice) {
        match notice {
            Notice::Changed(id, revision) => self.tell_watchers(id, revision),
            Notice::Lease => self.renew_now.ring(),
            Notice::Signal(id, payload) => {
                tell(&self.watchers_of(id), &StoreEvent::Signal(id, payload));
            }
            Notice::Fetched(id) => {
                if let Some(now) = lock(&self.runtime).clone().map(|runtime| runtime.now().unix) {
                    self.budget.with(now, |budget| budget.fetched(now, id));
                }
            }
            notice => {
                if let Some(server) = server.upgrade() {
                    Server(server).tell_sessions(&notice);
                }
            }
        }
    }
}
