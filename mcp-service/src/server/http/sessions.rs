//! The legacy sessions of an endpoint. They are plain data: one task expires them all.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_lite::future::or;
use hashlink::LinkedHashMap;
use mcp_proto::{Principal, http::Refusal};

use super::{HttpOptions, shutting_down};
use crate::{
    hub::Hub,
    random::random_id,
    runtime::SharedRuntime,
    server::Serving,
    sync::{Flag, lock},
};

/// How many of the least recently used are looked at for one that is idle.
const EVICTION_TRIES: usize = 64;
/// How many keep their buffers between requests.
const MAX_WARM: usize = 32;

type Session = Arc<Hub<Serving>>;

pub(super) struct Sessions {
    table: Mutex<Table>,
    runtime: SharedRuntime,
    timeout: Duration,
    closed: Arc<Flag>,
}

impl Sessions {
    pub(super) fn new(runtime: SharedRuntime, timeout: Duration) -> Arc<Self> {
        let timeout = timeout.max(Duration::from_millis(1));
        Arc::new(Self { table: Mutex::default(), runtime, timeout, closed: Arc::default() })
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
        owner: Option<Principal>,
        options: &HttpOptions,
    ) -> Result<String, Refusal> {
        let id = options.session_prefix.clone() + &random_id();
        Serving::enrol(&session);
        let (mut table, now) = (lock(&self.table), self.runtime.elapsed());
        if self.is_closed() {
            return Err(shutting_down());
        }
        let mut evicted = None;
        if table.entries.len() >= options.max_sessions {
            evicted = (0..EVICTION_TRIES).find_map(|_| table.take_oldest_if_idle(now));
            if evicted.is_none() {
                return Err(Refusal::unavailable("the server has too many sessions"));
            }
        }
        let entry = Entry { session, owner, last_used: now, is_warm: false };
        table.entries.insert(id.as_str().into(), entry);
        let has_sweeper = mem::replace(&mut table.has_sweeper, true);
        drop(table);

        if let Some(session) = evicted {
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

    /// A session's idle time counts from the end of its last response.
    pub(super) fn responded(&self, id: &str) {
        let cooled = lock(&self.table).keep_warm(id, self.runtime.elapsed());
        if let Some(session) = cooled {
            session.shrink(Serving::shrink_to_fit);
        }
    }

    pub(super) fn delete(&self, id: &str, caller: Option<&Principal>) -> Result<(), Refusal> {
        let session = self.find(id, caller)?;
        lock(&self.table).entries.remove(id);
        end(session);
        Ok(())
    }

    /// Takes no more, and returns those that there were.
    pub(super) fn close(&self) -> Vec<Session> {
        self.closed.set();
        lock(&self.table).entries.drain().map(|(_, entry)| entry.session).collect()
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

#[derive(Default)]
struct Table {
    /// By id, the least recently used first.
    entries: LinkedHashMap<Box<str>, Entry>,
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

    /// If the least recently used is busy, it counts as used now.
    fn take_oldest_if_idle(&mut self, now: Duration) -> Option<Session> {
        let (id, entry) = self.entries.pop_front()?;
        if entry.session.peek(|serving| serving.is_idle()) {
            return Some(entry.session);
        }
        self.entries.insert(id, Entry { last_used: now, ..entry });
        None
    }
}

fn end(session: Session) {
    session.with(|serving, now| serving.session.close(now));
}
