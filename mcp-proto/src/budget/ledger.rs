//! Who holds what.

use std::{cmp::Reverse, collections::VecDeque, time::Duration};

use super::{
    Busy, ByKind, Caller, Kind, Need, SMALL, Usage,
    room::{Offer, Offers, Wish},
};
use crate::collections::{Map, Slot, Table};

/// The charges against a number of bytes.
///
/// [`Self::set`] records what is held, and cannot fail. [`Self::make_room`] says whether a caller
/// may hold more. To allow that it may evict charges that were [offered](Self::offer): first the
/// results that have been fetched, oldest first, and then from the caller who holds the most. Times
/// are on any one scale.
#[derive(Debug)]
pub struct Ledger {
    limit: usize,
    total: usize,
    charges: Table<Charge>,
    accounts: Accounts,
    offers: Offers,
    evicted: VecDeque<ChargeId>,
    evicted_records: VecDeque<u128>,
    refused: ByKind,
    dropped: ByKind,
}

/// Names a charge in its [`Ledger`]. Using one that has been closed does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChargeId(Slot);

#[derive(Debug)]
struct Charge {
    account: Slot,
    kind: Kind,
    bytes: usize,
    /// Set while it may be evicted.
    offered: Option<Offered>,
}

#[derive(Clone, Copy, Debug)]
struct Offered {
    since: Duration,
    /// The id of the record that it is for.
    record: Option<u128>,
}

impl Ledger {
    /// A ledger for `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            total: 0,
            charges: Table::default(),
            accounts: Accounts::new(),
            offers: Offers::default(),
            evicted: VecDeque::new(),
            evicted_records: VecDeque::new(),
            refused: ByKind::default(),
            dropped: ByKind::default(),
        }
    }

    /// The bytes that may be held.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Changes the limit. What is held stays.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// The bytes that are held.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Whether so little is held that [`Self::make_room`] would refuse nobody what it has now.
    pub fn has_plenty(&self) -> bool {
        self.total <= self.limit / 2
    }

    /// Starts a charge of no bytes.
    #[inline]
    pub fn open(&mut self, caller: &Caller, kind: Kind) -> ChargeId {
        let account = self.accounts.join(caller);
        ChargeId(self.charges.insert(Charge { account, kind, bytes: 0, offered: None }))
    }

    /// Says how many bytes a charge stands for. That takes back any offer of it.
    #[inline]
    pub fn set(&mut self, id: ChargeId, bytes: usize) {
        self.update(id, None, bytes);
    }

    /// Lets a charge be evicted, until it is next set. Unless it is a record's, that happens only
    /// once a second has passed, so offer it anew whenever it makes progress.
    pub fn offer(&mut self, id: ChargeId, now: Duration) {
        self.offer_as(id, Offered { since: now, record: None });
    }

    /// Ends a charge.
    #[inline]
    pub fn close(&mut self, id: ChargeId) {
        self.set(id, 0);
        if let Some(charge) = self.charges.remove(id.0) {
            self.accounts.leave(charge.account);
        }
    }

    /// Whether the caller of a charge may hold `more` bytes, if need be in place of others.
    /// Afterwards, [poll](Self::poll_evicted) for those.
    #[inline]
    pub fn make_room(
        &mut self,
        now: Duration,
        id: ChargeId,
        more: usize,
        need: Need,
    ) -> Result<(), Busy> {
        let Some(wish) = self.wish(id, more, need) else { return Ok(()) };
        // The last of the budget is used only if nothing can be dropped instead.
        let is_met = (need == Need::Finish && self.meet(now, Wish { need: Need::Small, ..wish }))
            || self.meet(now, wish);
        self.verdict(id, is_met)
    }

    /// Like [`Self::make_room`], for reading a large record. Only reading lets a caller end a task
    /// or be rid of a result, so one that is reading nothing else gets the last of the budget.
    pub fn make_room_to_read(
        &mut self,
        now: Duration,
        id: ChargeId,
        more: usize,
    ) -> Result<(), Busy> {
        let Some(wish) = self.wish(id, more, Need::Transfer) else { return Ok(()) };
        let account = self.accounts.table.get(wish.account);
        let is_alone = account.is_some_and(|account| account.held[Kind::Response] <= SMALL);
        let is_met = self.meet(now, wish)
            || (is_alone && self.wish(id, more, Need::Finish).is_some_and(|it| it.fits()));
        self.verdict(id, is_met)
    }

    /// A charge that has been evicted. It now stands at no bytes, and its holder must free them.
    pub fn poll_evicted(&mut self) -> Option<ChargeId> {
        self.evicted.pop_front()
    }

    /// Whether a charge or a record has been evicted, and has yet to be polled.
    pub fn has_evicted(&self) -> bool {
        !self.evicted.is_empty() || !self.evicted_records.is_empty()
    }

    /// Counts something that another limit has refused.
    pub fn count_refused(&mut self, kind: Kind) {
        self.refused[kind] += 1;
    }

    /// Counts something that another limit has dropped.
    pub fn count_dropped(&mut self, kind: Kind) {
        self.dropped[kind] += 1;
    }

    /// How things stand. This looks at every caller.
    pub fn usage(&self) -> Usage {
        let accounts = self.accounts.table.values().filter(|account| account.total > 0);
        let mut callers = Vec::from_iter(accounts.map(|it| (it.caller.clone(), it.held)));
        callers.sort_by_key(|(_, held)| Reverse(held.total()));
        let mut held = ByKind::default();
        for (kind, bytes) in callers.iter().flat_map(|(_, held)| held.iter()) {
            held[kind] += bytes;
        }
        let mut count = ByKind::default();
        for charge in self.charges.values().filter(|charge| charge.bytes > 0) {
            count[charge.kind] += 1;
        }
        Usage {
            budget: self.limit,
            held,
            count,
            callers,
            refused: self.refused,
            dropped: self.dropped,
        }
    }

    pub(crate) fn bytes(&self, id: ChargeId) -> usize {
        self.charges.get(id.0).map_or(0, |charge| charge.bytes)
    }

    /// Sets a charge's bytes, and its kind if one is given.
    #[inline]
    pub(crate) fn update(&mut self, id: ChargeId, kind: Option<Kind>, bytes: usize) {
        let Some(charge) = self.charges.get_mut(id.0) else { return };
        let Some(account) = self.accounts.table.get_mut(charge.account) else { return };
        if let Some(Offered { since, .. }) = charge.offered.take() {
            self.offers.remove(charge.account, Offer::new(id.0, charge.kind, charge.bytes, since));
        }
        self.total = self.total - charge.bytes + bytes;
        account.total = account.total - charge.bytes + bytes;
        account.held[charge.kind] -= charge.bytes;
        (charge.kind, charge.bytes) = (kind.unwrap_or(charge.kind), bytes);
        account.held[charge.kind] += bytes;
    }

    pub(crate) fn offer_record(&mut self, id: ChargeId, now: Duration, record: u128) {
        self.offer_as(id, Offered { since: now, record: Some(record) });
    }

    /// Returns false if no result has been fetched.
    pub(crate) fn evict_oldest_fetched(&mut self) -> bool {
        self.offers.oldest_fetched().map(|oldest| self.evict(ChargeId(oldest))).is_some()
    }

    pub(crate) fn poll_evicted_record(&mut self) -> Option<u128> {
        self.evicted_records.pop_front()
    }

    fn offer_as(&mut self, id: ChargeId, offered: Offered) {
        self.set(id, self.bytes(id));
        if let Some(charge) = self.charges.get_mut(id.0).filter(|charge| charge.bytes > 0) {
            charge.offered = Some(offered);
            let offer = Offer::new(id.0, charge.kind, charge.bytes, offered.since);
            self.offers.insert(charge.account, offer);
        }
    }

    #[inline]
    fn wish(&self, id: ChargeId, more: usize, need: Need) -> Option<Wish> {
        let account = self.charges.get(id.0)?.account;
        let by_kind = self.accounts.table.get(account)?.held;
        let counted = by_kind.iter().filter(|(kind, _)| need.counts(*kind)).map(|(_, bytes)| bytes);
        let counted = counted.sum::<usize>().saturating_add(more);
        let held = by_kind.total().saturating_add(more);
        let total = self.total.saturating_add(more);
        Some(Wish { charge: id.0, account, need, held, counted, total, limit: self.limit })
    }

    fn verdict(&mut self, id: ChargeId, is_met: bool) -> Result<(), Busy> {
        let Some(refused) = self.charges.get(id.0).filter(|_| !is_met) else { return Ok(()) };
        self.count_refused(refused.kind);
        Err(Busy::Budget { limit: self.limit })
    }

    /// Returns whether `wish` fits, after evicting what it takes.
    fn meet(&mut self, now: Duration, wish: Wish) -> bool {
        if wish.fits() {
            return true;
        }
        let Some(chosen) = self.offers.choose(now, wish, |it| self.accounts.held_by(it)) else {
            return false;
        };
        chosen.into_iter().for_each(|slot| self.evict(ChargeId(slot)));
        true
    }

    fn evict(&mut self, id: ChargeId) {
        let Some(&Charge { kind, offered, .. }) = self.charges.get(id.0) else { return };
        self.set(id, 0);
        self.count_dropped(kind);
        match offered.and_then(|offered| offered.record) {
            Some(record) => self.evicted_records.push_back(record),
            None => self.evicted.push_back(id),
        }
    }
}

