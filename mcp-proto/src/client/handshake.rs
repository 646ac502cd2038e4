//! Finds the server's era, and agrees on a revision.
//!
//! No one error code means "legacy": old servers answer the probe with any of several, with
//! silence, or by exiting. Only a well-formed modern reply means "modern".

use std::sync::Arc;

use super::{ClientConfig, ClientEvent, ClientSession, Purpose, Timer, calls::Step};
use crate::{
    CallError, CallId, Capabilities, Capability, ErrorCode, Json, Method, Notify, Peer, Revision,
    Revisions, StreamId,
    fit::Fit,
    json::Object,
    rpc::{Body, Key},
    types::*,
};

/// The first probe, one after -32022, and one if a slow server turns out to be modern after all.
const MAX_PROBES: u8 = 3;

#[derive(Debug)]
pub(super) enum Phase {
    Probing { revision: Revision, probes: u8, may_fall_back: bool },
    Initializing { probes: u8, probe_was_silent: bool },
    Ready(Link),
    Closed { error: CallError, probe_was_fatal: bool },
}

impl Phase {
    /// Whether the handshake is under way, and has sent something that a legacy server may choke on.
    pub(super) fn has_probed(&self) -> bool {
        matches!(self, Self::Probing { .. } | Self::Initializing { probes: 1.., .. })
    }
}

/// What was agreed.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) server: Arc<Peer>,
    /// Our own capabilities in the agreed revision.
    pub(super) declared: Capabilities,
    /// The same, encoded for a modern `_meta`: without the tasks extension, and with it.
    encoded: [Json; 2],
}

impl Link {
    fn new(server: Peer, ours: &Capabilities) -> Self {
        let declared = ours.declared_in(server.revision);
        let with_tasks = declared.clone().with(Capability::TasksExtension);
        let encoded = [&declared, &with_tasks].map(Json::encode);
        Self { server: Arc::new(server), declared, encoded }
    }

    /// Writes what a modern request says about its sender.
    pub(super) fn identify(&self, meta: &mut Object<'_>, info: &Json, with_tasks: bool) {
        meta.put(Key::Revision.name(), &self.server.revision);
        meta.raw(Key::ClientInfo.name(), info.as_str());
        meta.raw(Key::ClientCapabilities.name(), self.encoded[usize::from(with_tasks)].as_str());
    }
}

impl ClientSession {
    /// If the connection ended during the era probe, the configuration with which to try a new one.
    /// Some old servers exit on a request that they do not know.
    pub fn fallback(&self) -> Option<ClientConfig> {
        let legacy = self.wire.settings.revisions.and(Revisions::LEGACY);
        let fatal = matches!(self.phase, Phase::Closed { probe_was_fatal: true, .. });
        (fatal && legacy.newest().is_some()).then(|| self.config.clone().revisions(legacy))
    }

    pub(super) fn link(&self) -> Option<&Link> {
        match &self.phase {
            Phase::Ready(link) => Some(link),
            _ => None,
        }
    }

    pub(super) fn open(&mut self) {
        self.phase = Phase::Initializing { probes: 0, probe_was_silent: false };
        if let Some(name) = self.wire.settings.capabilities.misnamed_extension() {
            let why = format!("the extension {name:?} must be named like `com.example/feature`");
            return self.fail(CallError::InvalidRequest(why));
        }
        let ours = self.wire.settings.revisions;
        match ours.newest() {
            Some(revision) if revision.is_modern() => {
                self.probe(revision, 0, self.newest_legacy().is_some())
            }
            Some(revision) => self.initialize(revision, 0, false),
            None => self
                .fail(CallError::InvalidRequest("the client's set of revisions is empty".into())),
        }
    }

    pub(super) fn continue_handshake(&mut self, result: Result<Body, CallError>) {
        match self.phase {
            Phase::Probing { revision, probes, may_fall_back } => {
                self.probed(result, revision, probes, may_fall_back)
            }
            Phase::Initializing { probes, probe_was_silent } => {
                self.initialized(result, probes, probe_was_silent)
            }
            Phase::Ready(_) | Phase::Closed { .. } => {}
        }
    }

    pub(super) fn handshake_timed_out(&mut self) {
        match self.phase {
            _ if self.is_signing_in() => self.extend_handshake(self.wire.now),
            _ if self.lines.may_lack_newline() => {
                self.fail(CallError::PeerMisbehaved("it ends no message with a newline".into()))
            }
            Phase::Probing { probes, may_fall_back: true, .. } => self.probe_unanswered(probes),
            _ => self.fail(CallError::Timeout(self.config.timeout)),
        }
    }

    fn probe_unanswered(&mut self, probes: u8) {
        match self.newest_legacy() {
            Some(legacy) => self.initialize(legacy, probes, true),
            None => self.no_common_revision(Vec::new()),
        }
    }

