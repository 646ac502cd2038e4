//! `SKILL.md`, as the Agent Skills format has it: YAML front matter, and then Markdown.

use mcp_proto::JsonObject;
use serde_json::Value;
use serde_saphyr::{MergeKeyPolicy, UserMessageFormatter};

use super::{
    InvalidSkill,
    error::{Quoted, one_line},
};

const FENCE: &str = "---";

/// The most that front matter may have, as it is written and with its aliases expanded.
const MAX_FRONT_MATTER: usize = 64 << 10;
const MAX_DEPTH: usize = 32;

/// A `SKILL.md` whose front matter has been read.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    text: String,
    body_at: usize,
    front_matter: JsonObject,
}

impl Document {
    /// Takes UTF-8, with or without a byte order mark, and any kind of line end. An error names
    /// `place`. What the fields hold is not checked.
    pub fn parse(place: &str, bytes: &[u8]) -> Result<Self, InvalidSkill> {
        let invalid = |cause: &str| InvalidSkill::new(place, cause);
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            invalid(&format!("line {line} is not UTF-8; save the file as UTF-8"))
        })?;
        let (yaml, body) = split(text).map_err(invalid)?;
        let front_matter = parse_yaml(yaml).map_err(|why| invalid(&why))?;
        Ok(Self { text: text.into(), body_at: text.len() - body.len(), front_matter })
    }

    /// The whole file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The instructions: all that follows the front matter.
    pub fn body(&self) -> &str {
        &self.text[self.body_at..]
    }

    /// The front matter, read by YAML 1.2's core schema.
    pub fn front_matter(&self) -> &JsonObject {
        &self.front_matter
    }
}

/// The front matter keeps its opening fence, which is YAML too, so that lines keep their numbers.
fn split(text: &str) -> Result<(&str, &str), &'static str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_fence = |line: &str| line.trim_ascii_end() == FENCE;
    let mut lines = text.split_inclusive(['\r', '\n']);
    let first = lines.next().filter(|line| is_fence(line));
    let mut end = first.ok_or("the first line must be `---`, to open the front matter")?.len();
    for line in lines {
        if is_fence(line) {
            let (yaml, body) = (&text[..end], &text[end + line.len()..]);
            let rest_of_crlf = body.strip_prefix('\n').filter(|_| line.ends_with('\r'));
            return Ok((yaml, rest_of_crlf.unwrap_or(body)));
        }
        end += line.len();
    }
    Err("the front matter is not closed; put a line with only `---` after it")
}

fn parse_yaml(yaml: &str) -> Result<JsonObject, String> {
    if yaml.len() > MAX_FRONT_MATTER {
        return Err(format!("the front matter has more than {MAX_FRONT_MATTER} bytes"));
    }
    // Both sides must get the same JSON from it, so nothing is read beyond the core schema.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: MAX_FRONT_MATTER,
            max_recorded_anchor_events: MAX_FRONT_MATTER,
            max_total_scalar_bytes: MAX_FRONT_MATTER,
        },
    };
    match serde_saphyr::from_str_with_options(yaml, options) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("the front matter must be fields, such as `name: my-skill`".into()),
        Err(error) => {
            let why = one_line(error.render_with_formatter(&UserMessageFormatter));
            let number = error.location().map_or(0, |it| it.line() as usize);
            let line = number.checked_sub(1).and_then(|index| yaml.lines().nth(index));
            let hint = hint(yaml, line.unwrap_or_default());
            Err(format!("the front matter cannot be read as YAML: {why}{hint}"))
        }
    }
}

/// For two common mistakes that the parser's words do not explain.
fn hint(yaml: &str, line: &str) -> &'static str {
    if yaml.contains(":\u{a0}") {
        "; replace the no-break space after a colon with a plain one"
    } else if line.matches(": ").count() > 1 {
        "; a value that holds `: ` needs quotes"
    } else {
        ""
    }
}

/// What both sides need: a description, and a name that is the name of the skill's `folder`.
pub(super) fn check_required(fields: &JsonObject, folder: &str) -> Result<(), String> {
    let name = text(fields, "name")?;
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    if name.len() > 64 || !name.split('-').all(is_word) {
        let rule = "up to 64 of a-z and 0-9, with single hyphens between words";
        return Err(format!("the name {} must be {rule}", Quoted(name)));
    }
    if name != folder {
        return Err(format!("the name {name:?} must be that of its folder, {}", Quoted(folder)));
    }
    text(fields, "description").map(drop)
}

/// The rest of the format. We serve nothing that breaks it, since the TypeScript SDK's client would
/// then refuse the whole list. As a client we can do without it.
pub(super) fn check_optional(fields: &JsonObject) -> Result<(), String> {
    for (key, most) in [("description", 1024), ("compatibility", 500)] {
        if fields.contains_key(key) && text(fields, key)?.chars().count() > most {
            return Err(format!("`{key}` has more than {most} characters; shorten it"));
        }
    }
    let Some(metadata) = fields.get("metadata") else { return Ok(()) };
    let metadata = metadata.as_object().ok_or("`metadata` must hold fields, or be left out")?;
    match metadata.iter().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(format!("{} in `metadata` must be text; quote it", Quoted(key))),
        None => Ok(()),
    }
}

fn text<'a>(fields: &'a JsonObject, key: &str) -> Result<&'a str, String> {
    match fields.get(key) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text),
        Some(Value::String(_) | Value::Null) => Err(format!("`{key}` is empty")),
        Some(_) => Err(format!("`{key}` must be text; quote it")),
        None => Err(format!("the front matter has no `{key}`")),
    }
}