/// An account lasts for as long as it has a charge.
#[derive(Debug)]
struct Accounts {
    table: Table<Account>,
    by_caller: Map<Caller, Slot>,
    /// This one is always there.
    anonymous: Slot,
}

#[derive(Debug, Default)]
struct Account {
    caller: Caller,
    charges: usize,
    held: ByKind,
    total: usize,
}

impl Accounts {
    fn new() -> Self {
        let mut table = Table::default();
        let anonymous = table.insert(Account { charges: 1, ..Account::default() });
        Self { table, by_caller: Map::default(), anonymous }
    }

    #[inline]
    fn join(&mut self, caller: &Caller) -> Slot {
        let slot = match caller {
            Caller::Anonymous => self.anonymous,
            _ => *self.by_caller.entry(caller.clone()).or_insert_with(|| {
                self.table.insert(Account { caller: caller.clone(), ..Account::default() })
            }),
        };
        if let Some(account) = self.table.get_mut(slot) {
            account.charges += 1;
        }
        slot
    }

    #[inline]
    fn leave(&mut self, slot: Slot) {
        let Some(account) = self.table.get_mut(slot) else { return };
        account.charges -= 1;
        if account.charges == 0 {
            self.by_caller.remove(&account.caller);
            self.table.remove(slot);
        }
    }

    #[inline]
    fn held_by(&self, slot: Slot) -> usize {
        self.table.get(slot).map_or(0, |account| account.total)
    }
}
