//! The budget: its charges are what is held, and making room loses nothing that it must keep.
//!
//! The model sees what the store has taken and what the servers have sent, and not the charges.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use mcp_proto::{budget::*, store::*, *};
use serde_json::Value;

use super::{World, secs};

#[derive(Default)]
pub(super) struct Books {
    /// The charge of each server's session.
    sessions: BTreeMap<usize, ChargeId>,
    records: BTreeMap<RecordId, Kept>,
}

/// A record that is in the store.
struct Kept {
    payer: Caller,
    call_bytes: usize,
    weight: usize,
    expires: Duration,
    stage: Stage,
}

#[derive(Debug, PartialEq)]
enum Stage {
    Task,
    Parked {
        is_between_rounds: bool,
    },
    /// Its outcome has this text, which no server has sent yet.
    Unsent(String),
    /// Its outcome has been sent, or it has none worth having.
    Spare,
}

impl World<'_> {
    /// Each client has an address of its own.
    pub(super) fn caller(&self, server: usize) -> Caller {
        let client = self.servers[&server].client;
        match self.setup.seats[client].principal {
            Some(name) => Caller::Principal(Principal::new(name)),
            None => Caller::address(Ipv4Addr::new(192, 0, 2, client as u8).into()),
        }
    }

    /// Does what a driver does whenever it has acted on a session.
    pub(super) fn charge_session(&mut self, at: usize) -> ChargeId {
        let (caller, held) = (self.caller(at), self.servers[&at].session.held_bytes());
        let ledger = &mut self.store.memory.budget().ledger;
        let open = || ledger.open(&caller, Kind::Session);
        let charge = *self.books.sessions.entry(at).or_insert_with(open);
        ledger.set(charge, held);
        charge
    }

    pub(super) fn remove_server(&mut self, at: usize) {
        self.servers.remove(&at);
        if let Some(charge) = self.books.sessions.remove(&at) {
            self.store.memory.budget().ledger.close(charge);
        }
    }

    /// Whether there is room for a call to start.
    pub(super) fn admit(&mut self, at: usize, call: &Call) -> Result<(), Busy> {
        let charge = self.charge_session(at);
        let ledger = &mut self.store.memory.budget().ledger;
        let verdict = ledger.make_room(self.now.unix, charge, 0, call.need());
        self.store.memory.evict(self.now.unix, |to, event| {
            if let Some(server) = self.servers.get_mut(to) {
                server.port.events.push_back(event);
            }
        });
        self.note_evictions();
        verdict.inspect_err(|_| self.report.reach("budget: call refused"))
    }

    pub(super) fn note_stored(&mut self, caller: Caller, record: &Record, call_bytes: usize) {
        let json = serde_json::from_slice::<Value>(&record.to_bytes()).unwrap();
        let is_open = |slot: &Value| slot["state"].get("Open").is_some();
        let stage = match &json["outcome"] {
            Value::Null if json["is_task"] == true => Stage::Task,
            Value::Null => Stage::Parked {
                is_between_rounds: json["questions"].as_array().unwrap().iter().any(is_open),
            },
            outcome => {
                let texts = ["/Result/result/content/0/text", "/Error/message"];
                let text = texts.iter().find_map(|at| outcome.pointer(at));
                text.map_or(Stage::Spare, |text| Stage::Unsent(text.to_string()))
            }
        };
        let (payer, call_bytes) = match self.books.records.remove(&record.id()) {
            Some(kept) => (kept.payer, kept.call_bytes),
            // It is no call's.
            None if call_bytes == 0 => return,
            None => (caller, call_bytes),
        };
        let (weight, expires) = (record.weight(), record.expires_at());
        self.books.records.insert(record.id(), Kept { payer, call_bytes, weight, expires, stage });
    }

    pub(super) fn note_sent(&mut self, line: &str) {
        // A status message may quote an error, but is not the outcome.
        let carries = |text: &str| {
            ["text", "message"].iter().any(|key| line.contains(&format!("\"{key}\":{text}")))
        };
        for kept in self.books.records.values_mut() {
            if matches!(&kept.stage, Stage::Unsent(text) if carries(text)) {
                kept.stage = Stage::Spare;
            }
        }
    }

    /// Looks at each record that has gone from the store.
    pub(super) fn note_evictions(&mut self) {
        self.books.records.retain(|id, kept| {
            if !self.store.memory.load(self.now.unix, &[*id]).is_empty() {
                return true;
            }
            if self.now.unix < kept.expires {
                assert!(self.setup.faults.small_budget, "{id} is dropped while there is room");
                self.report.log(format_args!("{id} is evicted"));
                self.report.reach(match &kept.stage {
                    Stage::Spare => "budget: fetched result dropped",
                    Stage::Parked { is_between_rounds: true } => "budget: parked call dropped",
                    stage => panic!("{id} is dropped as {stage:?}"),
                });
                self.tasks.evicted(&id.to_string());
            }
            false
        });
    }

    pub(super) fn assert_charges_are_what_is_held(&mut self) {
        self.note_evictions();
        let mut held = BTreeMap::<Caller, ByKind>::new();
        for (&at, server) in &self.servers {
            held.entry(self.caller(at)).or_default()[Kind::Session] += server.session.recount();
        }
        for Kept { payer, call_bytes, weight, stage, .. } in self.books.records.values() {
            let (kind, bytes) = match stage {
                Stage::Task => (Kind::Task, weight + call_bytes),
                Stage::Parked { .. } => (Kind::Parked, weight + call_bytes),
                Stage::Unsent(_) | Stage::Spare => (Kind::Unfetched, *weight),
            };
            held.entry(payer.clone()).or_default()[kind] += bytes;
        }
        held.retain(|_, held| held.total() > 0);
        if held.len() > 1 {
            self.report.reach("budget: several callers");
        }

        let ledger = &self.store.memory.budget().ledger;
        let mut charged = BTreeMap::from_iter(ledger.usage().callers);
        // The store hears that a result has been fetched some time after it was sent.
        for charged in charged.values_mut() {
            charged[Kind::Unfetched] += std::mem::take(&mut charged[Kind::Fetched]);
        }
        assert_eq!(charged, held, "the charges are not what is held");
        assert_eq!(ledger.total(), held.values().map(ByKind::total).sum::<usize>());
    }

    /// Once the sessions have gone and the records have expired.
    pub(super) fn assert_charges_return_to_zero(&mut self) {
        for at in Vec::from_iter(self.servers.keys().copied()) {
            self.remove_server(at);
        }
        self.now = self.now + secs(2 * 365 * 24 * 3600);
        self.assert_charges_are_what_is_held();
        assert_eq!(self.store.memory.budget().ledger.total(), 0, "something is still charged for");
    }
}
