//! Reading records from the store. A large one needs room in the budget before it is made.

use std::sync::Arc;

use mcp_proto::{
    budget::{Busy, Caller, Kind, SMALL},
    store::{Record, RecordId, StoreOp},
};

use crate::{
    BoxFuture, Error,
    runtime::Runtime,
    server::budget::{Budget, Charge},
    store::{Read, Store},
};

/// The records of a page of a list may have this much each, without a charge.
const PER_RECORD: usize = 2 << 10;

/// The store may fail, and the budget may refuse.
type Outcome = Result<Result<Vec<Record>, Busy>, Error>;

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
    pub(super) async fn run(
        &mut self,
        store: &dyn Store,
        runtime: &dyn Runtime,
        op: &StoreOp,
    ) -> Outcome {
        match op {
            StoreOp::Load { ids, .. } => self.load(store, runtime, ids).await,
            StoreOp::List { owner, after, limit, .. } => {
                self.read(runtime, *limit, |max| store.try_list(owner, *after, *limit, max)).await
            }
            _ => Ok(Ok(Vec::new())),
        }
    }

    pub(super) async fn load(
        &mut self,
        store: &dyn Store,
        runtime: &dyn Runtime,
        ids: &[RecordId],
    ) -> Outcome {
        self.read(runtime, ids.len(), |max| store.try_load(ids, max)).await
    }

    /// `try_read` is given the most bytes that the `count` records may have.
    async fn read<'a>(
        &mut self,
        runtime: &dyn Runtime,
        count: usize,
        try_read: impl Fn(usize) -> BoxFuture<'a, Result<Read, Error>>,
    ) -> Outcome {
        let bytes = match try_read(SMALL.max(count * PER_RECORD)).await? {
            Read::Records(records) => return Ok(Ok(records)),
            Read::TooLarge(bytes) => bytes,
        };
        // Once as it is received, and once as a record.
        let mut charge = self.budget.charge(&self.caller, Kind::Response);
        if let Err(busy) = charge.claim_to_read(runtime.now().unix, bytes.saturating_mul(2)) {
            return Ok(Err(busy));
        }
        self.charge = Some(charge);
        match try_read(usize::MAX).await? {
            Read::Records(records) => Ok(Ok(records)),
            Read::TooLarge(_) => Err("it refused a read that had no limit".into()),
        }
    }
}
