//! Streams between clients and servers. Each keeps its order, and any may overtake another.

use std::collections::VecDeque;

use mcp_proto::{store::StoreOp, *};
use serde_json::Value;

use super::{Choices, World, servers::Server, setup::Transport};

pub(super) struct Lane {
    server: usize,
    up: VecDeque<Packet>,
    down: VecDeque<Packet>,
    /// One end has let go, so nothing more reaches the client.
    severed: bool,
}

enum Packet {
    Line(String),
    End,
}

#[derive(Clone, Copy)]
enum Way {
    Up,
    Down,
}

impl Lane {
    pub(super) fn to(server: usize) -> Self {
        Self { server, up: VecDeque::new(), down: VecDeque::new(), severed: false }
    }

    fn sever(&mut self) {
        if !self.severed {
            self.severed = true;
            self.up.push_back(Packet::End);
            self.down = [Packet::End].into();
        }
    }
}

impl World<'_> {
    pub(super) fn send_from_client(&mut self, at: usize) {
        while let Some((stream, text, transmit)) = take_output(&mut self.clients[at].session) {
            if !text.is_empty() && !self.clients[at].lanes.contains_key(&stream) {
                let server = self.clients[at].server.unwrap_or_else(|| self.add_server(at));
                self.clients[at].lanes.insert(stream, Lane::to(server));
            }
            let Some(lane) = self.clients[at].lanes.get_mut(&stream) else { continue };
            for line in text.lines() {
                self.report.log(format_args!("c{at}/{} sends {line}", stream.0));
                lane.up.push_back(Packet::Line(line.to_owned()));
            }
            if transmit.aborted {
                self.report.log(format_args!("c{at}/{} aborts", stream.0));
                lane.sever();
            }
        }
    }

    pub(super) fn send_from_server(&mut self, at: usize) {
        while let Some(server) = self.servers.get_mut(&at)
            && let Some((stream, text, transmit)) = take_output(&mut server.session)
        {
            let Server { client, port, .. } = server;
            let is_sent =
                |op: &mut _| matches!(op, StoreOp::Fetched { stream: of, .. } if *of == stream);
            port.ops.extend(port.receipts.extract_if(.., is_sent));
            let client = *client;
            for line in text.lines() {
                self.note_sent(line);
                self.report.log(format_args!("s{at}/{} sends {line}", stream.0));
                self.check_sent(at, stream, &serde_json::from_str(line).unwrap());
            }
            let lane = self.clients[client].lanes.get_mut(&stream);
            let Some(lane) = lane.filter(|lane| !lane.severed) else { continue };
            lane.down.extend(text.lines().map(|line| Packet::Line(line.to_owned())));
            lane.down.extend(transmit.finished.then_some(Packet::End));
        }
    }

    pub(super) fn deliver_one(&mut self, choices: &mut Choices<'_>) {
        if let Some((at, stream, way)) = choices.among(self.in_flight()) {
            self.deliver(at, stream, way);
        }
    }

    pub(super) fn deliver_all(&mut self) {
        for _ in 0..10_000 {
            self.run_store_to_rest();
            let Some((at, stream, way)) = self.in_flight().next() else { return };
            self.deliver(at, stream, way);
        }
        panic!("messages keep flowing while no time passes");
    }

    /// Breaks an exchange, before or after its request has arrived.
    pub(super) fn cut(&mut self, choices: &mut Choices<'_>) {
        let lanes = self.clients.iter_mut().enumerate().flat_map(|(at, client)| {
            client.lanes.iter_mut().map(move |(stream, lane)| (at, *stream, lane))
        });
        let lanes = lanes.filter(|(_, stream, lane)| *stream != StreamId::MAIN && !lane.severed);
        let Some((at, stream, lane)) = choices.among(lanes) else { return };
        self.report.log(format_args!("c{at}/{} is cut", stream.0));
        self.report.reach("cut stream");
        if choices.one_in(2) {
            lane.up.clear();
        }
        lane.sever();
    }

    /// Ends the streams of a client, or only those to one server.
    pub(super) fn hang_up(&mut self, client: usize, server: Option<usize>) {
        let lanes = self.clients[client].lanes.values_mut();
        lanes.filter(|lane| server.is_none_or(|at| at == lane.server)).for_each(Lane::sever);
    }

    pub(super) fn has_lane_to(&self, server: usize) -> bool {
        self.clients[self.servers[&server].client].lanes.values().any(|lane| lane.server == server)
    }

    fn in_flight(&self) -> impl Iterator<Item = (usize, StreamId, Way)> {
        self.clients.iter().enumerate().flat_map(|(at, client)| {
            client.lanes.iter().flat_map(move |(stream, lane)| {
                let ways = [(Way::Up, &lane.up), (Way::Down, &lane.down)].into_iter();
                ways.filter(|(_, queue)| !queue.is_empty()).map(move |(way, _)| (at, *stream, way))
            })
        })
    }

    fn deliver(&mut self, at: usize, stream: StreamId, way: Way) {
        let lane = self.clients[at].lanes.get_mut(&stream).unwrap();
        let server = lane.server;
        let (packet, is_over) = match way {
            Way::Up => (lane.up.pop_front().unwrap(), lane.severed),
            Way::Down => (lane.down.pop_front().unwrap(), true),
        };
        let is_over = is_over && matches!(packet, Packet::End);
        if is_over && lane.up.is_empty() && lane.down.is_empty() && stream != StreamId::MAIN {
            self.clients[at].lanes.remove(&stream);
        }
        match way {
            Way::Up => self.deliver_to_server(at, server, stream, packet),
            Way::Down => self.deliver_to_client(at, stream, packet),
        }
        self.poll_client(at);
        self.poll_server(server);
    }

    fn deliver_to_client(&mut self, at: usize, stream: StreamId, packet: Packet) {
        let session = &mut self.clients[at].session;
        match packet {
            Packet::Line(line) if self.setup.seats[at].transport == Transport::Pipe => {
                let (head, tail) = line.as_bytes().split_at(line.len() / 2);
                [head, tail, b"\n"].iter().for_each(|bytes| session.handle_bytes(self.now, bytes));
            }
            Packet::Line(line) => session.handle_message(self.now, stream, parse(&line)),
            Packet::End => session.handle_stream_closed(self.now, stream),
        }
    }

    fn deliver_to_server(&mut self, client: usize, at: usize, stream: StreamId, packet: Packet) {
        let server = self.servers.get_mut(&at);
        let expects_reply = match (server, packet) {
            (Some(server), Packet::Line(line)) if server.is_reading => {
                let value = serde_json::from_str::<Value>(&line).unwrap();
                let is_request = value.get("id").is_some() && value.get("method").is_some();
                let principal = self.setup.seats[client].principal.map(Principal::new);
                let message = principal.into_iter().fold(parse(&line), Message::principal);
                self.report.log(format_args!("s{at}/{} gets {}", stream.0, value["id"]));
                server.session.handle_message(self.now, stream, message);
                self.note_received(at, stream, value);
                is_request
            }
            (Some(server), Packet::End) => {
                self.report.log(format_args!("s{at}/{} is closed", stream.0));
                server.session.handle_stream_closed(self.now, stream);
                server.is_reading &= stream != StreamId::MAIN;
                return server.ledger.stream_closed(stream);
            }
            (_, Packet::Line(_)) => false,
            (None, Packet::End) => return,
        };
        let lane = self.clients[client].lanes.get_mut(&stream).unwrap();
        if !expects_reply && stream != StreamId::MAIN && !lane.severed {
            lane.down.push_back(Packet::End);
        }
    }
}

fn take_output(session: &mut impl Session) -> Option<(StreamId, String, Transmit)> {
    let ready = session.poll_ready()?;
    let mut bytes = Vec::new();
    let transmit = session.poll_transmit(ready, &mut bytes).unwrap_or_default();
    Some((ready, String::from_utf8(bytes).unwrap(), transmit))
}

fn parse(line: &str) -> Message {
    Message::parse(line.as_bytes(), &Limits::default())
}
