//! What a transport needs of the session when each request has a stream of its own, which can
//! break or be challenged for a token while the session lives.

use std::borrow::Cow;

use super::{ClientSession, calls::Outgoing, link::Purpose};
use crate::{
    CallError, Limits, Method, Now, StreamId,
    mirror::Mirrors,
    rpc::{Body, Key},
    types::*,
};

impl ClientSession {
    /// Its limits.
    pub fn limits(&self) -> &Limits {
        &self.config.settings.limits
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.negotiation.closed_by().is_some()
    }

    /// Whether the request that opened `stream` has yet to get its reply.
    pub(crate) fn awaits(&self, stream: StreamId) -> bool {
        i64::try_from(stream.0).is_ok_and(|request| self.awaits_response(request))
    }

    /// Whether someone waits on `stream`. A subscription is kept up in the background.
    pub(crate) fn has_caller(&self, stream: StreamId) -> bool {
        match self.purpose_of(stream) {
            Some(Purpose::Call(call)) => {
                self.calls.get(call).is_some_and(|it| it.request.method != Listen::NAME)
            }
            Some(Purpose::Query(_) | Purpose::Probe(_) | Purpose::Update(_)) => true,
            Some(Purpose::Subscribe(_)) | None => false,
        }
    }

    /// Whether the request on `stream` has the answers of a round.
    pub(crate) fn answers_round(&self, stream: StreamId) -> bool {
        self.outgoing_on(stream).is_some_and(Outgoing::answers_round)
    }

    /// Whether the request on `stream` waits for a task, and so is repeated if it breaks.
    pub(crate) fn follows_task(&self, stream: StreamId) -> bool {
        matches!(self.purpose_of(stream), Some(Purpose::Query(_)))
    }

    /// What the request on `stream` repeats in `Mcp-Name`. A proxy cannot know whether a custom
    /// method needs that, and so sends it if there is anything to send.
    pub(crate) fn mirrored_target<'a>(
        &self,
        stream: StreamId,
        method: &str,
        params: &'a Body,
    ) -> Option<Cow<'a, str>> {
        match self.outgoing_on(stream) {
            Some(call) if call.is_opaque() => params.text(Key::Name).or(params.text(Key::Uri)),
            _ => self.config.settings.methods.mirrored_target(method, params),
        }
    }

    /// The arguments that the request on `stream` repeats in headers.
    pub(crate) fn mirrors_on(&self, stream: StreamId) -> Option<Mirrors> {
        let call = self.outgoing_on(stream)?;
        match &call.tool {
            Some(tool) => Mirrors::of(&tool.input_schema).ok(),
            None => call.request.mirrors.as_deref().cloned(),
        }
    }

    /// The request that opened `stream` will get no reply.
    pub(crate) fn fail_stream(&mut self, now: Now, stream: StreamId, error: CallError) {
        self.wire.set_time(now);
        self.handle_response(i64::try_from(stream.0).ok(), Err(error));
    }

    /// The server has lost the session. Its requests' ids will mean something else in the next.
    pub(crate) fn forget_questions(&mut self, now: Now) {
        self.wire.set_time(now);
        self.incoming.cancel_all(&mut self.wire);
        self.run();
        for call in self.calls.ids() {
            self.questions.expect_again(self.wire.now, call);
        }
    }

    /// The server has not read the answer on `stream`, which will not be sent again.
    pub(crate) fn take_back_answer(&mut self, stream: StreamId) {
        self.questions.spare.take_back(stream);
    }

    /// Tells a new legacy session what the old one knew.
    pub(crate) fn restore(&mut self, now: Now) {
        self.wire.set_time(now);
        self.forget_lists();
        if let Some(out) = &mut self.negotiation.out(&mut self.wire, &mut self.effects) {
            if let Some(level) = out.link.log_level {
                out.command(&SetLevel::new(level));
            }
            self.subscriptions.restore(out);
        }
    }

    /// A server that asks for a token is not a silent one, so the probe's short timeout is lifted.
    pub(crate) fn extend_handshake(&mut self, now: Now) {
        self.wire.set_time(now);
        self.negotiation.extend(self.wire.now.after(self.config.call_timeout()));
    }

    pub(crate) fn is_signing_in(&self) -> bool {
        self.calls.is_signing_in()
    }

    /// The time that a person takes to sign in counts against no timeout.
    pub(crate) fn begin_sign_in(&mut self, now: Now) {
        self.wire.set_time(now);
        self.calls.begin_sign_in(self.wire.now);
    }

    pub(crate) fn end_sign_in(&mut self, now: Now) {
        if self.is_signing_in() {
            self.extend_handshake(now);
            self.calls.end_sign_in(self.wire.now);
        }
    }

    fn outgoing_on(&self, stream: StreamId) -> Option<&Outgoing> {
        let Purpose::Call(call) = self.purpose_of(stream)? else { return None };
        self.calls.get(call)
    }

    fn purpose_of(&self, stream: StreamId) -> Option<Purpose> {
        self.negotiation.link()?.purpose(i64::try_from(stream.0).ok()?)
    }
}
