//! A subscriber, a server and a connection between them, to which things happen at random.

use std::{collections::VecDeque, time::Duration};

use mcp_proto::{CallError, JsonObject, Notification, Now, RpcError};
use mcp_proto_extensions::events::*;
use proptest::prelude::*;

use crate::{SECOND, START, Tick, emit};

#[derive(Clone, Copy, Debug)]
enum Op {
    Emit(u8),
    Wait(u8),
    /// So many steps of the server, and of the client. Whichever gets none stalls.
    Run(u8, u8),
    Break,
    Refuse,
    Silence,
    RestartServer,
    RestartClient,
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        6 => (1..12_u8).prop_map(Op::Emit),
        4 => (1..40_u8).prop_map(Op::Wait),
        16 => (0..9_u8, 0..9_u8).prop_map(|(server, client)| Op::Run(server, client)),
        1 => Just(Op::Break),
        1 => Just(Op::Refuse),
        1 => Just(Op::Silence),
        1 => Just(Op::RestartServer),
        1 => Just(Op::RestartClient),
    ]
}

fn is_wanted(n: u64) -> bool {
    !n.is_multiple_of(3)
}

enum Connection {
    None,
    Asked(PollEvents),
    Answered(PollEventsResult),
    Stream {
        push: Box<Push>,
        reading: Option<Query>,
        pipe: VecDeque<Notification>,
    },
    /// Nothing more comes, and nothing says so.
    Silent,
}

struct World {
    now: Now,
    capacity: usize,
    ring: Ring<Tick>,
    emitted: u64,
    restarts: u64,
    config: SubscriberConfig,
    subscriber: Subscriber,
    connection: Connection,
    /// The first event that has been neither delivered nor skipped.
    next: u64,
    /// The last event that this subscriber has delivered.
    last: Option<u64>,
    /// How many events there were when a gap was last reported, if that was after the last new one.
    excused: u64,
    gaps: usize,
}

impl World {
    fn new(capacity: usize, delivery: Delivery) -> Self {
        let ring = Ring::new(0, capacity, 1 << 20);
        let mut config = SubscriberConfig::new("tick");
        (config.delivery, config.max_events) = (Some(delivery), Some(3));
        config.cursor = Some(ring.end().into());
        Self {
            now: START,
            capacity,
            ring,
            emitted: 0,
            restarts: 0,
            subscriber: Subscriber::new(config.clone(), 0),
            config,
            connection: Connection::None,
            next: 0,
            last: None,
            excused: 0,
            gaps: 0,
        }
    }

    fn apply(&mut self, op: Op) {
        match op {
            Op::Emit(count) => {
                for _ in 0..count {
                    emit(&mut self.ring, self.now, self.emitted);
                    self.emitted += 1;
                }
            }
            Op::Wait(seconds) => self.now = self.now + u32::from(seconds) * SECOND,
            Op::Run(server, client) => {
                (0..server).for_each(|_| self.step_server());
                (0..client).for_each(|_| self.step_client());
            }
            Op::Break => self.fail(CallError::Transport("reset".into())),
            Op::Refuse => self.fail(CallError::Rpc(RpcError::busy("busy", SECOND))),
            Op::Silence => {
                // Before its first notification, it is the call's timeout that finds this out.
                if self.subscriber.is_exchanging() && self.subscriber.poll_timeout().is_some() {
                    self.connection = Connection::Silent;
                }
            }
            Op::RestartServer => {
                self.restarts += 1;
                self.ring = Ring::new(self.restarts, self.capacity, 1 << 20);
                self.apply(Op::Break);
            }
            Op::RestartClient => {
                self.config.cursor = self.subscriber.cursor().map(String::from);
                self.subscriber = Subscriber::new(self.config.clone(), self.emitted);
                (self.connection, self.last) = (Connection::None, None);
            }
        }
    }

    fn fail(&mut self, error: CallError) {
        self.connection = Connection::None;
        self.subscriber.handle_poll(self.now, Err(error.clone()));
        self.subscriber.handle_stream_end(self.now, Err(error));
    }

