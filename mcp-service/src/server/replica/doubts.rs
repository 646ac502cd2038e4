//! Puts that failed, and may have taken effect even so.

use std::{collections::BTreeSet, sync::Mutex};

use mcp_proto::store::{Record, RecordId};

use super::Replica;
use crate::{Error, future::join_all, runtime::SharedRuntime, sync::lock};

const CAPACITY: usize = 4096;
const BATCH: usize = 32;

#[derive(Default)]
pub(super) struct Doubts(Mutex<BTreeSet<RecordId>>);

impl Doubts {
    /// Returns false if there is no room.
    pub(super) fn add(&self, id: RecordId) -> bool {
        let mut ids = lock(&self.0);
        (ids.len() < CAPACITY).then(|| ids.insert(id)).is_some()
    }

    /// Looks at what became of each, for as long as the store answers.
    pub(super) async fn settle(&self, replica: &Replica, runtime: &SharedRuntime) {
        let ids = Vec::from_iter(std::mem::take(&mut *lock(&self.0)));
        let mut has_failed = false;
        for batch in ids.chunks(BATCH) {
            let settling = batch.iter().map(|id| replica.attempt(runtime, settle(replica, *id)));
            has_failed = has_failed || join_all(settling).await.iter().any(Result::is_err);
            if has_failed {
                lock(&self.0).extend(batch);
            }
        }
    }
}

async fn settle(replica: &Replica, id: RecordId) -> Result<(), Error> {
    let runs_here = lock(&replica.homes).contains(id);
    let Some(record) = replica.store.load(&[id]).await?.pop() else { return Ok(()) };
    if record.revision() == 1 && record.home() == Some(replica.id) && !runs_here {
        // Its caller was refused, so it has no handler, and would seem to work until it expired.
        replica.store.put(&Record::tombstone(id, 1)).await?;
    } else {
        replica.tell_everyone(id, record.revision());
    }
    Ok(())
}
