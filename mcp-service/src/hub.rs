//! A session behind its lock.
//!
//! No task owns a session. Whoever acts on it takes the lock, takes out what the session now wants
//! done, and does that after letting go. So a session that waits costs no task, and neither the
//! application's code nor an `.await` ever runs under the lock.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use mcp_proto::{Now, Session, StreamId, Transmit};

use crate::{
    BoxFuture,
    runtime::SharedRuntime,
    sync::{IdMap, lock},
};

/// A session, and the futures that wait on it.
pub(crate) trait Role: Send + Sized + 'static {
    type Session: Session;
    /// Something to do outside the lock.
    type Job;

    fn session(&mut self) -> &mut Self::Session;

    /// Takes the session's events.
    fn drain(&mut self, hub: &Arc<Hub<Self>>, now: Now, jobs: &mut Vec<Self::Job>);

    /// Like the session's own, but for a transport that has streams and timers too.
    fn poll_ready(&mut self) -> Option<StreamId> {
        self.session().poll_ready()
    }

    fn poll_timeout(&mut self) -> Option<Duration> {
        self.session().poll_timeout()
    }

    fn handle_timeout(&mut self, now: Now) {
        self.session().handle_timeout(now);
    }

    /// `inline` says that the caller is a transport, on whose stack a handler may run.
    fn perform(hub: &Arc<Hub<Self>>, jobs: Vec<Self::Job>, inline: bool);
}

pub(crate) struct Hub<R> {
    state: Mutex<State<R>>,
    pub(crate) runtime: SharedRuntime,
}

struct State<R> {
    role: R,
    /// Who waits for each stream's output.
    writers: IdMap<StreamId, Waker>,
    alarm: Option<Alarm>,
}

/// The task that calls `handle_timeout`. It exists only while the session has a timer.
struct Alarm {
    at: Duration,
    waker: Option<Waker>,
}

impl<R: Role> Hub<R> {
    pub(crate) fn new(role: R, runtime: SharedRuntime) -> Arc<Self> {
        let state = Mutex::new(State { role, writers: IdMap::default(), alarm: None });
        Arc::new(Self { state, runtime })
    }

    /// Acts on the session, and then does whatever follows from that.
    pub(crate) fn with<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        self.enter(false, |state, now| act(&mut state.role, now))
    }

    /// As [`Self::with`], for the application's code, which may go on to block its thread while
    /// what it has sent is written.
    pub(crate) fn with_hand_off<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        let output = self.with(act);
        self.runtime.hand_off();
        output
    }

    /// As [`Self::with`], for a transport that brings input.
    pub(crate) fn receive<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        self.enter(self.runtime.is_single_threaded(), |state, now| act(&mut state.role, now))
    }

    /// For what the session need not react to.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&mut R) -> T) -> T {
        look(&mut lock(&self.state).role)
    }

    /// Frees what is kept only for reuse, here and by `shrink` in the session.
    #[cfg(feature = "http")]
    pub(crate) fn shrink(&self, shrink: impl FnOnce(&mut R)) {
        let mut state = lock(&self.state);
        shrink(&mut state.role);
        state.writers.shrink_to_fit();
    }

    /// Takes a stream's output. If there is none, `cx` is woken when there is, or the session ends.
    pub(crate) fn poll_transmit(
        &self,
        cx: &Context<'_>,
        stream: StreamId,
        out: &mut Vec<u8>,
    ) -> Poll<Option<Transmit>> {
        let mut state = lock(&self.state);
        match state.role.session().poll_transmit(stream, out) {
            Some(transmit) => Poll::Ready(Some(transmit)),
            None if state.role.session().is_drained() => Poll::Ready(None),
            None => {
                state.writers.insert(stream, cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// If `poll` has nothing yet, `cx` is woken when `stream` has news.
    #[cfg(feature = "http")]
    pub(crate) fn poll_stream<T>(
        self: &Arc<Self>,
        cx: &Context<'_>,
        stream: StreamId,
        poll: impl FnOnce(&mut R, Now) -> Option<T>,
    ) -> Poll<T> {
        self.enter(false, |state, now| {
            let polled = poll(&mut state.role, now);
            if polled.is_none() {
                state.writers.insert(stream, cx.waker().clone());
            }
            polled.map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn enter<T>(self: &Arc<Self>, inline: bool, act: impl FnOnce(&mut State<R>, Now) -> T) -> T {
        let now = self.runtime.now();
        let (mut jobs, mut wakers) = (Vec::new(), Vec::new());
        let mut state = lock(&self.state);
        let output = act(&mut state, now);
        state.role.drain(self, now, &mut jobs);
        state.wake_writers(&mut wakers);
        let needs_alarm = state.set_alarm(&mut wakers);
        drop(state);

        if needs_alarm {
            self.runtime.spawn(Box::pin(Self::ring(Arc::downgrade(self))));
        }
        wakers.into_iter().for_each(Waker::wake);
        if !jobs.is_empty() {
            R::perform(self, jobs, inline);
        }
        output
    }

    async fn ring(hub: Weak<Self>) {
        let mut sleep: Option<(Duration, BoxFuture<'static, ()>)> = None;
        poll_fn(|cx| {
            loop {
                let Some(hub) = hub.upgrade() else { return Poll::Ready(()) };
                let Some(at) = Self::next_alarm(lock(&hub.state), cx) else {
                    return Poll::Ready(());
                };
                sleep.take_if(|(set_for, _)| *set_for != at);
                let wait = || hub.runtime.sleep(at.saturating_sub(hub.runtime.now().mono));
                std::task::ready!(sleep.get_or_insert_with(|| (at, wait())).1.as_mut().poll(cx));
                sleep = None;
                hub.with(|role, now| role.handle_timeout(now));
            }
        })
        .await;
    }

    fn next_alarm(mut state: MutexGuard<'_, State<R>>, cx: &Context<'_>) -> Option<Duration> {
        let at = state.role.poll_timeout();
        state.alarm = at.map(|at| Alarm { at, waker: Some(cx.waker().clone()) });
        at
    }
}

impl<R: Role> State<R> {
    fn wake_writers(&mut self, wakers: &mut Vec<Waker>) {
        while let Some(stream) = self.role.poll_ready() {
            wakers.extend(self.writers.remove(&stream));
        }
        if self.role.session().is_drained() {
            wakers.extend(self.writers.drain().map(|(_, waker)| waker));
        }
    }

    /// Returns whether the task must be started. One that would ring too early is left to do so:
    /// that is cheaper than moving it with every call.
    fn set_alarm(&mut self, wakers: &mut Vec<Waker>) -> bool {
        let Some(at) = self.role.poll_timeout() else {
            // A handle may keep a closed session for long, and must not keep its task too.
            if self.role.session().is_drained() {
                wakers.extend(self.alarm.as_mut().and_then(|alarm| alarm.waker.take()));
            }
            return false;
        };
        match &mut self.alarm {
            Some(alarm) if at < alarm.at => wakers.extend(alarm.waker.take()),
            Some(_) => {}
            None => {
                self.alarm = Some(Alarm { at, waker: None });
                return true;
            }
        }
        false
    }
}

impl<R> Drop for State<R> {
    fn drop(&mut self) {
        self.alarm.take().and_then(|alarm| alarm.waker).into_iter().for_each(Waker::wake);
    }
}
