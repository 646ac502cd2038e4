//! The server's one budget, behind its lock, and the charges against it.
//!
//! The lock may be taken under a session's. So whatever has been evicted is only noted there, and is
//! told in [`Budget::evict`], under no lock.

use std::{
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_proto::{
    budget::{Busy, Caller, ChargeId, Kind, Ledger, Need},
    store::{self, MemoryLimits, MemoryStore, Record, StoreEvent, StoreOp},
};

use crate::{
    runtime::Runtime,
    sync::{IdMap, lock},
};

pub(crate) struct Budget {
    books: Mutex<Books>,
    has_evicted: AtomicBool,
    /// The [`Fill`] from when a charge last grew.
    fill: AtomicU8,
    /// Puts a tombstone in the shared store, if there is one.
    delete: OnceLock<Box<dyn Fn(Record) + Send + Sync>>,
}

/// Whatever can give up the bytes that it has [offered](Charge::offer).
pub(crate) trait Holder: Send + Sync {
    fn evict(self: Arc<Self>);
}

/// A session, as the store in memory knows it.
pub(crate) trait Watch: Send + Sync {
    fn handle_store(self: Arc<Self>, event: StoreEvent);
}

#[derive(Clone)]
pub(super) struct Watcher(pub(super) Weak<dyn Watch>);

impl Budget {
    /// With `is_shared` the records are elsewhere, and only their charges are here.
    pub(super) fn new(bytes: usize, limits: MemoryLimits, is_shared: bool) -> Arc<Self> {
        let records = if is_shared {
            // Deleting each result would cost another write, and save no memory here.
            let mut limits = limits;
            limits.max_cache_bytes = usize::MAX;
            Records::Shared(store::Budget::new(bytes, limits))
        } else {
            let mut store = MemoryStore::new(limits);
            store.budget().ledger.set_limit(bytes);
            Records::Memory(store)
        };
        let books = Books { records, holders: IdMap::default(), notices: Vec::new() };
        Arc::new(Self {
            books: books.into(),
            has_evicted: false.into(),
            fill: 0.into(),
            delete: OnceLock::new(),
        })
    }

    pub(super) fn delete_with(&self, delete: impl Fn(Record) + Send + Sync + 'static) {
        self.delete.get_or_init(|| Box::new(delete));
    }

    /// A charge of no bytes yet.
    pub(crate) fn charge(self: &Arc<Self>, caller: &Caller, kind: Kind) -> Charge {
        let id = self.ledger(|ledger| ledger.open(caller, kind));
        Charge { budget: self.clone(), id, is_offered: false }
    }

    /// Acts on the ledger, in a way that evicts nothing.
    pub(crate) fn ledger<T>(&self, act: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut books = lock(&self.books);
        let ledger = &mut books.records.budget().ledger;
        let output = act(ledger);
        self.fill.store(Fill::of(ledger) as u8, Relaxed);
        output
    }

    /// How full it is at most. This takes no lock.
    #[cfg(feature = "http")]
    #[inline]
    pub(super) fn fill(&self) -> Fill {
        match self.fill.load(Relaxed) {
            0 => Fill::Low,
            1 => Fill::Easy,
            _ => Fill::Tight,
        }
    }

    /// Acts on the charges at the Unix time `now`. [`Self::evict`] must follow.
    pub(super) fn with<T>(&self, now: Duration, act: impl FnOnce(&mut store::Budget) -> T) -> T {
        let mut books = lock(&self.books);
        books.records.budget().expire(now);
        let output = act(books.records.budget());
        self.note_evictions(&mut books, now);
        output
    }

    /// Carries out `op` in the store in memory. `tell` runs under the lock.
    pub(super) fn execute(
        &self,
        now: Duration,
        (session, caller): (&Watcher, &Caller),
        op: StoreOp,
        tell: impl FnMut(&Watcher, StoreEvent),
    ) {
        let mut books = lock(&self.books);
        let Records::Memory(store) = &mut books.records else { return };
        store.execute_for(now, caller, session, op, tell);
        self.note_evictions(&mut books, now);
    }

    /// Whether [`Self::evict`] has anything to do.
    #[inline]
    pub(super) fn has_evicted(&self) -> bool {
        self.has_evicted.load(Relaxed)
    }

    /// Has all that was evicted give up its bytes. No session may be locked.
    pub(super) fn evict(&self) {
        if !self.has_evicted() {
            return;
        }
        let mut books = lock(&self.books);
        self.has_evicted.store(false, Relaxed);
        let Books { records, holders, notices } = &mut *books;
        let notices = std::mem::take(notices);
        let budget = records.budget();
        let tombstones = Vec::from_iter(std::iter::from_fn(|| budget.poll_evicted()));
        let evicted = std::iter::from_fn(|| budget.ledger.poll_evicted());
        let evicted = Vec::from_iter(evicted.filter_map(|id| holders.remove(&id)));
        drop(books);

        for (watcher, event) in notices {
            watcher.tell(event);
        }
        if let Some(delete) = self.delete.get() {
            tombstones.into_iter().for_each(delete);
        }
        evicted.iter().filter_map(Weak::upgrade).for_each(Holder::evict);
    }

    fn note_evictions(&self, books: &mut Books, now: Duration) {
        if let Records::Memory(store) = &mut books.records {
            store.evict(now, |watcher, event| books.notices.push((watcher.clone(), event)));
        }
        self.fill.store(Fill::of(&books.records.budget().ledger) as u8, Relaxed);
        if !books.notices.is_empty() || books.records.budget().has_evicted() {
            self.has_evicted.store(true, Relaxed);
        }
    }
}

struct Books {
    records: Records,
    holders: IdMap<ChargeId, Weak<dyn Holder>>,
    /// For the sessions that watched records which have been evicted from memory.
    notices: Vec<(Watcher, StoreEvent)>,
}

enum Records {
    Memory(MemoryStore<Watcher>),
    Shared(store::Budget),
}

impl Records {
    #[inline]
    fn budget(&mut self) -> &mut store::Budget {
        match self {
            Self::Memory(store) => store.budget(),
            Self::Shared(budget) => budget,
        }
    }
}

impl Watcher {
    /// No session may be locked.
    pub(super) fn tell(&self, event: StoreEvent) {
        if let Some(session) = self.0.upgrade() {
            session.handle_store(event);
        }
    }
}

impl PartialEq for Watcher {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// Bytes that are held for a caller, until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    id: ChargeId,
    is_offered: bool,
}

impl Charge {
    /// Says how many bytes are held, and takes back any offer. Returns how full the budget now is.
    pub(crate) fn set(&mut self, bytes: usize) -> Fill {
        self.budget.ledger(|ledger| {
            ledger.set(self.id, bytes);
            Fill::of(ledger)
        })
    }

    /// Whether its caller may hold `more` bytes. [`Budget::evict`] must follow.
    pub(crate) fn make_room(&self, now: Duration, more: usize, need: Need) -> Result<(), Busy> {
        self.budget.with(now, |budget| budget.ledger.make_room(now, self.id, more, need))
    }

    /// Sets it, and says whether its caller may hold that much. No session may be locked.
    pub(crate) fn claim(
        &mut self,
        runtime: &dyn Runtime,
        bytes: usize,
        need: Need,
    ) -> Result<(), Busy> {
        if self.set(bytes) == Fill::Tight {
            self.make_room(runtime.now().unix, 0, need)?;
            self.budget.evict();
        }
        Ok(())
    }

    /// Sets it to `bytes`, if its caller may read that much from a store. No session may be locked.
    pub(crate) fn claim_to_read(&mut self, now: Duration, bytes: usize) -> Result<(), Busy> {
        self.budget.with(now, |it| {
            it.ledger.make_room_to_read(now, self.id, bytes).map(|()| it.ledger.set(self.id, bytes))
        })?;
        self.budget.evict();
        Ok(())
    }

    /// Lets the budget evict it, from a second after the Unix time `now` until it is next set.
    #[cfg(feature = "http")]
    pub(crate) fn offer(&mut self, now: Duration, holder: Weak<dyn Holder>) {
        let mut books = lock(&self.budget.books);
        books.records.budget().ledger.offer(self.id, now);
        books.holders.insert(self.id, holder);
        self.is_offered = true;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut books = lock(&self.budget.books);
        books.records.budget().ledger.close(self.id);
        if self.is_offered {
            books.holders.remove(&self.id);
        }
    }
}

/// How full a budget is. Some care is worth its cost only when that is full enough.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Fill {
    /// No more than a thirty-second of it is held.
    Low,
    /// No more than half, so that nothing is refused.
    Easy,
    Tight,
}

impl Fill {
    fn of(ledger: &Ledger) -> Self {
        if !ledger.has_plenty() {
            Self::Tight
        } else if ledger.total() > ledger.limit() / 32 {
            Self::Easy
        } else {
            Self::Low
        }
    }
}
