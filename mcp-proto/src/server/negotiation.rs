//! Finds each request's revision and capabilities: from the handshake, or from its own `_meta`.

use std::{borrow::Cow, sync::Arc};

use crate::{
    CallError, Capabilities, ErrorCode, Json, Method, Peer, Reply, Revision, Revisions, RpcError,
    dialect::{Dialect, Scope},
    fit::Fit,
    incoming::Inbound,
    message::Origin,
    method::Side,
    revision::Feature,
    rpc::{Body, Key},
    settings::Settings,
    types::*,
    wire::{Address, Wire},
};

const IDENTITY: [Key; 3] = [Key::Revision, Key::ClientCapabilities, Key::ClientInfo];

/// The JSON of each [`IDENTITY`] key, as the client wrote it.
type Identity = [Option<String>; IDENTITY.len()];

#[derive(Debug, Default)]
pub(super) struct Negotiation {
    /// The client that sent `initialize`.
    legacy: Option<Arc<Peer>>,
    legacy_bytes: u32,
    recent_bytes: u32,
    /// The last modern client. Clients repeat themselves, and comparing bytes is much cheaper than
    /// parsing them.
    recent: Option<(Box<Identity>, Arc<Peer>)>,
}

impl Negotiation {
    pub(super) fn legacy_client(&self) -> Option<&Peer> {
        self.legacy.as_deref()
    }

    /// A modern client is counted with each of its calls.
    pub(super) fn held_bytes(&self) -> usize {
        self.legacy_bytes as usize
    }

    /// Lets a request in, unless it is refused or is part of the handshake. Those are answered here.
    #[inline]
    pub(super) fn handle_request(
        &mut self,
        wire: &mut Wire,
        address: Address,
        method: Cow<'static, str>,
        params: Body,
        origin: Origin,
    ) -> Option<Arc<Inbound>> {
        let Wire { settings, outbox, .. } = wire;
        if let Some(outcome) = self.shake_hands(settings, &method, &params) {
            match outcome {
                Ok(result) => outbox.reply(&address, |out| out.splice(&result)),
                Err(error) => outbox.reply_error(&address, &error),
            }
            return None;
        }

        let admitted = self.client_of(&params, settings.revisions).and_then(|peer| {
            let Settings { methods, capabilities, .. } = &**settings;
            let rule = methods.check(&method, Side::Client, peer.revision, capabilities);
            let rule = rule.map_err(|_| RpcError::method_not_found(&method))?;
            methods.check_client(rule, &peer).map_err(|error| refusal(error, peer.revision))?;
            let wants_task = rule.wants_task(&params, peer.revision, &settings.capabilities)?;
            let dialect = Dialect::of(peer.revision);
            let log_level = match dialect.scope {
                Scope::Request => params.parse(Key::LogLevel).map_err(RpcError::invalid_params)?,
                Scope::Session => None,
            };
            Ok((peer, dialect, rule, wants_task, log_level))
        });
        let (peer, dialect, rule, wants_task, log_level) =
            admitted.inspect_err(|error| outbox.reply_error(&address, error)).ok()?;
        let peer_bytes = if dialect.scope == Scope::Request { self.recent_bytes } else { 0 };
        Some(Arc::new(Inbound {
            address,
            method,
            rule,
            params,
            peer,
            dialect,
            origin,
            log_level,
            wants_task,
            peer_bytes,
            is_resumed: false,
            subscription: None,
        }))
    }

    /// The outcome of a request that needs no revision to have been agreed, if this is one.
    #[inline]
    fn shake_hands(
        &mut self,
        settings: &Settings,
        method: &str,
        params: &Body,
    ) -> Option<Result<Json, RpcError>> {
        let has_handshake = || settings.revisions.and(Revisions::LEGACY).newest().is_some();
        match method {
            _ if params.has(Key::Revision) => None,
            Initialize::NAME => Some(self.initialize(settings, params)),
            Ping::NAME if has_handshake() => Some(Ok(Json::default())),
            _ => None,
        }
    }

    fn initialize(&mut self, settings: &Settings, params: &Body) -> Result<Json, RpcError> {
        if self.legacy.is_some() {
            return Err(RpcError::invalid_request("this session has been initialized already"));
        }
        let bytes = parsed_bytes([params.json().as_str()])?;
        let Initialize { protocol_version, capabilities, client_info, .. } =
            params.json().parse().map_err(|error| {
                RpcError::invalid_params(format!("bad parameters for `initialize`: {error}"))
            })?;

        // A client asks for its newest, so the best offer is the newest that is not beyond that.
        let legacy = settings.revisions.and(Revisions::LEGACY);
        let requested = protocol_version.parse::<Revision>().ok();
        let revision = legacy.iter().find(|ours| Some(*ours) <= requested).or(legacy.newest());
        let revision = revision
            .ok_or_else(|| RpcError::unsupported_revision(&protocol_version, settings.revisions))?;
        self.legacy = Some(Peer::new(revision, &capabilities, Some(client_info)).into());
        self.legacy_bytes = bytes;

        let capabilities = settings.declared_in(revision);
        let mut result =
            InitializeResult::new(revision.as_str(), capabilities, settings.info.clone());
        result.server_info.fit(revision);
        result.instructions.clone_from(&settings.instructions);
        Ok(Json::encode(&result))
    }