    fn step_server(&mut self) {
        let (now, pacing) = (self.now, Pacing::default());
        let read = |query: Query| {
            query.select(now, self.ring.read(query.cursor.as_deref()), |tick| is_wanted(tick.n))
        };
        match &mut self.connection {
            Connection::Asked(request) => {
                let batch = read(Query::of_poll(now, request, &pacing));
                self.connection = Connection::Answered(batch.into_result(&pacing));
            }
            Connection::Stream { push, reading, pipe } if pipe.len() < 4 => match push.step(now) {
                PushStep::Send(unsent) => pipe.push_back(unsent.into_notification()),
                PushStep::Verify => push.handle_verified(now),
                PushStep::Read { query, .. } => *reading = Some(query),
                PushStep::Wait(_) => push.handle_read(Ok(read(reading.take().unwrap()))),
                PushStep::End(outcome) => panic!("{outcome:?}"),
            },
            _ => {}
        }
    }

    fn step_client(&mut self) {
        let now = self.now;
        match self.subscriber.poll_received() {
            Some(Ok(received)) => return self.check(received),
            Some(Err(error)) => {
                assert!(!self.subscriber.has_opened(), "{error}");
                return self.apply(Op::RestartClient);
            }
            None => {}
        }
        match self.subscriber.poll_exchange(now) {
            Some(Exchange::List) => {
                let listed = EventDefinition::new("tick", JsonObject::new(), JsonObject::new());
                self.subscriber.handle_list(now, Ok(vec![listed]));
            }
            Some(Exchange::Poll(request, _)) => self.connection = Connection::Asked(request),
            Some(Exchange::Stream(request, _)) => {
                let push = Box::new(Push::new(now, &request, &Pacing::default()));
                self.connection = Connection::Stream { push, reading: None, pipe: VecDeque::new() };
            }
            None => match &mut self.connection {
                Connection::Answered(result) => {
                    self.subscriber.handle_poll(now, Ok(result.clone()))
                }
                Connection::Stream { pipe, .. } if !pipe.is_empty() => {
                    self.subscriber.handle_notification(now, &pipe.pop_front().unwrap());
                }
                _ => self.subscriber.handle_timeout(now),
            },
        }
        if !self.subscriber.is_exchanging() {
            self.connection = Connection::None;
        }
    }

    fn check(&mut self, received: Received<Tick>) {
        match received {
            Received::Event(Occurrence { data: Tick { n }, .. }) => {
                assert!(is_wanted(n) && self.last < Some(n), "{n} came after {:?}", self.last);
                self.last = Some(n);
                if n >= self.next {
                    self.check_skipped_before(n);
                    (self.next, self.excused) = (n + 1, 0);
                }
            }
            Received::Gap => (self.excused, self.gaps) = (self.emitted, self.gaps + 1),
            Received::Unreadable { error, .. } => panic!("{error}"),
        }
    }

    fn check_skipped_before(&self, end: u64) {
        let lost = (self.next.max(self.excused)..end).find(|n| is_wanted(*n));
        assert_eq!(lost, None, "an event was lost in silence");
    }

    /// Lets the client catch up, and checks that it then gets what is new.
    fn finish(&mut self) {
        for count in [0, 2] {
            self.apply(Op::Emit(count));
            for _ in 0..500 {
                self.now = self.now + Duration::from_millis(500);
                self.apply(Op::Run(8, 8));
            }
            self.check_skipped_before(self.emitted);
        }
        assert_eq!(self.last, (0..self.emitted).rfind(|n| is_wanted(*n)));
    }
}

proptest! {
    #[test]
    fn each_event_comes_in_order_or_lies_in_a_reported_gap(
        ops in prop::collection::vec(op(), 0..150),
        capacity in 2..30_usize,
        delivery in prop_oneof![Just(Delivery::Poll), Just(Delivery::Push)],
    ) {
        let mut world = World::new(capacity, delivery);
        ops.into_iter().for_each(|op| world.apply(op));
        world.finish();
    }

    #[test]
    fn no_gap_is_reported_while_the_server_has_every_event(
        ops in prop::collection::vec(op(), 0..150),
        delivery in prop_oneof![Just(Delivery::Poll), Just(Delivery::Push)],
    ) {
        let mut world = World::new(10_000, delivery);
        let ops = ops.into_iter().filter(|op| !matches!(op, Op::RestartServer));
        ops.for_each(|op| world.apply(op));
        world.finish();
        prop_assert_eq!(world.gaps, 0);
    }
}
