//! Cuts a response's body into messages. Its first byte says how, since servers mislabel it.

use std::{borrow::Cow, mem};

use http::StatusCode;

use crate::{
    CallError,
    http::sse::{Decoder, Event},
};

/// How much of a body is kept to be quoted in an error.
const QUOTED: usize = 1024;

/// A response whose status is a success.
#[derive(Debug)]
pub(super) struct Accepted {
    pub(super) status: StatusCode,
    pub(super) body: Reader,
    /// What was wrong with the latest event that held no message.
    pub(super) unreadable: Option<String>,
}

impl Accepted {
    /// `detour` ends the message, and tells of a redirect.
    pub(super) fn why_no_reply(&self, detour: &str) -> CallError {
        let (status, start) = (self.status, self.body.start());
        let misbehaved = |what: &str| CallError::PeerMisbehaved(format!("{what}{detour}"));
        if let Some(why) = &self.unreadable {
            CallError::Transport(format!("the stream ended without a reply: {why}"))
        } else if start.starts_with('<') {
            misbehaved(
                "the response is a web page; check the URL, and whether a proxy wants a sign-in",
            )
        } else if !self.body.is_stream() && !start.is_empty() {
            // It is not quoted, since only a refusal has had our token taken out of it.
            misbehaved("the response is not the reply; the wire's log has it")
        } else {
            CallError::Transport(format!("the response, {status}, ended without a reply{detour}"))
        }
    }
}

#[derive(Debug)]
pub(super) struct Reader {
    form: Form,
    max_size: usize,
    /// It is labelled as events, or has brought one.
    claims_events: bool,
    start: Vec<u8>,
}

#[derive(Debug)]
enum Form {
    Unknown,
    Json(Values),
    Events(Box<Decoder>),
    /// Neither, such as a web page.
    Text,
}

pub(super) enum Piece {
    Json(Vec<u8>),
    Event(Event),
    TooLarge,
}

impl Reader {
    pub(super) fn new(max_size: usize, claims_events: bool) -> Self {
        Self { form: Form::Unknown, max_size, claims_events, start: Vec::new() }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.claims_events && matches!(self.form, Form::Unknown | Form::Events(_))
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.form, Form::Text)
    }

    /// How the body begins.
    pub(super) fn start(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.start.trim_ascii())
    }

    /// Takes bytes off the front of `input` until they complete a piece.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Piece> {
        if let Form::Unknown = self.form {
            // A byte order mark may be cut anywhere.
            let is_filler = |b: &u8| b.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(b);
            *input = &input[input.iter().take_while(|byte| is_filler(byte)).count()..];
            self.form = match *input.first()? {
                b'{' | b'[' => Form::Json(Values::default()),
                b'<' => Form::Text,
                // `data`, `event`, `id`, `retry`, or a comment.
                first if self.claims_events || b"deir:".contains(&first) => {
                    Form::Events(Box::new(Decoder::new(self.max_size)))
                }
                _ => Form::Text,
            };
        }

        let before = *input;
        let piece = match &mut self.form {
            Form::Json(values) => values.next(input, self.max_size),
            Form::Events(decoder) => decoder.next(input).map(Piece::Event),
            Form::Unknown | Form::Text => {
                *input = &[];
                None
            }
        };
        let taken = before.len() - input.len();
        self.start.extend_from_slice(&before[..taken.min(QUOTED - self.start.len())]);
        self.claims_events |= matches!(piece, Some(Piece::Event(_)));
        piece
    }

    /// What is left at the end of the body: JSON that is cut off, or the data of an event that lacks
    /// its blank line.
    pub(super) fn rest(&mut self) -> Option<Vec<u8>> {
        let rest = match &mut self.form {
            Form::Json(values) => mem::take(&mut values.value),
            Form::Events(decoder) => decoder.next(&mut &b"\n\n\n"[..]).filter(is_message)?.data,
            Form::Unknown | Form::Text => return None,
        };
        Some(rest).filter(|rest| !rest.trim_ascii().is_empty())
    }
}

pub(super) fn is_message(event: &Event) -> bool {
    matches!(event.name.as_deref(), None | Some("" | "message"))
        && !event.data.trim_ascii().is_empty()
}

/// Finds where each JSON value ends, since a server may leave the body open after it.
#[derive(Debug, Default)]
struct Values {
    value: Vec<u8>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Values {
    fn next(&mut self, input: &mut &[u8], max_size: usize) -> Option<Piece> {
        let end = self.find_end(input);
        let (taken, rest) = input.split_at(end.unwrap_or(input.len()));
        *input = rest;
        if self.value.len() + taken.len() > max_size {
            return Some(Piece::TooLarge);
        }
        self.value.extend_from_slice(taken);
        end.map(|_| Piece::Json(mem::take(&mut self.value)))
    }

    fn find_end(&mut self, input: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.in_string && !self.is_escaped {
                at += memchr::memchr2(b'"', b'\\', &input[at..])?;
            }
            let byte = *input.get(at)?;
            at += 1;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == 0 {
                        return Some(at);
                    }
                }
                _ => {}
            }
        }
    }
}
