//! Which names are safe in a path. The rules are the same on every system, so that a saved skill can
//! be copied to any other.

use std::collections::BTreeMap;

use mcp_tokio::skills::SkillFile;

/// Windows takes these for devices, whatever extension follows.
const DEVICES: [&str; 6] = ["AUX", "CON", "CONIN$", "CONOUT$", "NUL", "PRN"];
const NUMBERED_DEVICES: [&str; 2] = ["COM", "LPT"];

/// Makes a folder's name of any text, with `%` escapes so that the text can be told from it.
pub(super) fn escape(text: &str) -> String {
    let is_odd = text.starts_with('.') || text.ends_with('.') || is_device(text);
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' if !is_odd => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    if text.is_empty() { "%".into() } else { text.bytes().map(escape).collect() }
}

/// A file cannot be renamed, since the skill refers to it. So one bad name refuses them all.
pub(super) fn check(files: &[SkillFile]) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    for SkillFile { path, .. } in files {
        let folders = path.match_indices('/').map(|(at, _)| (&path[..at], true));
        for (path, is_folder) in folders.chain([(&**path, false)]) {
            let name = path.rsplit('/').next().unwrap_or(path);
            if let Some(why) = fault(name, is_folder) {
                return Err(format!("{path:?} {why}"));
            }
            let folded = path.to_uppercase().to_lowercase();
            if let Some((other, _)) =
                seen.insert(folded, (path, is_folder)).filter(|it| *it != (path, is_folder))
            {
                return Err(format!("{other:?} and {path:?} would be one name on some systems"));
            }
        }
    }
    Ok(())
}

fn fault(name: &str, is_folder: bool) -> Option<&'static str> {
    let is_short_name = name.split('~').skip(1).any(|it| it.starts_with(char::is_numeric));
    if name.contains(['<', '>', ':', '"', '|', '?', '*']) || name.ends_with(['.', ' ']) {
        Some("is not a name that Windows allows")
    } else if is_device(name) {
        Some("is a device on Windows")
    } else if is_short_name && name.len() <= "EIGHT~01.EXT".len() {
        Some("can stand for another name on Windows")
    } else if name.starts_with('.') && (is_folder || name.eq_ignore_ascii_case(".git")) {
        Some("is hidden, and git or an editor may run what it holds")
    } else {
        None
    }
}

fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    let numbered = stem.strip_suffix(char::is_numeric);
    DEVICES.contains(&&*stem) || numbered.is_some_and(|it| NUMBERED_DEVICES.contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_becomes_one_plain_name() {
        for (label, name) in [
            ("wiki_2.0", "wiki_2.0"),
            ("127.0.0.1:80", "127.0.0.1%3A80"),
            ("a/b\\%", "a%2Fb%5C%25"),
            ("..", "%2E%2E"),
            ("nul", "%6E%75%6C"),
            ("", "%"),
        ] {
            assert_eq!(escape(label), name);
        }
    }
}
