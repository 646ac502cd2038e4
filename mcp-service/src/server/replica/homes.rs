//! The records whose handlers run on this replica.

use std::{collections::HashMap, sync::Arc};

use mcp_proto::store::{MemoryLimits, Record, RecordId, StoreFull};

use super::Session;

#[derive(Default)]
pub(super) struct Homes {
    by_id: HashMap<RecordId, Home>,
    bytes: usize,
}

struct Home {
    session: Session,
    bytes: usize,
}

impl Homes {
    pub(super) fn add(
        &mut self,
        record: &Record,
        session: &Session,
        limits: &MemoryLimits,
    ) -> Result<(), StoreFull> {
        if self.by_id.len() >= limits.max_records || self.bytes >= limits.max_bytes {
            return Err(StoreFull::default());
        }
        let (session, bytes) = (session.clone(), record.weight());
        self.bytes += bytes;
        self.by_id.insert(record.id(), Home { session, bytes });
        Ok(())
    }

    /// Does nothing unless `session` is the record's home.
    pub(super) fn remove(&mut self, id: RecordId, session: &Session) {
        if self.is_home(id, session)
            && let Some(home) = self.by_id.remove(&id)
        {
            self.bytes -= home.bytes;
        }
    }

    pub(super) fn is_home(&self, id: RecordId, session: &Session) -> bool {
        self.by_id.get(&id).is_some_and(|home| Arc::ptr_eq(&home.session, session))
    }

    pub(super) fn sessions(&self) -> Vec<Session> {
        self.by_id.values().map(|home| home.session.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }
}
