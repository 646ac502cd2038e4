//! A fixed number of places, such as sessions or connections, shared out among callers.

#![cfg_attr(not(feature = "hyper"), expect(dead_code, reason = "some is only for the listener"))]

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::budget::Caller;

use crate::sync::lock;

/// A connection belongs to its address until it has shown a principal, and anyone can open one. So
/// an address gives up its places as if it held this many times more.
const ANONYMOUS_WEIGHT: usize = 8;

/// Each place holds a `T`, by which whoever has it can be told to leave.
pub(crate) struct Shares<T>(Mutex<Table<T>>);

/// What is lost if a place is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    /// Nothing that its client would notice before its next request.
    Idle,
    /// A stream that its client can open again.
    Waiting,
    /// Running work. Such a place is never taken.
    Working,
}

/// Of one caller's places, that with the least activity goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Activity {
    pub(crate) standing: Standing,
    pub(crate) last_used: Duration,
}

impl<T: Clone> Shares<T> {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Table {
            capacity,
            shares: HashMap::new(),
            ranking: BTreeMap::new(),
            unranked: HashSet::new(),
            counts: [0; 3],
            last_serial: 0,
        })))
    }

    /// Gives `caller` an idle place, unless no room can be made.
    ///
    /// `evict` is told who should leave, and with what activity they were chosen. It must drop their
    /// [`Place`], or else [update](Place::update) it with the greater activity that it finds. So a
    /// request need not enter this table just to say that a place has been used.
    pub(crate) fn admit(
        self: &Arc<Self>,
        caller: Caller,
        holder: T,
        now: Duration,
        mut evict: impl FnMut(T, Activity),
    ) -> Option<Place<T>> {
        let mut table = lock(&self.0);
        while table.held() >= table.capacity {
            let (victim, activity) = table.victim(Some(&caller))?;
            drop(table);
            evict(victim, activity);
            table = lock(&self.0);
        }
        table.last_serial += 1;
        let key = (Activity { standing: Standing::Idle, last_used: now }, table.last_serial);
        table.edit(&caller, |share| share.insert(key, holder));
        table.counts[Standing::Idle as usize] += 1;
        Some(Place { shares: self.clone(), caller, key })
    }

    pub(crate) fn held(&self) -> usize {
        lock(&self.0).held()
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        lock(&self.0).capacity = capacity;
    }

    /// Who should leave next, for the sake of no caller in particular.
    pub(crate) fn victim(&self) -> Option<(T, Activity)> {
        lock(&self.0).victim(None)
    }
}

/// One place, until it is dropped.
pub(crate) struct Place<T> {
    shares: Arc<Shares<T>>,
    caller: Caller,
    key: Key,
}

impl<T> Place<T> {
    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(crate) fn activity(&self) -> Activity {
        self.key.0
    }

    pub(crate) fn update(&mut self, activity: Activity) {
        let (old, new) = (self.key, (activity, self.key.1));
        let mut table = lock(&self.shares.0);
        table.edit(&self.caller, |share| share.remove(&old).map(|it| share.insert(new, it)));
        table.counts[old.0.standing as usize] -= 1;
        table.counts[activity.standing as usize] += 1;
        self.key = new;
    }

    /// From now on it counts as `caller`'s.
    pub(crate) fn transfer(&mut self, caller: &Caller) {
        let mut table = lock(&self.shares.0);
        if let Some(holder) = table.edit(&self.caller, |share| share.remove(&self.key)) {
            table.edit(caller, |share| share.insert(self.key, holder));
        }
        self.caller = caller.clone();
    }

    /// Whether all but `1 / reserve` of the places have at least this standing, and this caller is
    /// among those who hold many. It should then raise no more, or nobody else could get in.
    pub(crate) fn would_crowd(&self, standing: Standing, reserve: usize) -> bool {
        self.key.0.standing < standing
            && lock(&self.shares.0).is_crowded_by(&self.caller, standing, reserve)
    }
}

impl<T> Drop for Place<T> {
    fn drop(&mut self) {
        let mut table = lock(&self.shares.0);
        table.edit(&self.caller, |share| share.remove(&self.key));
        table.counts[self.key.0.standing as usize] -= 1;
    }
}

