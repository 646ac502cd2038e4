//! A real client and a real server, joined in memory on a fake clock.
//!
//! ```
//! use mcp_proto::{testing::*, types::*, *};
//!
//! let server = server_config().capabilities(Capabilities::new().with(Capability::Tools));
//! let mut pair = Pair::new(client_config().look_up_tools(false), server);
//! pair.client.request(pair.now, Request::new(&CallTool::new("slow")));
//! assert!(matches!(pair.server_event(), Some(ServerEvent::Call(_))));
//!
//! // Nobody answers, so after a minute the client gives up, and the server is told.
//! pair.advance(std::time::Duration::from_secs(60));
//! assert!(matches!(pair.server_event(), Some(ServerEvent::Ended { .. })));
//! ```

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use crate::{
    ClientConfig, ClientEvent, ClientSession, Entropy, Json, Limits, Message, Now, Principal,
    ServerConfig, ServerEvent, ServerSession, Session, StreamId, collections::earliest,
    types::Implementation,
};

/// The time at which a [`Pair`] starts: 2026-01-01T00:00:00Z.
pub const START: Now = Now { mono: Duration::ZERO, unix: Duration::from_secs(1_767_225_600) };

/// Bytes that look random and are the same for the same seed. They protect nothing.
pub fn entropy(seed: u64) -> Entropy {
    // SplitMix64.
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    let state = AtomicU64::new(seed);
    Entropy::new(move |buffer| {
        for chunk in buffer.chunks_mut(8) {
            let mut word = state.fetch_add(STEP, Ordering::Relaxed).wrapping_add(STEP);
            word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            chunk.copy_from_slice(&(word ^ (word >> 31)).to_le_bytes()[..chunk.len()]);
        }
    })
}

/// A client's default configuration, with seeded entropy.
pub fn client_config() -> ClientConfig {
    ClientConfig::new(Implementation::new("test-client", "1"), entropy(1))
}

/// A server's default configuration, with seeded entropy.
pub fn server_config() -> ServerConfig {
    ServerConfig::new(Implementation::new("test-server", "1"), entropy(2))
}

/// Two sessions and the wire between them.
///
/// A client with [`ClientConfig::stream_per_message`] gets a stream for each exchange, as on HTTP.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pair {
    /// The client.
    pub client: ClientSession,
    /// The server.
    pub server: ServerSession,
    /// The fake time, to pass to both.
    pub now: Now,
    /// Who the server is told that the client is.
    pub principal: Option<Principal>,
    /// Every message that the client has sent.
    pub client_sent: Vec<Json>,
    /// Every message that the server has sent.
    pub server_sent: Vec<Json>,
    client_events: VecDeque<ClientEvent>,
    server_events: VecDeque<ServerEvent>,
}

impl Pair {
    /// Joins two new sessions. Nothing crosses until the pair is driven.
    pub fn new(client: ClientConfig, server: ServerConfig) -> Self {
        Self {
            client: ClientSession::new(START, client),
            server: ServerSession::new(server),
            now: START,
            principal: None,
            client_sent: Vec::new(),
            server_sent: Vec::new(),
            client_events: VecDeque::new(),
            server_events: VecDeque::new(),
        }
    }

    /// Drives the pair, and takes the client's next event.
    pub fn client_event(&mut self) -> Option<ClientEvent> {
        self.drive();
        self.client_events.pop_front()
    }

    /// Drives the pair, and takes the server's next event.
    pub fn server_event(&mut self) -> Option<ServerEvent> {
        self.drive();
        self.server_events.pop_front()
    }

    /// Carries messages both ways until none is left. No time passes.
    pub fn drive(&mut self) {
        while self.carry_to_server() | self.carry_to_client() {}
        self.client_events.extend(std::iter::from_fn(|| self.client.poll_event()));
        self.server_events.extend(std::iter::from_fn(|| self.server.poll_event()));
    }

    /// Lets `duration` pass, driving the pair at each timer on the way.
    pub fn advance(&mut self, duration: Duration) {
        let end = self.now.after(duration);
        self.drive();
        while self.next_timer().is_some_and(|at| at <= end) {
            self.advance_to_next_timer();
        }
        self.now = self.now + (end - self.now.mono);
    }

    /// Jumps to the next timer of either side, and drives the pair. Returns false if there is none.
    pub fn advance_to_next_timer(&mut self) -> bool {
        self.drive();
        let Some(at) = self.next_timer() else { return false };
        self.now = self.now + at.saturating_sub(self.now.mono);
        self.server.handle_timeout(self.now);
        self.client.handle_timeout(self.now);
        self.drive();
        true
    }

    fn next_timer(&self) -> Option<Duration> {
        earliest([self.client.poll_timeout(), self.server.poll_timeout()])
    }

    fn carry_to_server(&mut self) -> bool {
        let Some((stream, transmit, messages)) = take(&mut self.client, &mut self.client_sent)
        else {
            return false;
        };
        for mut message in messages {
            message.origin.user = self.principal.clone().map(Into::into).unwrap_or_default();
            self.server.handle_message(self.now, stream, message);
        }
        if transmit.aborted {
            self.server.handle_stream_closed(self.now, stream);
        }
        true
    }

    fn carry_to_client(&mut self) -> bool {
        let Some((stream, transmit, messages)) = take(&mut self.server, &mut self.server_sent)
        else {
            return false;
        };
        for message in messages {
            self.client.handle_message(self.now, stream, message);
        }
        if transmit.finished {
            self.client.handle_stream_closed(self.now, stream);
        }
        true
    }
}

fn take(
    session: &mut impl Session,
    log: &mut Vec<Json>,
) -> Option<(StreamId, crate::Transmit, Vec<Message>)> {
    let stream = session.poll_ready()?;
    let mut bytes = Vec::new();
    let transmit = session.poll_transmit(stream, &mut bytes).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    log.extend(text.lines().map(Json::share));
    let parse = |line: &str| Message::parse(line.as_bytes(), &Limits::default());
    Some((stream, transmit, text.lines().map(parse).collect()))
}
