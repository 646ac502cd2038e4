//! What a session knows of one record, and the cycle by which it changes it.
//!
//! A cycle takes the jobs that have queued, applies them to the record, and stores it if it has
//! changed. On a conflict it loads the record and starts again. Nothing is reported until it is
//! stored.

use std::{mem, time::Duration};

use smallvec::SmallVec;

use super::waiters::WaiterId;
use crate::{
    CallId, RpcError,
    budget::Busy,
    collections::earliest,
    store::{Op, Outcome, Record, Rejection},
    types::TaskStatus,
    wire::Wire,
};

const MAX_CONFLICTS: u32 = 64;
/// How many times in a row, a second apart, a call's record may be refused room to grow. Calls that
/// all wait for each other's room would otherwise do so for ever.
const MAX_REFUSALS: u8 = 120;
/// How soon to look again at a lease that has run out, and that the roster does not yet hold lapsed.
const DOUBT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Entry {
    cycle: Cycle,
    /// The jobs for the next cycle.
    queue: Vec<Job>,
    /// The record as the last cycle left it.
    latest: Option<Record>,
    /// The highest revision that a notice has named since the last cycle began.
    noticed: u64,
    /// Whether a cycle has failed since the last one that went through.
    has_failed: bool,
    /// How many of those found no room for the home's own change.
    refusals: u8,
    /// The [run](Record::run) of the handler that this session has or had.
    run: u32,
    /// Set while the store is to tell us of changes.
    pub(super) watch: Option<Watch>,
}

/// Why a session watches a record.
#[derive(Debug, Default)]
pub(super) struct Watch {
    /// It stays until the outcome is stored.
    pub(super) home: Option<Home>,
    pub(super) waiters: SmallVec<[WaiterId; 1]>,
}

/// A record's call, which runs in this session.
#[derive(Clone, Copy, Debug)]
pub(super) struct Home {
    pub(super) call: CallId,
    /// The status that its caller was last told of.
    pub(super) announced: TaskStatus,
    /// What it holds. The budget charges that with the record.
    pub(super) bytes: usize,
}

#[derive(Debug, Default)]
enum Cycle {
    #[default]
    Idle,
    Loading(Attempt),
    Storing(Attempt, Record),
    /// The store has failed. No request waits for these jobs, so they are kept for the next cycle.
    BackingOff(Vec<Job>),
}

#[derive(Debug)]
struct Attempt {
    jobs: Vec<Job>,
    conflicts: u32,
}

#[derive(Debug)]
pub(super) struct Job {
    /// `None` for the creation.
    op: Option<Op>,
    pub(super) waiter: Option<WaiterId>,
    pub(super) verdict: Result<(), Rejection>,
}

impl Job {
    fn new(op: Option<Op>, waiter: Option<WaiterId>) -> Self {
        Self { op, waiter, verdict: Ok(()) }
    }

    /// Some jobs say how things now stand. An earlier one that was applied again after a later one,
    /// as it may be if a write is in doubt, would close the questions that the later one opened.
    fn supersedes(&self, earlier: &Self) -> bool {
        matches!(
            (&self.op, &earlier.op),
            (Some(Op::Ask { .. }), Some(Op::Ask { .. }))
                | (Some(Op::Message(_)), Some(Op::Message(_)))
        )
    }

    /// Whether a request waits to hear that it has changed the record.
    fn is_change(&self) -> bool {
        self.waiter.is_some() && !matches!(self.op, Some(Op::Read(_) | Op::Follow(_)))
    }
}

/// What happens to an [`Entry`].
#[derive(Debug)]
pub(super) enum Input {
    /// There may be something to do: a job, a notice, or the end of the watch.
    Wake,
    /// This session makes the record, for the request that waits.
    Create(Record, WaiterId),
    Loaded(Vec<Record>),
    Stored,
    Conflict,
    Failed(String),
    Refused(Busy),
}

