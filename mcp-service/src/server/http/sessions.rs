//! The legacy sessions of an endpoint. They are plain data: one task expires them all.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_lite::future::or;
use hashlink::LinkedHashMap;
use mcp_proto::{
    Now, Principal,
    budget::{Caller, Kind, STALL},
    http::Refusal,
};

use super::HttpOptions;
use crate::{
    hub::Hub,
    random::random_id,
    runtime::SharedRuntime,
    server::{
        Serving,
        budget::{Budget, Holder},
        serving::HttpSide,
        shares::{self, Activity, Shares, Standing},
    },
    sync::{Flag, lock},
};

/// How many keep their buffers between requests.
const MAX_WARM: usize = 32;

type Session = Arc<Hub<Serving>>;
type Place = shares::Place<Arc<str>>;

pub(super) struct Sessions {
    table: Mutex<Table>,
    /// Each place holds its session's id, and is kept by that session.
    shares: Arc<Shares<Arc<str>>>,
    budget: Arc<Budget>,
    runtime: SharedRuntime,
    timeout: Duration,
    closed: Arc<Flag>,
}

impl Sessions {
    pub(super) fn new(
        budget: Arc<Budget>,
        runtime: SharedRuntime,
        options: &HttpOptions,
    ) -> Arc<Self> {
        let timeout = options.session_timeout.max(Duration::from_millis(1));
        let shares = Shares::new(options.max_sessions);
        Arc::new(Self {
            table: Mutex::default(),
            shares,
            budget,
            runtime,
            timeout,
            closed: Arc::default(),
        })
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.table).entries.len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_set()
    }

    /// Returns the new session's id.
    pub(super) fn insert(
        self: &Arc<Self>,
        session: Session,
        caller: &Caller,
        options: &HttpOptions,
    ) -> Result<String, Refusal> {
        let id = options.session_prefix.clone() + &random_id();
        Serving::enrol(&session);
        let (mut table, now) = (lock(&self.table), self.runtime.now());
        if self.is_closed() {
            return Err(shutting_down());
        }
        let (key, mut evicted) = (Arc::<str>::from(id.as_str()), Vec::new());
        let place = self.shares.admit(caller.clone(), key.clone(), now.mono, |victim, chosen| {
            evicted.extend(table.evict(&victim, chosen, now));
        });
        let Some(place) = place else { return Err(self.refuse("the server has")) };
        set_place(&session, Some(place));
        let holder = Arc::new(Evictor { sessions: Arc::downgrade(self), id: key.clone() });
        session.peek(|serving| serving.http.as_mut().map(|http| http.holder = Some(holder)));
        let owner = match caller {
            Caller::Principal(principal) => Some(principal.clone()),
            _ => None,
        };
        table.entries.insert(key, Entry { session, owner, last_used: now.mono, is_warm: false });
        let has_sweeper = mem::replace(&mut table.has_sweeper, true);
        drop(table);

        for session in evicted {
            self.budget.ledger(|ledger| ledger.count_dropped(Kind::Session));
            end(session);
        }
        if !has_sweeper {
            let (closed, sweeping) = (self.closed.clone(), Self::sweep(Arc::downgrade(self)));
            self.runtime.spawn(Box::pin(async move { or(closed.wait(), sweeping).await }));
        }
        Ok(id)
    }

    pub(super) fn find(&self, id: &str, caller: Option<&Principal>) -> Result<Session, Refusal> {
        let mut table = lock(&self.table);
        if self.is_closed() {
            return Err(shutting_down());
        }
        let entry = table.entries.get(id).filter(|entry| entry.owner.as_ref() == caller);
        let session = entry.ok_or_else(Refusal::unknown_session)?.session.clone();
        table.touch(id, self.runtime.elapsed());
        Ok(session)
    }

    /// Whether a session may start calls. Running work is never dropped, so a caller who holds many
    /// sessions cannot fill the last sixteenth with it.
    pub(super) fn check_room_for_work(&self, serving: &mut Serving) -> Result<(), Refusal> {
        if place_of(serving).is_some_and(|place| place.would_crowd(Standing::Working, 16)) {
            return Err(self.refuse("this caller runs calls in"));
        }
        Ok(())
    }

    /// A session's idle time counts from the end of its last response.
    pub(super) fn responded(&self, id: &str) {
        let cooled = lock(&self.table).keep_warm(id, self.runtime.elapsed());
        if let Some(session) = cooled {
            session.shrink(Serving::shrink_to_fit);
        }
    }

    pub(super) fn delete(&self, id: &str, caller: Option<&Principal>) -> Result<(), Refusal> {
        let session = self.find(id, caller)?;
        lock(&self.table).entries.remove(id).map(Entry::leave);
        end(session);
        Ok(())
    }

    pub(super) fn all(&self) -> Vec<Session> {
        lock(&self.table).entries.values().map(|entry| entry.session.clone()).collect()
    }

    /// Takes no more, and returns those that there were.
    pub(super) fn close(&self) -> Vec<Session> {
        self.closed.set();
        let mut table = lock(&self.table);
        table.entries.drain().map(|(_, entry)| entry.leave()).collect()
    }

    fn refuse(&self, who: &str) -> Refusal {
        self.budget.ledger(|ledger| ledger.count_refused(Kind::Session));
        Refusal::unavailable(&format!("{who} too many sessions (`max_sessions`)"))
    }

    async fn sweep(sessions: Weak<Self>) {
        let sweep = |sessions: Arc<Self>| Some(sessions.runtime.sleep(sessions.expire()?));
        while let Some(pause) = sessions.upgrade().and_then(sweep) {
            pause.await;
        }
    }

    /// Ends the sessions that have expired. Returns how long until the next may, if any is left.
    fn expire(&self) -> Option<Duration> {
        let (mut table, now) = (lock(&self.table), self.runtime.elapsed());
        let next_expiry = |table: &Table| {
            table.entries.front().map(|(_, entry)| entry.last_used.saturating_add(self.timeout))
        };
        let mut expired = Vec::new();
        while next_expiry(&table).is_some_and(|at| at <= now) {
            expired.extend(table.take_oldest_if_idle(now));
        }
        let wait = next_expiry(&table).map(|at| at - now);
        table.has_sweeper = wait.is_some();
        drop(table);
        expired.into_iter().for_each(end);
        wait
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.close().into_iter().for_each(end);
    }
}

