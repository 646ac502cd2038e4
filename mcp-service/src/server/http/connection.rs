//! A connection of the built-in listener: its place among the others, and its charge.

#![cfg_attr(not(feature = "hyper"), expect(dead_code, reason = "only the listener makes one"))]

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use mcp_proto::{
    budget::{Caller, Kind, Need},
    http::{Purpose, Refusal},
};

use crate::{
    runtime::SharedRuntime,
    server::{
        budget::{Budget, Charge, Holder},
        shares::{Activity, Place, Shares, Standing},
    },
    sync::lock,
};

/// What a connection holds besides its read buffer: its task, and hyper's buffer for heads.
const BASE_BYTES: usize = 12 << 10;
/// The size at which hyper's read buffer starts.
const FIRST_BUFFER: usize = 8 << 10;
/// How often a connection that answers each request at once tells the budget that it is in use.
const RENEWAL: Duration = Duration::from_millis(100);

pub(crate) type Connections = Shares<Weak<Connection>>;

pub(crate) struct Connection {
    address: Option<IpAddr>,
    budget: Arc<Budget>,
    runtime: SharedRuntime,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has to close.
    held: Option<Held>,
    /// What its request is doing. One that has not all arrived is doing nothing.
    request: Standing,
    /// Whether its client has yet to read something that we are trying to write.
    is_stalled: bool,
    last_used: Duration,
    read_buffer: usize,
    waker: Option<Waker>,
}

struct Held {
    place: Place<Weak<Connection>>,
    charge: Charge,
    charged_at: Duration,
}

impl Connection {
    /// A connection that counts as closed until it is admitted.
    pub(super) fn new(
        address: Option<IpAddr>,
        budget: Arc<Budget>,
        runtime: SharedRuntime,
    ) -> Arc<Self> {
        let state = State {
            held: None,
            request: Standing::Idle,
            is_stalled: false,
            last_used: runtime.elapsed(),
            read_buffer: FIRST_BUFFER,
            waker: None,
        };
        Arc::new(Self { address, budget, runtime, state: Mutex::new(state) })
    }

    pub(super) fn caller(&self) -> Caller {
        self.address.map_or(Caller::Anonymous, Caller::address)
    }

    /// Takes room in the budget and a place in `connections`, unless that cannot be made.
    pub(crate) fn admit(self: &Arc<Self>, connections: &Arc<Connections>) -> Result<(), Refusal> {
        let mut charge = self.budget.charge(&self.caller(), Kind::Connection);
        // It may be bringing a poll or an answer.
        charge
            .claim(&*self.runtime, BASE_BYTES + FIRST_BUFFER, Need::Finish)
            .map_err(Refusal::busy)?;
        if self.hold(connections, charge) {
            Ok(())
        } else {
            Err(self.refuse("the server has too many"))
        }
    }

    /// Takes a place among the few `connections` that are only to be refused, whatever the budget holds.
    pub(crate) fn admit_to_refuse(self: &Arc<Self>, connections: &Arc<Connections>) {
        self.hold(connections, self.budget.charge(&self.caller(), Kind::Connection));
    }

    /// A request's head has come. A connection counts as the last caller's who has used it.
    pub(super) fn handle_head(self: &Arc<Self>, caller: &Caller) {
        let mut state = lock(&self.state);
        if let Some(held) = state.held.as_mut().filter(|held| held.place.caller() != caller) {
            held.place.transfer(caller);
            held.charge = self.budget.charge(caller, Kind::Connection);
            self.charge(&mut state);
        }
        self.note_use(&mut state);
    }

    /// A good part of a request's body has come.
    pub(super) fn handle_progress(self: &Arc<Self>) {
        self.note_use(&mut lock(&self.state));
    }

    /// A whole request has come, and holds the connection until its response ends.
    ///
    /// A caller who holds many cannot fill the last eighth with streams, nor the last sixteenth with
    /// work. That leaves room for others, and for the answers that its own calls wait for.
    pub(super) fn begin_request(&self, purpose: Purpose) -> Result<(), Refusal> {
        let (standing, reserve) = match purpose {
            Purpose::Brief => (Standing::Working, None),
            Purpose::Listen | Purpose::Await => (Standing::Waiting, Some(8)),
            _ => (Standing::Working, Some(16)),
        };
        let mut state = lock(&self.state);
        let Some(Held { place, .. }) = &state.held else {
            return Err(self.refuse("the server has too many"));
        };
        if reserve.is_some_and(|reserve| place.would_crowd(Standing::Waiting, reserve)) {
            return Err(self.refuse("this caller holds its share of the server's"));
        }
        state.request = standing;
        Ok(())
    }

