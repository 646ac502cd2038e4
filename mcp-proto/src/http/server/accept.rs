//! Which of the two forms of response a client can read.

use http::{HeaderMap, header::ACCEPT};

use crate::http::{EVENTS, JSON, JSON_OR_EVENTS, essence};

/// A client must accept both, but scripts and gateways often name only one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Accept {
    #[default]
    Both,
    Json,
    Events,
    Neither,
}

impl Accept {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        if headers.get(ACCEPT).is_none_or(|usual| usual == JSON_OR_EVENTS || usual.is_empty()) {
            return Self::Both;
        }
        match (allows(headers, JSON), allows(headers, EVENTS)) {
            (true, true) => Self::Both,
            (true, false) => Self::Json,
            (false, true) => Self::Events,
            (false, false) => Self::Neither,
        }
    }
}

fn allows(headers: &HeaderMap, wanted: &str) -> bool {
    let covers = |range: &[u8]| match essence(range) {
        // Java's own client sends the bare star.
        b"*/*" | b"*" => true,
        [kind @ .., b'/', b'*'] => {
            wanted.split('/').next().is_some_and(|ours| kind.eq_ignore_ascii_case(ours.as_bytes()))
        }
        range => range.eq_ignore_ascii_case(wanted.as_bytes()),
    };
    let mut values = headers.get_all(ACCEPT).iter();
    values.any(|value| value.as_bytes().split(|byte| *byte == b',').any(covers))
}
