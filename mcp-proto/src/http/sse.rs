//! Server-sent events.

use std::{mem, time::Duration};

/// A comment, which keeps a quiet stream from being closed as idle.
pub const KEEP_ALIVE: &[u8] = b":\n\n";

/// One event. Any of its parts may be absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its type. None is the same as `message`.
    pub name: Option<String>,
    /// What to quote in `Last-Event-ID` to resume after it.
    pub id: Option<String>,
    /// How long to wait before reconnecting, from now on.
    pub retry: Option<Duration>,
    /// Its lines of data, joined by newlines.
    pub data: Vec<u8>,
    /// It was over the decoder's limit, so `data` is only its start.
    pub too_large: bool,
}

impl Event {
    /// Appends the event to a stream. A line break in its name or id cannot start another field.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let retry = self.retry.map(|retry| retry.as_millis().to_string());
        for (field, value) in [("event", &self.name), ("id", &self.id), ("retry", &retry)] {
            if let Some(value) = value {
                write_field(out, field, value.replace(['\r', '\n'], " ").as_bytes());
            }
        }
        let mut rest = &self.data[..];
        while let Some(end) = memchr::memchr2(b'\r', b'\n', rest) {
            write_field(out, "data", &rest[..end]);
            rest = rest[end..].strip_prefix(b"\r\n").unwrap_or(&rest[end + 1..]);
        }
        write_field(out, "data", rest);
        out.push(b'\n');
    }
}

fn write_field(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    for piece in [name.as_bytes(), b": ", value, b"\n"] {
        out.extend_from_slice(piece);
    }
}

/// Reads events from bytes that may be cut anywhere.
#[derive(Debug)]
pub struct Decoder {
    max_size: usize,
    line: Vec<u8>,
    line_overflowed: bool,
    after_carriage_return: bool,
    at_start: bool,
    event: Option<Event>,
}

impl Decoder {
    /// A decoder that keeps at most about `max_size` bytes of an event.
    pub fn new(max_size: usize) -> Self {
        Self {
            max_size,
            line: Vec::new(),
            line_overflowed: false,
            after_carriage_return: false,
            at_start: true,
            event: None,
        }
    }

    /// Takes bytes off the front of `input` until they complete an event.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Event> {
        while let Some(&first) = input.first() {
            if mem::take(&mut self.after_carriage_return) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            let room = self.max_size.saturating_add("\u{feff}data: ".len()) - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            self.line_overflowed |= piece.len() > room;

            self.after_carriage_return = end.is_some_and(|end| input[end] == b'\r');
            *input = &input[end.map_or(input.len(), |end| end + 1)..];
            if let Some(event) = end.and_then(|_| self.end_line()) {
                return Some(event);
            }
        }
        None
    }

    fn end_line(&mut self) -> Option<Event> {
        let (line, overflowed) = (mem::take(&mut self.line), mem::take(&mut self.line_overflowed));
        let mark = if mem::take(&mut self.at_start) { "\u{feff}" } else { "" };
        let line = line.strip_prefix(mark.as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            let mut event = self.event.take()?;
            event.data.pop();
            return Some(event);
        }

        let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or(value);
        let text = || Some(String::from_utf8_lossy(value).into_owned());
        match field {
            // Part of an id or of a time is not one.
            _ if overflowed && field != b"data" => {}
            b"event" => self.event.get_or_insert_default().name = text(),
            b"id" if !value.contains(&0) => self.event.get_or_insert_default().id = text(),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                let millis = text()?.parse().ok()?;
                self.event.get_or_insert_default().retry = Some(Duration::from_millis(millis));
            }
            b"data" => {
                let event = self.event.get_or_insert_default();
                event.too_large |= overflowed || event.data.len() + value.len() > self.max_size;
                event.data.extend(value.iter().chain(b"\n"));
                event.data.truncate(self.max_size.saturating_add(1));
            }
            _ => {}
        }
        None
    }
}
