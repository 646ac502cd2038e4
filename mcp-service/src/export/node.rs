//! Reads and edits the members of one schema.

use mcp_proto::JsonObject;
use serde_json::Value;

/// Writes a keyword that cannot stay one into the description. Returns how many bytes that added.
pub(super) fn note(node: &mut JsonObject, keyword: &str, value: &Value) -> usize {
    describe(node, &format!("{keyword}: {value}"))
}

/// Adds a line to the description, and returns its length.
pub(super) fn describe(node: &mut JsonObject, line: &str) -> usize {
    match node.get_mut("description") {
        _ if line.is_empty() => {}
        Some(Value::String(text)) => text.extend(["\n", line]),
        _ => drop(node.insert("description".into(), line.into())),
    }
    line.len()
}

/// Removes the object under `key`. It is empty if there was none.
pub(super) fn take_object(node: &mut JsonObject, key: &str) -> JsonObject {
    match node.shift_remove(key) {
        Some(Value::Object(members)) => members,
        _ => JsonObject::new(),
    }
}

/// The items of the list under `key`, if there is one.
pub(super) fn list<'a>(node: &'a JsonObject, key: &str) -> &'a [Value] {
    node.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
