//! The charges that may be dropped, and the order in which they are.

use std::{
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    time::Duration,
};

use super::{Kind, Need, SMALL, STALL, need::share};
use crate::collections::Slot;

#[derive(Debug, Default)]
pub(super) struct Offers {
    fetched: BTreeMap<Offer, Slot>,
    /// All others, for each account that has any.
    by_account: BTreeMap<Slot, Spare>,
    bytes: usize,
}

/// A charge that may be dropped. Those that sort first go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Offer {
    tier: Tier,
    since: Duration,
    charge: Slot,
    kind: Kind,
    bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// A connection, or bytes on their way in or out.
    Transport(Kind),
    /// A call between rounds, or a session that its client has left.
    Large,
    Small,
}

#[derive(Debug, Default)]
struct Spare {
    offers: BTreeSet<Offer>,
    small_bytes: usize,
}

/// A wish for room, with the sums as they would be if it were granted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    pub(super) charge: Slot,
    pub(super) account: Slot,
    pub(super) need: Need,
    /// All that the caller holds.
    pub(super) held: usize,
    /// The part of that which [counts](Need::counts) for this need.
    pub(super) counted: usize,
    pub(super) total: usize,
    pub(super) limit: usize,
}

impl Offers {
    pub(super) fn insert(&mut self, account: Slot, offer: Offer) {
        self.bytes += offer.bytes;
        if offer.kind == Kind::Fetched {
            self.fetched.insert(offer, account);
        } else {
            let spare = self.by_account.entry(account).or_default();
            spare.small_bytes += offer.small_bytes();
            spare.offers.insert(offer);
        }
    }

    pub(super) fn remove(&mut self, account: Slot, offer: Offer) {
        self.bytes -= offer.bytes;
        if offer.kind == Kind::Fetched {
            self.fetched.remove(&offer);
        } else if let Some(spare) = self.by_account.get_mut(&account) {
            spare.small_bytes -= offer.small_bytes();
            spare.offers.remove(&offer);
            if spare.offers.is_empty() {
                self.by_account.remove(&account);
            }
        }
    }

    pub(super) fn oldest_fetched(&self) -> Option<Slot> {
        self.fetched.keys().next().map(|offer| offer.charge)
    }

    /// What to drop so that `wish` fits. If nothing would do, nothing is to be dropped.
    pub(super) fn choose(
        &self,
        now: Duration,
        mut wish: Wish,
        held_by: impl Fn(Slot) -> usize,
    ) -> Option<Vec<Slot>> {
        let (counted, total) = (wish.counted.saturating_sub(self.bytes), wish.total - self.bytes);
        if !(Wish { counted, total, ..wish }).fits() {
            return None;
        }

        let mut chosen = Vec::new();
        for (offer, account) in &self.fetched {
            chosen.push(offer.charge);
            if wish.fits_without(*account, offer) {
                return Some(chosen);
            }
        }

        let mut largest = BinaryHeap::new();
        let mut queues = Vec::new();
        for (&account, spare) in &self.by_account {
            largest.push((held_by(account), queues.len()));
            queues.push((account, spare.available(now, account, wish)));
        }
        while let Some((held, index)) = largest.pop() {
            let (account, queue) = &mut queues[index];
            let Some(offer) = queue.next().filter(|_| wish.may_take_from(*account, held)) else {
                continue;
            };
            chosen.push(offer.charge);
            if wish.fits_without(*account, offer) {
                return Some(chosen);
            }
            largest.push((held - offer.bytes, index));
        }
        None
    }
}

impl Offer {
    pub(super) fn new(charge: Slot, kind: Kind, bytes: usize, since: Duration) -> Self {
        let tier = match kind {
            Kind::Parked | Kind::Session if bytes <= SMALL => Tier::Small,
            Kind::Parked | Kind::Session => Tier::Large,
            _ => Tier::Transport(kind),
        };
        Self { tier, since, charge, kind, bytes }
    }

    fn small_bytes(&self) -> usize {
        if self.tier == Tier::Small { self.bytes } else { 0 }
    }
}

impl Spare {
    /// Those that may go now for the sake of `wish`, in order.
    fn available(&self, now: Duration, account: Slot, wish: Wish) -> impl Iterator<Item = &Offer> {
        // One caller may be many people, and their small questions do not give way to large work.
        let is_own_work = account == wish.account && !wish.need.is_small();
        let reserve = if is_own_work { wish.limit / 16 } else { 0 };
        // A large caller may only borrow the last eighth for a response.
        let is_owed = account != wish.account && wish.total > wish.limit / 8 * 7;
        let mut small_bytes = self.small_bytes;
        self.offers.iter().filter(move |offer| {
            let is_ripe = offer.kind == Kind::Parked
                || (offer.kind == Kind::Response && is_owed)
                || now.saturating_sub(offer.since) >= STALL;
            small_bytes -= offer.small_bytes();
            is_ripe
                && offer.charge != wish.charge
                && (offer.tier != Tier::Small || small_bytes >= reserve)
        })
    }
}

impl Wish {
    #[inline]
    pub(super) fn fits(&self) -> bool {
        self.need.allows(self.counted, self.total, self.limit)
    }

    fn fits_without(&mut self, account: Slot, offer: &Offer) -> bool {
        self.total -= offer.bytes;
        if account == self.account {
            self.held -= offer.bytes;
            self.counted -= if self.need.counts(offer.kind) { offer.bytes } else { 0 };
        }
        self.fits()
    }

    /// A caller loses something only if it is beyond its share, and then only to one who holds less.
    /// But if very many have filled the budget between them, any gives way to one who has little.
    fn may_take_from(&self, account: Slot, held: usize) -> bool {
        account == self.account
            || held > self.held.max(share(self.limit.saturating_sub(self.total), self.limit))
            || self.held <= self.limit / 1024
    }
}
