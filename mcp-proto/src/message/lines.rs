//! Newline framing, as on stdio.

use std::mem;

use super::{
    Frame, Invalid, Shape,
    damaged::{HEAD, TAIL},
    without_mark,
};
use crate::Limits;

#[derive(Debug, Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
    overflow: Option<Box<Overflow>>,
}

/// A line that is over the limit, and is being thrown away.
#[derive(Debug)]
enum Overflow {
    Refused,
    /// Its start does not say who waits on it, but its end may.
    Unidentified {
        head: Vec<u8>,
        tail: Vec<u8>,
    },
}

impl Lines {
    /// Takes bytes off the front of `input` until they complete a message.
    #[inline]
    pub(crate) fn next(&mut self, input: &mut &[u8], limits: &Limits) -> Option<Frame> {
        while !input.is_empty() {
            let end = memchr::memchr(b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            if self.overflow.is_none()
                && self.partial.len() + piece.len() > limits.message_size()
                && let Some(refusal) = self.begin_overflow(piece, limits)
            {
                return Some(refusal);
            }
            *input = &input[end.map_or(input.len(), |end| end + 1)..];

            let frame = match end {
                Some(_) if self.partial.is_empty() && self.overflow.is_none() => {
                    parse(piece, limits)
                }
                _ => {
                    self.extend(piece);
                    end.and_then(|_| self.finish(limits))
                }
            };
            if frame.is_some() {
                return frame;
            }
        }
        None
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.partial.len()
    }

    /// Whether the current line may be a whole message that lacks only its newline.
    pub(crate) fn may_lack_newline(&self) -> bool {
        self.partial.starts_with(b"{") && self.partial.ends_with(b"}")
    }

    /// Ends the current line, as the end of input does.
    pub(crate) fn finish(&mut self, limits: &Limits) -> Option<Frame> {
        match self.overflow.take().map(|overflow| *overflow) {
            None => parse(&mem::take(&mut self.partial), limits),
            Some(Overflow::Refused) => None,
            Some(Overflow::Unidentified { head, tail }) => {
                Some(Frame::too_large(&head, &tail, limits))
            }
        }
    }

    /// The line may never end, so it is refused at once if its start has its id.
    fn begin_overflow(&mut self, piece: &[u8], limits: &Limits) -> Option<Frame> {
        let partial = mem::take(&mut self.partial);
        // Looking any further would make the outcome depend on how the input was cut.
        let length = HEAD.min(limits.message_size().saturating_add(1));
        let head = partial.iter().chain(piece).take(length).copied().collect::<Vec<_>>();
        let refusal = Frame::too_large(&head, &[], limits);
        if let Frame::Invalid(Invalid {
            id: Some(_),
            shape: Shape::Request | Shape::Response | Shape::Empty,
            ..
        }) = refusal
        {
            self.overflow = Some(Overflow::Refused.into());
            return Some(refusal);
        }
        self.overflow = Some(Overflow::Unidentified { head, tail: Vec::new() }.into());
        self.extend(&partial);
        None
    }

    fn extend(&mut self, piece: &[u8]) {
        match self.overflow.as_deref_mut() {
            None => self.partial.extend_from_slice(piece),
            Some(Overflow::Refused) => {}
            Some(Overflow::Unidentified { tail, .. }) => {
                tail.extend_from_slice(&piece[piece.len().saturating_sub(TAIL)..]);
                tail.drain(..tail.len().saturating_sub(TAIL));
            }
        }
    }
}

fn parse(line: &[u8], limits: &Limits) -> Option<Frame> {
    (!without_mark(line).trim_ascii().is_empty()).then(|| Frame::read(line, limits))
}
