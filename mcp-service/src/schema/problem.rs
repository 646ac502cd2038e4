//! Says where a value breaks its schema, and what it may be instead.

use std::fmt;

use serde_json::Value;

// A peer may have written the schema, and repeated any part of it through references.
pub(super) const MAX_ALTERNATIVES: usize = 256;
const MAX_WORDS: usize = 50;
const MAX_COMPLAINT_CHARS: usize = 2000;
const MAX_WORD_CHARS: usize = 100;

pub(super) struct Problem {
    path: Vec<String>,
    kind: Kind,
    /// What would have done, or for [`Kind::Other`] the whole complaint.
    words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A wrong constant in a member is usually a tag: the value is another variant of an enum.
    Constant,
    Choice,
    Missing,
    Other,
}

impl Problem {
    pub(super) fn wrong_type(types: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let with_article = |name: &str| match name {
            "null" => name.to_owned(),
            "array" | "integer" | "object" => format!("an {name}"),
            _ => format!("a {name}"),
        };
        Self::new(Kind::Choice, types.into_iter().map(|name| with_article(name.as_ref())))
    }

    pub(super) fn wrong_constant(constant: &Value) -> Self {
        Self::new(Kind::Constant, [spell(constant)])
    }

    pub(super) fn wrong_choice(choices: &[Value]) -> Self {
        Self::new(Kind::Choice, choices.iter().map(spell))
    }

    pub(super) fn missing(name: &str) -> Self {
        Self::new(Kind::Missing, [quote(name)])
    }

    pub(super) fn unknown_member<'a>(known: impl Iterator<Item = &'a String>) -> Self {
        let known = Vec::from_iter(known.take(MAX_WORDS + 1).map(|name| quote(name)));
        if known.is_empty() {
            return Self::other("is not allowed".into());
        }
        Self::other(format!("is not allowed; a field must be {}", either(&known)))
    }

    pub(super) fn other(complaint: String) -> Self {
        Self::new(Kind::Other, [complaint.chars().take(MAX_COMPLAINT_CHARS).collect()])
    }

    /// Joins the problems of a value that matches none of several schemas, keeping those of the
    /// schemas that it came closest to. `depth` is the length of the path to the value.
    pub(super) fn of_alternatives(depth: usize, mut problems: Vec<Self>) -> Self {
        let furthest = problems.iter().map(|problem| problem.progress(depth)).max();
        problems.retain(|problem| Some(problem.progress(depth)) == furthest);
        let mut problems = problems.into_iter();
        let Some(mut first) = problems.next() else { return Self::other("is not allowed".into()) };
        if first.kind == Kind::Constant {
            first.kind = Kind::Choice;
        }
        for other in problems {
            let kind = if other.kind == Kind::Constant { Kind::Choice } else { other.kind };
            if kind == first.kind && kind != Kind::Other && other.path == first.path {
                first.add(other.words);
            }
        }
        first
    }

    /// How close the value at `depth` came to matching, if this is all that stopped it.
    pub(super) fn progress(&self, depth: usize) -> usize {
        match (self.path.len().saturating_sub(depth), self.kind) {
            (0, Kind::Constant | Kind::Choice) => 0,
            (1, Kind::Constant) => 1,
            (0, Kind::Missing) => 2,
            (below, _) => 3 + below,
        }
    }

    /// The same problem, seen from the object or array that holds the value at `step`.
    pub(super) fn inside(mut self, step: impl fmt::Display) -> Self {
        self.path.insert(0, format!("{step:.MAX_WORD_CHARS$}"));
        self
    }

    fn new(kind: Kind, words: impl IntoIterator<Item = String>) -> Self {
        let mut problem = Self { path: Vec::new(), kind, words: Vec::new() };
        problem.add(words);
        problem
    }

    fn add(&mut self, words: impl IntoIterator<Item = String>) {
        for word in words {
            if self.words.len() > MAX_WORDS {
                return;
            }
            if !self.words.contains(&word) {
                self.words.push(word);
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        let words = either(&self.words);
        match self.kind {
            Kind::Constant | Kind::Choice => write!(f, "must be {words}"),
            Kind::Missing => write!(f, "{words} is required"),
            Kind::Other => f.write_str(&words),
        }
    }
}

fn spell(constant: &Value) -> String {
    match constant {
        Value::String(text) => quote(text),
        Value::Array(_) | Value::Object(_) => "a value that the schema lists".into(),
        _ => constant.to_string(),
    }
}

fn quote(text: &str) -> String {
    format!("{:?}", format!("{text:.MAX_WORD_CHARS$}"))
}

fn either(words: &[String]) -> String {
    match words {
        [] => "left out".into(),
        [only] => only.clone(),
        _ if words.len() > MAX_WORDS => {
            format!("{} or another that the schema has", words[..MAX_WORDS].join(", "))
        }
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}
