//! What the targets share.

pub(super) use self::{
    caller::Caller,
    handler::Handler,
    ledger::{Ledger, check_message},
    script::{Names, Script, Step, cuts, piece_size},
    store::Store,
};

mod caller;
mod extension;
mod handler;
mod ledger;
mod script;
mod store;

/// More rounds than any input needs to come to rest, so that reaching it means a busy loop.
pub(super) const MAX_ROUNDS: usize = 10_000;

#[track_caller]
pub(super) fn assert_empty(tables: Vec<&str>) {
    assert!(tables.is_empty(), "{tables:?} are not empty");
}
