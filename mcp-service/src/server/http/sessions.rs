//! The legacy sessions of an endpoint. They are plain data: one task expires them all.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Poll, Waker},
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{Principal, http::Refusal};

use super::Endpoint;
use crate::{hub::Hub, random::random_id, server::Serving, sync::lock};

/// How many of the least recently used are looked at for one that is idle.
const EVICTION_TRIES: usize = 64;
/// How many keep their buffers between requests.
const MAX_WARM: usize = 32;

type Session = Arc<Hub<Serving>>;

#[derive(Default)]
pub(super) struct Sessions {
    by_id: HashMap<Arc<str>, Entry>,
    /// By [`Entry::filed`]. One that has been used since is moved only when it comes to the front.
    by_use: BTreeSet<(Duration, Arc<str>)>,
    /// Those that may hold buffers, in the order in which they came to.
    warm: VecDeque<Arc<str>>,
    /// The sessions of modern requests that have had to wait, by their address.
    stateless: HashMap<usize, Weak<Hub<Serving>>>,
    is_closed: bool,
    /// Set while the task that expires sessions is running, with what wakes it early.
    sweeper: Option<Option<Waker>>,
}

struct Entry {
    session: Session,
    owner: Option<Principal>,
    last_used: Duration,
    filed: Duration,
    is_warm: bool,
}

impl Sessions {
    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    fn check_open(&self) -> Result<(), Refusal> {
        if self.is_closed { Err(shutting_down()) } else { Ok(()) }
    }

    fn find(
        &mut self,
        id: &str,
        caller: Option<&Principal>,
        now: Duration,
    ) -> Result<Session, Refusal> {
        self.check_open()?;
        let entry = self.by_id.get_mut(id).filter(|entry| entry.owner.as_ref() == caller);
        let entry = entry.ok_or_else(Refusal::unknown_session)?;
        entry.last_used = entry.last_used.max(now);
        Ok(entry.session.clone())
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Session> {
        let (id, entry) = self.by_id.remove_entry(id)?;
        self.by_use.remove(&(entry.filed, id));
        Some(entry.session)
    }

    /// Returns false if the endpoint has closed, and so will not tell the session to.
    pub(super) fn watch(&mut self, session: &Session) -> bool {
        self.stateless.insert(Arc::as_ptr(session).addr(), Arc::downgrade(session));
        !self.is_closed
    }

    pub(super) fn unwatch(&mut self, session: &Session) {
        self.stateless.remove(&Arc::as_ptr(session).addr());
    }

    /// Returns every session that may have a response under way.
    pub(super) fn close(&mut self) -> Vec<Session> {
        self.is_closed = true;
        self.by_use.clear();
        self.sweeper.iter_mut().filter_map(Option::take).for_each(Waker::wake);
        let legacy = self.by_id.drain().map(|(_, entry)| entry.session);
        legacy.chain(self.stateless.values().filter_map(Weak::upgrade)).collect()
    }

    /// A response of the session's has ended. Returns another that must now give up its buffers.
    fn used(&mut self, id: &str, now: Duration) -> Option<Session> {
        let entry = self.by_id.get_mut(id)?;
        entry.last_used = entry.last_used.max(now);
        if !std::mem::replace(&mut entry.is_warm, true) {
            self.warm.push_back(id.into());
        }
        let is_over = self.warm.len() > MAX_WARM;
        let cooled = self.by_id.get_mut(&self.warm.pop_front_if(|_| is_over)?)?;
        cooled.is_warm = false;
        Some(cooled.session.clone())
    }

    fn touch(&mut self, id: &str, now: Duration) {
        if let Some(entry) = self.by_id.get_mut(id) {
            entry.last_used = entry.last_used.max(now);
        }
    }

    /// Takes out the least recently used if it is idle. If it is busy, it counts as used now.
    fn retire_oldest(&mut self, now: Duration) -> Option<Session> {
        let id = self.oldest()?.1.clone();
        if self.by_id.get(&id)?.session.peek(|serving| serving.is_idle()) {
            return self.remove(&id);
        }
        self.touch(&id, now);
        None
    }

    fn oldest_use(&mut self) -> Option<Duration> {
        self.oldest().map(|(last_used, _)| *last_used)
    }

    fn oldest(&mut self) -> Option<&(Duration, Arc<str>)> {
        loop {
            let entry = self.by_id.get_mut(&self.by_use.first()?.1)?;
            if entry.filed == entry.last_used {
                return self.by_use.first();
            }
            entry.filed = entry.last_used;
            let (_, id) = self.by_use.pop_first()?;
            self.by_use.insert((entry.filed, id));
        }
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        for session in self.close() {
            retire(&session);
        }
    }
}

impl Endpoint {
    pub(super) fn find(&self, id: &str, caller: Option<&Principal>) -> Result<Session, Refusal> {
        lock(&self.sessions).find(id, caller, self.runtime.elapsed())
    }

