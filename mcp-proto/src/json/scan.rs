//! Checks that text is JSON and finds where its values lie, without building any of them.

use super::{Json, unquote};

pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth_left: usize,
    too_deep: bool,
    met_line_break: bool,
    met_surrogate: bool,
    /// Where the latest escape in a string began.
    last_escape: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str, max_depth: usize) -> Self {
        Self {
            text,
            at: 0,
            depth_left: max_depth,
            too_deep: false,
            met_line_break: false,
            met_surrogate: false,
            last_escape: 0,
        }
    }

    /// For text that has been scanned before: only the levels that we index are entered.
    pub(crate) fn trusted(text: &'a str) -> Self {
        Self::new(text, 2)
    }

    /// As [`Self::trusted`], for one value in `text`.
    pub(super) fn trusted_at(text: &'a str, value: Span) -> Self {
        Self { at: value.start as usize, ..Self::trusted(text) }
    }

    pub(crate) fn went_too_deep(&self) -> bool {
        self.too_deep
    }

    /// Whether a string may have had an escape for half of a character.
    pub(crate) fn met_surrogate(&self) -> bool {
        self.met_surrogate
    }

    /// Whether the value that has just been scanned has an escape.
    pub(crate) fn met_escape_in(&self, value: Span) -> bool {
        self.last_escape > value.start as usize
    }

    /// How many bytes have been scanned.
    pub(crate) fn position(&self) -> usize {
        self.at
    }

    /// The value at `span` of the text, all of which must have been scanned.
    pub(crate) fn share(&self, span: Span) -> Json {
        // What was too deep was not searched for line breaks.
        if self.met_line_break || self.too_deep {
            return Json::share(self.text).at(span);
        }
        Json { buffer: self.text.into(), span }
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        match self.byte()? {
            byte @ b'!'.. => Some(byte),
            _ => self.skip_space(),
        }
    }

    #[inline(always)]
    pub(crate) fn value(&mut self) -> Result<Span, Malformed> {
        let first = self.peek().ok_or(Malformed)?;
        let start = self.at;
        if first == b'"' {
            self.at += 1;
            self.string()?;
        } else {
            self.unquoted_value(first)?;
        }
        Ok(Span::new(start, self.at))
    }

    /// Scans an object. `member` gets each key, and must scan the value after it.
    #[inline]
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<(), Malformed>,
    ) -> Result<Span, Malformed> {
        let mut unescaped = String::new();
        self.sequence(b'{', b'}', |scanner| {
            scanner.token(b'"')?;
            let (text, start) = (scanner.text, scanner.at);
            let key = if scanner.string()? {
                unescaped = unquote(&text[start - 1..scanner.at]).unwrap_or_default().into();
                &unescaped
            } else {
                &text[start..scanner.at - 1]
            };
            scanner.token(b':')?;
            member(scanner, key)
        })
    }

    /// Scans an array. `item` must scan one value.
    pub(crate) fn array(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<Span, Malformed> {
        self.sequence(b'[', b']', item)
    }

    fn unquoted_value(&mut self, first: u8) -> Result<(), Malformed> {
        match first {
            b'{' => self.object(|scanner, _| scanner.value().map(drop)).map(drop),
            b'[' => self.array(|scanner| scanner.value().map(drop)).map(drop),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            _ => self.number(),
        }
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut entry: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<Span, Malformed> {
        self.token(open)?;
        let start = self.at - 1;
        if self.depth_left == 0 {
            self.skip_deep()?;
            return Ok(Span::new(start, self.at));
        }

        self.depth_left -= 1;
        if self.peek() != Some(close) {
            loop {
                entry(self)?;
                match self.peek() {
                    Some(b',') => self.at += 1,
                    Some(byte) if byte == close => break,
                    _ => return Err(Malformed),
                }
            }
        }
        self.at += 1;
        self.depth_left += 1;
        Ok(Span::new(start, self.at))
    }

    /// Steps over a value that is too deep without recursing, since the id may lie beyond it.
    fn skip_deep(&mut self) -> Result<(), Malformed> {
        self.too_deep = true;
        let mut open = 1_usize;
        while open > 0 {
            let byte = self.byte().ok_or(Malformed)?;
            self.at += 1;
            match byte {
                b'"' => _ = self.string()?,
                b'{' | b'[' => open += 1,
                b'}' | b']' => open -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// Scans a string from after its opening quote. Returns whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, Malformed> {
        self.at = plain_end(self.text.as_bytes(), self.at);
        let is_plain = self.skip_one_of(b"\"");
        if is_plain { Ok(false) } else { self.escapes().map(|()| true) }
    }

    /// The rest of a string, from its first escape.
    fn escapes(&mut self) -> Result<(), Malformed> {
        let bytes = self.text.as_bytes();
        while !self.skip_one_of(b"\"") {
            let length = match &bytes[self.at..] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) =>
                {
                    self.met_surrogate |= a.eq_ignore_ascii_case(&b'd');
                    6
                }
                _ => return Err(Malformed),
            };
            self.last_escape = self.at;
            self.at = plain_end(bytes, self.at + length);
        }
        Ok(())
    }

    #[inline(never)]
    fn skip_space(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.met_line_break = true,
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    fn number(&mut self) -> Result<(), Malformed> {
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.digits()?;
        }
        if self.skip_one_of(b".") {
            self.digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), Malformed> {
        let start = self.at;
        while self.byte().is_some_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        (self.at > start).then_some(()).ok_or(Malformed)
    }

    fn word(&mut self, word: &str) -> Result<(), Malformed> {
        let found = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        found.then(|| self.at += word.len()).ok_or(Malformed)
    }

    #[inline(always)]
    fn token(&mut self, token: u8) -> Result<(), Malformed> {
        let found = self.byte() == Some(token) || self.peek() == Some(token);
        found.then(|| self.at += 1).ok_or(Malformed)
    }

    #[inline(always)]
    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = bytes.iter().any(|byte| self.byte() == Some(*byte));
        self.at += usize::from(found);
        found
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }
}

/// Where the first quote, backslash or control character from `at` on is, or else the end.
#[inline(always)]
pub(super) fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    for word in bytes[at..].as_chunks().0 {
        let word = u64::from_le_bytes(*word);
        // Flipping one bit puts the quote just above the control characters, and leaves those below.
        let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
        let found = (low | backslash) & !word & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
        at += 1;
    }
    at
}

