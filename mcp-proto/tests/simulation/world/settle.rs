//! The end of a run: no more faults, every application does its part, and nothing may be left.

use super::{Choices, World, clients::Purpose};

impl World<'_> {
    pub(super) fn settle(&mut self) {
        self.report.log(format_args!("-- settling"));
        self.servers.values_mut().for_each(|server| server.is_stalled = false);
        self.poll();
        for _ in 0..1000 {
            while self.do_ones_part() {}
            let Some(at) = self.next_timer() else { return self.assert_at_rest() };
            self.advance_to(at);
        }
        panic!("the timers never stop");
    }

    /// Returns false once there is nothing to do but wait.
    fn do_ones_part(&mut self) -> bool {
        self.deliver_all();
        let is_free = |(at, call): &_| self.servers[at].handlers[call].asks.is_empty();
        let finished = self.handlers().find(is_free);
        let forgotten = self.tasks.announced().find(|(_, work)| self.works[*work].followers == 0);
        let forgotten = forgotten.map(|(id, work)| (id.to_owned(), work));
        let listener = self.clients.iter().enumerate().find_map(|(at, client)| {
            let mut calls = client.calls.iter();
            Some((at, *calls.find(|(_, call)| call.purpose == Purpose::Listen)?.0))
        });

        if self.inputs().next().is_some() {
            self.answer(&mut Choices(&[]));
        } else if let Some((at, call)) = finished {
            self.finish_handler(at, call);
        } else if let Some((id, work)) = forgotten {
            self.attach(self.works[work].client, id, work);
        } else if let Some((at, call)) = listener {
            self.clients[at].session.cancel(self.now, call);
        } else {
            return false;
        }
        self.poll();
        true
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
