//! Between URIs and paths. A path is relative, is not encoded, and has `/` between its names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::SKILL_MD;

/// The bounds on a skill's path, and on a file's path in it, as they are in a URI.
pub(super) const MAX_LENGTH: usize = 2048;
pub(super) const MAX_DEPTH: usize = 64;

/// All but `/` and what RFC 3986 allows in a host, which the first name stands in for.
const ENCODED: &AsciiSet = &{
    let (mut set, mut kept): (_, &[u8]) = (NON_ALPHANUMERIC.remove(b'/'), b"-._~!$&'()*+,;=");
    while let [first, rest @ ..] = kept {
        (set, kept) = (set.remove(*first), rest);
    }
    set
};

/// The URI at which we serve `path`.
pub(super) fn of(path: &str) -> String {
    format!("skill://{}", encode(path))
}

pub(super) fn encode(path: &str) -> String {
    utf8_percent_encode(path, ENCODED).to_string()
}

/// Splits the URI of a `SKILL.md` into the URI of its directory, and that directory's path.
pub(super) fn split_skill(uri: &str) -> Option<(&str, String)> {
    let root = uri.strip_suffix(SKILL_MD)?.strip_suffix('/')?;
    let (scheme, rest) = root.split_once(':')?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    Some((root, decode(rest.trim_start_matches('/')).filter(|_| is_scheme)?))
}

/// The path of `uri` from the directory `root`, if it is inside that.
pub(super) fn path_in(root: &str, uri: &str) -> Option<String> {
    decode(uri.strip_prefix(root)?.strip_prefix('/')?)
}

/// Decodes each name by itself, so that `%2F` cannot add a level, nor `%2E%2E` go up one.
fn decode(encoded: &str) -> Option<String> {
    if encoded.contains(['?', '#']) || !is_short(encoded) {
        return None;
    }
    let decode = |name| percent_decode_str(name).decode_utf8().ok().filter(|it| is_name(it));
    Some(encoded.split('/').map(decode).collect::<Option<Vec<_>>>()?.join("/"))
}

pub(super) fn is_short(encoded: &str) -> bool {
    encoded.len() <= MAX_LENGTH && encoded.split('/').count() <= MAX_DEPTH
}

/// Whether it names one thing inside a directory, on any system.
pub(super) fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\'))
}

/// Resolves `.` and `..` as a file system would. Gives nothing if the path leaves where it starts.
pub(super) fn normalize(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "." => {}
            ".." => _ = names.pop()?,
            _ if is_name(name) => names.push(name),
            _ => return None,
        }
    }
    (!names.is_empty()).then(|| names.join("/"))
}

/// The path that the target of a Markdown link stands for.
pub(super) fn link_path(link: &str) -> Option<String> {
    normalize(&percent_decode_str(link.split('#').next()?).decode_utf8().ok()?)
}

pub(super) fn last_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