/// The text is not JSON.
#[derive(Debug)]
pub(crate) struct Malformed;

/// Where a value lies in some text. No value is empty, so the empty span stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// The longest text that spans can index.
    pub(crate) const MAX: usize = u32::MAX as usize;

    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(crate) fn of(self, text: &str) -> &str {
        text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[rustfmt::skip]
    const VALID: &[&str] = &[
        "null", "true", "false", "0", "-0", "10", "-1.50", "1e5", "1E-05", "0.0e+0", "1e400",
        r#""""#, r#""\"\\\/\b\f\n\r\t""#, r#""\u00e9\uD83D\ude00""#, r#""\ud800""#, "\"é😀\x7f\"",
        "[]", "{}", " [ ] ", "\t{\r\n}\n", r#"[1,[2,{"a":[]}],"]"]"#,
        r#"{"":0,"\u0061" : {} ,"a":1}"#,
    ];
    #[rustfmt::skip]
    const INVALID: &[&str] = &[
        "", " ", "nul", "nulll", "True", "NaN", "-", "+1", "01", "-01", "1.", ".5", "1e", "1e+",
        "0x1", "- 1", "1 2", "\"", r#""\"#, r#""\x""#, r#""\u12""#, r#""\u12g4""#, r#""\é""#,
        "\"\n\"", "'a'", "[", "]", "[,]", "[1,]", "[1 2]", "[1}", "{", "{,}", "{a:1}", "{1:1}",
        r#"{"a"}"#, r#"{"a":}"#, r#"{"a":1,}"#, r#"{"a" 1}"#, "{}x", "\u{feff}1", "\u{a0}1",
        "\x0c1", "/**/1",
    ];

    fn accepts(text: &str) -> bool {
        let mut scanner = Scanner::new(text, 128);
        let value = scanner.value().ok().filter(|_| scanner.peek().is_none());
        let accepted = value.inspect(|span| assert_eq!(span.of(text), text.trim())).is_some();
        assert_eq!(accepted, serde_json::from_str::<IgnoredAny>(text).is_ok(), "{text:?}");
        accepted
    }

    #[test]
    fn agrees_with_serde_json() {
        VALID.iter().for_each(|text| assert!(accepts(text), "{text:?}"));
        INVALID.iter().for_each(|text| assert!(!accepts(text), "{text:?}"));
    }

    #[test]
    fn agrees_after_any_one_edit() {
        for text in VALID.iter().chain(INVALID) {
            for (at, old) in text.char_indices() {
                let (before, after) = (&text[..at], &text[at + old.len_utf8()..]);
                accepts(before);
                accepts(&format!("{before}{after}"));
                for new in "{}[],:\"\\u0-.e é\0".chars() {
                    accepts(&format!("{before}{new}{after}"));
                    accepts(&format!("{before}{new}{old}{after}"));
                }
            }
        }
    }

    #[test]
    fn a_string_stops_at_the_right_byte_of_a_word() {
        for byte in 0..=u8::MAX {
            for at in 0..19 {
                let mut bytes = [b'!'; 19];
                bytes[at] = byte;
                let stops = matches!(byte, b'"' | b'\\' | ..0x20);
                assert_eq!(plain_end(&bytes, 0), if stops { at } else { bytes.len() });
            }
        }
    }

    #[test]
    fn what_is_too_deep_is_stepped_over() {
        let text = r#"[{"a":["]\"}"]},1]"#;
        for max_depth in 0..5 {
            let mut scanner = Scanner::new(text, max_depth);
            assert_eq!(scanner.value().unwrap().of(text), text);
            assert_eq!(scanner.went_too_deep(), max_depth < 3);
        }
        assert!(Scanner::new(&"[".repeat(1_000_000), 128).value().is_err());
    }
}
