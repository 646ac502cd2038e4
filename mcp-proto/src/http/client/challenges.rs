//! Exchanges that wait for a token. Whoever carries them gets it, and sends the request again.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header::WWW_AUTHENTICATE};

use super::{ExchangeId, SIDE_TIMEOUT, Timer, Transport, job::Kind};
use crate::{CallError, ClientSession, Now};

impl Transport {
    /// Whether a response refuses its request for want of a good token.
    pub fn is_challenge(status: StatusCode, headers: &HeaderMap) -> bool {
        status == StatusCode::UNAUTHORIZED
            || (status == StatusCode::FORBIDDEN && headers.contains_key(WWW_AUTHENTICATE))
    }

    /// The server has refused an exchange for want of a token, and it will be sent again with one.
    ///
    /// Returns whether a call is waiting for it. Only then is it worth asking a person to sign in.
    pub fn handle_challenge(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
    ) -> bool {
        session.extend_handshake(now);
        self.open.get(&id).is_some_and(|open| match open.job.kind {
            Kind::Probe | Kind::Initialize | Kind::OldStream | Kind::Answer => true,
            Kind::Request => session.has_caller(open.job.stream),
            Kind::Renew => self.held.iter().any(|job| session.has_caller(job.stream)),
            _ => false,
        })
    }

    /// Stops every timeout while a person signs in, until [`Self::end_sign_in`]. Returns how long
    /// to wait for them.
    pub fn begin_sign_in(&mut self, session: &mut ClientSession, now: Now) -> Duration {
        session.begin_sign_in(now);
        session.limits().question_timeout
    }

    /// The person has signed in, or will not.
    pub fn end_sign_in(&mut self, session: &mut ClientSession, now: Now) {
        session.end_sign_in(now);
        for (id, _) in self.open.iter().filter(|(_, open)| open.job.kind.has_deadline()) {
            self.timers.set(Timer::Deadline(*id), now.after(SIDE_TIMEOUT));
        }
    }

    /// An exchange is over since no token could be had. Its call ends with `error`.
    pub fn handle_denial(
        &mut self,
        session: &mut ClientSession,
        now: Now,
        id: ExchangeId,
        error: CallError,
    ) {
        if let Some(open) = self.remove(id) {
            self.failed(session, now, open.job, error);
        }
    }
}