struct Table<T> {
    capacity: usize,
    shares: HashMap<Caller, Share<T>>,
    /// The callers, in the order in which they give up a place.
    ranking: BTreeMap<Rank, Caller>,
    /// The other callers. Their shares have changed, and are ranked when a victim is next needed.
    unranked: HashSet<Caller>,
    /// How many places have each standing.
    counts: [usize; 3],
    last_serial: u64,
}

/// One caller's places.
struct Share<T> {
    places: Places<T>,
    is_ranked: bool,
}

type Places<T> = BTreeMap<Key, T>;
/// The number tells places of equal activity apart.
type Key = (Activity, u64);

impl<T> Table<T> {
    fn held(&self) -> usize {
        self.counts.iter().sum()
    }

    fn held_by(&self, caller: &Caller) -> usize {
        self.shares.get(caller).map_or(0, |share| share.places.len())
    }

    fn is_crowded_by(&self, caller: &Caller, standing: Standing, reserve: usize) -> bool {
        let taken = self.counts[standing as usize..].iter().sum::<usize>();
        taken >= self.capacity - self.capacity / reserve
            && self.held_by(caller) > self.capacity / 32 + 1
    }

    fn victim(&mut self, newcomer: Option<&Caller>) -> Option<(T, Activity)>
    where
        T: Clone,
    {
        self.rank_all();
        let [idle, waiting] = [Standing::Idle, Standing::Waiting].map(|it| self.first_with(it));
        let rivals = [newcomer, idle].into_iter().flatten().map(|caller| self.held_by(caller));
        let far_more = 2 * rivals.max().unwrap_or(0) + 1;
        let caller = match (waiting, newcomer) {
            (Some(hoarder), _) if self.held_by(hoarder) > far_more => hoarder,
            // The few idle places that it has left to others are not its to take.
            (_, Some(newcomer)) if self.is_crowded_by(newcomer, Standing::Waiting, 8) => {
                Some(newcomer).filter(|own| self.has_idle(own))?
            }
            _ => idle?,
        };
        let ((activity, _), holder) = self.shares.get(caller)?.places.first_key_value()?;
        Some((holder.clone(), *activity))
    }

    /// Of the callers whose least active place has this standing, the one who holds the most.
    fn first_with(&self, standing: Standing) -> Option<&Caller> {
        let (rank, caller) = self.ranking.range(Rank::before(standing)..).next()?;
        (rank.standing == standing).then_some(caller)
    }

    fn has_idle(&self, caller: &Caller) -> bool {
        let rank = self.shares.get(caller).and_then(|share| Rank::of(caller, &share.places));
        rank.is_some_and(|rank| rank.standing == Standing::Idle)
    }

    /// Every change to a share goes through here, which takes it out of the ranking.
    fn edit<R>(&mut self, caller: &Caller, edit: impl FnOnce(&mut Places<T>) -> R) -> R {
        let share = self.shares.entry(caller.clone());
        let share = share.or_insert_with(|| Share { places: Places::new(), is_ranked: true });
        if std::mem::take(&mut share.is_ranked) {
            Rank::of(caller, &share.places).and_then(|rank| self.ranking.remove(&rank));
            self.unranked.insert(caller.clone());
        }
        let result = edit(&mut share.places);
        if share.places.is_empty() {
            self.shares.remove(caller);
            self.unranked.remove(caller);
        }
        result
    }

    fn rank_all(&mut self) {
        for caller in std::mem::take(&mut self.unranked) {
            let Some(share) = self.shares.get_mut(&caller) else { continue };
            share.is_ranked = true;
            self.ranking.extend(Rank::of(&caller, &share.places).map(|rank| (rank, caller)));
        }
    }
}

/// A caller's turn: by its least active place's standing, then by what it holds, then by age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    standing: Standing,
    weight: Reverse<usize>,
    age: (Duration, u64),
}

impl Rank {
    fn of<T>(caller: &Caller, share: &Places<T>) -> Option<Self> {
        let (&(Activity { standing, last_used }, serial), _) = share.first_key_value()?;
        let each = if matches!(caller, Caller::Principal(_)) { 1 } else { ANONYMOUS_WEIGHT };
        Some(Self { standing, weight: Reverse(each * share.len()), age: (last_used, serial) })
    }

    /// Sorts before every rank with this standing.
    fn before(standing: Standing) -> Self {
        Self { standing, weight: Reverse(usize::MAX), age: (Duration::ZERO, 0) }
    }
}
