//! What the properties share.

pub(crate) use mcp_proto::{testing::*, types::*, *};
pub(crate) use proptest::{collection::vec, option, prelude::*, sample::select};
pub(crate) use serde_json::{Value, json};

pub(crate) use self::runner::{Reached, check};

mod runner;

/// Short text, rich in what needs escaping or takes several bytes.
pub(crate) fn text() -> impl Strategy<Value = String> + Clone {
    const CHARACTERS: &[char] =
        &['a', 'b', 'Z', '1', ' ', ':', '"', '\\', '\n', '\r', '\0', 'é', '\u{2028}', '😀'];
    vec(select(CHARACTERS), 0..5).prop_map(String::from_iter)
}

pub(crate) fn value(json: &Json) -> Value {
    serde_json::from_str(json.as_str()).unwrap()
}

/// Where reads end: after each byte, or after each of some lengths in turn.
#[derive(Clone, Debug)]
pub(crate) struct Cuts(Vec<usize>);

impl Cuts {
    pub(crate) fn any() -> impl Strategy<Value = Self> {
        let length = prop_oneof![3 => 1..8_usize, 2 => 1..200_usize, 1 => 1..6000_usize];
        prop_oneof![1 => Just(vec![1]), 5 => vec(length, 1..6)].prop_map(Self)
    }

    pub(crate) fn apply<'a>(&self, mut bytes: &'a [u8], reached: &Reached) -> Vec<&'a [u8]> {
        let mut lengths = self.0.iter().cycle();
        let pieces = std::iter::from_fn(|| {
            bytes.split_off(..bytes.len().min(*lengths.next()?)).filter(|piece| !piece.is_empty())
        });
        let pieces = pieces.collect::<Vec<_>>();
        let is_cut = |at: fn(u8, u8) -> bool| {
            pieces.windows(2).any(|pair| at(pair[0][pair[0].len() - 1], pair[1][0]))
        };
        reached.note_if(is_cut(|before, after| [before, after] == *b"\r\n"), "cut in CRLF");
        reached.note_if(is_cut(|_, after| after & 0xc0 == 0x80), "cut in a character");
        pieces
    }
}

/// The client's first event that `pick` accepts. Those before it are dropped.
#[track_caller]
pub(crate) fn client_event<T>(pair: &mut Pair, pick: impl Fn(ClientEvent) -> Option<T>) -> T {
    std::iter::from_fn(|| pair.client_event()).find_map(pick).expect("the client's event")
}

/// The server's first event that `pick` accepts. Those before it are dropped.
#[track_caller]
pub(crate) fn server_event<T>(pair: &mut Pair, pick: impl Fn(ServerEvent) -> Option<T>) -> T {
    std::iter::from_fn(|| pair.server_event()).find_map(pick).expect("the server's event")
}

/// What came of the server's question.
#[track_caller]
pub(crate) fn answered(pair: &mut Pair) -> Result<Answer, CallError> {
    server_event(pair, |event| match event {
        ServerEvent::Answered { answer, .. } => Some(answer),
        _ => None,
    })
}
