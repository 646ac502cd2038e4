//! The time that a handler has taken, without that in which it has waited for an answer.

use std::{sync::Mutex, time::Duration};

use crate::{
    runtime::SharedRuntime,
    sync::{Condition, lock},
};

pub(crate) struct Stopwatch {
    runtime: SharedRuntime,
    state: Mutex<State>,
    resumed: Condition,
}

enum State {
    /// It would show zero at `origin`, had it never been paused.
    Running {
        origin: Duration,
    },
    Paused {
        shows: Duration,
        questions: usize,
    },
}

impl Stopwatch {
    pub(super) fn start(runtime: SharedRuntime) -> Self {
        let state = Mutex::new(State::Running { origin: runtime.elapsed() });
        Self { runtime, state, resumed: Condition::default() }
    }

    /// Completes once it shows `limit`. A pause can only put that off, so no sleep is cut short.
    pub(crate) async fn reaches(&self, limit: Duration) {
        loop {
            let shows = self.resumed.until(|| match *lock(&self.state) {
                State::Running { origin } => Some(self.runtime.elapsed().saturating_sub(origin)),
                State::Paused { .. } => None,
            });
            match limit.saturating_sub(shows.await) {
                Duration::ZERO => return,
                left => self.runtime.sleep(left).await,
            }
        }
    }

    /// It stands still until every pause has been dropped.
    pub(super) fn pause(&self) -> Pause<'_> {
        let mut state = lock(&self.state);
        *state = match *state {
            State::Running { origin } => {
                State::Paused { shows: self.runtime.elapsed().saturating_sub(origin), questions: 1 }
            }
            State::Paused { shows, questions } => State::Paused { shows, questions: questions + 1 },
        };
        Pause(self)
    }
}

pub(super) struct Pause<'a>(&'a Stopwatch);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let Stopwatch { runtime, state, resumed } = self.0;
        let mut state = lock(state);
        match &mut *state {
            State::Paused { questions: questions @ 2.., .. } => *questions -= 1,
            State::Paused { shows, .. } => {
                *state = State::Running { origin: runtime.elapsed().saturating_sub(*shows) };
            }
            State::Running { .. } => {}
        }
        drop(state);
        resumed.notify_all();
    }
}
