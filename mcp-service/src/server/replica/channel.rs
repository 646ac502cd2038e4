//! The one channel that all replicas share. A lost notice only delays a call, since a session loads
//! the records that it watches from time to time anyway.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_lite::{StreamExt, future::or};
use mcp_proto::{Json, store::StoreEvent};
use serde::{Deserialize, Serialize};

use super::{Notice, Replica, tell};
use crate::{
    future::{guarded, within},
    runtime::SharedRuntime,
    server::{Server, Shared},
    sync::lock,
};

/// A replica says something this often, so one that hears nothing has lost its subscription.
const HEARTBEAT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const MAX_OUTBOX_BYTES: usize = 1 << 20;

/// The notices that have yet to be published, in order.
#[derive(Clone, Default)]
pub(super) struct Outbox {
    notices: Vec<Json>,
    bytes: usize,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.notices.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
struct Message {
    from: String,
    notices: Vec<Json>,
}

impl Replica {
    /// Joins the channel for as long as the server and the runtime last.
    pub(crate) fn start(self: &Arc<Self>, server: &Server, runtime: &SharedRuntime) {
        struct Running(Arc<Replica>);

        impl Drop for Running {
            fn drop(&mut self) {
                *lock(&self.0.runtime) = None;
            }
        }

        match &mut *lock(&self.runtime) {
            Some(_) => return,
            none => *none = Some(runtime.clone()),
        }
        let (running, server, on) =
            (Running(self.clone()), Arc::downgrade(&server.0), runtime.clone());
        runtime.spawn(Box::pin(async move {
            or(running.0.listen(&server, &on), running.0.speak(&server, &on)).await;
            drop(running);
        }));
    }

    /// Tells the other replicas.
    pub(crate) fn announce(&self, notice: &Notice) {
        let Ok(notice) = Json::new(notice) else { return };
        let mut outbox = lock(&self.outbox);
        if outbox.bytes + notice.as_str().len() > MAX_OUTBOX_BYTES {
            return tracing::debug!("a notice for the other replicas was dropped");
        }
        outbox.bytes += notice.as_str().len();
        outbox.notices.push(notice);
        drop(outbox);
        self.changed.notify_all();
    }

    async fn speak(&self, server: &Weak<Shared>, runtime: &SharedRuntime) {
        while server.strong_count() > 0 {
            let has_notices = || (!lock(&self.outbox).is_empty()).then_some(());
            within(&**runtime, HEARTBEAT, self.changed.until(has_notices)).await;
            // They stay in the outbox until they are out, so that a failure loses none.
            let Outbox { notices, bytes } = lock(&self.outbox).clone();
            let (count, message) = (notices.len(), Message { from: self.name.clone(), notices });
            let sending = async { self.store.publish(&serde_json::to_vec(&message)?).await };
            if self.attempt(runtime, sending).await.is_err() {
                runtime.sleep(RETRY_PAUSE).await;
                continue;
            }
            {
                let outbox = &mut lock(&self.outbox);
                outbox.notices.drain(..count);
                outbox.bytes -= bytes;
            }
            self.changed.notify_all();
        }
    }

    async fn listen(&self, server: &Weak<Shared>, runtime: &SharedRuntime) {
        let (mut is_first, mut has_warned) = (true, false);
        loop {
            match self.attempt(runtime, async { self.store.subscribe().await }).await {
                Ok(mut messages) => {
                    if std::mem::take(&mut has_warned) {
                        tracing::info!("the store can be reached again");
                    }
                    self.catch_up(server, is_first);
                    while let Some(Some(Some(message))) =
                        within(&**runtime, 3 * HEARTBEAT, guarded("the store", messages.next()))
                            .await
                    {
                        self.hear(server, &message);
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
    fn catch_up(&self, server: &Weak<Shared>, is_first: bool) {
        let watched = Vec::from_iter(lock(&self.watchers).ids());
        for id in watched {
            self.act_on(server, Notice::Changed(id, u64::MAX));
        }
        if !is_first {
            for list in [Notice::Tools, Notice::Prompts, Notice::Resources] {
                self.act_on(server, list);
            }
        }
    }

    fn hear(&self, server: &Weak<Shared>, message: &[u8]) {
        let Ok(Message { from, notices }) = serde_json::from_slice(message) else { return };
        if from != self.name {
            for notice in notices.iter().filter_map(|notice| notice.parse().ok()) {
                self.act_on(server, notice);
            }
        }
    }

    fn act_on(&self, server: &Weak<Shared>, notice: Notice) {
        match notice {
            Notice::Changed(id, revision) => {
                tell(&self.watchers_of(id), &StoreEvent::Changed(id, revision));
            }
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
