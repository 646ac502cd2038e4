//! Fits a well-formed schema to a provider.

use std::collections::{HashMap, HashSet};

use mcp_proto::JsonObject;
use serde_json::{Value, json};

use super::{
    name::Alphabet,
    node::{describe, list, note, take_object},
    rules::Rules,
};
use crate::schema::keyword::{Keyword, Shape};

/// The keywords that Gemini takes. It also lists `minItems` and `maxItems`, but refuses a request in
/// which they add up to much.
const SUBSET: [&str; 13] = [
    "type",
    "title",
    "description",
    "enum",
    "anyOf",
    "oneOf",
    "minimum",
    "maximum",
    "items",
    "prefixItems",
    "properties",
    "additionalProperties",
    "required",
];

/// `overflow` is what the function's own description had no room for.
pub(super) fn root(mut root: JsonObject, overflow: &str, rules: Rules) -> JsonObject {
    describe(&mut root, overflow);
    root.insert("type".into(), "object".into());
    // OpenAI refuses all of these at the top, and Anthropic the first two.
    for key in ["anyOf", "oneOf", "enum", "const"] {
        let Some(value) = root.shift_remove(key) else { continue };
        note(&mut root, key, &value);
        if let ("anyOf" | "oneOf", Value::Array(variants)) = (key, &value) {
            hoist(&mut root, variants);
        }
    }
    if let Some(alphabet) = rules.arguments {
        undeclare(&mut root, alphabet);
    }
    fit(&mut root, rules);
    root
}

/// Declares the properties of any variant, and requires those that all of them do.
fn hoist(root: &mut JsonObject, variants: &[Value]) {
    let mut found = Vec::new();
    variants.iter().for_each(|variant| find_properties(variant, &mut found));
    let mut seen = HashSet::new();
    let mut forms = HashMap::<_, Vec<_>>::new();
    for &(name, form) in found.iter().filter(|property| seen.insert(**property)) {
        forms.entry(name).or_default().push(form);
    }
    let mut properties = take_object(root, "properties");
    for (name, _) in found {
        properties.entry(name).or_insert_with(|| match &forms[name][..] {
            [form] => json!(form),
            forms => json!({ "anyOf": forms }),
        });
    }
    root.insert("properties".into(), properties.into());

    let mut required = list(root, "required").to_vec();
    let known = list(root, "required").iter().collect::<HashSet<_>>();
    let mut votes = HashMap::<_, usize>::new();
    for name in variants.iter().filter_map(Value::as_object).flat_map(|v| list(v, "required")) {
        let votes = votes.entry(name).and_modify(|votes| *votes += 1).or_insert(1);
        if *votes == variants.len() && !known.contains(name) {
            required.push(name.clone());
        }
    }
    root.insert("required".into(), required.into());
}

fn find_properties<'a>(variant: &'a Value, found: &mut Vec<(&'a String, &'a Value)>) {
    found.extend(variant["properties"].as_object().into_iter().flatten());
    for inner in ["anyOf", "oneOf"].iter().filter_map(|key| variant[key].as_array()).flatten() {
        find_properties(inner, found);
    }
}

/// Turns arguments with refused names into text. Renamed, they would not be valid for the tool.
fn undeclare(root: &mut JsonObject, alphabet: Alphabet) {
    let (kept, refused): (JsonObject, JsonObject) =
        take_object(root, "properties").into_iter().partition(|(name, _)| alphabet.allows(name));
    root.insert("properties".into(), kept.into());
    if !refused.is_empty() {
        note(root, "Further properties", &refused.into());
        root.shift_remove("additionalProperties");
    }
}

fn fit(node: &mut JsonObject, rules: Rules) {
    if rules.subset {
        split_types(node);
        narrow(node);
    }
    // OpenAI wants these even where they say nothing.
    for (kind, key) in [("object", "properties"), ("array", "items")] {
        if node.get("type").is_some_and(|t| t == kind) || list(node, "type").contains(&json!(kind))
        {
            node.entry(key).or_insert(json!({}));
        }
    }
    for (key, value) in node {
        let shape =
            if key == "$defs" { Some(Shape::Map) } else { Keyword::find(key).map(|k| k.shape) };
        let children = match (shape, value) {
            (Some(Shape::Schema), child) => vec![child],
            (Some(Shape::List), Value::Array(items)) => items.iter_mut().collect(),
            (Some(Shape::Map), Value::Object(members)) => members.values_mut().collect(),
            _ => continue,
        };
        children.into_iter().filter_map(Value::as_object_mut).for_each(|child| fit(child, rules));
    }
}

/// Turns a list of types into `anyOf`, where each branch has the keywords of its type.
fn split_types(node: &mut JsonObject) {
    let Some(Value::Array(mut types)) = node.get("type").cloned() else { return };
    node.shift_remove("type");
    if node.contains_key("anyOf") {
        note(node, "type", &types.into());
        return;
    }
    // Numbers include integers, so no keyword is needed twice.
    if types.contains(&json!("number")) {
        types.retain(|kind| kind != "integer");
    }
    let branch = |kind: &str| {
        let applies = |key: &&String| Keyword::find(key).is_some_and(|k| k.types.contains(&kind));
        let keys = node.keys().filter(applies).cloned().collect::<Vec<_>>();
        let moved = keys.iter().filter_map(|key| node.shift_remove_entry(key));
        [("type".into(), kind.into())].into_iter().chain(moved).collect::<JsonObject>()
    };
    let branches = types.iter().filter_map(Value::as_str).map(branch).collect();
    node.insert("anyOf".into(), branches);
}

/// Leaves only the keywords of the subset.
fn narrow(node: &mut JsonObject) {
    if let Some(constant) = node.shift_remove("const") {
        node.insert("enum".into(), json!([constant]));
    }
    let refused = |(key, value): &(&String, &Value)| match (key.as_str(), value) {
        ("enum", Value::Array(items)) => !items.iter().all(Value::is_string),
        (key, _) => !SUBSET.contains(&key),
    };
    for key in node.iter().filter(refused).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
        let value = node.shift_remove(&key).unwrap_or_default();
        note(node, &key, &value);
    }
    if node.contains_key("enum") && !node.contains_key("anyOf") {
        node.entry("type").or_insert(json!("string"));
    }
    // What is required has to be declared beside it.
    if let Some(Value::Array(required)) = node.get("required").cloned() {
        let mut properties = take_object(node, "properties");
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert(json!({}));
        }
        node.insert("properties".into(), properties.into());
        node.entry("type").or_insert(json!("object"));
    }
}
