//! The records whose handlers run on this replica.

use std::{collections::HashMap, sync::Arc};

use mcp_proto::store::RecordId;

use super::Session;

#[derive(Default)]
pub(super) struct Homes {
    by_id: HashMap<RecordId, Session>,
}

impl Homes {
    pub(super) fn add(&mut self, id: RecordId, session: &Session) {
        self.by_id.insert(id, session.clone());
    }

    /// Does nothing, and returns false, unless `session` is the record's home.
    pub(super) fn remove(&mut self, id: RecordId, session: &Session) -> bool {
        self.is_home(id, session) && self.by_id.remove(&id).is_some()
    }

    pub(super) fn is_home(&self, id: RecordId, session: &Session) -> bool {
        self.by_id.get(&id).is_some_and(|home| Arc::ptr_eq(home, session))
    }

    pub(super) fn sessions(&self) -> Vec<Session> {
        self.by_id.values().cloned().collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }
}
