//! Writes objects straight into an output buffer, so that the session can add its own members to
//! a payload without building a tree.

use serde::Serialize;

use super::{Json, scan::plain_end};

pub(crate) struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl Object<'_> {
    /// Returns whether `members` wrote any.
    pub(crate) fn write(out: &mut Vec<u8>, members: impl FnOnce(&mut Object<'_>)) -> bool {
        out.push(b'{');
        let mut object = Object { out, empty: true };
        members(&mut object);
        object.out.push(b'}');
        !object.empty
    }

    #[inline]
    pub(crate) fn put(&mut self, key: &'static str, value: &(impl Serialize + ?Sized)) {
        self.key(key);
        self.serialize(value);
    }

    #[inline(always)]
    pub(crate) fn put_some(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.put(key, &value);
        }
    }

    /// Like [`Self::put`], but several times faster for a long text.
    #[inline]
    pub(crate) fn text(&mut self, key: &'static str, text: &str) {
        self.key(key);
        write_text(self.out, text);
    }

    /// Adds a list of objects.
    #[inline]
    pub(crate) fn list<T>(
        &mut self,
        key: &'static str,
        items: &[T],
        members: impl Fn(&T, &mut Object<'_>),
    ) {
        self.key(key);
        self.out.push(b'[');
        for (at, item) in items.iter().enumerate() {
            self.out.extend((at > 0).then_some(b','));
            Object::write(self.out, |out| members(item, out));
        }
        self.out.push(b']');
    }

    /// Adds a member whose value is JSON already.
    #[inline(always)]
    pub(crate) fn raw(&mut self, key: &'static str, json: &str) {
        self.key(key);
        self.out.extend_from_slice(json.as_bytes());
    }

    /// Adds a member whose key may need escaping.
    pub(crate) fn entry(&mut self, key: &str, value: &Json) {
        self.separate();
        write_text(self.out, key);
        self.out.push(b':');
        self.out.extend_from_slice(value.as_str().as_bytes());
    }

    /// Like [`Self::nest`], for a key that may need escaping.
    pub(crate) fn nest_entry(&mut self, key: &str, members: impl FnOnce(&mut Object<'_>)) {
        self.separate();
        write_text(self.out, key);
        self.out.push(b':');
        Object::write(self.out, members);
    }

    pub(crate) fn nest(&mut self, key: &'static str, members: impl FnOnce(&mut Object<'_>)) {
        self.key(key);
        Object::write(self.out, members);
    }

    /// Like [`Self::nest`], but leaves the member out if it would be empty.
    pub(crate) fn nest_if_any(&mut self, key: &'static str, members: impl FnOnce(&mut Object<'_>)) {
        let (mark, empty) = (self.out.len(), self.empty);
        self.key(key);
        if !Object::write(self.out, members) {
            self.out.truncate(mark);
            self.empty = empty;
        }
    }

    /// Adds every member of a struct or a map.
    pub(crate) fn spread(&mut self, value: &impl Serialize) {
        // The value's opening brace takes the place of ours, or becomes the comma.
        let start = self.out.len() - usize::from(self.empty);
        self.out.truncate(start);
        self.serialize(value);
        self.out.pop();
        match (self.empty, self.out.len() > start + 1) {
            (true, any) => self.empty = !any,
            (false, true) => self.out[start] = b',',
            (false, false) => self.out.truncate(start),
        }
    }

    /// Adds the members of `object` whose keys `keep` accepts.
    pub(crate) fn spread_raw(&mut self, object: &Json, keep: impl Fn(&str) -> bool) {
        object.for_each_member(|key, value| {
            if keep(key) {
                self.entry(key, &value);
            }
        });
    }

    /// Adds all the members of `object`, unread.
    pub(crate) fn splice(&mut self, object: &Json) {
        let inside = object.as_str().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if let Some(members) = inside.map(str::trim_ascii).filter(|members| !members.is_empty()) {
            self.separate();
            self.out.extend_from_slice(members.as_bytes());
        }
    }

    #[inline(always)]
    fn key(&mut self, key: &'static str) {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
    }

    fn serialize(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut *self.out, value).expect("wire types always serialize");
    }
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    out.reserve(rest.len() + 2);
    out.push(b'"');
    loop {
        let (plain, special) = rest.split_at(plain_end(rest, 0));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn splice_joins_objects_however_they_are_spaced() {
        let objects = ["{ }", r#"{ "a": {} }"#, "{}", r#"{"b":"}"}"#, "[1]"];
        let joined = Json::object(|out| {
            objects.iter().for_each(|object| out.splice(&object.parse().unwrap()));
        });
        assert_eq!(joined.as_str(), r#"{"a": {},"b":"}"}"#);
    }

    #[test]
    fn spread_joins_empty_and_full_objects_in_any_order() {
        let parts = [json!({ "a": {} }), json!({ "b": "}", "c": 2 }), json!({ "d": [] })];
        for present in 0..1 << parts.len() {
            let mut expected = crate::JsonObject::new();
            let mut out = b"before".to_vec();
            let any = Object::write(&mut out, |out| {
                for (index, part) in parts.iter().enumerate() {
                    let part = part.as_object().filter(|_| present & (1 << index) != 0);
                    let part = part.cloned().unwrap_or_default();
                    out.spread(&part);
                    expected.extend(part);
                }
            });
            assert_eq!(str::from_utf8(&out).unwrap(), format!("before{}", json!(expected)));
            assert_eq!(any, present != 0);
        }
    }

    #[test]
    fn text_is_read_back_as_it_was() {
        let all = (0..=0x80).filter_map(char::from_u32).chain("é\u{2028}🎉".chars());
        let all = all.collect::<String>();
        for (start, _) in all.char_indices() {
            let written = Json::object(|out| out.text("a", &all[start..]));
            assert_eq!(written.parse::<serde_json::Value>().unwrap(), json!({ "a": all[start..] }));
        }
    }

    #[test]
    fn spread_mixes_with_other_members() {
        let written = Json::object(|out| {
            out.nest_if_any("gone", |out| out.spread(&json!({})));
            out.spread(&json!({}));
            out.put("a", &1);
            out.spread(&crate::types::Root::new("b:"));
            out.nest_if_any("c", |out| out.spread(&json!({ "d": 2 })));
        });
        assert_eq!(written.as_str(), r#"{"a":1,"uri":"b:","c":{"d":2}}"#);
    }
}
