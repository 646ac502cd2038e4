//! An endpoint's graceful shutdown. It takes no new work, but all that the work under way needs.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_proto::{
    Principal,
    http::{Purpose, Refusal, Route},
};

use super::{Endpoint, end_input, sessions::shutting_down};
use crate::{future::eventually, hub::Hub, server::Serving, sync::Flag};

#[derive(Default)]
pub(super) struct Shutdown {
    /// Set when it begins.
    deadline: OnceLock<Duration>,
    /// Set once every session has been told to end.
    is_over: Flag,
}

impl Shutdown {
    pub(super) fn has_begun(&self) -> bool {
        self.deadline.get().is_some()
    }
}

impl Endpoint {
    /// Returns the time that is left. Only the first call begins anything.
    pub(super) fn begin_shutdown(self: &Arc<Self>) -> Duration {
        let (now, patience) = (self.runtime.elapsed(), self.gate.limits().drain_timeout);
        if self.shutdown.deadline.set(now.saturating_add(patience)).is_ok() {
            if let Some(replica) = self.server.replica() {
                replica.begin_drain();
            }
            self.stateless.waiting().iter().for_each(end_input);
            // A client that hears its questions on the GET stream still needs that.
            if !self.options.streams.questions_on_get {
                self.sessions.all().iter().for_each(end_get_stream);
            }
            self.runtime.spawn(Box::pin(self.clone().close_when_done()));
        }
        self.time_left()
    }

    pub(super) async fn shut_down(self: &Arc<Self>) {
        self.begin_shutdown();
        self.shutdown.is_over.wait().await;
        self.server.drain_within(self.time_left()).await;
    }

    /// Refuses new work once a shutdown has begun.
    pub(super) fn check_open(
        &self,
        route: &Route,
        purpose: Purpose,
        principal: Option<&Principal>,
    ) -> Result<(), Refusal> {
        if !purpose.is_new() || !self.shutdown.has_begun() {
            return Ok(());
        }
        // The balancer would keep sending this session here. Told that it has ended, its client
        // opens another, and repeats the request there.
        if let Route::Post { session: id, .. } = route
            && self.has_stand_ins()
            && !owes_replies(&self.sessions.find(id, principal)?)
        {
            self.sessions.delete(id, principal)?;
            return Err(Refusal::unknown_session());
        }
        Err(shutting_down())
    }

    /// Whether work under way may need a request that only this server can take.
    #[cfg(feature = "hyper")]
    pub(super) fn needs_requests(&self) -> bool {
        !self.shutdown.is_over.is_set()
            && (!self.has_stand_ins() || self.sessions.all().iter().any(owes_replies))
    }

    /// Whether other replicas can take any request that is not for a legacy session of this one.
    pub(super) fn has_stand_ins(&self) -> bool {
        self.options.is_replica() && (self.server.replica().is_some() || !self.server.has_work())
    }

    async fn close_when_done(self: Arc<Self>) {
        let waiting = || self.stateless.waiting().into_iter();
        let is_done = || {
            !self.server.has_work()
                && !waiting().chain(self.sessions.all()).any(|it| owes_replies(&it))
        };
        let is_in_time = eventually(&*self.runtime, self.time_left(), is_done).await;
        for session in self.sessions.close().into_iter().chain(waiting()) {
            if is_in_time {
                // A call that was let in just before the shutdown began may have started since.
                end_input(&session);
            } else {
                session.with(|serving, now| serving.session.close(now));
            }
        }
        self.shutdown.is_over.set();
    }

    fn time_left(&self) -> Duration {
        let deadline = self.shutdown.deadline.get().copied().unwrap_or_default();
        deadline.saturating_sub(self.runtime.elapsed())
    }
}

fn owes_replies(session: &Arc<Hub<Serving>>) -> bool {
    session.peek(|serving| {
        serving.http().is_some_and(|(exchanges, session)| {
            session.has_direct_calls() || exchanges.has_undelivered(session)
        })
    })
}

/// A new GET stream takes the place of the one that is open, whose response then ends.
fn end_get_stream(session: &Arc<Hub<Serving>>) {
    session.with(|serving, now| {
        if let Some((exchanges, session)) = serving.http().filter(|(all, _)| all.has_connections())
            && let Ok(exchange) = exchanges.get(session, None)
        {
            exchanges.release(session, now, exchange);
        }
    });
}