    fn client_of(&mut self, params: &Body, spoken: Revisions) -> Result<Arc<Peer>, RpcError> {
        let is_same = |(known, key): (&Option<String>, Key)| known.as_deref() == params.raw(key);
        match (&self.legacy, &self.recent) {
            (Some(client), _) if !params.has(Key::Revision) => Ok(client.clone()),
            (_, Some((known, client))) if known.iter().zip(IDENTITY).all(is_same) => {
                Ok(client.clone())
            }
            _ => self.read_client(params, spoken),
        }
    }

    fn read_client(&mut self, params: &Body, spoken: Revisions) -> Result<Arc<Peer>, RpcError> {
        let modern = spoken.and(Revisions::MODERN);
        let requested = params.parse::<String>(Key::Revision).map_err(RpcError::invalid_params)?;
        let revision = requested.as_ref().and_then(|name| name.parse::<Revision>().ok());
        let is_legacy = revision.is_some_and(|r| !r.is_modern());
        if let Some(client) =
            self.legacy.as_ref().filter(|_| is_legacy || modern.newest().is_none())
        {
            return Ok(client.clone());
        }
        // Any modern error would keep a client from falling back to the handshake.
        let Some(requested) = requested.filter(|_| modern.newest().is_some()) else {
            let key = Key::Revision.name();
            return Err(RpcError::invalid_params(format!(
                "send `initialize` first, or name a modern revision in `_meta` under `{key}`; \
                 this server speaks {spoken}"
            )));
        };
        let revision = revision.filter(|revision| modern.contains(*revision));
        let revision =
            revision.ok_or_else(|| RpcError::unsupported_revision(&requested, spoken))?;

        let bytes = parsed_bytes(IDENTITY.iter().filter_map(|key| params.raw(*key)))?;
        let key = Key::ClientCapabilities;
        let capabilities = params.parse::<Capabilities>(key).and_then(|capabilities| {
            capabilities.ok_or_else(|| format!("`_meta` needs `{}`", key.name()))
        });
        let info = params.parse(Key::ClientInfo).unwrap_or_default();
        let client = Peer::new(revision, &capabilities.map_err(RpcError::invalid_params)?, info);
        let identity = IDENTITY.map(|key| params.raw(key).map(str::to_owned));
        self.recent_bytes = bytes;
        let (_, client) = self.recent.insert((identity.into(), client.into()));
        Ok(client.clone())
    }
}

/// For a client that lacks an extension. Only a modern one has a code for that.
#[cold]
fn refusal(missing: CallError, revision: Revision) -> RpcError {
    let error = RpcError::from(missing);
    if revision.has(Feature::MissingCapabilityCode) {
        return error;
    }
    RpcError::new(ErrorCode::METHOD_NOT_FOUND, error.message)
}

/// Roughly what a client's description of itself holds once it is parsed. That can be a hundred
/// times its text, so the values are counted first.
fn parsed_bytes<'a>(parts: impl IntoIterator<Item = &'a str>) -> Result<u32, RpcError> {
    const MAX_VALUES: usize = 4096;
    const BYTES_PER_VALUE: usize = 192;
    let (mut text, mut values) = (0, 0);
    for json in parts {
        text += json.len();
        let (mut is_in_string, mut is_escaped) = (false, false);
        for byte in json.bytes() {
            is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            values += usize::from(!is_in_string && matches!(byte, b',' | b'[' | b'{'));
        }
    }
    if values > MAX_VALUES {
        let why = format!("the client's capabilities and name hold more than {MAX_VALUES} values");
        return Err(RpcError::invalid_params(why));
    }
    Ok(u32::try_from(2 * text + values * BYTES_PER_VALUE).unwrap_or(u32::MAX))
}

/// The result of `server/discover`.
pub(super) fn discovery(settings: &Settings, revision: Revision) -> Reply {
    Reply::raw(Json::object(|result| {
        result.put("supportedVersions", &settings.revisions.names());
        result.put("capabilities", &settings.declared_in(revision));
        result.put_some("instructions", settings.instructions.as_ref());
    }))
}
