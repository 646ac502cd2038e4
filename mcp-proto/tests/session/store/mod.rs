//! Two servers over one store that is slow, conflicts, fails and loses notices.

use std::{collections::VecDeque, time::Duration};

use mcp_proto::store::*;

use crate::support::*;

mod capacity;
mod leases;
mod outages;
mod resumable;
mod sharing;

const LEASE: Duration = secs(30);
const TICK: Duration = millis(10);

#[derive(Clone, Copy, Debug, Default)]
struct Faults {
    /// How many ticks each node's operations take to reach the store, and its events to come back.
    delays: [u32; 2],
    /// Every other change of a record meets a conflict.
    conflicts: bool,
    loses_notices: bool,
    /// Every operation fails.
    down: bool,
    /// The next put takes effect, but is reported as failed.
    ambiguous: bool,
    /// The store's clock stands still, so it keeps what has expired.
    lazy: bool,
}

/// Each way in which a store that works may be unpleasant.
fn unpleasant() -> impl Iterator<Item = Faults> {
    [[0, 0], [1, 7], [7, 1]].into_iter().flat_map(|delays| {
        [(false, false), (true, false), (true, true)].map(|(conflicts, loses_notices)| Faults {
            delays,
            conflicts,
            loses_notices,
            ..Faults::default()
        })
    })
}

struct Cluster {
    nodes: [Raw<ServerSession>; 2],
    /// A node that has vanished neither acts nor hears.
    alive: [bool; 2],
    faults: Faults,
    store: MemoryStore<usize>,
    ops: [VecDeque<(Duration, StoreOp)>; 2],
    events: [VecDeque<(Duration, StoreEvent)>; 2],
    sent: [Vec<Value>; 2],
    conflicted: [bool; 2],
    /// Set if each node is a replica.
    replicas: Option<[Replica; 2]>,
    /// How many times a node has loaded or put a record.
    operations: usize,
    principal: Option<&'static str>,
    now: Now,
}

struct Replica {
    id: ReplicaId,
    roster: Roster,
    renewed: Option<Duration>,
}

impl Cluster {
    fn new(revision: Revision, faults: Faults) -> Self {
        Self::with_lease(revision, faults, Some(LEASE))
    }

    fn with_lease(revision: Revision, faults: Faults, lease: Option<Duration>) -> Self {
        Self::with_config(revision, faults, |_, config| config.external_store(lease))
    }

    /// Both replicas have the resumable tool `work`.
    fn of_replicas(revision: Revision, faults: Faults) -> Self {
        let ids = [30, 40].map(|seed| ReplicaId::random(&entropy(seed)));
        let roster = |id| Roster::new(id, LEASE, &Limits::default());
        let replicas = Some(ids.map(|id| Replica { id, roster: roster(id), renewed: None }));
        Self {
            replicas,
            ..Self::with_config(revision, faults, |at, config| config.replica(ids[at]))
        }
    }

    fn with_config(
        revision: Revision,
        faults: Faults,
        edit: impl Fn(usize, ServerConfig) -> ServerConfig,
    ) -> Self {
        let node = |at| {
            let entropy = entropy(10 + 10 * at as u64);
            let config = ServerConfig::new(Implementation::new("node", "1"), entropy);
            raw_server_with(edit(at, config.capabilities(everything())), revision)
        };
        Self {
            nodes: [node(0), node(1)],
            alive: [true; 2],
            faults,
            store: MemoryStore::new(MemoryLimits::default()),
            ops: Default::default(),
            events: Default::default(),
            sent: Default::default(),
            conflicted: [false; 2],
            replicas: None,
            operations: 0,
            principal: Some("ada"),
            now: START,
        }
    }

    fn tick(&mut self) {
        self.now = self.now + TICK;
        let (now, alive) = (self.now, self.alive);
        for at in (0..2).filter(|at| alive[*at]) {
            self.renew(at);
            let node = &mut self.nodes[at];
            node.advance(now.mono - node.now.mono);
            while let Some((_, mut event)) =
                self.events[at].pop_front_if(|(due, _)| *due <= now.mono)
            {
                if let (StoreEvent::Loaded(_, records), Some(all)) =
                    (&mut event, &mut self.replicas)
                {
                    records.iter_mut().for_each(|record| all[at].roster.judge(now, record));
                }
                node.session.handle_store(now, event);
            }
            let due = now.mono + TICK * self.faults.delays[at];
            self.ops[at]
                .extend(std::iter::from_fn(|| node.session.poll_store()).map(|op| (due, op)));
            self.sent[at].extend(node.output());
            while let Some((_, op)) = self.ops[at].pop_front_if(|(due, _)| *due <= now.mono) {
                self.execute(at, op);
            }
        }
    }

    /// Has a replica renew its lease and read the other's, if that is due.
    fn renew(&mut self, at: usize) {
        let Self { replicas: Some(replicas), store, now, .. } = self else { return };
        let members = replicas.each_ref().map(|replica| replica.id);
        let Replica { id, roster, renewed } = &mut replicas[at];
        if renewed.is_some_and(|then| now.mono < then + roster.interval()) {
            return;
        }
        *renewed = Some(now.mono);
        if self.faults.down {
            return roster.handle_failure();
        }
        let revision = store.load(now.unix, &[id.lease()]).first().map_or(0, Record::revision);
        let lease = Note::Lease(roster.lease(vec!["work".into()], 0));
        assert!(store.put(now.unix, Record::of_note(id.lease(), revision, now.unix, lease)));
        let leases = store.load(now.unix, &roster.handle_members(&members));
        roster.handle_leases(now.mono, *now, &leases);
    }

