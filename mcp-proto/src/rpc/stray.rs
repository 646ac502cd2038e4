//! Messages that share their line with a server's stray output.

use super::{Frame, Invalid, RpcError, Shape};
use crate::json::Scanner;

/// How many objects on one line are looked at.
const MAX_OBJECTS: usize = 64;

/// A message on a line that is not one.
#[derive(Debug)]
pub(crate) struct Embedded {
    pub(crate) frame: Frame,
    /// A log may only be quoting it, as in `sent: {...}`.
    pub(crate) is_quoted: bool,
}

impl Embedded {
    pub(super) fn find_in(line: &str, max_depth: usize) -> Vec<Self> {
        let (mut found, mut rest) = (Vec::new(), line);
        for _ in 0..MAX_OBJECTS {
            let Some((before, from_brace)) = rest.find('{').map(|at| rest.split_at(at)) else {
                break;
            };
            let mut scanner = Scanner::new(from_brace, max_depth);
            let is_json = scanner.value().is_ok();
            let object;
            (object, rest) = from_brace.split_at(from_brace.ceil_char_boundary(scanner.position()));
            let frame = if is_json {
                Frame::parse(object, max_depth)
            } else {
                Frame::Invalid(Invalid::salvage(object, RpcError::not_json(object)))
            };
            match &frame {
                Frame::Invalid(invalid) if invalid.shape != Shape::Response => {}
                Frame::Invalid(_) => found.push(Self { frame, is_quoted: true }),
                _ => found.push(Self { frame, is_quoted: may_be_label(before) }),
            }
        }
        found
    }
}

/// Terminal escapes, a progress bar and a row of dots lack their newline, but introduce nothing.
fn may_be_label(mut text: &str) -> bool {
    while let Some((before, sequence)) = text.rsplit_once("\x1b[")
        && sequence.trim_start_matches(|c| matches!(c, '0'..='?')).len() == 1
    {
        text = before;
    }
    text.ends_with(|c: char| c == '\t' || !(c.is_control() || c == '.'))
}
