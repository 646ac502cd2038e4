//! What futures wait on.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
};

use event_listener::Event;

/// A map with a fast hash. It is only for keys that we choose, since a peer could make its own collide.
pub(crate) type IdMap<K, V> = HashMap<K, V, foldhash::fast::FixedState>;

/// No user code runs under our locks, so a poisoned one holds nothing half done by the application.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes the futures that wait for a condition on some shared state, so that they check it again.
#[derive(Debug, Default)]
pub(crate) struct Condition(Event);

impl Condition {
    /// Call this after each change of the state.
    pub(crate) fn notify_all(&self) {
        self.0.notify(usize::MAX);
    }

    /// Waits until `check` gives a value.
    pub(crate) async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        // Listening allocates, and most waits are over before they begin.
        if let Some(value) = check() {
            return value;
        }
        loop {
            // Listening comes first, so that a change right after the check is not missed.
            let changed = self.0.listen();
            if let Some(value) = check() {
                return value;
            }
            changed.await;
        }
    }
}

/// Something that happens once, which any number of futures may wait for.
#[derive(Debug, Default)]
pub(crate) struct Flag {
    is_set: AtomicBool,
    changed: Condition,
}

impl Flag {
    pub(crate) fn already_set() -> Self {
        Self { is_set: true.into(), ..Self::default() }
    }

    pub(crate) fn set(&self) {
        self.is_set.store(true, SeqCst);
        self.changed.notify_all();
    }

    pub(crate) fn is_set(&self) -> bool {
        self.is_set.load(SeqCst)
    }

    pub(crate) async fn wait(&self) {
        self.changed.until(|| self.is_set().then_some(())).await;
    }
}

/// Calls one background future to its work. Rings that come before it next waits count as one.
#[derive(Debug, Default)]
pub(crate) struct Bell {
    has_rung: AtomicBool,
    changed: Condition,
}

impl Bell {
    pub(crate) fn ring(&self) {
        self.has_rung.store(true, SeqCst);
        self.changed.notify_all();
    }

    pub(crate) async fn wait(&self) {
        self.changed.until(|| self.has_rung.swap(false, SeqCst).then_some(())).await;
    }
}

/// A bounded queue for one reader. When it is full the oldest update is dropped, where a channel
/// would refuse the newest.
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
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(crate) fn poll(&self, cx: &Context<'_>) -> Poll<T> {
        let (queue, waker) = &mut *lock(&self.0);
        let update = queue.pop_front();
        *waker = update.is_none().then(|| cx.waker().clone());
        update.map_or(Poll::Pending, Poll::Ready)
    }
}

/// Lets an owner tell its background futures to end, and wait until they have.
#[derive(Default)]
pub(crate) struct Shutdown {
    has_begun: Flag,
    guards: AtomicUsize,
    guard_gone: Condition,
}

impl Shutdown {
    /// The shutdown is not complete until the guard is dropped.
    pub(crate) fn guard(self: &Arc<Self>) -> ShutdownGuard {
        self.guards.fetch_add(1, SeqCst);
        ShutdownGuard(self.clone())
    }

    pub(crate) fn begin(&self) {
        self.has_begun.set();
    }

    pub(crate) async fn begun(&self) {
        self.has_begun.wait().await;
    }

    pub(crate) async fn completed(&self) {
        self.until_guards(|count| count == 0).await;
    }

    /// Waits until few enough guards are left.
    pub(crate) async fn until_guards(&self, are_few: impl Fn(usize) -> bool) {
        self.guard_gone.until(|| are_few(self.guards.load(SeqCst)).then_some(())).await;
    }
}

pub(crate) struct ShutdownGuard(Arc<Shutdown>);

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        self.0.guards.fetch_sub(1, SeqCst);
        self.0.guard_gone.notify_all();
    }
}
