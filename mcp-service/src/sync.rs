//! What futures wait on.

use std::{
    collections::{HashMap, VecDeque},
    future::poll_fn,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
};

/// For keys that count up on our side, so that no peer can make them collide.
pub(crate) type IdMap<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

/// No user code runs under our locks, so a poisoned one holds nothing half done by the application.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Something that happens once, which any number of futures may wait for.
#[derive(Debug, Default)]
pub(crate) struct Flag(Mutex<FlagState>);

#[derive(Debug, Default)]
struct FlagState {
    is_set: bool,
    wakers: Vec<Waker>,
}

impl Flag {
    pub(crate) fn set(&self) {
        let before =
            std::mem::replace(&mut *lock(&self.0), FlagState { is_set: true, wakers: Vec::new() });
        before.wakers.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn is_set(&self) -> bool {
        lock(&self.0).is_set
    }

    pub(crate) fn poll(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.0);
        if state.is_set {
            return Poll::Ready(());
        }
        if !state.wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
            state.wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    pub(crate) async fn wait(&self) {
        poll_fn(|cx| self.poll(cx)).await;
    }
}

/// Wakes whoever waits for a condition on some shared state, each time that the state changes.
#[derive(Default)]
pub(crate) struct News(Mutex<Waiters>);

#[derive(Default)]
struct Waiters {
    wakers: IdMap<u64, Waker>,
    last_key: u64,
}

impl News {
    pub(crate) fn tell(&self) {
        let wakers = std::mem::take(&mut lock(&self.0).wakers);
        wakers.into_values().for_each(Waker::wake);
    }

    pub(crate) async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        struct Waiter<'a>(&'a News, u64);

        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                lock(&self.0.0).wakers.remove(&self.1);
            }
        }

        let waiter = {
            let mut waiters = lock(&self.0);
            waiters.last_key += 1;
            Waiter(self, waiters.last_key)
        };
        poll_fn(|cx| {
            lock(&self.0).wakers.insert(waiter.1, cx.waker().clone());
            check().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Updates for one reader. If that is not looking, the oldest are dropped.
pub(crate) struct Updates<T>(Mutex<(VecDeque<T>, Option<Waker>)>);

impl<T> Updates<T> {
    const CAPACITY: usize = 1024;

    pub(crate) fn new() -> Self {
        Self(Mutex::new((VecDeque::new(), None)))
    }

    /// Adds `update`, unless one that is the `same` is still waiting to be seen.
    pub(crate) fn push(&self, update: T, same: impl Fn(&T, &T) -> bool) {
        let mut state = lock(&self.0);
        let (queue, waker) = &mut *state;
        if !queue.iter().any(|waiting| same(waiting, &update)) {
            queue.drain(..usize::from(queue.len() >= Self::CAPACITY));
            queue.push_back(update);
        }
        let waker = waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn poll(&self, cx: &Context<'_>) -> Poll<T> {
        let (queue, waker) = &mut *lock(&self.0);
        let update = queue.pop_front();
        *waker = update.is_none().then(|| cx.waker().clone());
        update.map_or(Poll::Pending, Poll::Ready)
    }
}

/// Ties tasks to an owner, who can tell them to end and wait until they have.
#[derive(Default)]
pub(crate) struct Tether {
    is_cut: AtomicBool,
    held: AtomicUsize,
    news: News,
}

pub(crate) struct Held(Arc<Tether>);

impl Tether {
    pub(crate) fn hold(self: &Arc<Self>) -> Held {
        self.held.fetch_add(1, SeqCst);
        Held(self.clone())
    }

    pub(crate) fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        self.news.tell();
    }

    pub(crate) async fn was_cut(&self) {
        self.news.until(|| self.is_cut.load(SeqCst).then_some(())).await;
    }

    pub(crate) async fn released(&self) {
        self.news.until(|| (self.held.load(SeqCst) == 0).then_some(())).await;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.0.held.fetch_sub(1, SeqCst) == 1 {
            self.0.news.tell();
        }
    }
}
