//! A store that keeps bytes, as one outside the process does.

use std::collections::BTreeMap;

use mcp_proto::{
    Now, ServerSession,
    store::{Record, RecordId, StoreEvent, StoreOp},
};

#[derive(Default)]
pub(crate) struct Store(BTreeMap<RecordId, Vec<u8>>);

impl Store {
    /// Keeps a record, which must read back as it was written.
    pub(crate) fn put(&mut self, record: &Record) {
        let bytes = record.to_bytes();
        let read = Record::from_bytes(&bytes).expect("a record cannot be read back");
        assert_eq!(str::from_utf8(&read.to_bytes()), str::from_utf8(&bytes));
        assert_eq!(
            (read.id(), read.revision(), read.expires_at(), read.listed_for()),
            (record.id(), record.revision(), record.expires_at(), record.listed_for()),
        );
        self.0.insert(record.id(), bytes);
    }

    /// Carries out the session's next operation. Returns whether it had one.
    pub(crate) fn serve(&mut self, session: &mut ServerSession, now: Now) -> bool {
        let Some(op) = session.poll_store() else { return false };
        let event = match op {
            StoreOp::Load { op, ids, .. } => {
                StoreEvent::Loaded(op, ids.iter().filter_map(|id| self.get(id)).collect())
            }
            StoreOp::Put { op, record, .. } => {
                let stored = self.get(&record.id()).map_or(0, |stored| stored.revision());
                if stored.checked_add(1) == Some(record.revision()) {
                    self.put(&record);
                    StoreEvent::Stored(op)
                } else {
                    StoreEvent::Conflict(op)
                }
            }
            StoreOp::Signal { id, payload, .. } => StoreEvent::Signal(id, payload),
            // Only a principal has a list, and nobody else changes a record.
            _ => return true,
        };
        session.handle_store(now, event);
        true
    }

    fn get(&self, id: &RecordId) -> Option<Record> {
        self.0.get(id).map(|bytes| Record::from_bytes(bytes).unwrap())
    }
}
