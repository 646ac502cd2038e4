//! Messages that share their line with a server's stray output.

use super::Frame;
use crate::json::Scanner;

/// How many objects on one line are looked at.
const MAX_OBJECTS: usize = 64;

/// A well-formed message on a line that is not one.
#[derive(Debug)]
pub(crate) struct Embedded {
    pub(crate) frame: Frame,
    /// It follows a label, as in `sent: {...}`, so a log may only be quoting it. Output that lacks
    /// its newline, such as a terminal's escape, runs straight into the message.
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
            let Ok(object) = scanner.value().map(|span| span.of(from_brace)) else {
                rest = &from_brace[from_brace.ceil_char_boundary(scanner.position())..];
                continue;
            };
            rest = &from_brace[object.len()..];
            match Frame::parse(object, max_depth) {
                Frame::Invalid(_) => {}
                frame => found.push(Self { frame, is_quoted: ends_in_label(before) }),
            }
        }
        found
    }
}

fn ends_in_label(text: &str) -> bool {
    // A coloured log resets its colour after the label.
    let text = match text.rsplit_once("\x1b[") {
        Some((text, code)) if code.trim_start_matches(is_colour_digit) == "m" => text,
        _ => text,
    };
    text.ends_with([' ', '\t', ':', '=', '>', '<', '\'', '"', '`', '(', '[', ','])
}

fn is_colour_digit(c: char) -> bool {
    c.is_ascii_digit() || c == ';'
}
