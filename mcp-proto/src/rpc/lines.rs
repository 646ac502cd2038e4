//! Newline framing, as on stdio.

use super::{Frame, Message};
use crate::Limits;

#[derive(Debug, Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
    /// The line was over the limit and has been refused; the rest of it is thrown away.
    discarding: bool,
}

impl Lines {
    /// Takes bytes off the front of `input` until they complete a message.
    pub(crate) fn next(&mut self, input: &mut &[u8], limits: &Limits) -> Option<Message> {
        while !input.is_empty() {
            let end = memchr::memchr(b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            *input = &input[end.map_or(input.len(), |end| end + 1)..];
            if self.discarding {
                self.discarding = end.is_none();
                continue;
            }

            if self.partial.len() + piece.len() > limits.message_size() {
                self.discarding = end.is_none();
                let mut start = std::mem::take(&mut self.partial);
                start.extend(piece.iter().take(4096));
                return Some(Frame::too_large(&start, limits).into());
            }
            let message = match end {
                Some(_) if self.partial.is_empty() => parse(piece, limits),
                _ => {
                    self.partial.extend_from_slice(piece);
                    end.and_then(|_| self.finish(limits))
                }
            };
            if message.is_some() {
                return message;
            }
        }
        None
    }

    /// Ends the current line, as the end of input does.
    pub(crate) fn finish(&mut self, limits: &Limits) -> Option<Message> {
        parse(&std::mem::take(&mut self.partial), limits)
    }
}

fn parse(line: &[u8], limits: &Limits) -> Option<Message> {
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
    (!line.trim_ascii().is_empty()).then(|| Message::parse(line, limits))
}
