//! Finds what it can in input that is not a message, so that whoever waits on it can be freed.

use super::{Frame, Invalid, Shape, envelope::Envelope, without_mark};
use crate::{ErrorCode, Limits, RpcError, json::Scanner};

/// How much of the start of an oversized message is searched for its envelope.
pub(super) const HEAD: usize = 4096;
/// How much of its end.
pub(super) const TAIL: usize = 512;
/// How many objects on one line are looked at.
const MAX_OBJECTS: usize = 64;

impl Frame {
    /// Stands for a message that is over the size limit, given its start and its end.
    pub(crate) fn too_large(start: &[u8], end: &[u8], limits: &Limits) -> Self {
        let error = format!("the message is larger than {} bytes", limits.message_size());
        Self::Invalid(Invalid::from_ends(start, end, RpcError::invalid_request(error)))
    }

    /// Stands for text that is not JSON.
    #[cold]
    pub(super) fn broken(text: &str, max_depth: usize) -> Self {
        const PARTS: [&str; 3] = [r#""result":"#, r#""error":"#, "Content-Length:"];
        let error = RpcError::not_json(text);
        let mut invalid = Invalid::salvage(text, error.clone());
        if invalid.id.is_none() && text.starts_with('{') {
            invalid = Invalid::from_ends(text.as_bytes(), text.as_bytes(), error);
        } else if PARTS.iter().any(|part| text.starts_with(part)) {
            invalid.shape = Shape::Fragment;
        }
        Self::Invalid(Invalid { embedded: Embedded::find_in(text, max_depth), ..invalid })
    }

    pub(super) fn not_utf8(bytes: &[u8], max_depth: usize) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut embedded = Embedded::find_in(&text, max_depth);
        // The lossy conversion may have changed their text, so none may be acted on.
        embedded.iter_mut().for_each(|message| message.is_quoted = true);
        let error = RpcError::new(ErrorCode::PARSE_ERROR, "the text is not UTF-8");
        Self::Invalid(Invalid { embedded, ..Invalid::salvage(&text, error) })
    }
}

impl Invalid {
    /// Reads as much of the envelope as can be read.
    fn salvage(text: &str, error: RpcError) -> Self {
        let mut envelope = Envelope::default();
        let _ = envelope.scan(&mut Scanner::trusted(text));
        envelope.invalid(text, error)
    }

    /// As [`Self::salvage`], for a message whose middle is missing or cannot be stepped over.
    fn from_ends(start: &[u8], end: &[u8], error: RpcError) -> Self {
        let mut start = without_mark(&start[..start.len().min(HEAD)]).trim_ascii_start().to_vec();
        // The TypeScript SDK writes the id last. Moved to the front, it is found like any other.
        if start.starts_with(b"{")
            && let Some(members) = last_members(&end[end.len().saturating_sub(TAIL)..])
        {
            start = [b"{", members, b",", &start[1..]].concat();
        }
        Self::salvage(&String::from_utf8_lossy(&start), error)
    }
}

/// The whole members at the end of an object. Only at its top level is a comma followed by members
/// and one last brace.
fn last_members(end: &[u8]) -> Option<&[u8]> {
    let end = end.trim_ascii_end().strip_suffix(b"}")?;
    memchr::memchr_iter(b',', end).map(|comma| &end[comma + 1..]).find(|members| {
        let object = format!("{{{}}}", String::from_utf8_lossy(members));
        let mut scanner = Scanner::trusted(&object);
        scanner.value().is_ok() && scanner.peek().is_none()
    })
}

/// A message that shares its line with a server's stray output.
#[derive(Debug)]
pub(crate) struct Embedded {
    pub(crate) frame: Frame,
    /// A log may only be quoting it, as in `sent: {...}`.
    pub(crate) is_quoted: bool,
}

impl Embedded {
    fn find_in(line: &str, max_depth: usize) -> Vec<Self> {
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

/// Whether the text before a message may introduce it, as `sent: ` does. Terminal escapes, a
/// progress bar and a row of dots do not: they only lack their newline.
fn may_be_label(mut text: &str) -> bool {
    while let Some((before, sequence)) = text.rsplit_once("\x1b[")
        && sequence.trim_start_matches(|c| matches!(c, '0'..='?')).len() == 1
    {
        text = before;
    }
    text.ends_with(|c: char| c == '\t' || !(c.is_control() || c == '.'))
}
