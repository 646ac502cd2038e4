//! A session behind its lock.
//!
//! No task owns a session. Whoever acts on it takes the lock, takes out what the session now wants
//! done, and does that after letting go. So a session that waits costs no task, and neither the
//! application's code nor an `.await` ever runs under the lock.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use mcp_proto::{Now, Session, StreamId, Transmit};
use smallvec::SmallVec;

use crate::{
    runtime::{BoxFuture, SharedRuntime},
    sync::{Flag, IdMap, lock},
};

/// A client's or a server's session, with the futures that wait on it.
pub(crate) trait Role: Send + Sized + 'static {
    type Session: Session;
    /// Something to do outside the lock.
    type Job;

    fn session(&mut self) -> &mut Self::Session;

    /// Whether several handlers are under way, so that more output is likely to follow soon.
    fn has_many_calls(&self) -> bool {
        false
    }

    /// Takes the session's events, and adds the jobs that follow from them.
    fn drain(&mut self, hub: &Arc<Hub<Self>>, now: Now, jobs: &mut Vec<Self::Job>);

    /// Output has been taken from the session, which makes no event. Returns what to set once unlocked.
    fn output_taken(&mut self) -> Vec<Arc<Flag>> {
        Vec::new()
    }

    /// This and the next two are the session's, unless an HTTP transport adds streams and timers.
    fn poll_ready(&mut self) -> Option<StreamId> {
        self.session().poll_ready()
    }

    fn poll_timeout(&mut self) -> Option<Duration> {
        self.session().poll_timeout()
    }

    fn handle_timeout(&mut self, now: Now) {
        self.session().handle_timeout(now);
    }

    /// Does the jobs. If `inline`, a handler may be polled on this stack instead of being spawned.
    fn perform(hub: &Arc<Hub<Self>>, jobs: Vec<Self::Job>, inline: bool);
}

pub(crate) struct Hub<R> {
    locked: Mutex<Locked<R>>,
    pub(crate) runtime: SharedRuntime,
}

/// Who enters the session, which decides what may happen on their thread afterwards.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Service,
    Transport,
    Application,
}

impl<R: Role> Hub<R> {
    pub(crate) fn new(role: R, runtime: SharedRuntime) -> Arc<Self> {
        let locked = Mutex::new(Locked { role, writers: IdMap::default(), alarm: None });
        Arc::new(Self { locked, runtime })
    }

