//! An input read as a script, which keeps seeds readable and lets mutations splice whole steps.
//!
//! A line that starts with `!` is something that happens on our side, such as `!wait 500`. Any
//! other is what the peer sends.

use std::time::Duration;

use mcp_proto::Limits;

#[derive(Clone, Copy)]
pub(crate) struct Script<'a>(pub(crate) &'a [u8]);

impl<'a> Script<'a> {
    pub(crate) fn steps(self) -> impl Iterator<Item = Step<'a>> {
        self.0.split_inclusive(|byte| *byte == b'\n').map(|line| {
            let Some(Ok(command)) = line.strip_prefix(b"!").map(str::from_utf8) else {
                return Step::Peer(line);
            };
            let (verb, rest) = command.trim_end().split_once(' ').unwrap_or((command.trim(), ""));
            match (verb, rest.parse::<u32>()) {
                ("wait", Ok(millis)) => Step::Wait(Duration::from_millis(millis.into())),
                _ => Step::Do(verb, rest),
            }
        })
    }

    pub(crate) fn has(self, flag: &str) -> bool {
        self.steps().any(|step| matches!(step, Step::Do(verb, _) if verb == flag))
    }

    /// With `!tight`, limits that a short input can reach.
    pub(crate) fn limits(self) -> Limits {
        let mut limits = Limits::default();
        if self.has("tight") {
            (limits.max_message_size, limits.max_depth) = (512, 8);
            (limits.max_held_bytes, limits.max_backlog_bytes) = (4096, 256);
            (limits.max_running, limits.max_waiting) = (2, 3);
            (limits.max_questions, limits.max_list_items) = (3, 3);
        }
        limits
    }
}

pub(crate) enum Step<'a> {
    /// A line, with its newline unless it is the last and has none.
    Peer(&'a [u8]),
    Wait(Duration),
    /// A verb, and the rest of its line.
    Do(&'a str, &'a str),
}

/// What the session has made up, which no mutation would guess. A script writes `$taskId` for the
/// latest task's id, and so on.
#[derive(Default)]
pub(crate) struct Names([String; Self::MEMBERS.len()]);

impl Names {
    const MEMBERS: [&str; 4] = ["id", "progressToken", "requestState", "taskId"];

    pub(crate) fn learn(&mut self, message: &str) {
        for (member, latest) in Self::MEMBERS.iter().zip(&mut self.0) {
            if let Some((_, rest)) = message.split_once(&format!("\"{member}\":"))
                && (*member != "id" || message.contains("\"method\":"))
            {
                *latest = rest.split([',', '}']).next().unwrap_or_default().to_owned();
            }
        }
    }

    pub(crate) fn fill(&self, line: &[u8]) -> Vec<u8> {
        let mut pieces = line.split(|byte| *byte == b'$');
        let mut filled = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let mut names = Self::MEMBERS.iter().zip(&self.0);
            let (value, rest) = names
                .find_map(|(name, value)| Some((&**value, piece.strip_prefix(name.as_bytes())?)))
                .unwrap_or(("$", piece));
            filled.extend([value.as_bytes(), rest].concat());
        }
        filled
    }
}

/// Two sizes of piece to feed an input in, which must make no difference.
pub(crate) fn cuts(data: &[u8]) -> [usize; 2] {
    [usize::MAX, piece_size(data)]
}

pub(crate) fn piece_size(data: &[u8]) -> usize {
    1 + data.len() % 23
}
