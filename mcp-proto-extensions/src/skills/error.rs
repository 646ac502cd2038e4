use std::fmt;

/// A skill that breaks the rules: a file that a server was given, or an entry that it sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", Quoted(.place))]
#[non_exhaustive]
pub struct InvalidSkill {
    /// The path of the file or folder, or the URI of the entry.
    pub place: String,
    /// What is wrong with it.
    pub cause: String,
}

impl InvalidSkill {
    /// Says that `place` is wrong, and why.
    pub fn new(place: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { place: place.into(), cause: cause.to_string() }
    }
}

/// A peer's text inside one of our messages: escaped, and cut short if it is long.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(200) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// A parser's message, which may quote a peer at any length, as one short line.
pub(super) fn one_line(message: impl fmt::Display) -> String {
    message.to_string().chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
