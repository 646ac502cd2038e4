use std::time::Duration;

use crate::json::{DEFAULT_DEPTH, Span};

const MIB: usize = 1 << 20;

/// The bounds on what one session holds and how long it waits.
///
/// ```
/// let mut limits = mcp_proto::Limits::default();
/// limits.max_message_size = 1 << 20;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest message accepted, in bytes: 32 MiB.
    pub max_message_size: usize,
    /// The deepest nesting accepted, the envelope included: 128. Each level takes stack.
    pub max_depth: usize,
    /// How many of the peer's calls run at once: 1,024. Others queue. Tasks, and calls that wait
    /// for an answer, do not count.
    pub max_running: usize,
    /// The cap on each of: tasks and calls that wait for an answer, requests that wait for a task,
    /// subscriptions, streams, and our own calls in flight: 16,384.
    pub max_waiting: usize,
    /// How many bytes of the peer's requests are held, queued or not, before the next is refused as
    /// busy: 64 MiB. Calls that have not started and reads of tasks are also refused while a stream
    /// has this much unsent, counting the replies that wait for the rest of their batch.
    pub max_held_bytes: usize,
    /// How much unsent output counts as backed up: 1 MiB. Beyond it a server stops reading, progress
    /// and changes keep only their latest, and log messages are dropped.
    pub max_backlog_bytes: usize,
    /// How many bytes of one call's notifications a client keeps for a reader that lags: 8 MiB.
    /// Beyond it a call of an extension's method, or of a custom one, fails.
    pub max_unread_bytes: usize,
    /// How many questions or rounds one call may have: 1,024.
    pub max_questions: usize,
    /// How many rounds a call that is replayed may have: 32. Each runs its handler from the top.
    pub max_replay_rounds: u32,
    /// How large such a call's answers and memos may be together: 256 KiB.
    pub max_replay_bytes: usize,
    /// How many items of a paged list a client gathers: 100,000.
    pub max_list_items: usize,
    /// How long a question outside a task waits for its answer: 15 minutes.
    pub question_timeout: Duration,
    /// How long a task is kept if its creator names no time: 1 hour.
    pub default_task_ttl: Duration,
    /// The longest that a task is kept: 24 hours.
    pub max_task_ttl: Duration,
    /// The polling interval that our tasks ask for, and that we use if a task names none: 500 ms.
    pub poll_interval: Duration,
    /// How long an external store may take over one operation: 5 seconds.
    pub store_timeout: Duration,
    /// How long a server goes on with its calls once input has ended: 5 seconds.
    pub drain_timeout: Duration,
}

impl Limits {
    pub(crate) fn message_size(&self) -> usize {
        self.max_message_size.min(Span::MAX)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_size: 32 * MIB,
            max_depth: DEFAULT_DEPTH,
            max_running: 1024,
            max_waiting: 16_384,
            max_held_bytes: 64 * MIB,
            max_backlog_bytes: MIB,
            max_unread_bytes: 8 * MIB,
            max_questions: 1024,
            max_replay_rounds: 32,
            max_replay_bytes: 256 << 10,
            max_list_items: 100_000,
            question_timeout: Duration::from_secs(15 * 60),
            default_task_ttl: Duration::from_secs(60 * 60),
            max_task_ttl: Duration::from_secs(24 * 60 * 60),
            poll_interval: Duration::from_millis(500),
            store_timeout: Duration::from_secs(5),
            drain_timeout: Duration::from_secs(5),
        }
    }
}
