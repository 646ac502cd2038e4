//! What is decided once for a run: who takes part, and what may go wrong.

use std::time::Duration;

use mcp_proto::{budget::DEFAULT_BYTES, testing::entropy, types::Implementation, *};

use super::{Choices, secs};

pub(super) const WITH_TASKS: Revision = Revision::V2025_11_25;
pub(super) const LEASE: Duration = secs(15);
const MODERN: Revision = Revision::V2026_07_28;

/// Messages are delayed and reordered in every run. The rest is up to these.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Faults {
    /// Applications cancel, refuse, withdraw, close, and let their timeouts pass.
    pub(super) impatience: bool,
    pub(super) cuts: bool,
    /// The store fails or hangs, and may carry out an operation even so.
    pub(super) outages: bool,
    pub(super) crashes: bool,
    pub(super) small_limits: bool,
    pub(super) small_budget: bool,
}

#[derive(Debug)]
pub(super) struct Setup {
    pub(super) faults: Faults,
    /// The store reports conflicts and loses notices, which must harm no call.
    pub(super) fickle_store: bool,
    pub(super) seats: Vec<Seat>,
    /// How many handlers are enough. With few, the races are all about the same records.
    pub(super) crowd: usize,
    pub(super) budget: usize,
    lease: Option<Duration>,
    limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) revision: Revision,
    pub(super) transport: Transport,
    pub(super) principal: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transport {
    Pipe,
    /// A stream for each message, all to one session.
    Streams,
    /// A stream and a new session for each message, as modern HTTP has.
    Stateless,
}

impl Setup {
    pub(super) fn new(choices: &mut Choices<'_>) -> Self {
        let bits = if choices.below(4) == 0 { 0 } else { choices.below(64) };
        let [impatience, cuts, outages, crashes, small_limits, small_budget] =
            [0, 1, 2, 3, 4, 5].map(|bit| bits >> bit & 1 == 1);
        let faults = Faults { impatience, cuts, outages, crashes, small_limits, small_budget };
        let fickle_store = choices.one_in(2);
        let has_lease = fickle_store || crashes || !choices.one_in(2);

        let mut limits = Limits::default();
        let patience = if faults == Faults::default() { secs(3600) } else { secs(20) };
        (limits.question_timeout, limits.poll_interval) = (patience, secs(2));
        (limits.default_task_ttl, limits.max_task_ttl) = (2 * patience, 3 * patience);
        if small_limits {
            limits.max_running = choices.of([1, 2, 1024]);
            limits.max_waiting = choices.of([1024, 1, 2, 4]);
            limits.max_held_bytes = choices.of([1 << 20, 400, 2000]);
            limits.max_backlog_bytes = choices.of([0, 300]);
            limits.max_questions = choices.of([1024, 2]);
        }

        // Most clients share an era and an owner, so that they can reach each other's tasks.
        let usual = choices.of([WITH_TASKS, MODERN]);
        let owner = choices.of([None, Some("ada")]);
        let seats = (0..=choices.below(4)).map(|_| {
            let revision = Revisions::ALL.iter().rev().nth(choices.below(12).wrapping_sub(7));
            let revision = revision.unwrap_or(usual);
            let transport =
                match choices.of([Transport::Pipe, Transport::Streams, Transport::Stateless]) {
                    Transport::Stateless if !revision.is_modern() => Transport::Streams,
                    transport => transport,
                };
            let principal = choices.of([owner, owner, owner, Some("bob"), None]);
            Seat { revision, transport, principal }
        });
        let (seats, lease) = (seats.collect(), has_lease.then_some(LEASE));
        let crowd = choices.of([16, 1, 2, 4]);
        let budget = if small_budget { choices.of([24, 32, 48, 64]) << 10 } else { DEFAULT_BYTES };
        Self { faults, fickle_store, seats, crowd, budget, lease, limits }
    }

    /// Whether every call must get its right result.
    pub(super) fn is_calm(&self) -> bool {
        self.faults == Faults::default()
    }

    /// Whether whatever a session sends or stores gets through in the end.
    pub(super) fn loses_nothing(&self) -> bool {
        Faults { impatience: false, ..self.faults } == Faults::default()
    }

    pub(super) fn client(&self, at: usize) -> ClientConfig {
        use Capability::*;
        let Seat { revision, transport, .. } = self.seats[at];
        let declared = [ElicitationForm, Sampling, TasksSampling, TasksList, TasksCancel];
        let config = ClientConfig::new(Implementation::new("c", "1"), entropy(!(at as u64) << 8))
            .capabilities(declared.into_iter().collect())
            .revisions(revision)
            .limits(self.limits.clone())
            .timeout(self.limits.question_timeout * 3 / 2)
            .probe_timeout(self.limits.question_timeout)
            .look_up_tools(at == 1);
        if transport == Transport::Pipe { config } else { config.stream_per_message() }
    }

    pub(super) fn server(&self, at: usize) -> ServerConfig {
        use Capability::*;
        let declared = [ToolsListChanged, ResourcesSubscribe, Logging];
        let tasks = [TasksList, TasksCancel, TasksTools, TasksExtension];
        ServerConfig::new(Implementation::new("s", "1"), entropy((at as u64) << 8))
            .capabilities(declared.into_iter().chain(tasks).collect())
            .limits(self.limits.clone())
            .audit()
            .external_store(self.lease)
    }
}

impl Seat {
    pub(super) fn has_tasks(self) -> bool {
        self.revision >= WITH_TASKS
    }

    /// A task belongs to a principal, and exists in one dialect.
    pub(super) fn shares_tasks_with(self, other: Self) -> bool {
        self.principal == other.principal && self.revision == other.revision
    }
}