impl Input {
    /// For a reply that is not the one hoped for.
    pub(super) fn into_failure(self) -> Rejection {
        Rejection::Store(match self {
            Self::Refused(busy) => return Rejection::Busy(busy.into()),
            Self::Failed(reason) => reason,
            Self::Conflict => "the record kept changing; try again".into(),
            Self::Stored => "it answered a load as if it were a put".into(),
            _ => "it answered a put with records".into(),
        })
    }
}

/// What is to be done for an [`Entry`].
#[derive(Debug)]
pub(super) enum Next {
    Wait,
    Forget,
    Load {
        is_shown: bool,
    },
    Put(Record),
    /// The cycle has ended. Each job has its verdict.
    Settled(Vec<Job>, Record),
    /// The cycle has failed for these jobs. Others are to be tried again later.
    Failed(Vec<Job>, Rejection),
    /// The record does not exist, or is beyond reach.
    Lost(Vec<Job>, Rejection),
}

impl Entry {
    /// Every transition of the cycle.
    pub(super) fn step(&mut self, wire: &Wire, input: Input) -> Next {
        use Cycle::*;
        match (mem::take(&mut self.cycle), input) {
            (Idle, Input::Create(record, waiter)) => self.create(wire, record, waiter),
            // Only a source of entropy that repeats itself can name a record that is in use.
            (cycle, Input::Create(_, waiter)) => {
                self.cycle = cycle;
                Next::Failed(vec![Job::new(None, Some(waiter))], Input::Conflict.into_failure())
            }
            (Idle, Input::Wake) => self.begin(wire, None),
            (BackingOff(jobs), Input::Wake) => self.begin(wire, Some(jobs)),
            (cycle, Input::Wake) | (cycle @ (Idle | BackingOff(_)), _) => {
                self.cycle = cycle;
                Next::Wait
            }

            (Loading(attempt), Input::Loaded(mut found)) => self.loaded(wire, attempt, found.pop()),
            (Storing(attempt, record), Input::Stored) => self.settle(attempt, record),
            // A conflict over the first revision means that the id is taken.
            (Storing(Attempt { jobs, conflicts }, record), Input::Conflict)
                if conflicts < MAX_CONFLICTS && record.revision() > 1 =>
            {
                self.load(Attempt { jobs, conflicts: conflicts + 1 })
            }
            // A request whose own change is refused is told, and can be sent again.
            (Storing(attempt, _), Input::Refused(busy))
                if attempt.conflicts < MAX_CONFLICTS
                    && self.is_home()
                    && !attempt.jobs.iter().any(Job::is_change) =>
            {
                self.refused(wire, attempt, busy)
            }

            (Loading(attempt) | Storing(attempt, _), input) => {
                self.fail(wire, attempt, input.into_failure())
            }
        }
    }

    pub(super) fn submit(&mut self, op: Op, waiter: Option<WaiterId>) {
        let job = Job::new(Some(op), waiter);
        self.drop_jobs(|earlier| job.supersedes(earlier));
        self.queue.push(job);
    }

    /// Forgets some of the jobs that are not under way.
    pub(super) fn drop_jobs(&mut self, unwanted: impl Fn(&Job) -> bool) {
        self.queue.retain(|job| !unwanted(job));
        if let Cycle::BackingOff(jobs) = &mut self.cycle {
            jobs.retain(|job| !unwanted(job));
        }
    }

    /// Starts from a task that has just been taken over for this session.
    pub(super) fn resume(&mut self, task: Record) {
        (self.run, self.latest) = (task.run(), Some(task));
    }

    /// Whether the task has left the handler that this session has or had.
    pub(super) fn has_moved(&self, record: &Record) -> bool {
        record.run() != self.run
    }

    /// Notes that the record has reached this revision, or may have.
    pub(super) fn notice(&mut self, revision: u64) {
        self.noticed = self.noticed.max(revision);
    }

