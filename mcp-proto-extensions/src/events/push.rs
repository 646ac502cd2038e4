//! The server's end of one stream.

use std::{collections::VecDeque, time::Duration};

use mcp_proto::{Notification, Notify, Now, RpcError};

use super::{
    batch::{Batch, Pacing, Query},
    errors,
    messages::{Active, Heartbeat, Occurrence, StreamError, StreamEvents, Terminated},
};

const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(1);
/// A stream holds its batch for as long as its client does not read, so that is kept small.
const MAX_BATCH_BYTES: usize = 64 << 10;

/// Decides what a stream sends, when it reads its source, and when it checks its user's access.
///
/// Do what [`Self::step`] says, and ask again. It reads nothing while it has something to send, so a
/// client that is slow falls behind in the source, and is told if that has left a gap.
#[derive(Debug)]
pub struct Push {
    /// The next read. Its cursor is the position after all that is in `unsent`.
    query: Query,
    source: Source,
    unsent: VecDeque<Unsent>,
    heartbeat: Duration,
    /// When the last message was sent, unless none has been.
    sent_at: Option<Duration>,
    verified_at: Duration,
}

impl Push {
    /// A stream for a user whose access has just been checked.
    pub fn new(now: Now, request: &StreamEvents, pacing: &Pacing) -> Self {
        let mut query = Query::new(now, &request.name, &request.cursor, request.max_age_ms, pacing);
        query.max_bytes = query.max_bytes.min(MAX_BATCH_BYTES);
        let asked = request.heartbeat_ms.map_or(pacing.heartbeat, Duration::from);
        Self {
            query,
            source: Source::Behind,
            unsent: VecDeque::new(),
            heartbeat: asked.min(pacing.heartbeat).max(SHORTEST_HEARTBEAT),
            sent_at: None,
            verified_at: now.mono,
        }
    }

    /// About how much memory the unsent messages take, if they share none.
    pub fn held_bytes(&self) -> usize {
        let texts = self.unsent.iter().map(Unsent::held_bytes).sum::<usize>();
        self.unsent.capacity() * size_of::<Unsent>() + texts
    }

    /// Takes the outcome of the read that was asked for.
    pub fn handle_read(&mut self, outcome: Result<Batch, RpcError>) {
        if !matches!(self.source, Source::Reading) {
            return;
        }
        match outcome {
            Ok(batch) => self.take(batch),
            Err(error) if self.sent_at.is_some() && errors::is_transient(&error) => {
                self.queue(&StreamError { error });
                self.source = Source::CaughtUp;
            }
            Err(error) => self.end(error),
        }
    }

    /// Notes that the user's access has been checked, and holds.
    pub fn handle_verified(&mut self, now: Now) {
        self.verified_at = now.mono;
    }

    /// Ends the stream, and drops what it has not sent. Unless the error may pass, the client is
    /// told not to come back.
    pub fn end(&mut self, error: RpcError) {
        if matches!(self.source, Source::Ended(_)) {
            return;
        }
        self.unsent.clear();
        self.source = if self.sent_at.is_none() || errors::is_transient(&error) {
            Source::Ended(Err(error))
        } else {
            self.queue(&Terminated { error });
            Source::Ended(Ok(()))
        };
    }

    /// Ends the stream gracefully, so that the client opens another.
    pub fn close(&mut self) {
        if !matches!(self.source, Source::Ended(_)) {
            self.unsent.clear();
            self.source = Source::Ended(Ok(()));
        }
    }

    /// What to do next.
    pub fn step(&mut self, now: Now) -> PushStep {
        if let Source::Ended(outcome) = &self.source {
            return self.unsent.pop_front().map_or(PushStep::End(outcome.clone()), PushStep::Send);
        }
        let until_due =
            |last: Duration| self.heartbeat.saturating_sub(now.mono.saturating_sub(last));
        let (verify_in, heartbeat_in) = (until_due(self.verified_at), self.sent_at.map(until_due));
        // This comes before sending, since a client may have stalled for any length of time.
        if verify_in.is_zero() {
            return PushStep::Verify;
        }
        if self.unsent.is_empty() && heartbeat_in == Some(Duration::ZERO) {
            self.queue(&Heartbeat { cursor: self.query.cursor.clone() });
        }
        if let Some(unsent) = self.unsent.pop_front() {
            self.sent_at = Some(now.mono);
            return PushStep::Send(unsent);
        }
        // An idle stream would otherwise keep the room of its largest batch.
        self.unsent.shrink_to_fit();
        let query = self.query.clone();
        match std::mem::replace(&mut self.source, Source::Reading) {
            Source::Behind => PushStep::Read { query, after_pause: false },
            Source::CaughtUp => PushStep::Read { query, after_pause: true },
            _ => PushStep::Wait(verify_in.min(heartbeat_in.unwrap_or(verify_in))),
        }
    }

    fn take(&mut self, batch: Batch) {
        let truncated = batch.gap.is_some();
        if truncated || self.sent_at.is_none() {
            // A client may store this cursor, so it must not lie past the events that follow.
            let start = batch.gap.or(self.query.cursor.take()).unwrap_or(batch.end.clone());
            let heartbeat_ms = Some(self.heartbeat.into());
            self.queue(&Active { cursor: Some(start), truncated, heartbeat_ms });
        }
        // The age bounds the replay, and not what comes later.
        if !batch.events.is_empty() || !batch.has_more {
            self.query.since = None;
        }
        self.unsent.extend(batch.events.into_iter().map(Message::Event).map(Unsent));
        self.query.cursor = Some(batch.end);
        self.source = if batch.has_more { Source::Behind } else { Source::CaughtUp };
    }

    fn queue(&mut self, params: &impl Notify) {
        self.unsent.push_back(Unsent(Message::Other(encode(params))));
    }
}

#[derive(Debug)]
enum Source {
    Behind,
    CaughtUp,
    Reading,
    Ended(Result<(), RpcError>),
}

/// What a [`Push`] wants done.
#[derive(Clone, Debug, PartialEq)]
pub enum PushStep {
    /// Send this, waiting for the client if need be.
    Send(Unsent),
    /// Check that the user may still have these events. Then call [`Push::handle_verified`] or
    /// [`Push::end`].
    Verify,
    /// Start a read, and give its outcome to [`Push::handle_read`] when there is one.
    Read {
        /// What to read.
        query: Query,
        /// Whether to wait first, until the source may have something new.
        after_pause: bool,
    },
    /// Wait for the read, but no longer than this.
    Wait(Duration),
    /// Answer the request.
    End(Result<(), RpcError>),
}

/// A notification that shares its payload with other streams until it is serialized.
#[derive(Clone, Debug, PartialEq)]
pub struct Unsent(Message);

#[derive(Clone, Debug, PartialEq)]
enum Message {
    Event(Occurrence),
    Other(Notification),
}

impl Unsent {
    /// About how much memory it refers to.
    pub fn held_bytes(&self) -> usize {
        match &self.0 {
            Message::Event(event) => event.text_bytes(),
            Message::Other(notification) => notification.params().as_str().len(),
        }
    }

    /// Serializes it. Do that only when it can be sent.
    pub fn into_notification(self) -> Notification {
        match self.0 {
            Message::Event(event) => encode(&event),
            Message::Other(notification) => notification,
        }
    }
}

fn encode(params: &impl Notify) -> Notification {
    Notification::new(params).expect("wire types always serialize")
}