    fn probed(
        &mut self,
        result: Result<Body, CallError>,
        revision: Revision,
        probes: u8,
        may_fall_back: bool,
    ) {
        let offered = match result {
            Ok(body) => match body.json().parse::<DiscoverResult>() {
                Ok(found)
                    if found.supported_versions.iter().any(|name| name == revision.as_str()) =>
                {
                    // Drafts of the revision had `serverInfo` in the result itself.
                    let info = body.get(Key::ServerInfo).or_else(|| body.json().get("serverInfo"));
                    let mut server =
                        Peer::new(revision, &found.capabilities, info.and_then(|i| i.parse().ok()));
                    server.instructions = found.instructions;
                    return self.ready(server);
                }
                Ok(found) => Some(found.supported_versions),
                Err(_) => None,
            },
            Err(CallError::Rpc(error))
                if matches!(
                    error.code,
                    ErrorCode::HEADER_MISMATCH | ErrorCode::MISSING_CAPABILITY
                ) =>
            {
                return self.fail(CallError::Rpc(error));
            }
            Err(CallError::Rpc(error)) => error.supported_revisions(),
            // A firewall may block a method that it does not know.
            Err(CallError::PeerMisbehaved(_) | CallError::Http { status: 403, .. })
                if may_fall_back =>
            {
                None
            }
            // A legacy server may crash on one, but a modern server may only be restarting.
            Err(
                CallError::Http { status: 502, .. }
                | CallError::Transport(_)
                | CallError::Unreachable(_),
            ) if may_fall_back => {
                return self.probe_unanswered(probes);
            }
            Err(error) => return self.fail(error),
        };
        match (offered, self.newest_legacy().filter(|_| may_fall_back)) {
            (Some(offered), _) => self.take_offer(offered, probes),
            (None, Some(legacy)) => self.initialize(legacy, probes, false),
            (None, None) => self.no_common_revision(Vec::new()),
        }
    }

    fn initialized(&mut self, result: Result<Body, CallError>, probes: u8, probe_was_silent: bool) {
        let ours = self.wire.settings.revisions;
        let result = match (result, ours.and(Revisions::MODERN).newest()) {
            (Ok(body), _) => body.json().parse::<InitializeResult>(),
            (Err(CallError::Rpc(error)), modern) => {
                return match (error.offered_revisions(), modern) {
                    (Some(offered), _) => self.take_offer(offered, probes + 1),
                    // The probe may only have been slow, and have fixed the server's era since.
                    (None, Some(modern)) if probe_was_silent => self.probe(modern, probes, false),
                    (None, _) => self.fail(CallError::Rpc(error)),
                };
            }
            (Err(error), _) => return self.fail(error),
        };
        let result = match result {
            Ok(result) => result,
            Err(error) => {
                return self.fail(CallError::malformed("the result of `initialize`", error));
            }
        };

        let spoken = |revision: &Revision| ours.and(Revisions::LEGACY).contains(*revision);
        let Some(revision) = result.protocol_version.parse().ok().filter(spoken) else {
            return self.no_common_revision(vec![result.protocol_version]);
        };
        let mut server = Peer::new(revision, &result.capabilities, Some(result.server_info));
        server.instructions = result.instructions;
        self.wire.outbox.notify(StreamId::MAIN, Initialized::NAME, |_| {});
        self.ready(server);
    }

    fn take_offer(&mut self, offered: Vec<String>, probes: u8) {
        let theirs = offered.iter().filter_map(|name| name.parse().ok()).collect();
        match self.wire.settings.revisions.and(theirs).newest().filter(|_| probes < MAX_PROBES) {
            Some(revision) if revision.is_modern() => self.probe(revision, probes, false),
            Some(revision) => self.initialize(revision, probes, false),
            None => self.no_common_revision(offered),
        }
    }

    fn probe(&mut self, revision: Revision, probes: u8, may_fall_back: bool) {
        let settings = self.wire.settings.clone();
        let link =
            Link::new(Peer::new(revision, &Capabilities::new(), None), &settings.capabilities);
        let timeout = if may_fall_back { self.config.probe_timeout } else { self.config.timeout };
        self.phase = Phase::Probing { revision, probes: probes + 1, may_fall_back };
        self.send_handshake(Discover::NAME, timeout, |out| {
            out.nest(Key::Meta.name(), |meta| link.identify(meta, &settings.info_json, true));
        });
    }

    fn initialize(&mut self, revision: Revision, probes: u8, probe_was_silent: bool) {
        let settings = &self.wire.settings;
        let declared = settings.capabilities.declared_in(revision);
        let mut params = Initialize::new(revision.as_str(), declared, settings.info.clone());
        params.client_info.fit(revision);
        self.phase = Phase::Initializing { probes, probe_was_silent };
        self.send_handshake(Initialize::NAME, self.config.timeout, |out| out.spread(&params));
    }

    fn send_handshake(
        &mut self,
        method: &str,
        timeout: std::time::Duration,
        params: impl FnOnce(&mut Object<'_>),
    ) {
        // A probe that timed out is not cancelled: a legacy server would not know what that meant.
        while let Some((&id, _)) = self.sent.iter().next() {
            self.drop_request(id);
        }
        let id = self.wire.outbox.request(StreamId::MAIN, method, |out, _| params(out));
        self.sent.insert(id, Purpose::Handshake);
        self.timers.set(Timer::Handshake, self.wire.now.after(timeout));
    }

    fn ready(&mut self, server: Peer) {
        let link = Link::new(server, &self.wire.settings.capabilities);
        self.timers.clear(&Timer::Handshake);
        self.events.push_back(ClientEvent::Ready(link.server.clone()));
        self.phase = Phase::Ready(link);
        for call in self.calls.find(|call| matches!(call.step, Step::Queued)) {
            self.start(CallId(call));
        }
    }

    fn no_common_revision(&mut self, theirs: Vec<String>) {
        self.fail(CallError::NoCommonRevision { ours: self.wire.settings.revisions, theirs });
    }

    fn newest_legacy(&self) -> Option<Revision> {
        self.wire.settings.revisions.and(Revisions::LEGACY).newest()
    }
}
