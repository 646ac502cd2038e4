//! Finds the server's era, and agrees on a revision.
//!
//! No one error code means "legacy": old servers answer the probe with any of several, with
//! silence, or by exiting. Only a well-formed modern reply means "modern".

use std::time::Duration;

use super::{
    config::ClientConfig,
    effect::Effects,
    link::{Link, Out, identity},
};
use crate::{
    CallError, ErrorCode, Method, Notify, Peer, Revision, Revisions, StreamId,
    fit::Fit,
    rpc::{Body, Key},
    types::*,
    wire::Wire,
};

/// The first probe, one after -32022, and one if a slow server turns out to be modern after all.
const MAX_PROBES: u8 = 3;

/// The session's phase. A method that fails leaves it to the session to [close](Self::close) it.
#[derive(Debug)]
pub(super) enum Negotiation {
    Opening(Handshake),
    Ready(Link),
    Closed { error: CallError, probe_was_fatal: bool },
}

/// The one request that is open before the server has been reached.
#[derive(Debug)]
pub(super) struct Handshake {
    request: i64,
    deadline: Duration,
    step: Step,
    probes: u8,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// `server/discover`, with the revision to try if the server turns out not to know it.
    Probe { revision: Revision, fallback: Option<Revision> },
    /// `initialize`.
    Initialize { revision: Revision, probe_was_silent: bool },
}

/// What the response to a step leads to.
enum Next {
    Step(Step),
    Ready(Box<Peer>),
}

impl Negotiation {
    /// Sends the first request, unless `config` cannot be used.
    pub(super) fn open(wire: &mut Wire, config: &ClientConfig) -> Self {
        let settings = &config.settings;
        let why =
            match (settings.methods.mistake(&settings.capabilities), settings.revisions.newest()) {
                (None, Some(newest)) => {
                    let step =
                        Step::toward(newest, settings.revisions.and(Revisions::LEGACY).newest());
                    return Self::Opening(Handshake::send(wire, config, step, 0));
                }
                (None, None) => "the client's set of revisions is empty".into(),
                (Some(mistake), _) => mistake,
            };
        Self::Closed { error: CallError::InvalidRequest(why), probe_was_fatal: false }
    }

    pub(super) fn link(&self) -> Option<&Link> {
        if let Self::Ready(link) = self { Some(link) } else { None }
    }

    /// What a part is lent, once the server has been reached.
    pub(super) fn out<'a>(
        &'a mut self,
        wire: &'a mut Wire,
        effects: &'a mut Effects,
    ) -> Option<Out<'a>> {
        if let Self::Ready(link) = self { Some(Out { wire, link, effects }) } else { None }
    }

    /// The handshake's request, while that is under way.
    pub(super) fn request(&self) -> Option<i64> {
        if let Self::Opening(handshake) = self { Some(handshake.request) } else { None }
    }

    /// The request that a message without an id must be about, if there can be no other.
    pub(super) fn sole_request(&self, wire: &Wire) -> Option<i64> {
        match self {
            Self::Opening(Handshake {
                step: Step::Initialize { probe_was_silent: true, .. },
                ..
            }) => None,
            Self::Ready(link) => link.sole_request(wire),
            _ => self.request(),
        }
    }

    pub(super) fn closed_by(&self) -> Option<&CallError> {
        if let Self::Closed { error, .. } = self { Some(error) } else { None }
    }

    /// Takes the response to [`Self::request`].
    pub(super) fn handle_response(
        &mut self,
        wire: &mut Wire,
        config: &ClientConfig,
        result: Result<Body, CallError>,
    ) -> Result<(), CallError> {
        let Self::Opening(handshake) = self else { return Ok(()) };
        let ours = config.settings.revisions;
        let next = match handshake.step {
            Step::Probe { revision, fallback } => {
                handshake.probed(ours, revision, fallback, result)
            }
            Step::Initialize { probe_was_silent, .. } => {
                handshake.initialized(ours, probe_was_silent, result)
            }
        };
        match next? {
            Next::Step(step) => *handshake = Handshake::send(wire, config, step, handshake.probes),
            Next::Ready(server) => {
                if matches!(handshake.step, Step::Initialize { .. }) {
                    wire.outbox.notify(StreamId::MAIN, Initialized::NAME, |_| {});
                }
                *self = Self::Ready(Link::new(*server, config, handshake.request));
            }
        }
        Ok(())
    }

    /// The handshake's [deadline](Self::poll_timeout) has passed.
    pub(super) fn time_out(
        &mut self,
        wire: &mut Wire,
        config: &ClientConfig,
    ) -> Result<(), CallError> {
        let Self::Opening(handshake) = self else { return Ok(()) };
        let Step::Probe { fallback: Some(revision), .. } = handshake.step else {
            return Err(CallError::Timeout(config.call_timeout()));
        };
        // The probe is not cancelled: a legacy server would not know what that meant.
        wire.outbox.abort(handshake.request);
        let step = Step::Initialize { revision, probe_was_silent: true };
        *handshake = Handshake::send(wire, config, step, handshake.probes);
        Ok(())
    }

    pub(super) fn extend(&mut self, deadline: Duration) {
        if let Self::Opening(handshake) = self {
            handshake.deadline = deadline;
        }
    }

    pub(super) fn close(&mut self, error: CallError) {
        let has_probed = matches!(self, Self::Opening(Handshake { probes: 1.., .. }));
        let probe_was_fatal = has_probed && matches!(error, CallError::Closed(_));
        *self = Self::Closed { error, probe_was_fatal };
    }

    pub(super) fn poll_timeout(&self) -> Option<Duration> {
        if let Self::Opening(handshake) = self { Some(handshake.deadline) } else { None }
    }
}

