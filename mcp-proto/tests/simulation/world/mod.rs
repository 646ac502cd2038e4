//! Several clients and servers over one store, on a fake clock.
//!
//! A run is a function of its bytes: [`SETUP`] of them choose who takes part and what may go wrong,
//! and each [`STEP`] after that is one thing that happens. Then the faults stop, and everything
//! must come to rest. A broken invariant is a panic.
//!
//! The fuzz target includes this directory, so it uses only `mcp-proto`, `serde_json` and `std`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Write},
    time::Duration,
};

use mcp_proto::{Now, Session, testing::START};

use self::{
    budget::Books,
    choices::Choices,
    clients::Client,
    servers::Server,
    setup::Setup,
    store::Store,
    tasks::{Tasks, Work},
};

mod budget;
mod callers;
mod choices;
mod clients;
mod handlers;
mod ledger;
mod network;
mod servers;
mod settle;
mod setup;
mod store;
mod tasks;

pub(crate) const SETUP: usize = 32;
pub(crate) const STEP: usize = 8;
pub(crate) const MAX_STEPS: usize = 256;

/// What the first byte of a step picks from. A fault that the run lacks delivers everything.
#[rustfmt::skip]
pub(crate) const ACTIONS: [Action; 32] = {
    use Action::*;
    [
        DeliverAll, DeliverAll, DeliverAll, CallTool, CallTool, CallTool, RunHandler, RunHandler,
        RunHandler, RunHandler, RunHandler, Answer, Answer, Answer, CallAboutTask, CallAboutTask,
        Deliver, Deliver, Deliver, Deliver, RunStore, RunStore, RunStore, RunStore,
        RestStore, Wait, Subscribe, Stall, GiveUp, Cut, FailStore, Crash,
    ]
};

pub(crate) fn run_bytes(data: &[u8]) {
    run(data, &mut Report::default());
}

/// Like [`run_bytes`], with a report that outlives a panic.
pub(crate) fn run(data: &[u8], report: &mut Report) {
    let (setup, steps) = data.split_at(data.len().min(SETUP));
    let mut world = World::new(Setup::new(&mut Choices(setup)), report);
    for step in steps.chunks(STEP).take(MAX_STEPS) {
        world.step(&mut Choices(step));
    }
    world.settle();
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    DeliverAll,
    Deliver,
    CallTool,
    CallAboutTask,
    Subscribe,
    Answer,
    RunHandler,
    RunStore,
    RestStore,
    Wait,
    Stall,
    GiveUp,
    Cut,
    FailStore,
    Crash,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    /// Every message, and what the applications did and were told.
    pub(crate) trace: String,
    /// The shapes, faults and outcomes that came up.
    pub(crate) reached: BTreeSet<&'static str>,
}

impl Report {
    fn log(&mut self, line: fmt::Arguments<'_>) {
        writeln!(self.trace, "{line}").unwrap();
    }

    fn reach(&mut self, what: &'static str) {
        self.reached.insert(what);
    }
}

struct World<'a> {
    setup: Setup,
    now: Now,
    clients: Vec<Client>,
    /// Those that are alive, by the order in which they started.
    servers: BTreeMap<usize, Server>,
    servers_started: usize,
    store: Store,
    books: Books,
    /// Every tool call so far. Its index is its argument, and is named in its result.
    works: Vec<Work>,
    /// For each question so far, the work that asked it. Its index is named in it and its answer.
    questions: Vec<usize>,
    tasks: Tasks,
    report: &'a mut Report,
}

impl<'a> World<'a> {
    fn new(setup: Setup, report: &'a mut Report) -> Self {
        report.log(format_args!("{setup:?}"));
        let mut world = Self {
            store: Store::new(setup.budget),
            books: Books::default(),
            setup,
            now: START,
            clients: Vec::new(),
            servers: BTreeMap::new(),
            servers_started: 0,
            works: Vec::new(),
            questions: Vec::new(),
            tasks: Tasks::default(),
            report,
        };
        (0..world.setup.seats.len()).for_each(|at| world.add_client(at));
        world
    }

    fn step(&mut self, choices: &mut Choices<'_>) {
        match choices.of(ACTIONS) {
            Action::Deliver => (0..=choices.below(4)).for_each(|_| self.deliver_one(choices)),
            Action::CallTool if self.handlers().count() < self.setup.crowd => {
                self.call_tool(choices)
            }
            Action::RunHandler => self.run_handler(choices),
            Action::Answer => self.answer(choices),
            Action::CallTool | Action::CallAboutTask => self.call_about_task(choices),
            Action::RunStore => (0..=choices.below(3)).for_each(|_| self.run_store(choices)),
            Action::RestStore => self.run_store_to_rest(),
            Action::Wait => self.wait(choices),
            Action::Subscribe => self.subscribe_or_publish(choices),
            Action::Stall => self.stall(choices),
            Action::GiveUp if self.setup.faults.impatience => self.give_up(choices),
            Action::Cut if self.setup.faults.cuts => self.cut(choices),
            Action::FailStore => self.fail_store(choices),
            Action::Crash if self.setup.faults.crashes && choices.one_in(3) => self.crash(choices),
            _ => self.deliver_all(),
        }
        self.poll();
    }

    fn wait(&mut self, choices: &mut Choices<'_>) {
        let long = self.setup.faults.impatience && choices.one_in(4);
        let millis = choices.of(if long { [6000, 16_000, 31_000] } else { [2000, 100, 1] });
        let end = self.now.mono + Duration::from_millis(millis);
        // A store that kept a session waiting this long would be having an outage.
        let store_hangs = self.setup.faults.outages && choices.one_in(2);
        while self.now.mono < end {
            if !store_hangs {
                self.run_store_to_rest();
            }
            self.advance_to(self.next_timer().map_or(end, |at| at.min(end)));
        }
    }

    fn next_timer(&self) -> Option<Duration> {
        let clients = self.clients.iter().map(|client| client.session.poll_timeout());
        clients.chain(self.servers.values().map(|s| s.session.poll_timeout())).flatten().min()
    }

    /// Wakes only the sessions that asked for it, so that a forgotten timer shows.
    fn advance_to(&mut self, at: Duration) {
        fn wake(session: &mut impl Session, now: Now) {
            if session.poll_timeout().is_some_and(|at| at <= now.mono) {
                session.handle_timeout(now);
            }
        }

        self.now = self.now + at.saturating_sub(self.now.mono);
        self.report.log(format_args!("-- {:?}", self.now.mono));
        self.clients.iter_mut().for_each(|client| wake(&mut client.session, self.now));
        self.servers.values_mut().for_each(|server| wake(&mut server.session, self.now));
        self.poll();
    }

    /// Takes what every session has to give.
    fn poll(&mut self) {
        (0..self.clients.len()).for_each(|at| self.poll_client(at));
        for at in self.servers.keys().copied().collect::<Vec<_>>() {
            self.poll_server(at);
        }
        self.assert_charges_are_what_is_held();
    }
}

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// The number in a text such as `question 7`.
fn number_in(text: &str, label: &str) -> Option<usize> {
    let (_, rest) = text.split_once(label)?;
    rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
