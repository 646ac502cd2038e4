//! Which replicas are alive, and what becomes of the records of one that is not.

use std::{collections::BTreeMap, time::Duration};

use super::{Lease, Note, Outcome, Record, RecordId, ReplicaId};
use crate::{Limits, Now, RpcError, rpc::Quoted};

/// A task that has outlived this many replicas is not tried again, since it may be what kills them.
const MAX_DEATHS: u32 = 3;
const MAX_INTERVAL: Duration = Duration::from_secs(5);
/// How many replicas that are long gone it remembers. It takes a lease's time to judge any other.
const MAX_DEPARTED: usize = 1024;

/// One replica's view of the others.
///
/// Every [interval](Self::interval) its driver stores its [lease](Self::lease), and reads the
/// others'. A lease has lapsed once it has stood still for most of its term while this replica could
/// renew its own. So no clocks are compared, and an outage of the store makes nobody look dead.
#[derive(Debug)]
pub struct Roster {
    own: ReplicaId,
    term: Duration,
    store_timeout: Duration,
    /// This one is among them, and never lapses.
    replicas: BTreeMap<ReplicaId, Replica>,
    contact: Contact,
}

impl Roster {
    /// For the replica `own`, whose death the others are to notice within `term`.
    pub fn new(own: ReplicaId, term: Duration, limits: &Limits) -> Self {
        let replicas = BTreeMap::from([(own, Replica::default())]);
        Self { own, term, store_timeout: limits.store_timeout, replicas, contact: Contact::Untried }
    }

    /// How long to wait between two renewals.
    pub fn interval(&self) -> Duration {
        (self.term / 10).min(MAX_INTERVAL)
    }

    /// The lease of a replica that would take over the tasks of these `tools`. It raises `handovers`
    /// once it has [released](crate::ServerSession::shut_down) tasks for the others to take.
    pub fn lease(&self, tools: Vec<String>, handovers: u64) -> Lease {
        Lease { term: self.term.into(), tools, handovers }
    }

    /// Takes [`Note::Members`] as it is stored, and returns the leases to read.
    pub fn handle_members(&mut self, members: &[ReplicaId]) -> Vec<RecordId> {
        for id in members {
            self.replicas.entry(*id).or_default();
        }
        let is_departed = |(id, it): &(&ReplicaId, &Replica)| {
            it.standing == Standing::Settled && !members.contains(id)
        };
        let surplus = self.replicas.iter().filter(is_departed).skip(MAX_DEPARTED);
        for id in Vec::from_iter(surplus.map(|(id, _)| *id)) {
            self.replicas.remove(&id);
        }
        self.replicas.iter().filter(|it| !is_departed(it)).map(|(id, _)| id.lease()).collect()
    }

    /// Takes those leases, once our own has been stored. The renewal `began` at that monotonic time.
    /// Returns whether any has just lapsed.
    pub fn handle_leases(&mut self, began: Duration, now: Now, records: &[Record]) -> bool {
        let (since, was_lost) = match self.contact {
            Contact::Untried => (now.mono, false),
            Contact::Kept { since, last, was_lost } if self.is_recent(last, now.mono) => {
                (since, was_lost)
            }
            Contact::Kept { .. } | Contact::Lost => (now.mono, true),
        };
        self.contact = Contact::Kept { since, last: now.mono, was_lost };

        let in_touch = began.saturating_sub(since);
        let may_judge = in_touch >= self.probation();
        let records = BTreeMap::from_iter(records.iter().map(|record| (record.id(), record)));
        let mut has_news = false;
        for (id, replica) in &mut self.replicas {
            replica.see(now.mono, records.get(&id.lease()).copied());
            let silence = began.saturating_sub(replica.changed.unwrap_or(began)).min(in_touch);
            let is_overdue = silence >= patience(self.term.max(replica.lease.term.into()));
            if may_judge && is_overdue && *id != self.own && !replica.has_lapsed() {
                (replica.standing, replica.needs_rescue) = (Standing::Lapsed, true);
                has_news = true;
            }
        }
        has_news
    }

    /// A renewal has failed.
    pub fn handle_failure(&mut self) {
        self.contact = Contact::Lost;
    }

    /// Whether the last renewal, if there was one, went through.
    pub fn is_in_touch(&self) -> bool {
        !matches!(self.contact, Contact::Lost)
    }

    /// What [`Note::Members`] should be, given what it is.
    pub fn revise_members(&self, members: &[ReplicaId]) -> Vec<ReplicaId> {
        let stays = |id: &&ReplicaId| {
            self.replicas.get(id).is_none_or(|it| it.standing != Standing::Settled)
        };
        let joins = (!members.contains(&self.own)).then_some(self.own);
        members.iter().filter(stays).copied().chain(joins).collect()
    }

    /// Every record that is loaded for a session must pass through here. If its handler is lost for
    /// good it is marked, and the session then fails it.
    pub fn judge(&mut self, now: Now, record: &mut Record) {
        let is_orphan = match record.home() {
            Some(home) => self.replicas.entry(home).or_default().has_lapsed(),
            None => record.has_lapsed(now.unix) && self.trusts_clocks(now.mono),
        };
        if is_orphan && record.resumption().is_none() {
            record.mark_orphan();
        }
    }

