//! The shared store. Each session's operations, and its events, keep their order but take any time.

use std::{
    collections::{BTreeSet, VecDeque},
    iter::repeat_n,
    mem,
};

use mcp_proto::store::*;

use super::{Choices, World};

pub(super) struct Store {
    pub(super) memory: MemoryStore<usize>,
    watches: BTreeSet<(usize, RecordId)>,
    /// What the next operations meet, whoever sends them.
    mishaps: VecDeque<Option<Mishap>>,
}

/// What is on its way between one session and the store.
#[derive(Default)]
pub(super) struct Port {
    pub(super) ops: VecDeque<StoreOp>,
    pub(super) events: VecDeque<StoreEvent>,
    /// Each [`StoreOp::Fetched`], until its stream has been sent.
    pub(super) receipts: Vec<StoreOp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Conflict,
    LostNotices,
    Failure,
    /// The operation takes effect, and is reported as failed.
    FalseFailure,
    /// The operation takes effect, and is never answered.
    Silence,
}

impl Store {
    pub(super) fn new(budget: usize) -> Self {
        let mut memory = MemoryStore::new(MemoryLimits::default());
        memory.budget().ledger.set_limit(budget);
        Self { memory, watches: BTreeSet::new(), mishaps: VecDeque::new() }
    }

    pub(super) fn heal(&mut self) {
        self.mishaps.clear();
    }

    pub(super) fn is_watched_by(&self, server: usize) -> bool {
        self.watches.iter().any(|(watcher, _)| *watcher == server)
    }
}

impl Port {
    pub(super) fn is_empty(&self) -> bool {
        self.ops.is_empty() && self.events.is_empty()
    }
}

impl World<'_> {
    pub(super) fn run_store(&mut self, choices: &mut Choices<'_>) {
        let Some(at) = choices.among(self.busy_ports()) else { return };
        let port = &self.servers[&at].port;
        match port.events.is_empty() || (choices.one_in(2) && !port.ops.is_empty()) {
            true => self.execute(at),
            false => self.deliver_store_event(at),
        }
    }

    pub(super) fn fail_store(&mut self, choices: &mut Choices<'_>) {
        let grave = [Mishap::Failure, Mishap::FalseFailure, Mishap::Silence];
        let mild = [Mishap::Conflict, Mishap::LostNotices];
        let grave = grave.into_iter().filter(|_| self.setup.faults.outages);
        let mishap =
            choices.among(grave.chain(mild.into_iter().filter(|_| self.setup.fickle_store)));
        let (spared, hit) = (choices.below(4), choices.of([1, 2, 4, 16]));
        self.store.mishaps = repeat_n(None, spared).chain(repeat_n(mishap, hit)).collect();
    }

    pub(super) fn run_store_to_rest(&mut self) {
        for _ in 0..10_000 {
            let Some(at) = self.busy_ports().next() else { return };
            self.execute(at);
            self.deliver_store_event(at);
        }
        panic!("the store is kept busy while no time passes");
    }

    fn busy_ports(&self) -> impl Iterator<Item = usize> {
        self.servers.iter().filter(|(_, server)| !server.port.is_empty()).map(|(at, _)| *at)
    }

    fn deliver_store_event(&mut self, at: usize) {
        let server = self.servers.get_mut(&at).unwrap();
        if let Some(event) = server.port.events.pop_front() {
            server.session.handle_store(self.now, event);
        }
        self.poll_server(at);
    }

    fn execute(&mut self, at: usize) {
        let caller = self.caller(at);
        let Self { servers, store, report, .. } = self;
        let port = &mut servers.get_mut(&at).unwrap().port;
        let Some(op) = port.ops.pop_front() else { return };
        let mishap = store.mishaps.pop_front().flatten();
        if let StoreOp::Put { record, .. } = &op {
            report.log(format_args!("s{at} puts {} #{}", record.id(), record.revision()));
        }
        mishap.inspect(|mishap| report.log(format_args!("s{at} meets {mishap:?}")));
        match (&op, mishap) {
            (StoreOp::Watch(id), _) => assert!(store.watches.insert((at, *id)), "watched twice"),
            (StoreOp::Unwatch(id), _) => assert!(store.watches.remove(&(at, *id)), "not watched"),
            (StoreOp::Put { op, record, .. }, Some(Mishap::Conflict)) if record.revision() > 1 => {
                return port.events.push_back(StoreEvent::Conflict(*op));
            }
            (
                StoreOp::Load { op, .. } | StoreOp::Put { op, .. } | StoreOp::List { op, .. },
                Some(Mishap::Failure),
            ) => {
                report.reach("store: outage");
                return port.events.push_back(StoreEvent::Failed(*op, "it is down".into()));
            }
            _ => {}
        }

        let (mut is_stored, sent) = (false, op.clone());
        store.memory.execute_for(self.now.unix, &caller, &at, op, |to, mut event| {
            is_stored |= matches!(event, StoreEvent::Stored(_));
            match (&mut event, mishap) {
                (StoreEvent::Changed(..) | StoreEvent::Signal(..), Some(Mishap::LostNotices)) => {
                    return report.reach("store: lost notice");
                }
                (StoreEvent::Stored(_) | StoreEvent::Loaded(..), Some(Mishap::Silence)) => {
                    return report.reach("store: no reply");
                }
                (StoreEvent::Stored(op), Some(Mishap::FalseFailure)) => {
                    report.reach("store: write reported as failed");
                    event = StoreEvent::Failed(*op, "the reply was lost".into());
                }
                (StoreEvent::Refused(..), _) => report.reach("budget: store refused"),
                (StoreEvent::Conflict(_), _) => report.reach("store: two writers"),
                (StoreEvent::Loaded(_, records), _) if self.setup.fickle_store => {
                    let reread = |record: Record| Record::from_bytes(&record.to_bytes()).unwrap();
                    *records = mem::take(records).into_iter().map(reread).collect();
                }
                _ => {}
            }
            if let Some(server) = servers.get_mut(to) {
                server.port.events.push_back(event);
            }
        });
        if let (StoreOp::Put { record, call_bytes, .. }, true) = (sent, is_stored) {
            self.note_stored(caller, &record, call_bytes);
        }
        self.note_evictions();
    }
}