    /// Acts on the session, and then does whatever follows from that.
    pub(crate) fn with<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        self.enter(Caller::Service, |locked, now| act(&mut locked.role, now))
    }

    /// As [`Self::with`], for the application's code. That may block its thread next, so the tasks
    /// that this wakes are handed to another.
    pub(crate) fn with_hand_off<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        self.enter(Caller::Application, |locked, now| act(&mut locked.role, now))
    }

    /// As [`Self::with`], for a transport that brings input. On one thread, handlers start inline.
    pub(crate) fn receive<T>(self: &Arc<Self>, act: impl FnOnce(&mut R, Now) -> T) -> T {
        self.enter(Caller::Transport, |locked, now| act(&mut locked.role, now))
    }

    /// Locks the session, for an action that makes no event, output or deadline.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&mut R) -> T) -> T {
        look(&mut lock(&self.locked).role)
    }

    /// Frees what is kept only for reuse, here and by `shrink` in the session.
    #[cfg(feature = "http")]
    pub(crate) fn shrink(&self, shrink: impl FnOnce(&mut R)) {
        let mut locked = lock(&self.locked);
        shrink(&mut locked.role);
        locked.writers.shrink_to_fit();
    }

    /// Takes a stream's output. If there is none, `cx` is woken when there is, or the session ends.
    pub(crate) fn poll_transmit(
        &self,
        cx: &Context<'_>,
        stream: StreamId,
        out: &mut Vec<u8>,
    ) -> Poll<Option<Transmit>> {
        let mut locked = lock(&self.locked);
        let transmit = locked.role.session().poll_transmit(stream, out);
        if transmit.is_some() {
            let flags = locked.role.output_taken();
            drop(locked);
            flags.iter().for_each(|flag| flag.set());
            return Poll::Ready(transmit);
        }
        if locked.role.session().is_drained() {
            return Poll::Ready(None);
        }
        locked.writers.insert(stream, cx.waker().clone());
        Poll::Pending
    }

    /// If `poll` has nothing yet, `cx` is woken when `stream` has output or ends.
    #[cfg(feature = "http")]
    pub(crate) fn poll_stream<T>(
        self: &Arc<Self>,
        cx: &Context<'_>,
        stream: StreamId,
        poll: impl FnOnce(&mut R, Now) -> Option<T>,
    ) -> Poll<T> {
        self.enter(Caller::Service, |locked, now| {
            let polled = poll(&mut locked.role, now);
            if polled.is_none() {
                locked.writers.insert(stream, cx.waker().clone());
            }
            polled.map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn enter<T>(self: &Arc<Self>, caller: Caller, act: impl FnOnce(&mut Locked<R>, Now) -> T) -> T {
        let now = self.runtime.now();
        let (mut jobs, mut wakers) = (Vec::new(), Wakers::new());
        let mut locked = lock(&self.locked);
        let output = act(&mut locked, now);
        locked.role.drain(self, now, &mut jobs);
        locked.take_ready_writers(&mut wakers);
        let needs_alarm = locked.set_alarm(&mut wakers);
        drop(locked);

        let wakes_tasks = needs_alarm || !wakers.is_empty() || !jobs.is_empty();
        if needs_alarm {
            self.runtime.spawn(Box::pin(Self::run_alarm(Arc::downgrade(self))));
        }
        wakers.into_iter().for_each(Waker::wake);
        if !jobs.is_empty() {
            R::perform(
                self,
                jobs,
                caller == Caller::Transport && self.runtime.is_single_threaded(),
            );
        }
        if wakes_tasks && caller == Caller::Application {
            self.runtime.hand_off();
        }
        output
    }

    /// Calls `handle_timeout` at each of the session's deadlines, and ends when it has none.
    fn run_alarm(hub: Weak<Self>) -> impl Future<Output = ()> {
        let mut sleep: Option<(Duration, BoxFuture<'static, ()>)> = None;
        poll_fn(move |cx| {
            while let Some(hub) = hub.upgrade() {
                let Some(at) = lock(&hub.locked).reset_alarm(cx) else { break };
                sleep.take_if(|(set_for, _)| *set_for != at);
                let wait = || hub.runtime.sleep(at.saturating_sub(hub.runtime.now().mono));
                ready!(sleep.get_or_insert_with(|| (at, wait())).1.as_mut().poll(cx));
                sleep = None;
                hub.with(|role, now| role.handle_timeout(now));
            }
            Poll::Ready(())
        })
    }
}

struct Locked<R> {
    role: R,
    /// Who waits for each stream's output.
    writers: IdMap<StreamId, Waker>,
    alarm: Option<Alarm>,
}

type Wakers = SmallVec<[Waker; 1]>;

impl<R: Role> Locked<R> {
    fn take_ready_writers(&mut self, wakers: &mut Wakers) {
        while let Some(stream) = self.role.poll_ready() {
            if let Some(writer) = self.writers.remove(&stream) {
                wakers.push(writer);
            }
        }
        if self.role.session().is_drained() {
            wakers.extend(self.writers.drain().map(|(_, writer)| writer));
        }
    }

    /// Returns whether the alarm's task must be started. An alarm that is now too early is left to
    /// ring, since a session that is busy puts its deadline off with every call.
    fn set_alarm(&mut self, wakers: &mut Wakers) -> bool {
        match (self.role.poll_timeout(), &mut self.alarm) {
            (Some(at), None) => {
                self.alarm = Some(Alarm { at, waker: None });
                return true;
            }
            (Some(at), Some(alarm)) if at < alarm.at => wakers.extend(alarm.waker.take()),
            // A handle may keep a closed session for long, and must not keep the task too.
            (None, Some(alarm)) if self.role.session().is_drained() => {
                wakers.extend(alarm.waker.take());
            }
            _ => {}
        }
        false
    }

    fn reset_alarm(&mut self, cx: &Context<'_>) -> Option<Duration> {
        let at = self.role.poll_timeout();
        self.alarm = at.map(|at| Alarm { at, waker: Some(cx.waker().clone()) });
        at
    }
}

/// The task that calls `handle_timeout`. It exists only while the session has a deadline.
struct Alarm {
    at: Duration,
    /// `None` if the task is due to run anyway.
    waker: Option<Waker>,
}

impl<R> Drop for Locked<R> {
    fn drop(&mut self) {
        if let Some(waker) = self.alarm.take().and_then(|alarm| alarm.waker) {
            waker.wake();
        }
    }
}
