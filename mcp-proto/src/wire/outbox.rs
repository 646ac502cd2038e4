//! Encoded messages that wait to be sent, stream by stream.

use std::{collections::BTreeSet, mem, time::Duration};

use super::{
    busy, spread_with_meta,
    trail::{Ticket, Trail},
    write_related_task,
};
use crate::{
    AuditEntry, CallError, EndReason, ErrorCode, Notification, Notify, Now, RequestEnd, RequestId,
    RpcError, StreamId, Transmit,
    budget::{Busy, SMALL},
    collections::{IdMap, Map, Shrink, Slot, Table},
    json::Object,
    rpc::Key,
    settings::Settings,
    store::RecordId,
    types::Cancelled,
};

const MAX_DEFERRED: usize = 4096;

/// Says whether there is room for a reply of this many bytes.
pub(crate) type Grant<'a> = &'a mut dyn FnMut(usize) -> Result<(), Busy>;

#[derive(Debug)]
pub(crate) struct Outbox {
    main: Stream,
    others: IdMap<StreamId, Stream>,
    main_touched: bool,
    /// Of `others`, those that have something to transmit.
    ready: BTreeSet<StreamId>,
    batches: Table<Batch>,
    /// The size of all that waits, in streams and in batches.
    held_bytes: usize,
    /// Numbers our requests. Where each message opens a stream, it numbers those too.
    last_id: i64,
    /// What `last_id` was when we last sent something other than a request.
    last_id_at_notice: i64,
    /// Whether each message opens a stream of its own, as an HTTP client's do.
    stream_per_message: bool,
    max_backlog: usize,
    max_held: usize,
    /// Set if the session audits. It is kept here because every reply passes through the outbox.
    pub(crate) trail: Option<Box<Trail>>,
}

/// Where a reply goes.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) id: RequestId,
    pub(crate) stream: StreamId,
    batch: Option<BatchId>,
    ticket: Ticket,
}