    /// How long until a watched record is to be read again. That finds an expiry or a lapsed lease,
    /// and makes any write that is due. A session with a lease of its own also finds lost notices.
    pub(super) fn time_to_refresh(&self, wire: &Wire, record: &Record) -> Duration {
        let (now, settings) = (wire.now.unix, &wire.settings);
        let upkeep = if self.is_home() {
            let deserted = record.deserted_at(&settings.limits).filter(|at| *at > now);
            earliest([record.extension_due(), deserted])
        } else {
            record.lapses_at().map(|at| if at > now { at } else { now + DOUBT })
        };
        let attendance = record.attendance_due(&settings.limits).filter(|_| self.has_waiters());
        let expiry = record.expires_at();
        let left = earliest([upkeep, attendance]).map_or(expiry, |at| at.min(expiry));
        let left = left.saturating_sub(now);
        let wait = settings.lease.map_or(left, |lease| left.min(lease / 3));
        wait.max(Duration::from_millis(1))
    }

    fn create(&mut self, wire: &Wire, mut record: Record, waiter: WaiterId) -> Next {
        record.set_home(wire.now.unix, wire.settings.replica, wire.settings.lease);
        let jobs = vec![Job::new(None, Some(waiter))];
        self.put(Attempt { jobs, conflicts: 0 }, record)
    }

    /// Starts a cycle if one is called for. `kept` is set if the last one failed.
    fn begin(&mut self, wire: &Wire, kept: Option<Vec<Job>>) -> Next {
        let is_stale = self.noticed > self.revision();
        if self.queue.is_empty() && self.watch.is_none() && kept.as_ref().is_none_or(Vec::is_empty)
        {
            return Next::Forget;
        }
        if self.queue.is_empty() && !is_stale {
            self.cycle = kept.map_or(Cycle::Idle, Cycle::BackingOff);
            return Next::Wait;
        }

        self.noticed = 0;
        // A store that needs a lease may also lose a write, and then use its revision again.
        let is_reliable = wire.settings.lease.is_none() && wire.settings.replica.is_none();
        let is_current = !is_stale && kept.is_none() && is_reliable;
        let known = self.latest.clone().filter(|_| is_current);
        let mut attempt = Attempt { jobs: mem::take(&mut self.queue), conflicts: 0 };
        attempt.jobs.splice(..0, kept.into_iter().flatten());
        // A change needs no load first: if our copy is out of date, the put meets a conflict.
        if let Some(mut record) = known.filter(|record| !record.has_expired(wire.now.unix))
            && self.apply(wire, &mut attempt.jobs, &mut record)
        {
            return self.put(attempt, record);
        }
        self.load(attempt)
    }

    fn load(&mut self, attempt: Attempt) -> Next {
        // Whatever ends work must not wait for the room that showing the record would take.
        let reads =
            |job: &Job| matches!(job.op, Some(Op::Read(_) | Op::Follow(_) | Op::Resume { .. }));
        let is_shown =
            attempt.jobs.iter().any(reads) || (attempt.jobs.is_empty() && self.has_waiters());
        self.cycle = Cycle::Loading(attempt);
        Next::Load { is_shown }
    }

    fn loaded(&mut self, wire: &Wire, mut attempt: Attempt, record: Option<Record>) -> Next {
        let Some(mut record) = record.filter(|record| !record.has_expired(wire.now.unix)) else {
            return self.lose(attempt, Rejection::NotFound);
        };
        if self.apply(wire, &mut attempt.jobs, &mut record) {
            self.put(attempt, record)
        } else {
            self.settle(attempt, record)
        }
    }

    /// Gives each job its verdict, and returns whether the record has changed.
    fn apply(&self, wire: &Wire, jobs: &mut [Job], record: &mut Record) -> bool {
        let (now, limits) = (wire.now.unix, &wire.settings.limits);
        let fault = if self.is_home() && record.run() <= self.run {
            // A question or an answer may be among what was lost, and both sides would wait for it.
            (record.revision() < self.revision()).then_some("the store has lost part of this")
        } else {
            is_orphan(wire, record).then_some("the server that ran this has stopped")
        };
        let mut changed = fault.is_some_and(|fault| {
            let error = RpcError::internal(format!("{fault}; call it again"));
            record.apply(&Op::Finish(Outcome::Error(error)), now, limits).is_ok()
        });
        // During an outage a client has no way to show that it is there.
        let mut is_attended = self.has_waiters() || (self.has_failed && self.is_home());
        for job in jobs {
            let is_allowed = |op: &&Op| !(op.is_for_home() && self.has_moved(record));
            let Some(op) = job.op.as_ref().filter(is_allowed) else { continue };
            job.verdict = record.apply(op, now, limits).map(|change| changed |= change);
            is_attended |= job.waiter.is_some() && job.verdict.is_ok();
        }
        if is_attended {
            changed |= record.attend(now, limits);
        }
        if self.is_home() && !self.has_moved(record) {
            changed |= record.extend(now);
            changed |= wire.settings.lease.is_some_and(|lease| record.renew(now, lease));
        }
        changed
    }

