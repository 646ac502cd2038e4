//! The sessions of modern requests. Each serves one request at a time.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::{hub::Hub, server::Serving, sync::lock};

const MAX_SPARES: usize = 64;

#[derive(Default)]
pub(super) struct Stateless {
    /// Those that have served a request to its end, kept for the next.
    spares: Mutex<Vec<Arc<Hub<Serving>>>>,
    /// Those whose responses have had to wait, by their address. A shutdown has to reach them.
    waiting: Mutex<HashMap<usize, Weak<Hub<Serving>>>>,
}

impl Stateless {
    pub(super) fn take_spare(&self) -> Option<Arc<Hub<Serving>>> {
        lock(&self.spares).pop()
    }

    /// Keeps it only if nothing else knows of it.
    pub(super) fn offer_spare(&self, hub: &Arc<Hub<Serving>>) {
        let is_reusable = |serving: &mut Serving| {
            serving.http().is_some_and(|(exchanges, session)| exchanges.is_reusable(session))
        };
        if Arc::strong_count(hub) == 1 && Arc::weak_count(hub) == 0 && hub.peek(is_reusable) {
            let mut spares = lock(&self.spares);
            if spares.len() < MAX_SPARES {
                spares.push(hub.clone());
            }
        }
    }

    pub(super) fn add_waiting(&self, hub: &Arc<Hub<Serving>>) {
        lock(&self.waiting).insert(Arc::as_ptr(hub).addr(), Arc::downgrade(hub));
    }

    pub(super) fn remove_waiting(&self, hub: &Arc<Hub<Serving>>) {
        lock(&self.waiting).remove(&Arc::as_ptr(hub).addr());
    }

    pub(super) fn waiting(&self) -> Vec<Arc<Hub<Serving>>> {
        lock(&self.waiting).values().filter_map(Weak::upgrade).collect()
    }
}