impl Address {
    pub(crate) fn is_in_batch(&self) -> bool {
        self.batch.is_some()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchId(Slot);

#[derive(Debug, Default)]
struct Stream {
    lines: Vec<u8>,
    /// The latest message on each topic, from while the stream was backed up, and its turn.
    deferred: Map<String, (u64, Vec<u8>)>,
    deferrals: u64,
    deferred_bytes: usize,
    owed: usize,
    error: Option<ErrorCode>,
    retry_after: Option<Duration>,
    aborted: bool,
}

#[derive(Debug)]
struct Batch {
    stream: StreamId,
    replies: Vec<u8>,
    owed: usize,
}

impl Outbox {
    pub(crate) fn new(
        Settings { limits, audits, .. }: &Settings,
        stream_per_message: bool,
    ) -> Self {
        Self {
            main: Stream::default(),
            others: IdMap::default(),
            main_touched: false,
            ready: BTreeSet::new(),
            batches: Table::default(),
            held_bytes: 0,
            last_id: 0,
            last_id_at_notice: 0,
            stream_per_message,
            max_backlog: limits.max_backlog_bytes,
            max_held: limits.max_held_bytes,
            trail: audits.then(Box::default),
        }
    }

    /// Notes that a reply is owed. It must be met once: by a reply, or by [`Self::forget`].
    pub(crate) fn owe(
        &mut self,
        id: RequestId,
        stream: StreamId,
        batch: Option<BatchId>,
    ) -> Address {
        match batch.and_then(|batch| self.batches.get_mut(batch.0)) {
            Some(batch) => batch.owed += 1,
            None => self.open(stream).owed += 1,
        }
        Address { id, stream, batch, ticket: Ticket::default() }
    }

    /// Opens a request's entry in the audit trail, if there is one. Meeting the debt ends it.
    #[inline]
    pub(crate) fn open_entry(
        &mut self,
        now: Now,
        to: &mut Address,
        entry: impl FnOnce(&RequestId) -> AuditEntry,
    ) {
        if let Some(trail) = &mut self.trail {
            to.ticket = trail.open(now, entry(&to.id));
        }
    }

    /// Acts on a request's entry in the audit trail, if there is one.
    #[inline]
    pub(crate) fn audit(&mut self, to: &Address, act: impl FnOnce(&mut Trail, Ticket)) {
        if let Some(trail) = &mut self.trail {
            act(trail, to.ticket);
        }
    }

    /// Gathers replies into one array until all are in and [`Self::release_batch`] has been called.
    pub(crate) fn begin_batch(&mut self, stream: StreamId) -> BatchId {
        self.open(stream).owed += 1;
        BatchId(self.batches.insert(Batch { stream, replies: Vec::new(), owed: 1 }))
    }

    pub(crate) fn release_batch(&mut self, id: BatchId) {
        let Some(batch) = self.batches.get_mut(id.0) else { return };
        batch.owed -= 1;
        if batch.owed > 0 {
            return;
        }
        self.held_bytes -= batch.replies.len();
        if let Some(Batch { stream, replies, .. }) = self.batches.remove(id.0)
            && let Some(stream) = self.settle(stream)
            && let Some(replies) = replies.strip_suffix(b",")
        {
            stream.lines.extend([b"[", replies, b"]\n"].into_iter().flatten());
            self.held_bytes += replies.len() + 3;
        }
    }

    pub(crate) fn reply(&mut self, to: &Address, result: impl FnOnce(&mut Object<'_>)) {
        self.reply_within(to, result, &mut |_| Ok(()));
    }

    /// A result that is not small gives way to an error, unless `grant` has room for it.
    pub(crate) fn reply_within(
        &mut self,
        to: &Address,
        result: impl FnOnce(&mut Object<'_>),
        grant: Grant<'_>,
    ) {
        self.respond(to, None, |out, end| {
            let start = out.len();
            let bytes = write_response(out, end, &to.id, |it| it.nest("result", result));
            if bytes > SMALL
                && let Err(busy) = grant(bytes)
            {
                out.truncate(start);
                out.shrink_to_fit();
                let why = format!("the call has run, but its result could not be sent: {busy}");
                write_response(out, end, &to.id, |it| it.put("error", &RpcError::internal(why)));
            }
        });
    }

    pub(crate) fn reply_error(&mut self, to: &Address, error: &RpcError) {
        self.respond(to, Some(error), |out, end| {
            write_response(out, end, &to.id, |response| response.put("error", error));
        });
    }

    /// Answers a message whose id could not be read.
    pub(crate) fn reply_unaddressed(
        &mut self,
        stream: StreamId,
        batch: Option<BatchId>,
        error: &RpcError,
    ) {
        let members = |response: &mut Object<'_>| {
            response.raw("id", "null");
            response.put("error", error);
        };
        if let Some(batch) = batch {
            return self.add_to_batch(batch, |out, end| _ = write_message(out, end, members));
        }
        self.ready.extend((stream != StreamId::MAIN).then_some(stream));
        let stream = self.open(stream);
        stream.error = Some(error.code);
        self.held_bytes += write_message(&mut stream.lines, b'\n', members);
    }

    /// Drops the debt to a request that was cancelled.
    pub(crate) fn forget(&mut self, to: &Address) {
        let end = RequestEnd::Stopped(EndReason::Cancelled);
        self.audit(to, |trail, ticket| trail.end_request(ticket, end));
        match to.batch {
            Some(batch) => self.release_batch(batch),
            None => drop(self.settle(to.stream)),
        }
    }

    /// Sends a request, and returns its id. `params` is told the id.
    pub(crate) fn request(
        &mut self,
        stream: StreamId,
        method: &str,
        params: impl FnOnce(&mut Object<'_>, i64),
    ) -> i64 {
        let id = self.next_id();
        let stream = self.route(stream, id);
        if let Some(stream) = self.writable(stream) {
            self.held_bytes += write_message(&mut stream.lines, b'\n', |request| {
                request.put("id", &id);
                request.text("method", method);
                request.nest("params", |object| params(object, id));
            });
        }
        id
    }

    pub(crate) fn notify(
        &mut self,
        stream: StreamId,
        method: &str,
        params: impl FnOnce(&mut Object<'_>),
    ) {
        let stream = self.route_unnumbered(stream);
        if let Some(stream) = self.writable(stream) {
            self.held_bytes += write_notification(&mut stream.lines, method, params);
        }
    }

    /// Sends a notification that the application made, as part of a `task`, or with a `tag`. One that
    /// a proxy passes on loses the ids of the connection that it came on.
    pub(crate) fn notify_raw(
        &mut self,
        stream: StreamId,
        Notification { method, params }: &Notification,
        task: Option<RecordId>,
        tag: Option<(Key, &RequestId)>,
    ) {
        let replaced: &[Key] = match task {
            Some(_) => &[Key::SubscriptionId, Key::RelatedRequest, Key::RelatedTask],
            None => &[Key::SubscriptionId, Key::RelatedRequest],
        };
        self.notify(stream, method, |out| {
            spread_with_meta(out, params, replaced, |meta| {
                task.inspect(|task| write_related_task(meta, *task));
                tag.inspect(|(key, request)| meta.put(key.name(), request));
            });
        });
    }

    /// Like [`Self::notify`], but a stream that is backed up keeps only the latest on `topic`.
    pub(crate) fn notify_latest(
        &mut self,
        stream: StreamId,
        topic: impl FnOnce() -> String,
        method: &str,
        params: impl FnOnce(&mut Object<'_>),
    ) {
        if !self.is_backed_up(stream) {
            return self.notify(stream, method, params);
        }
        let topic = topic();
        let Some(Stream { deferred, deferrals, deferred_bytes, .. }) = self.writable(stream) else {
            return;
        };
        if deferred.len() < MAX_DEFERRED || deferred.contains_key(&topic) {
            let (turn, message) = deferred.entry(topic).or_default();
            *deferrals += 1;
            *turn = *deferrals;
            let old = mem::take(message).len();
            let new = write_notification(message, method, params);
            *deferred_bytes = *deferred_bytes - old + new;
            self.held_bytes = self.held_bytes - old + new;
        }
    }

    /// Tells the peer that we no longer want the reply to our request `id`.
    pub(crate) fn cancel(
        &mut self,
        stream: StreamId,
        id: i64,
        reason: &str,
        meta: impl FnOnce(&mut Object<'_>),
    ) {
        let stream = if self.is_open(stream) { stream } else { StreamId::MAIN };
        self.notify(stream, Cancelled::NAME, |params| {
            params.put("requestId", &id);
            params.put("reason", reason);
            params.nest_if_any(Key::Meta.name(), meta);
        });
    }

    /// Has the transport drop the stream that our request `id` opened, if it opened one.
    pub(crate) fn abort(&mut self, id: i64) {
        if self.stream_per_message {
            let stream = StreamId(id.unsigned_abs());
            self.ready.insert(stream);
            let aborted = Stream { aborted: true, ..Stream::default() };
            self.held_bytes -= mem::replace(self.open(stream), aborted).held_bytes();
        }
    }

    /// Drops a stream's output. Returns whether any reply was still owed on it.
    pub(crate) fn close(&mut self, stream: StreamId) -> bool {
        self.ready.remove(&stream);
        let Some(stream) = self.others.remove(&stream) else { return false };
        self.held_bytes -= stream.held_bytes();
        stream.owed > 0
    }

    pub(crate) fn is_open(&self, stream: StreamId) -> bool {
        self.stream(stream).is_some()
    }

    pub(crate) fn backlog(&self, stream: StreamId) -> usize {
        self.stream(stream).map_or(0, |stream| stream.lines.len())
    }

    pub(crate) fn is_backed_up(&self, stream: StreamId) -> bool {
        self.backlog(stream) > self.max_backlog
    }

    pub(crate) fn check_backlog(&self, stream: StreamId) -> Result<(), CallError> {
        if self.is_backed_up(stream) { Err(CallError::Limit("max_backlog_bytes")) } else { Ok(()) }
    }

    /// Refuses work that would add to the output, once too much is unsent. Reading less is
    /// not enough: one read can ask for any amount, and a batch may wait for input still to come.
    pub(crate) fn check_room(&self) -> Result<(), RpcError> {
        if self.held_bytes > self.max_held {
            return Err(busy("max_held_bytes"));
        }
        Ok(())
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// [`Self::held_bytes`], from a look at everything.
    #[cfg(feature = "testing")]
    pub(crate) fn recount(&self) -> usize {
        let streams = self.others.values().chain([&self.main]).map(Stream::held_bytes);
        streams.chain(self.batches.values().map(|batch| batch.replies.len())).sum()
    }

    /// Whether all that we have sent after our request `id` is one more request.
    pub(crate) fn has_sent_one_request_since(&self, id: i64) -> bool {
        self.last_id - 1 == id && self.last_id_at_notice < id
    }

    pub(crate) fn has_output(&self) -> bool {
        !self.main.lines.is_empty() || !self.others.is_empty()
    }

    pub(crate) fn owes_nothing(&self) -> bool {
        self.main.owed == 0 && self.others.values().all(|stream| stream.owed == 0)
    }

    pub(crate) fn poll_ready(&mut self) -> Option<StreamId> {
        let main = mem::take(&mut self.main_touched) && !self.main.lines.is_empty();
        main.then_some(StreamId::MAIN).or_else(|| self.ready.pop_first())
    }

    pub(crate) fn poll_transmit(&mut self, id: StreamId, out: &mut Vec<u8>) -> Option<Transmit> {
        let stream = match id {
            StreamId::MAIN => &mut self.main,
            _ => self.others.get_mut(&id)?,
        };
        stream.flush_deferred();
        let finished = id != StreamId::MAIN && stream.owed == 0;
        if stream.lines.is_empty() && !finished {
            return None;
        }
        self.held_bytes -= stream.lines.len();
        if out.is_empty() {
            mem::swap(out, &mut stream.lines);
        } else {
            out.append(&mut stream.lines);
        }
        if stream.lines.capacity() > self.max_backlog {
            stream.lines = Vec::new();
        }

        let error = stream.error.filter(|_| finished);
        let retry_after = stream.retry_after.filter(|_| finished);
        let transmit = Transmit { finished, aborted: stream.aborted, error, retry_after };
        self.ready.remove(&id);
        if finished {
            self.others.remove(&id);
        }
        Some(transmit)
    }

    /// `write` is given the buffer, and the byte to end its message with.
    fn respond(
        &mut self,
        to: &Address,
        error: Option<&RpcError>,
        write: impl FnOnce(&mut Vec<u8>, u8),
    ) {
        self.audit(to, |trail, ticket| {
            trail.end_request(
                ticket,
                error.cloned().map_or(RequestEnd::Answered, RequestEnd::Error),
            );
        });
        if let Some(id) = to.batch {
            self.add_to_batch(id, write);
            self.release_batch(id);
        } else if let Some(stream) = self.settle(to.stream) {
            stream.error = error.map(|error| error.code);
            stream.retry_after = error.and_then(RpcError::retry_after);
            // A new stream's buffer would otherwise grow five times over.
            stream.lines.reserve(512);
            let before = stream.lines.len();
            write(&mut stream.lines, b'\n');
            self.held_bytes += stream.lines.len() - before;
        }
    }

    fn add_to_batch(&mut self, id: BatchId, write: impl FnOnce(&mut Vec<u8>, u8)) {
        let Some(Batch { replies, .. }) = self.batches.get_mut(id.0) else { return };
        let before = replies.len();
        write(replies, b',');
        self.held_bytes += replies.len() - before;
    }

    /// Meets one debt on a stream, and returns the stream for its reply to be written to.
    fn settle(&mut self, id: StreamId) -> Option<&mut Stream> {
        let stream = self.writable(id)?;
        stream.owed = stream.owed.saturating_sub(1);
        // Progress must not follow its call's reply.
        stream.flush_deferred();
        Some(stream)
    }

    /// A stream on which to send what is not part of any exchange.
    pub(crate) fn route_unnumbered(&mut self, stream: StreamId) -> StreamId {
        self.last_id_at_notice = self.last_id;
        if !self.stream_per_message {
            return stream;
        }
        let id = self.next_id();
        self.route(stream, id)
    }

    fn route(&mut self, stream: StreamId, id: i64) -> StreamId {
        if !self.stream_per_message {
            return stream;
        }
        let stream = StreamId(id.unsigned_abs());
        self.open(stream);
        stream
    }

    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn open(&mut self, id: StreamId) -> &mut Stream {
        match id {
            StreamId::MAIN => {
                self.main_touched = true;
                &mut self.main
            }
            _ => self.others.entry(id).or_default(),
        }
    }

    fn stream(&self, id: StreamId) -> Option<&Stream> {
        match id {
            StreamId::MAIN => Some(&self.main),
            _ => self.others.get(&id),
        }
    }

    fn writable(&mut self, id: StreamId) -> Option<&mut Stream> {
        if id == StreamId::MAIN {
            return Some(self.open(id));
        }
        let stream = self.others.get_mut(&id)?;
        self.ready.insert(id);
        Some(stream)
    }
}

impl Shrink for Outbox {
    fn shrink(&mut self) {
        self.main.lines.shrink_to_fit();
        self.others.shrink();
        self.ready.shrink();
        self.batches.shrink();
        if let Some(trail) = &mut self.trail {
            trail.shrink();
        }
    }
}

impl Stream {
    fn held_bytes(&self) -> usize {
        self.lines.len() + self.deferred_bytes
    }

    #[inline]
    fn flush_deferred(&mut self) {
        if mem::take(&mut self.deferred_bytes) > 0 {
            // In the order of their writing, so that no progress follows a task's last status.
            let mut messages = self.deferred.values().collect::<Vec<_>>();
            messages.sort_unstable_by_key(|(turn, _)| *turn);
            self.lines.extend(messages.into_iter().flat_map(|(_, message)| message));
            self.deferred = Map::default();
        }
    }
}

fn write_response(
    out: &mut Vec<u8>,
    end: u8,
    id: &RequestId,
    outcome: impl FnOnce(&mut Object<'_>),
) -> usize {
    write_message(out, end, |response| {
        response.put("id", id);
        outcome(response);
    })
}

fn write_notification(
    out: &mut Vec<u8>,
    method: &str,
    params: impl FnOnce(&mut Object<'_>),
) -> usize {
    write_message(out, b'\n', |notification| {
        notification.text("method", method);
        notification.nest_if_any("params", params);
    })
}

/// Returns how many bytes it wrote.
fn write_message(out: &mut Vec<u8>, end: u8, members: impl FnOnce(&mut Object<'_>)) -> usize {
    let start = out.len();
    Object::write(out, |message| {
        message.raw("jsonrpc", r#""2.0""#);
        members(message);
    });
    out.push(end);
    out.len() - start
}
