//! The list of this replica's resumable tasks, by which the others find them once it has stopped.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use mcp_proto::store::{Note, RecordId};

use super::{RETRY_PAUSE, Replica, own_note::OwnNote};
use crate::{
    future::within,
    runtime::SharedRuntime,
    sync::{Bell, Condition, lock},
};

/// A task that has ended does no harm in the list, so its removal waits for the next write, or this.
const TIDY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct TaskList {
    list: Mutex<List>,
    write_now: Bell,
    written: Condition,
}

#[derive(Default)]
struct List {
    /// Each with the version that added it.
    tasks: BTreeMap<RecordId, u64>,
    version: u64,
    stored_version: u64,
}

impl TaskList {
    pub(super) fn add(&self, id: RecordId) {
        let List { tasks, version, .. } = &mut *lock(&self.list);
        tasks.entry(id).or_insert_with(|| {
            self.write_now.ring();
            *version += 1;
            *version
        });
    }

    pub(super) fn remove(&self, id: RecordId) {
        let list = &mut *lock(&self.list);
        list.version += u64::from(list.tasks.remove(&id).is_some());
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.list).tasks.is_empty()
    }

    /// For when the store may have lost it.
    pub(super) fn write_again(&self) {
        lock(&self.list).version += 1;
        self.write_now.ring();
    }

    /// Waits until the store has the list with `id`, if that has been added.
    pub(super) async fn stored(&self, id: RecordId) {
        let is_stored = || {
            let list = lock(&self.list);
            list.tasks.get(&id).is_none_or(|added| *added <= list.stored_version).then_some(())
        };
        self.written.until(is_stored).await;
    }

    /// Tasks that are added while one write is under way share the next.
    pub(super) async fn keep(&self, replica: &Replica, runtime: &SharedRuntime) {
        let (mut note, mut written_at) = (OwnNote::new(replica.id.tasks()), Duration::ZERO);
        loop {
            within(&**runtime, TIDY_AFTER, self.write_now.wait()).await;
            let now = runtime.now().unix;
            let is_old = now.saturating_sub(written_at) > Note::TTL / 4;
            let Some((tasks, version)) = self.unstored(is_old) else { continue };
            let writing = note.write(&*replica.store, now, Note::Tasks(tasks));
            if replica.attempt(runtime, writing).await.is_ok() {
                (lock(&self.list).stored_version, written_at) = (version, now);
                self.written.notify_all();
            } else {
                runtime.sleep(RETRY_PAUSE).await;
                self.write_now.ring();
            }
        }
    }

    fn unstored(&self, is_old: bool) -> Option<(Vec<RecordId>, u64)> {
        let List { tasks, version, stored_version } = &*lock(&self.list);
        let is_due = version != stored_version || (is_old && !tasks.is_empty());
        is_due.then(|| (tasks.keys().copied().collect(), *version))
    }
}