    fn record(&mut self, id: &Value) -> Record {
        let id = id["taskId"].as_str().unwrap().parse().unwrap();
        self.store.load(self.now.unix, &[id]).remove(0)
    }

    #[track_caller]
    fn status(&mut self, at: usize, id: &Value) -> Value {
        self.rpc(at, "tasks/get", id)["result"]["status"].take()
    }

    fn execute(&mut self, from: usize, mut op: StoreOp) {
        self.operations += usize::from(matches!(op, StoreOp::Load { .. } | StoreOp::Put { .. }));
        let Self { faults, events, now, conflicted, .. } = self;
        let Faults { delays, loses_notices, .. } = *faults;
        let mut tell =
            |to: usize, event| events[to].push_back((now.mono + TICK * delays[to], event));
        match &mut op {
            StoreOp::Load { op, .. } | StoreOp::Put { op, .. } | StoreOp::List { op, .. }
                if faults.down =>
            {
                return tell(from, StoreEvent::Failed(*op, "it is down".into()));
            }
            StoreOp::Put { op, record, .. } => {
                *record = Record::from_bytes(&record.to_bytes()).unwrap();
                conflicted[from] = faults.conflicts && record.revision() > 1 && !conflicted[from];
                if conflicted[from] {
                    return tell(from, StoreEvent::Conflict(*op));
                }
            }
            _ => {}
        }
        let clock = if faults.lazy { START } else { *now };
        self.store.execute(clock.unix, &from, op, |to, event| match event {
            StoreEvent::Changed(..) if loses_notices => {}
            StoreEvent::Stored(op) if std::mem::take(&mut faults.ambiguous) => {
                tell(*to, StoreEvent::Failed(op, "the reply was lost".into()));
            }
            event => tell(*to, event),
        });
    }

    fn run(&mut self, duration: Duration) {
        (0..duration.as_millis() / TICK.as_millis()).for_each(|_| self.tick());
    }

    #[track_caller]
    fn until<T>(&mut self, mut found: impl FnMut(&mut Self) -> Option<T>) -> T {
        let end = self.now.mono + 2 * LEASE;
        loop {
            if let Some(found) = found(self) {
                return found;
            }
            assert!(self.now.mono < end, "it never came; the nodes sent {:#?}", self.sent);
            self.tick();
        }
    }

    #[track_caller]
    fn event<T>(&mut self, at: usize, pick: impl Fn(&ServerEvent) -> Option<T>) -> T {
        self.until(|cluster| take(cluster.nodes[at].events(), &pick))
    }

    /// The next message from a node whose `member` is `wanted`.
    #[track_caller]
    fn message(&mut self, at: usize, member: &str, wanted: &str) -> Value {
        self.until(|cluster| {
            take(&mut cluster.sent[at], |m| (m[member] == wanted).then(|| m.clone()))
        })
    }

    fn request(&mut self, at: usize, id: &str, method: &str, params: &Value) {
        let message = self.nodes[at].message(id, method, params.clone());
        self.nodes[at].send_via(0, self.principal, message);
    }

    #[track_caller]
    fn rpc(&mut self, at: usize, method: &str, params: &Value) -> Value {
        self.request(at, "rpc", method, params);
        self.message(at, "id", "rpc")
    }

    /// Starts a task on node 0. Returns the parameters that name it, and its call.
    fn task(&mut self, task: Value) -> (Value, CallId) {
        self.request(0, "task", "tools/call", &merged(work(), json!({ "task": task })));
        let call = self.event(0, pick::call).id();
        let id = self.nodes[0].session.start_task(self.now, call).unwrap();
        assert_has(&self.message(0, "id", "task"), json!({ "error": null }));
        (json!({ "taskId": id }), call)
    }

    /// Parks a call on node 0. Returns the retry that answers it, the call and its question.
    fn park(&mut self) -> (Value, CallId, AskId) {
        self.request(0, "call", "tools/call", &work());
        let call = self.event(0, pick::call).id();
        let ask = self.nodes[0].ask(call, Ask::new(confirm()).key("q"));
        let state = self.message(0, "id", "call")["result"]["requestState"].take();
        let retry = json!({ "requestState": state, "inputResponses": { "q": yes_json() } });
        (merged(work(), retry), call, ask)
    }

    /// Polls node 1 until the task has `status`.
    #[track_caller]
    fn poll(&mut self, id: &Value, status: &str) -> Value {
        self.until(|cluster| {
            Some(cluster.rpc(1, "tasks/get", id)["result"].take())
                .filter(|task| task["status"] == status)
        })
    }

    /// Checks that each node comes to rest, with no event that the test did not expect.
    #[track_caller]
    fn finish(mut self) {
        self.until(|cluster| {
            (0..2).all(|at| !cluster.alive[at] || cluster.nodes[at].session.is_idle()).then_some(())
        });
        for (node, _) in self.nodes.iter_mut().zip(self.alive).filter(|(_, alive)| *alive) {
            assert_matches!(&node.events()[..], []);
            assert_eq!(node.session.poll_timeout(), None);
        }
    }
}
