//! What a connection logs through `tracing`: its bytes, and a span that names its server.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use mcp_proto::Now;
use tracing::{Instrument, Level, Span};

use crate::{
    BoxFuture,
    runtime::{Runtime, SharedRuntime},
};

const WIRE: &str = "mcp::wire";

/// Logs one direction of the wire, with one event for each line. Headers and URLs may hold secrets,
/// and are never given to it.
pub(crate) struct Tap {
    direction: &'static str,
    line: Vec<u8>,
}

impl Tap {
    pub(crate) const SENT: Self = Self { direction: "sent", line: Vec::new() };
    pub(crate) const RECEIVED: Self = Self { direction: "received", line: Vec::new() };
    const MAX_LINE: usize = 1 << 20;

    /// Takes bytes that may be cut anywhere.
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        if !tracing::enabled!(target: WIRE, Level::TRACE) {
            return;
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= Self::MAX_LINE {
                self.flush();
            }
        }
    }

    /// Takes bytes that end with a complete line.
    pub(crate) fn whole(mut self, bytes: &[u8]) {
        self.feed(bytes);
    }

    /// Takes an HTTP method or status.
    #[cfg(feature = "http")]
    pub(crate) fn note(&self, what: impl std::fmt::Display) {
        tracing::trace!(target: WIRE, direction = self.direction, line = format!("HTTP {what}"));
    }

    fn flush(&mut self) {
        if !self.line.trim_ascii().is_empty() {
            let line = String::from_utf8_lossy(self.line.trim_ascii_end());
            tracing::trace!(target: WIRE, direction = self.direction, line = &*line);
        }
        self.line.clear();
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Names a host's server. It has the highest level, so that no filter keeps an event without it.
pub(crate) fn server_span(name: &str) -> Span {
    tracing::error_span!("mcp.server", name)
}

/// Wraps `runtime` so that everything it spawns runs in `span`.
pub(crate) fn in_span(runtime: SharedRuntime, span: Span) -> SharedRuntime {
    Arc::new(InSpan { runtime, span })
}

struct InSpan {
    runtime: SharedRuntime,
    span: Span,
}

impl Runtime for InSpan {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        self.runtime.spawn(Box::pin(future.instrument(self.span.clone())));
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.runtime.spawn_blocking(work);
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.runtime.sleep(duration)
    }

    fn elapsed(&self) -> Duration {
        self.runtime.elapsed()
    }

    fn now(&self) -> Now {
        self.runtime.now()
    }

    fn is_single_threaded(&self) -> bool {
        self.runtime.is_single_threaded()
    }

    fn hand_off(&self) {
        self.runtime.hand_off();
    }

    fn resolve(&self, host: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        self.runtime.resolve(host)
    }
}