    fn put(&mut self, attempt: Attempt, mut record: Record) -> Next {
        record.advance_revision();
        self.cycle = Cycle::Storing(attempt, record.clone());
        Next::Put(record)
    }

    /// A question, an answer or a step waits for room for a while. A result does not, since its
    /// handler has gone and nothing else would bound such results.
    fn refused(&mut self, wire: &Wire, mut attempt: Attempt, busy: Busy) -> Next {
        self.refusals = self.refusals.saturating_add(1);
        let has_ended = attempt.jobs.iter().any(|job| matches!(job.op, Some(Op::Finish(_))));
        if !has_ended && self.refusals < MAX_REFUSALS {
            return self.fail(wire, attempt, Input::Refused(busy).into_failure());
        }
        let what = if has_ended { "result" } else { "question, answer or step" };
        let error = RpcError::internal(format!("its {what} could not be kept: {busy}"));
        attempt.jobs.retain(|job| job.waiter.is_some());
        attempt.jobs.push(Job::new(Some(Op::Finish(Outcome::Error(error))), None));
        self.load(Attempt { conflicts: attempt.conflicts + 1, ..attempt })
    }

    fn settle(&mut self, attempt: Attempt, record: Record) -> Next {
        (self.latest, self.has_failed, self.refusals) = (Some(record.clone()), false, 0);
        Next::Settled(attempt.jobs, record)
    }

    fn fail(&mut self, wire: &Wire, attempt: Attempt, why: Rejection) -> Next {
        // A subscription has no reply that could tell of the failure, so its job is kept too.
        let follows = |job: &Job| self.watch.is_some() && matches!(job.op, Some(Op::Follow(_)));
        let is_worth_retrying = match &self.latest {
            Some(record) => !record.has_expired(wire.now.unix),
            // A record that was never seen may not exist, so only a subscription keeps us trying.
            None => !self.is_home() && attempt.jobs.iter().chain(&self.queue).any(follows),
        };
        if !is_worth_retrying {
            return self.lose(attempt, why);
        }
        let is_current = |job: &Job| !self.queue.iter().any(|later| later.supersedes(job));
        let jobs = attempt.jobs.into_iter().filter(is_current);
        let (kept, failed) = jobs.partition(|job| job.waiter.is_none() || follows(job));
        (self.cycle, self.has_failed) = (Cycle::BackingOff(kept), true);
        Next::Failed(failed, why)
    }

    fn lose(&mut self, Attempt { mut jobs, .. }: Attempt, why: Rejection) -> Next {
        jobs.append(&mut self.queue);
        (self.latest, self.noticed) = (None, 0);
        Next::Lost(jobs, why)
    }

    pub(super) fn home(&self) -> Option<&Home> {
        self.watch.as_ref()?.home.as_ref()
    }

    fn is_home(&self) -> bool {
        self.home().is_some()
    }

    fn has_waiters(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| !watch.waiters.is_empty())
    }

    fn revision(&self) -> u64 {
        self.latest.as_ref().map_or(0, Record::revision)
    }
}

/// Whether a record's handler is lost for good. In a replica that is for the roster to say.
pub(super) fn is_orphan(wire: &Wire, record: &Record) -> bool {
    record.is_orphan() || (wire.settings.replica.is_none() && record.has_lapsed(wire.now.unix))
}