    /// A session's idle time counts from the end of its last response.
    pub(super) fn responded(&self, id: &str) {
        let cooled = lock(&self.sessions).used(id, self.runtime.elapsed());
        cooled.inspect(|session| session.shrink(Serving::shrink_to_fit));
    }

    /// Returns the new session's id.
    pub(super) fn keep(
        self: &Arc<Self>,
        session: Session,
        owner: Option<Principal>,
    ) -> Result<String, Refusal> {
        let (id, now) =
            (self.options.session_prefix.clone() + &random_id(), self.runtime.elapsed());
        Serving::enrol(&session);
        let mut sessions = lock(&self.sessions);
        sessions.check_open()?;
        let mut evicted = None;
        if sessions.len() >= self.options.max_sessions {
            evicted = (0..EVICTION_TRIES).find_map(|_| sessions.retire_oldest(now));
            evicted
                .as_ref()
                .ok_or_else(|| Refusal::unavailable("the server has too many sessions"))?;
        }
        let key = Arc::<str>::from(id.as_str());
        sessions.by_use.insert((now, key.clone()));
        sessions
            .by_id
            .insert(key, Entry { session, owner, last_used: now, filed: now, is_warm: false });
        let needs_sweeper = sessions.sweeper.is_none();
        sessions.sweeper.get_or_insert(None);
        drop(sessions);

        evicted.iter().for_each(retire);
        if needs_sweeper {
            self.runtime.spawn(Box::pin(sweep(Arc::downgrade(self))));
        }
        Ok(id)
    }

    /// Ends the sessions that have expired. Returns when the next one may, if any is left.
    fn expire(&self) -> Option<Duration> {
        let (now, timeout) =
            (self.runtime.elapsed(), self.options.session_timeout.max(Duration::from_millis(1)));
        let mut sessions = lock(&self.sessions);
        let mut expired = Vec::new();
        while sessions
            .oldest_use()
            .is_some_and(|last_used| last_used.saturating_add(timeout) <= now)
        {
            expired.extend(sessions.retire_oldest(now));
        }
        let wait = sessions.oldest_use().map(|last_used| last_used.saturating_add(timeout) - now);
        sessions.sweeper.take_if(|_| wait.is_none());
        drop(sessions);
        expired.iter().for_each(retire);
        wait
    }
}

async fn sweep(endpoint: Weak<Endpoint>) {
    while let Some(sleep) =
        endpoint.upgrade().and_then(|endpoint| Some(endpoint.runtime.sleep(endpoint.expire()?)))
    {
        let closed = poll_fn(|cx| {
            let Some(endpoint) = endpoint.upgrade() else { return Poll::Ready(()) };
            let mut sessions = lock(&endpoint.sessions);
            sessions.sweeper = Some(Some(cx.waker().clone()));
            if sessions.is_closed { Poll::Ready(()) } else { Poll::Pending }
        });
        or(sleep, closed).await;
    }
}

pub(super) fn shutting_down() -> Refusal {
    Refusal::unavailable("the server is shutting down")
}

fn retire(session: &Session) {
    session.with(|serving, now| serving.session.close(now));
}