    /// Its request's work is done, and only the client's reading is left.
    pub(crate) fn await_reader(&self) {
        let request = &mut lock(&self.state).request;
        *request = Standing::Waiting.min(*request);
    }

    pub(crate) fn end_request(&self) {
        lock(&self.state).request = Standing::Idle;
    }

    pub(crate) fn set_stalled(&self, is_stalled: bool) {
        lock(&self.state).is_stalled = is_stalled;
    }

    /// hyper never shrinks its read buffer, so the largest that has been seen is what it holds.
    pub(crate) fn grow_read_buffer(self: &Arc<Self>, bytes: usize) {
        let mut state = lock(&self.state);
        if bytes > state.read_buffer {
            state.read_buffer = bytes;
            self.charge(&mut state);
        }
    }

    /// Ready once it has to close. Call this whenever it has done what it can: a request that is
    /// answered without waiting then never changes its standing.
    pub(crate) fn poll_closed(self: &Arc<Self>, cx: &Context<'_>) -> Poll<()> {
        let state = &mut *lock(&self.state);
        let standing = state.activity().standing;
        let Some(Held { place, .. }) = &mut state.held else { return Poll::Ready(()) };
        if place.activity().standing != standing {
            state.last_used = self.runtime.elapsed();
            place.update(Activity { standing, last_used: state.last_used });
            self.charge(state);
        }
        state.waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }

    /// Closes it at once, with whatever is unsent.
    pub(crate) fn close(&self) {
        self.close_if(|_| true);
    }

    /// Closes it to make room, unless it has been more active than was known when it was chosen.
    pub(crate) fn give_way(victim: &Weak<Self>, chosen: Activity) -> bool {
        let Some(victim) = victim.upgrade() else { return false };
        victim.close_if(|state| {
            let activity = state.activity();
            if let Some(held) = state.held.as_mut().filter(|_| activity > chosen) {
                held.place.update(activity);
                victim.charge(state);
                return false;
            }
            victim.budget.ledger(|ledger| ledger.count_dropped(Kind::Connection));
            true
        })
    }

    /// Returns false if there is no place for it.
    fn hold(self: &Arc<Self>, connections: &Arc<Connections>, charge: Charge) -> bool {
        let (now, evict) = (self.runtime.elapsed(), |it, chosen| _ = Self::give_way(&it, chosen));
        let place = connections.admit(self.caller(), Arc::downgrade(self), now, evict);
        let mut state = lock(&self.state);
        state.held = place.map(|place| Held { place, charge, charged_at: now });
        self.charge(&mut state);
        state.held.is_some()
    }

    fn note_use(self: &Arc<Self>, state: &mut State) {
        state.last_used = self.runtime.elapsed();
        if state.held.as_ref().is_some_and(|held| held.charged_at + RENEWAL <= state.last_used) {
            self.charge(state);
        }
    }

    /// Brings its charge up to date, and offers that if it is idle.
    fn charge(self: &Arc<Self>, state: &mut State) {
        let is_idle = state.activity().standing == Standing::Idle;
        let Some(Held { charge, charged_at, .. }) = &mut state.held else { return };
        let now = self.runtime.now();
        charge.set(BASE_BYTES + state.read_buffer);
        if is_idle {
            charge.offer(now.unix, Arc::downgrade(self) as _);
        }
        *charged_at = now.mono;
    }

    fn close_if(&self, should_close: impl FnOnce(&mut State) -> bool) -> bool {
        let mut state = lock(&self.state);
        if !should_close(&mut state) {
            return false;
        }
        state.held = None;
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
        true
    }

    fn refuse(&self, why: &str) -> Refusal {
        self.budget.ledger(|ledger| ledger.count_refused(Kind::Connection));
        Refusal::unavailable(&format!("{why} connections"))
    }
}

impl Holder for Connection {
    fn evict(self: Arc<Self>) {
        self.close_if(|state| {
            // A request may have come since it was chosen.
            self.charge(state);
            state.activity().standing == Standing::Idle
        });
    }
}

impl State {
    fn activity(&self) -> Activity {
        let output = if self.is_stalled { Standing::Waiting } else { Standing::Idle };
        Activity { standing: self.request.max(output), last_used: self.last_used }
    }
}
