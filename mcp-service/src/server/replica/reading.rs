//! A session's reads from the store. A large one needs room in the budget before it is made.

use std::sync::Arc;

use mcp_proto::{
    budget::{Busy, Caller, Kind, Need, SMALL},
    store::{Record, StoreOp},
};

use crate::{
    Error,
    runtime::Runtime,
    server::budget::{Budget, Charge},
    store::{Read, Store},
};

/// The records of a page of a list may have this much each, without a charge.
const PER_RECORD: usize = 2 << 10;

pub(super) struct Reading {
    budget: Arc<Budget>,
    caller: Caller,
    /// It lasts until the session has seen the records, and charged for its reply.
    charge: Option<Charge>,
}

impl Reading {
    pub(super) fn new(budget: Arc<Budget>, caller: Caller) -> Self {
        Self { budget, caller, charge: None }
    }

    /// Carries out a [`StoreOp::Load`] or a [`StoreOp::List`].
    pub(super) async fn read(
        &mut self,
        store: &dyn Store,
        runtime: &dyn Runtime,
        op: &StoreOp,
    ) -> Result<Result<Vec<Record>, Busy>, Error> {
        let count = match op {
            StoreOp::List { limit, .. } => *limit,
            StoreOp::Load { ids, .. } => ids.len(),
            _ => 0,
        };
        let bytes = match try_read(store, op, SMALL.max(count * PER_RECORD)).await? {
            Read::Records(records) => return Ok(Ok(records)),
            Read::TooLarge(bytes) => bytes,
        };
        // Once as it is received, and once as a record.
        let mut charge = self.budget.charge(&self.caller, Kind::Response);
        if let Err(busy) = charge.claim(runtime, bytes.saturating_mul(2), Need::Transfer) {
            return Ok(Err(busy));
        }
        self.charge = Some(charge);
        match try_read(store, op, usize::MAX).await? {
            Read::Records(records) => Ok(Ok(records)),
            Read::TooLarge(_) => Err("it refused a read that had no limit".into()),
        }
    }
}

async fn try_read(store: &dyn Store, op: &StoreOp, max_bytes: usize) -> Result<Read, Error> {
    match op {
        StoreOp::Load { ids, .. } => store.try_load(ids, max_bytes).await,
        StoreOp::List { owner, after, limit, .. } => {
            store.try_list(owner, *after, *limit, max_bytes).await
        }
        _ => Ok(Read::Records(Vec::new())),
    }
}
