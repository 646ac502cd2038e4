//! What a tool's `taskSupport` means for a call of it. A client applies this before it sends the
//! call, and a server when it receives one.

use crate::types::TaskSupport;

/// What the two sides have said about tasks, for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Terms {
    /// The server runs no tool as a task, so `taskSupport` counts for nothing.
    NotOffered,
    /// 2025-11-25: the server offers tasks, and the call asks for one.
    Requested,
    /// 2025-11-25: the server offers tasks, and the call does not ask for one.
    NotRequested,
    /// Both sides have declared the extension.
    Extension,
    /// Only the server has declared the extension.
    NoExtension,
}

/// What becomes of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Plain,
    Task,
    /// It is refused, with words that follow the tool's name.
    Refused(&'static str),
    /// It is refused, since its caller lacks the extension.
    NeedsExtension,
}

/// A value that the specification does not define counts as `forbidden`.
pub(crate) fn verdict(support: &TaskSupport, terms: Terms) -> Verdict {
    use TaskSupport::{Optional, Required};
    match (support, terms) {
        (Optional | Required, Terms::Requested | Terms::Extension) => Verdict::Task,
        (Required, Terms::NotRequested) => Verdict::Refused("must be called as a task"),
        (Required, Terms::NoExtension) => Verdict::NeedsExtension,
        (_, Terms::Requested) => Verdict::Refused("cannot be called as a task"),
        _ => Verdict::Plain,
    }
}

#[cfg(test)]
mod tests {
    use super::{Terms::*, Verdict::*, *};

    #[test]
    fn every_cell_has_its_verdict() {
        let must = Refused("must be called as a task");
        let cannot = Refused("cannot be called as a task");
        let columns = [NotOffered, Requested, NotRequested, Extension, NoExtension];
        for (support, row) in [
            ("forbidden", [Plain, cannot, Plain, Plain, Plain]),
            ("optional", [Plain, Task, Plain, Task, Plain]),
            ("required", [Plain, Task, must, Task, NeedsExtension]),
            ("unheard of", [Plain, cannot, Plain, Plain, Plain]),
        ] {
            let support = serde_json::from_value(support.into()).unwrap();
            assert_eq!(columns.map(|terms| verdict(&support, terms)), row, "{support:?}");
        }
    }
}
