use std::time::Duration;

use mcp_proto::store::{Note, Record, RecordId};

use crate::{Error, store::Store};

/// A note that only this replica writes.
pub(super) struct OwnNote {
    id: RecordId,
    revision: u64,
}

impl OwnNote {
    pub(super) fn new(id: RecordId) -> Self {
        Self { id, revision: 0 }
    }

    /// Returns whether it found that the store has lost an earlier write.
    pub(super) async fn write(
        &mut self,
        store: &dyn Store,
        now: Duration,
        note: Note,
    ) -> Result<bool, Error> {
        let mut stored = self.revision;
        if !store.put(&Record::of_note(self.id, stored, now, note.clone())).await? {
            stored = store.load(&[self.id]).await?.first().map_or(0, Record::revision);
            if !store.put(&Record::of_note(self.id, stored, now, note)).await? {
                return Err("a write that had timed out has come in between".into());
            }
        }
        let has_lost = stored < self.revision;
        self.revision = stored + 1;
        Ok(has_lost)
    }
}