impl Handshake {
    fn send(wire: &mut Wire, config: &ClientConfig, step: Step, mut probes: u8) -> Self {
        let (settings, mut timeout) = (&config.settings, config.call_timeout());
        let request = match step {
            Step::Probe { revision, fallback } => {
                probes += 1;
                if fallback.is_some() {
                    timeout = config.probe_timeout;
                }
                wire.outbox.request(StreamId::MAIN, Discover::NAME, |params, _| {
                    params.raw(Key::Meta.name(), identity(settings, revision, true).as_str());
                })
            }
            Step::Initialize { revision, .. } => {
                let declared = settings.declared_in(revision);
                let mut ours = Initialize::new(revision.as_str(), declared, settings.info.clone());
                ours.client_info.fit(revision);
                wire.outbox.request(StreamId::MAIN, Initialize::NAME, |out, _| out.spread(&ours))
            }
        };
        Self { request, deadline: wire.now.after(timeout), step, probes }
    }

    fn probed(
        &self,
        ours: Revisions,
        revision: Revision,
        fallback: Option<Revision>,
        result: Result<Body, CallError>,
    ) -> Result<Next, CallError> {
        let fall_back = |probe_was_silent, error| {
            Ok(Next::Step(Step::Initialize { revision: fallback.ok_or(error)?, probe_was_silent }))
        };
        let offered = match result {
            Ok(body) => match body.json().parse::<DiscoverResult>() {
                Ok(found) if found.supported_versions.iter().any(|it| it == revision.as_str()) => {
                    // Drafts of the revision had `serverInfo` in the result itself.
                    let info = body.get(Key::ServerInfo).or_else(|| body.json().get("serverInfo"));
                    let info = info.and_then(|info| info.parse().ok());
                    let server = Peer::new(revision, &found.capabilities, info);
                    return Ok(Next::Ready(Box::new(Peer {
                        instructions: found.instructions,
                        ..server
                    })));
                }
                found => found.ok().map(|found| found.supported_versions),
            },
            Err(CallError::Rpc(error)) => match error.code {
                ErrorCode::HEADER_MISMATCH | ErrorCode::MISSING_CAPABILITY => {
                    return Err(CallError::Rpc(error));
                }
                _ => error.supported_revisions(),
            },
            // A firewall may block a method that it does not know.
            Err(error @ (CallError::PeerMisbehaved(_) | CallError::Http { status: 403, .. })) => {
                return fall_back(false, error);
            }
            // A legacy server may crash on one, but a modern server may only be restarting.
            Err(
                error @ (CallError::Http { status: 502, .. }
                | CallError::Transport(_)
                | CallError::Unreachable(_)),
            ) => return fall_back(true, error),
            Err(error) => return Err(error),
        };
        match offered {
            Some(offered) => self.take_offer(ours, offered),
            None => fall_back(false, CallError::NoCommonRevision { ours, theirs: Vec::new() }),
        }
    }

    fn initialized(
        &mut self,
        ours: Revisions,
        probe_was_silent: bool,
        result: Result<Body, CallError>,
    ) -> Result<Next, CallError> {
        if let Err(CallError::Rpc(error)) = &result {
            if let Some(offered) = error.offered_revisions() {
                // This counts as a probe, so that offers cannot go on without end.
                self.probes += 1;
                return self.take_offer(ours, offered);
            }
            // The probe may only have been slow, and have fixed the server's era since.
            if probe_was_silent && let Some(revision) = ours.and(Revisions::MODERN).newest() {
                return Ok(Next::Step(Step::Probe { revision, fallback: None }));
            }
        }
        let result = result?.json().parse::<InitializeResult>();
        let result =
            result.map_err(|why| CallError::malformed("the result of `initialize`", why))?;

        let is_spoken = |revision: &Revision| ours.and(Revisions::LEGACY).contains(*revision);
        let Some(revision) = result.protocol_version.parse().ok().filter(is_spoken) else {
            return Err(CallError::NoCommonRevision {
                ours,
                theirs: vec![result.protocol_version],
            });
        };
        let server = Peer::new(revision, &result.capabilities, Some(result.server_info));
        Ok(Next::Ready(Box::new(Peer { instructions: result.instructions, ..server })))
    }

    fn take_offer(&self, ours: Revisions, theirs: Vec<String>) -> Result<Next, CallError> {
        let known = theirs.iter().filter_map(|name| name.parse().ok()).collect();
        let common = ours.and(known).newest().filter(|_| self.probes < MAX_PROBES);
        let revision = common.ok_or(CallError::NoCommonRevision { ours, theirs })?;
        Ok(Next::Step(Step::toward(revision, None)))
    }
}

impl Step {
    fn toward(revision: Revision, fallback: Option<Revision>) -> Self {
        if revision.is_modern() {
            Self::Probe { revision, fallback }
        } else {
            Self::Initialize { revision, probe_was_silent: false }
        }
    }
}