/// Ends one session for the budget.
struct Evictor {
    sessions: Weak<Sessions>,
    id: Arc<str>,
}

impl Holder for Evictor {
    /// A request does not renew its session's offer, so the session may have been used since.
    fn evict(self: Arc<Self>) {
        let Some(sessions) = self.sessions.upgrade() else { return };
        let (mut table, now) = (lock(&sessions.table), sessions.runtime.now());
        let Some(Entry { session, last_used, .. }) = table.entries.get(&self.id) else { return };
        let (session, is_stale) = (session.clone(), *last_used + STALL <= now.mono);
        let has_ended = session.peek(|serving| {
            let is_deserted = |http: &HttpSide| http.is_deserted(&serving.session);
            let may_end = is_stale && serving.http.as_deref().is_some_and(is_deserted);
            if may_end {
                serving.session.close(now)
            } else {
                serving.keep_charge()
            }
            may_end
        });
        if has_ended {
            table.entries.remove(&self.id).map(Entry::leave);
        }
        drop(table);
        session.with(|_, _| {});
    }
}

#[derive(Default)]
struct Table {
    /// By id, the least recently used first.
    entries: LinkedHashMap<Arc<str>, Entry>,
    /// The ids of those that may hold buffers, the one that has done so longest first.
    warm: VecDeque<Box<str>>,
    /// Whether the task that expires sessions is running.
    has_sweeper: bool,
}

struct Entry {
    session: Session,
    owner: Option<Principal>,
    last_used: Duration,
    is_warm: bool,
}

impl Entry {
    /// Gives up the session's place. Do this while the table is locked, so that each place's id is in it.
    fn leave(self) -> Session {
        set_place(&self.session, None);
        self.session
    }
}

impl Table {
    fn touch(&mut self, id: &str, now: Duration) -> Option<&mut Entry> {
        let entry = self.entries.to_back(id)?;
        entry.last_used = now;
        Some(entry)
    }

    /// Returns another session that must now give up its buffers.
    fn keep_warm(&mut self, id: &str, now: Duration) -> Option<Session> {
        if !mem::replace(&mut self.touch(id, now)?.is_warm, true) {
            self.warm.push_back(id.into());
        }
        let is_over = self.warm.len() > MAX_WARM;
        let cooled = self.entries.get_mut(&*self.warm.pop_front_if(|_| is_over)?)?;
        cooled.is_warm = false;
        Some(cooled.session.clone())
    }

    /// Takes a session out, unless it has been more active than was known when it was chosen.
    fn evict(&mut self, id: &str, chosen: Activity, now: Now) -> Option<Session> {
        let entry = self.entries.get(id)?;
        entry.session.peek(|serving| {
            let standing = serving.http.as_ref()?.standing(&serving.session);
            let activity = Activity { standing, last_used: entry.last_used };
            if activity > chosen {
                place_of(serving)?.update(activity);
                return None;
            }
            // Under the same lock, so that a request that has found it already cannot start a call.
            serving.session.close(now);
            Some(())
        })?;
        self.entries.remove(id).map(Entry::leave)
    }

    /// If the least recently used is busy, it counts as used now.
    fn take_oldest_if_idle(&mut self, now: Duration) -> Option<Session> {
        let (id, entry) = self.entries.pop_front()?;
        if entry.session.peek(|serving| serving.is_idle()) {
            return Some(entry.leave());
        }
        self.entries.insert(id, Entry { last_used: now, ..entry });
        None
    }
}

fn end(session: Session) {
    session.with(|serving, now| serving.session.close(now));
}

fn place_of(serving: &mut Serving) -> Option<&mut Place> {
    serving.http.as_mut()?.place.as_mut()
}

fn set_place(session: &Session, place: Option<Place>) {
    session.peek(|serving| {
        if let Some(http) = &mut serving.http {
            http.place = place;
        }
    });
}

pub(super) fn shutting_down() -> Refusal {
    Refusal::unavailable("the server is shutting down")
}
