//! The end of a run: no more faults, every application does its part, and nothing may be left.

use mcp_proto::{types::GetTask, *};

use super::{
    Choices, World,
    clients::Purpose,
    secs,
    setup::{LEASE, Transport},
};

impl World<'_> {
    pub(super) fn settle(&mut self) {
        self.report.log(format_args!("-- settling"));
        self.store.heal();
        self.servers.values_mut().for_each(|server| server.is_stalled = false);
        self.poll();
        self.deliver_all();
        self.assert_abandoned_work_has_stopped();
        self.publish(&Change::Tools);
        // A task's question waits for as long as anyone subscribes to the task.
        let has_stopped = self.run_timers();
        let mut calls = self.clients.iter().flat_map(|client| client.calls.values());
        let is_watched = calls.any(|call| matches!(call.purpose, Purpose::Watch(_)));
        assert!(has_stopped || is_watched, "the timers never stop");
        self.end_subscriptions();
        self.run_out();

        // An outcome that never reached the store would show now.
        self.advance_to(self.now.mono + LEASE + secs(1));
        self.tasks.must_have_ended = true;
        let tasks =
            self.tasks.announced().map(|(id, work)| (Request::new(&GetTask::new(id)), work));
        for (request, work) in tasks.collect::<Vec<_>>() {
            self.request(self.works[work].client, Purpose::Get(work), request);
        }
        self.run_out();
        self.assert_at_rest();
        self.assert_charges_return_to_zero();
    }

    fn run_out(&mut self) {
        assert!(self.run_timers(), "the timers never stop");
    }

    /// Runs until no session has a timer. Returns false if that does not come.
    fn run_timers(&mut self) -> bool {
        for _ in 0..1000 {
            self.poll();
            while self.do_ones_part() {}
            let Some(at) = self.next_timer() else { return true };
            self.advance_to(at);
        }
        false
    }

    /// Returns false once there is nothing to do but wait.
    fn do_ones_part(&mut self) -> bool {
        self.deliver_all();
        let is_free = |(at, call): &_| self.servers[at].handlers[call].asks.is_empty();
        let finished = self.handlers().find(is_free);
        let forgotten = self.tasks.announced().find(|(_, work)| self.works[*work].followers == 0);
        let forgotten = forgotten.map(|(id, work)| (id.to_owned(), work));

        if self.inputs().next().is_some() {
            self.answer(&mut Choices(&[]));
        } else if let Some((at, call)) = finished {
            self.finish_handler(at, call);
        } else if let Some((id, work)) = forgotten {
            self.attach(self.works[work].client, id, work);
        } else {
            return false;
        }
        self.poll();
        true
    }

    /// Only a pipe is sure to carry a cancellation: another stream may overtake its request.
    fn assert_abandoned_work_has_stopped(&self) {
        for (at, call) in self.handlers().filter(|_| self.setup.loses_nothing()) {
            let number = self.servers[&at].handlers[&call].work;
            let (work, seat) = (&self.works[number], self.setup.seats[self.works[number].client]);
            // Between rounds there is no request to cancel.
            let may_be_parked = seat.revision.is_modern() && self.questions.contains(&number);
            // A client waits only so long for the task that a cancelled request may create.
            let is_recent = self.now.mono < self.setup.client(work.client).call_timeout();
            let is_heard = seat.transport == Transport::Pipe && self.servers[&at].is_reading;
            let must_stop = work.abandoned && is_heard && is_recent && !may_be_parked;
            assert!(!must_stop, "work {number} goes on without its caller");
        }
    }

    fn end_subscriptions(&mut self) {
        for at in 0..self.clients.len() {
            let calls = self.clients[at].calls.iter();
            for (call, purpose, has_heard) in
                calls.map(|(call, it)| (*call, it.purpose, it.has_heard)).collect::<Vec<_>>()
            {
                let is_due = match purpose {
                    Purpose::Watch(work) => {
                        let is_kept = self.tasks.is_kept(work, self.now.mono);
                        self.owns(at, work) && is_kept && !self.setup.faults.small_limits
                    }
                    Purpose::Listen => self.setup.loses_nothing(),
                    _ => panic!("c{at} never ended call {call}"),
                };
                assert!(has_heard || !is_due, "{purpose:?} heard nothing");
                self.clients[at].session.cancel(self.now, call);
            }
        }
    }

    fn assert_at_rest(&self) {
        for (at, client) in self.clients.iter().enumerate() {
            assert!(client.calls.is_empty(), "c{at} never ended {:?}", client.calls);
            assert_eq!(client.session.leftovers(), [""; 0], "in c{at}");
            assert!(client.session.is_idle(), "c{at} is not idle");
        }
        self.servers.keys().for_each(|at| self.assert_server_at_rest(*at));
    }
}
