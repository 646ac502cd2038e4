//! Time that goes to authorization, which is not the server's to answer for.

use super::{ClientSession, Timer, handshake::Phase};
use crate::Now;

impl ClientSession {
    pub(crate) fn is_signing_in(&self) -> bool {
        self.pauses.signing_in.is_held()
    }

    /// A server that asks for a token is not a silent one, so the probe's short timeout is lifted.
    pub(crate) fn extend_handshake(&mut self, now: Now) {
        self.wire.set_time(now);
        if matches!(self.phase, Phase::Probing { .. } | Phase::Initializing { .. }) {
            self.timers.set(Timer::Handshake, self.wire.now.after(self.config.timeout));
        }
    }

    pub(crate) fn begin_sign_in(&mut self, now: Now) {
        self.wire.set_time(now);
        self.pauses.asking.hold(self.wire.now.mono);
        self.pauses.signing_in.hold(self.wire.now.mono);
    }

    pub(crate) fn end_sign_in(&mut self, now: Now) {
        if self.is_signing_in() {
            self.extend_handshake(now);
            self.pauses.asking.release(self.wire.now.mono);
            self.pauses.signing_in.release(self.wire.now.mono);
        }
    }
}
