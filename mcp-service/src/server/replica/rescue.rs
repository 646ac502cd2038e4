//! Takes over the resumable tasks of replicas that have stopped.
//!
//! All replicas go through the same list, each in an order of its own, and whoever first stores a
//! task's next revision has it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Weak,
};

use mcp_proto::{
    budget::Caller,
    store::{Note, Record, RecordId, ReplicaId, Rescue},
};

use super::{Replica, reading::Reading};
use crate::{
    Error,
    future::join_all,
    runtime::SharedRuntime,
    server::{Server, Serving, Shared},
    sync::lock,
};

const BATCH: usize = 32;

pub(super) async fn run(replica: &Replica, server: &Weak<Shared>, runtime: &SharedRuntime) {
    let mut backlogs = BTreeMap::<ReplicaId, Backlog>::new();
    loop {
        replica.renewed.wait().await;
        while let Some(from) = lock(&replica.roster).poll_rescue() {
            backlogs.entry(from).or_default().has_list = false;
        }
        replica.drain.set_rescuing(true);
        for (&from, backlog) in &mut backlogs {
            let tools = replica.resumable_tools(server);
            Rescuer { replica, server, runtime, from, tools }.go_through(backlog).await;
        }
        replica.drain.set_rescuing(false);
        for (from, _) in backlogs.extract_if(.., |_, it| it.has_list && it.tasks.is_empty()) {
            lock(&replica.roster).settle(from);
        }
        replica.doubts.settle(replica, runtime).await;
    }
}

/// What is left to do for one replica that has stopped.
#[derive(Default)]
struct Backlog {
    has_list: bool,
    tasks: HashSet<RecordId>,
}

struct Rescuer<'a> {
    replica: &'a Replica,
    server: &'a Weak<Shared>,
    runtime: &'a SharedRuntime,
    from: ReplicaId,
    tools: Vec<String>,
}

impl Rescuer<'_> {
    /// Whatever fails or has to wait stays, to be tried after the next renewal.
    async fn go_through(&self, backlog: &mut Backlog) {
        let Self { replica, runtime, .. } = self;
        if !backlog.has_list && replica.drain.is_serving() {
            let Ok(list) = replica.attempt(runtime, self.load(self.from.tasks())).await else {
                return;
            };
            if let Some(Note::Tasks(tasks)) = list.as_ref().and_then(Record::note) {
                backlog.tasks.extend(tasks);
            }
            backlog.has_list = true;
        }
        for batch in Vec::from_iter(backlog.tasks.iter().copied()).chunks(BATCH) {
            if !replica.drain.is_serving() || !lock(&replica.roster).is_in_touch() {
                return;
            }
            let rescues = batch.iter().map(|id| replica.attempt(runtime, self.see_to(*id)));
            for (id, outcome) in batch.iter().zip(join_all(rescues).await) {
                if matches!(outcome, Ok(true)) {
                    backlog.tasks.remove(id);
                }
            }
        }
    }

    /// Returns whether the task needs nothing more.
    async fn see_to(&self, id: RecordId) -> Result<bool, Error> {
        let replica = self.replica;
        loop {
            let runs_here = lock(&replica.homes).contains(id);
            let Some(record) = self.load(id).await? else { break };
            if runs_here && record.home() == Some(replica.id) {
                return Ok(true);
            }
            let has_tool = |tool: &str| self.tools.iter().any(|it| it == tool);
            let now = self.runtime.now();
            let verdict = lock(&replica.roster).rescue(now, self.from, record, has_tool);
            match verdict {
                Rescue::Needless => break,
                Rescue::Wait => return Ok(false),
                Rescue::Fail(record) => {
                    if self.put(&record).await? {
                        tracing::warn!("a task of a replica that has stopped cannot be resumed");
                        break;
                    }
                }
                Rescue::Take(record) => {
                    if !self.make_room(&record) {
                        return Ok(false);
                    }
                    replica.tasks.add(id);
                    replica.tasks.stored(id).await;
                    if self.put(&record).await? {
                        return self.resume(record);
                    }
                }
                Rescue::Run(record) => return self.resume(record),
            }
        }
        if !lock(&replica.homes).contains(id) {
            replica.tasks.remove(id);
            replica.budget.with(self.runtime.now().unix, |budget| budget.leave(id));
        }
        Ok(true)
    }

    /// A task that does not fit waits for room, here or on another replica.
    fn make_room(&self, task: &Record) -> bool {
        // Its call holds its request, its handler and a session.
        let (now, call_bytes) = (self.runtime.now().unix, 2 * task.weight() + (8 << 10));
        let budget = &self.replica.budget;
        let room = budget.with(now, |it| it.reserve(now, &Caller::Anonymous, task, call_bytes));
        budget.evict();
        room.is_ok()
    }

    /// Each task gets a session of its own, which has no client and lives while the task does.
    fn resume(&self, task: Record) -> Result<bool, Error> {
        let (replica, id) = (self.replica, task.id());
        let server = Server(self.server.upgrade().ok_or("the server has been dropped")?);
        let session = Serving::start(&server, self.runtime.clone());
        lock(&replica.homes).add(id, &session);
        replica.tasks.add(id);
        let has_started = session.with(|serving, now| {
            serving.session.close(now);
            serving.session.resume(now, task)
        });
        if !has_started {
            tracing::error!("a task cannot be resumed, since its record is damaged");
            replica.leave(id, &session);
        }
        Ok(true)
    }

    async fn load(&self, id: RecordId) -> Result<Option<Record>, Error> {
        let mut reading = Reading::new(self.replica.budget.clone(), Caller::Anonymous);
        Ok(reading.load(&*self.replica.store, &**self.runtime, &[id]).await??.pop())
    }

    async fn put(&self, record: &Record) -> Result<bool, Error> {
        let is_stored = self.replica.store.put(record).await?;
        if is_stored {
            self.replica.tell_everyone(record.id(), record.revision());
        }
        Ok(is_stored)
    }
}
