//! The records whose handlers run on this replica.

use std::{collections::HashMap, sync::Arc};

use mcp_proto::store::RecordId;

use super::Session;

#[derive(Default)]
pub(super) struct Homes {
    by_id: HashMap<RecordId, Home>,
}

pub(super) struct Home {
    session: Session,
    /// It is a resumable task, and is being left to another replica.
    pub(super) is_released: bool,
}

impl Homes {
    pub(super) fn add(&mut self, id: RecordId, session: &Session) {
        self.by_id.insert(id, Home { session: session.clone(), is_released: false });
    }

    /// Finds nothing unless `session` is the record's home.
    pub(super) fn get(&mut self, id: RecordId, session: &Session) -> Option<&mut Home> {
        self.by_id.get_mut(&id).filter(|home| Arc::ptr_eq(&home.session, session))
    }

    /// Does nothing unless `session` is the record's home.
    pub(super) fn remove(&mut self, id: RecordId, session: &Session) -> Option<Home> {
        self.get(id, session)?;
        self.by_id.remove(&id)
    }

    pub(super) fn contains(&self, id: RecordId) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(super) fn sessions(&self) -> Vec<Session> {
        self.by_id.values().map(|home| home.session.clone()).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }
}
