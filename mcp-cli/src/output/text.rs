//! Makes a server's text safe to show.

use std::fmt::Write;

/// Spells out whatever could drive a terminal or reorder what it shows.
///
/// The escapes are JSON's, so JSON text keeps its value. A second pass changes nothing.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        match c {
            '\n' | '\t' => shown.push(c),
            // Alone, it would let the text overwrite its own line.
            '\r' if text[at..].starts_with("\r\n") => shown.push(c),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' // C0, delete and C1
            | '\u{61c}' | '\u{200e}' | '\u{200f}' // direction marks
            | '\u{2028}'..='\u{202e}' // separators, embeddings and overrides
            | '\u{2066}'..='\u{2069}' => _ = write!(shown, "\\u{:04x}", u32::from(c)), // isolates
            _ => shown.push(c),
        }
    }
    shown
}

/// For a cell or a label, where a line break would let a server forge a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out_and_text_is_kept() {
        assert_eq!(printable("\x1b[2J\x07\r\u{9b}\u{202e}"), r"\u001b[2J\u0007\u000d\u009b\u202e");
        assert_eq!(printable("é 世界\t👩‍💻\r\nnext"), "é 世界\t👩‍💻\r\nnext");
        assert_eq!(one_line(" a\n\tb\x0c "), r"a b\u000c");
    }

    #[test]
    fn json_keeps_its_value() {
        let value = serde_json::json!((0..0x3000).filter_map(char::from_u32).collect::<String>());
        let shown = printable(&value.to_string());
        assert!(!shown.contains(char::is_control));
        assert_eq!(shown.parse::<serde_json::Value>().unwrap(), value);
    }
}
