//! How a replica leaves.

use std::{sync::Mutex, time::Duration};

use super::Replica;
use crate::{
    future::within,
    runtime::Runtime,
    sync::{Condition, lock},
};

/// How long the last notices get, if the store has already been too slow for the last writes.
const LAST_TRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Drain {
    progress: Mutex<Progress>,
    changed: Condition,
}

#[derive(Default)]
struct Progress {
    phase: Phase,
    is_rescuing: bool,
    /// How often it has released tasks, and how many of those times the others have been told of.
    handovers: u64,
    announced: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Serving,
    Draining,
    Drained,
}

impl Drain {
    /// Whether the replica takes over the tasks of others.
    pub(super) fn is_serving(&self) -> bool {
        lock(&self.progress).phase == Phase::Serving
    }

    pub(super) fn handovers(&self) -> u64 {
        lock(&self.progress).handovers
    }

    pub(super) fn begin(&self) {
        self.edit(|it| it.phase = Phase::Draining);
    }

    /// The server is being served anew.
    pub(super) fn forget(&self) {
        let progress = &mut *lock(&self.progress);
        if progress.phase == Phase::Drained {
            progress.phase = Phase::Serving;
        }
    }

    /// A drain waits for a rescue to end, so that no task arrives after it has released the others.
    pub(super) fn set_rescuing(&self, is_rescuing: bool) {
        self.edit(|it| it.is_rescuing = is_rescuing);
    }

    pub(super) fn note_announced(&self, handovers: u64) {
        self.edit(|it| it.announced = handovers);
    }

    /// Gives the handlers that run here `patience` to finish. Of the rest, resumable tasks are handed
    /// over, and the others fail.
    pub(super) async fn run(&self, replica: &Replica, runtime: &dyn Runtime, patience: Duration) {
        let no_homes = || lock(&replica.homes).is_empty().then_some(());
        within(runtime, patience, replica.changed.until(no_homes)).await;
        within(runtime, replica.store_timeout, self.until(|it| !it.is_rescuing)).await;
        let unfinished = lock(&replica.homes).sessions();
        for session in unfinished {
            session.with(|serving, now| serving.session.shut_down(now));
        }
        let stored = within(runtime, replica.store_timeout, replica.changed.until(no_homes)).await;

        if !replica.tasks.is_empty() {
            self.edit(|it| it.handovers += 1);
            replica.renew_now.ring();
        }
        let telling = async {
            self.until(|it| it.announced == it.handovers).await;
            replica.changed.until(|| lock(&replica.outbox).is_empty().then_some(())).await;
        };
        within(runtime, stored.map_or(LAST_TRY, |()| replica.store_timeout), telling).await;
        self.edit(|it| it.phase = Phase::Drained);
    }

    fn edit(&self, edit: impl FnOnce(&mut Progress)) {
        edit(&mut lock(&self.progress));
        self.changed.notify_all();
    }

    async fn until(&self, holds: impl Fn(&Progress) -> bool) {
        self.changed.until(|| holds(&lock(&self.progress)).then_some(())).await;
    }
}
