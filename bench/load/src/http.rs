//! Calls over Streamable HTTP, on bare keep-alive sockets.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::{Duration, Instant},
};

use bench_wire::{Caller, Era, Result, Tool, payload};
use serde_json::{Value, json};

use crate::{Options, measure, process::Process};

/// Keeps one call in flight on each connection. In the legacy era each has its own session.
pub fn call(options: &Options) -> Result<Value> {
    let (server, port) = start(options)?;
    let open = |_| Connection::new(port, options.era, options.bytes);
    let mut connections = (0..options.window).map(open).collect::<Result<Vec<_>>>()?;
    connections.iter_mut().try_for_each(Connection::open_session)?;
    measure(&server, options, |until| {
        connections.iter_mut().try_for_each(Connection::call)?;
        let mut calls = connections.len() as u64;
        while Instant::now() < until {
            for connection in &mut connections {
                connection.finish()?;
                connection.call()?;
                calls += 1;
            }
        }
        connections.iter_mut().try_for_each(Connection::finish)?;
        Ok(calls)
    })
}

/// Each session has its handshake and one call. All share a connection, so that no socket counts.
pub fn sessions(options: &Options) -> Result<Value> {
    const SESSIONS: u64 = 4000;
    let (server, port) = start(options)?;
    let mut connection = Connection::new(port, Era::Legacy, options.bytes)?;
    let mut open = |count| {
        let mut first = None;
        for _ in 0..count {
            connection.open_session()?;
            first.get_or_insert(connection.http.session.clone().ok_or("no session was opened")?);
            connection.call().and_then(|()| connection.finish())?;
        }
        // The oldest must still work, or eviction would pass for thrift.
        connection.http.session = first;
        connection.call().and_then(|()| connection.finish())?;
        server.resident()
    };
    let (before, after) = (open(100)?, open(SESSIONS)?);
    Ok(json!([{ "bytes": after.saturating_sub(before) / SESSIONS }]))
}

fn start(options: &Options) -> Result<(Process, u16)> {
    let (server, _, mut output) = Process::start(&options.command, &["--http"])?;
    Ok((server, line(&mut output)?.parse()?))
}

struct Connection {
    http: Http,
    caller: Caller,
}

impl Connection {
    fn new(port: u16, era: Era, bytes: usize) -> Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        let mut head = format!("POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n");
        head.extend(era.headers().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
        let http = Http { socket: BufReader::new(socket), head, session: None };
        Ok(Self { http, caller: Caller::new(era, Tool::Echo, bytes) })
    }

    fn open_session(&mut self) -> Result {
        self.http.session = None;
        self.caller.envelope.open(|message, _| {
            self.http.post(message)?;
            self.http.response()
        })
    }

    fn call(&mut self) -> Result {
        let mut message = Vec::with_capacity(512);
        self.caller.call(&mut message);
        self.http.post(&message)
    }

    fn finish(&mut self) -> Result {
        self.caller.receive(&self.http.response()?, &mut Vec::new())
    }
}

struct Http {
    socket: BufReader<TcpStream>,
    head: String,
    session: Option<String>,
}

impl Http {
    fn post(&mut self, message: &[u8]) -> Result {
        let (body, mut out) = (message.trim_ascii_end(), Vec::with_capacity(1024));
        write!(out, "{}content-length: {}\r\n", self.head, body.len())?;
        if let Some(id) = &self.session {
            write!(out, "mcp-session-id: {id}\r\n")?;
        }
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(body);
        Ok(self.socket.get_mut().write_all(&out)?)
    }

    /// Reads a response, and returns its message.
    fn response(&mut self) -> Result<Vec<u8>> {
        let (status, mut length, mut body) = (line(&mut self.socket)?, Some(0), Vec::new());
        while let Some((name, value)) = line(&mut self.socket)?.split_once(": ") {
            match name {
                "content-length" => length = Some(value.parse()?),
                "transfer-encoding" => length = None,
                "mcp-session-id" => self.session = Some(value.into()),
                _ => {}
            }
        }
        if let Some(length) = length {
            self.socket.by_ref().take(length).read_to_end(&mut body)?;
        }
        while length.is_none() {
            let size = u64::from_str_radix(&line(&mut self.socket)?, 16)?;
            self.socket.by_ref().take(size).read_to_end(&mut body)?;
            line(&mut self.socket)?;
            length = (size == 0).then_some(0);
        }
        if !status.starts_with("HTTP/1.1 20") {
            return Err(format!("{status}: {}", String::from_utf8_lossy(&body)).into());
        }
        Ok(payload(&body).into())
    }
}

fn line(source: &mut impl BufRead) -> Result<String> {
    Ok(source.lines().next().ok_or("the server hung up")??)
}
