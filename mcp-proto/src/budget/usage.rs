//! What an operator is told.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use super::Caller;

/// What is held and by whom, and what has been refused or dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The size of the budget, in bytes.
    pub budget: usize,
    /// The bytes that are held.
    pub held: ByKind,
    /// How many things hold them. That of [`Kind::Task`] is the number of tasks that run here.
    pub count: ByKind,
    /// Each caller who holds any, the one who holds the most first.
    pub callers: Vec<(Caller, ByKind)>,
    /// How many things have been refused for want of room.
    pub refused: ByKind,
    /// How many things have been dropped to make room.
    pub dropped: ByKind,
}

/// What a charge is for. Room is made in this order, from the first six.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A result that its owner has fetched, kept in case it is asked for again.
    Fetched,
    /// A connection's buffers.
    Connection,
    /// An HTTP request, until its response has ended.
    Request,
    /// A response that has yet to be read, or is kept so that its stream can be resumed.
    Response,
    /// A call that has asked a question in a round.
    Parked,
    /// A session, with its plain calls, its subscriptions and its unsent output.
    Session,
    /// A task that has not ended.
    Task,
    /// A result that nobody has fetched.
    Unfetched,
}

impl Kind {
    const ALL: [Self; 8] = {
        use Kind::*;
        [Fetched, Connection, Request, Response, Parked, Session, Task, Unfetched]
    };
}

/// A number for each [`Kind`], which indexes it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ByKind([usize; Kind::ALL.len()]);

impl ByKind {
    /// Their sum.
    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    /// Each kind, with its number.
    pub fn iter(&self) -> impl Iterator<Item = (Kind, usize)> + use<> {
        Kind::ALL.into_iter().zip(self.0)
    }
}

impl Index<Kind> for ByKind {
    type Output = usize;

    fn index(&self, kind: Kind) -> &usize {
        &self.0[kind as usize]
    }
}

impl IndexMut<Kind> for ByKind {
    fn index_mut(&mut self, kind: Kind) -> &mut usize {
        &mut self.0[kind as usize]
    }
}

impl fmt::Debug for ByKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().filter(|(_, number)| *number > 0)).finish()
    }
}