    /// A replica whose [`Note::Tasks`] must be gone through with [`Self::rescue`].
    pub fn poll_rescue(&mut self) -> Option<ReplicaId> {
        let (id, replica) = self.replicas.iter_mut().find(|(_, replica)| replica.needs_rescue)?;
        replica.needs_rescue = false;
        Some(*id)
    }

    /// Decides what to do with a record that `from` lists, and that does not run here. `has_tool`
    /// says whether this replica could resume a tool.
    pub fn rescue(
        &self,
        now: Now,
        from: ReplicaId,
        mut record: Record,
        has_tool: impl FnOnce(&str) -> bool,
    ) -> Rescue {
        let Some(task) = record.resumption().filter(|_| !record.has_expired(now.unix)) else {
            return Rescue::Needless;
        };
        let has_died = match record.home() {
            None => false,
            // We have stored this, and have not heard so.
            Some(home) if home == self.own => return Rescue::Run(record),
            Some(home) if self.replicas.get(&home).is_some_and(Replica::has_lapsed) => true,
            Some(_) => return Rescue::Needless,
        };

        let tool = Quoted(&task.tool);
        let why = if has_died && task.deaths >= MAX_DEATHS {
            format!("{} servers have died while they ran this", task.deaths.saturating_add(1))
        } else if has_tool(&task.tool) {
            record.take_over(now.unix, self.own, has_died);
            return Rescue::Take(record);
        } else if self.may_be_taken(now.mono, from, &task.tool) {
            return Rescue::Wait;
        } else {
            format!("the server that ran this has stopped, and no other can resume tool {tool}")
        };
        record.finish(now.unix, Outcome::Error(RpcError::internal(why)));
        record.advance_revision();
        Rescue::Fail(record)
    }

    /// Nothing that `from` lists needs rescue any more.
    pub fn settle(&mut self, from: ReplicaId) {
        if let Some(replica) = self.replicas.get_mut(&from)
            && replica.has_lapsed()
            && !replica.needs_rescue
        {
            replica.standing = Standing::Settled;
        }
    }

    /// Whether another replica has `tool`, or the successor of one that has handed over may yet start.
    fn may_be_taken(&self, now: Duration, from: ReplicaId, tool: &str) -> bool {
        let has_tool =
            |it: &Replica| !it.has_lapsed() && it.lease.tools.iter().any(|it| it == tool);
        let is_early = |it: &Replica| now.saturating_sub(it.handed_over) < patience(self.term);
        self.replicas.values().any(has_tool)
            || self.replicas.get(&from).is_some_and(|it| !it.has_lapsed() && is_early(it))
    }

    /// Whether a record that carries a lease of its own would have been renewed, had its home lived.
    fn trusts_clocks(&self, now: Duration) -> bool {
        match self.contact {
            Contact::Untried => true,
            Contact::Kept { since, last, was_lost } => {
                self.is_recent(last, now) && (!was_lost || last - since >= self.probation())
            }
            Contact::Lost => false,
        }
    }

    /// A longer gap between two renewals is an outage, though no operation may have failed.
    fn is_recent(&self, last: Duration, now: Duration) -> bool {
        now.saturating_sub(last) <= patience(self.term) / 2
    }

    /// After an outage, another replica may first have to give up on an operation that it had begun.
    fn probation(&self) -> Duration {
        self.store_timeout.saturating_add(2 * self.interval())
    }
}

/// What to do with a task whose replica has stopped.
#[derive(Debug)]
pub enum Rescue {
    /// Nothing: it has finished, or it runs elsewhere.
    Needless,
    /// Ask again later, since it is for another replica to take.
    Wait,
    /// List it in our [`Note::Tasks`], and then store this revision. Unless that meets a conflict,
    /// [resume](crate::ServerSession::resume) it.
    Take(Record),
    /// Resume it: it is ours already.
    Run(Record),
    /// Store this revision, in which it has failed.
    Fail(Record),
}

/// The rest of a term is for the delays in seeing a lease's last renewal, and then its lapse.
fn patience(term: Duration) -> Duration {
    term - term / 4
}

/// Whether our own renewals go through.
#[derive(Clone, Copy, Debug)]
enum Contact {
    Untried,
    Kept { since: Duration, last: Duration, was_lost: bool },
    Lost,
}

#[derive(Debug, Default)]
struct Replica {
    lease: Lease,
    revision: u64,
    /// When we first saw that revision. `None` before we have looked.
    changed: Option<Duration>,
    /// When we first saw its latest handover.
    handed_over: Duration,
    standing: Standing,
    /// It has lapsed or handed over since the driver last asked.
    needs_rescue: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Standing {
    #[default]
    Alive,
    Lapsed,
    /// It has lapsed, and its tasks have all been seen to.
    Settled,
}

impl Replica {
    fn has_lapsed(&self) -> bool {
        self.standing != Standing::Alive
    }

    /// One that was only cut off comes back to life, with the records that nobody has touched.
    fn see(&mut self, now: Duration, record: Option<&Record>) {
        self.changed.get_or_insert(now);
        let Some(record) = record.filter(|record| record.revision() != self.revision) else {
            return;
        };
        let Some(Note::Lease(lease)) = record.note() else { return };
        if lease.handovers != self.lease.handovers {
            (self.handed_over, self.needs_rescue) = (now, true);
        }
        (self.lease, self.revision, self.changed) = (lease.clone(), record.revision(), Some(now));
        self.standing = Standing::Alive;
    }
}
