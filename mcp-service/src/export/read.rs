//! Rebuilds an untrusted schema as a well-formed one of bounded size.
//!
//! One malformed keyword would fail a model's whole request. So an unknown one is dropped, and one
//! that cannot be rebuilt becomes text in a description.
//!
//! Throughout, `None` means that the budget is spent.

use std::{
    collections::{HashMap, HashSet},
    ptr,
};

use mcp_proto::{JsonObject, types::Tool};
use serde_json::{Value, json};

use super::{
    name::Alphabet,
    node::{describe, note},
    rules::Rules,
};
use crate::schema::keyword::{Keyword, Shape, is_one_type};

/// Tried in turn, so that a schema too large loses detail evenly and not its last arguments.
const DEPTHS: [usize; 5] = [24, 12, 6, 3, 1];
/// A few references can stand for billions of schemas.
const MAX_GROWTH: usize = 32;
const MAX_BYTES: usize = 256 << 10;
/// A name in `$defs` is kept if it is spelled like this. Those that we make up have a dot.
const PLAIN: Alphabet = Alphabet { punctuation: "_-", letter_first: false, max_len: 64 };

pub(super) fn schema(tool: &Tool, rules: Rules) -> JsonObject {
    let root = &Value::Object(tool.input_schema.clone());
    let budget = root.to_string().len().saturating_mul(MAX_GROWTH).min(MAX_BYTES);
    let reader =
        || Reader { root, rules, budget, inside: vec![], names: HashMap::new(), due: vec![] };
    DEPTHS.into_iter().find_map(|depth| reader().document(depth)).unwrap_or_else(|| {
        tracing::warn!(tool = ?tool.name, "a tool's schema is too large to export");
        outline(root)
    })
}

struct Reader<'a> {
    root: &'a Value,
    rules: Rules,
    /// In bytes, roughly.
    budget: usize,
    /// The targets of the references that are being inlined.
    inside: Vec<&'a Value>,
    /// For each reference that stays one, its name in `$defs`.
    names: HashMap<&'a str, String>,
    /// The definitions that have yet to be read.
    due: Vec<(String, &'a Value)>,
}

impl<'a> Reader<'a> {
    fn document(mut self, depth: usize) -> Option<JsonObject> {
        let mut root = self.node(self.root, depth, true)?;
        let mut definitions = JsonObject::new();
        while let Some((name, target)) = self.due.pop() {
            definitions.insert(name, self.node(target, depth, true)?.into());
        }
        root.extend((!definitions.is_empty()).then(|| ("$defs".into(), definitions.into())));
        Some(root)
    }

    /// `top` is true until a property or an item is entered. While it is, references are inlined:
    /// providers look for the arguments at the root, and a cycle of references there would never end.
    fn node(&mut self, source: &'a Value, depth: usize, top: bool) -> Option<JsonObject> {
        self.spend(4)?;
        let mut node = JsonObject::new();
        let members = match source {
            Value::Object(members) if depth > 0 => members,
            Value::Object(_) | Value::Bool(false) => return self.outline(source),
            _ => return Some(node),
        };
        let flatten = top || self.rules.subset;
        let mut parts = Vec::new();
        // The description comes first, so that notes are added after it.
        self.spend(describe(&mut node, source["description"].as_str().unwrap_or_default()))?;
        for (key, value) in members {
            self.spend(key.len() + 1)?;
            match (key.as_str(), value) {
                ("description", _) => {}
                ("$ref", Value::String(path)) => {
                    self.spend(path.len())?;
                    match path.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) {
                        Some(target) if flatten => {
                            parts.push(self.inline(target, depth - 1, top)?)
                        }
                        Some(target) => drop(node.insert(key.clone(), self.refer(path, target))),
                        None => self.spend(note(&mut node, key, value))?,
                    }
                }
                ("allOf", Value::Array(all)) if flatten => {
                    for part in all {
                        parts.push(self.node(part, depth - 1, top)?);
                    }
                }
                // How tuples were written before 2020-12.
                ("items", Value::Array(_)) => {
                    self.member(&mut node, "prefixItems", value, depth - 1, top)?;
                }
                // `patternProperties` becomes text, so this would forbid the members that it allows.
                ("additionalProperties", _) if members.contains_key("patternProperties") => {
                    self.spend(note(&mut node, key, value))?;
                }
                ("additionalProperties", Value::Bool(_)) => {
                    node.insert(key.clone(), value.clone());
                }
                _ => self.member(&mut node, key, value, depth - 1, top)?,
            }
        }
        parts.into_iter().try_for_each(|part| self.merge(&mut node, part))?;
        Some(node)
    }

    fn member(
        &mut self,
        node: &mut JsonObject,
        key: &str,
        value: &'a Value,
        depth: usize,
        top: bool,
    ) -> Option<()> {
        let Some(keyword) = Keyword::find(key) else { return Some(()) };
        let top = top && keyword.types.is_empty();
        let value = match (keyword.shape, value) {
            (Shape::Schema, _) => self.node(value, depth, top)?.into(),
            (Shape::List, Value::Array(items)) if !items.is_empty() => {
                items.iter().map(|item| self.node(item, depth, top)).collect::<Option<_>>()?
            }
            (Shape::Map, Value::Object(members)) => {
                self.spend(members.keys().map(String::len).sum())?;
                let read = members.iter().map(|(k, v)| Some((k, self.node(v, depth, top)?)));
                read.collect::<Option<_>>()?
            }
            (Shape::Data(is_valid), _) if is_valid(value) => {
                self.spend(value.to_string().len())?;
                value.clone()
            }
            _ => return self.spend(note(node, key, value)),
        };
        node.insert(key.into(), value);
        Some(())
    }

    fn inline(&mut self, target: &'a Value, depth: usize, top: bool) -> Option<JsonObject> {
        if self.inside.iter().any(|outer| ptr::eq(*outer, target)) {
            let mut node = self.outline(target)?;
            self.spend(describe(&mut node, "Recursive: it has the form of an enclosing value."))?;
            return Some(node);
        }
        self.inside.push(target);
        let node = self.node(target, depth, top);
        self.inside.pop();
        node
    }

    /// Every target moves to `$defs`, since its old place may not survive.
    fn refer(&mut self, path: &'a str, target: &'a Value) -> Value {
        let serial = self.names.len();
        let name = self.names.entry(path).or_insert_with(|| {
            let plain = path.strip_prefix("#/$defs/").filter(|name| PLAIN.allows(name));
            let name = plain.map_or_else(|| format!("ref.{serial}"), String::from);
            self.due.push((name.clone(), target));
            name
        });
        format!("#/$defs/{name}").into()
    }

    /// Makes `node` demand what `part` does too.
    fn merge(&mut self, node: &mut JsonObject, part: JsonObject) -> Option<()> {
        for (key, value) in part {
            match (key.as_str(), node.get_mut(&key), value) {
                (_, None, value) => drop(node.insert(key, value)),
                (_, Some(ours), theirs) if *ours == theirs || key == "title" => {}
                ("description", _, Value::String(text)) => drop(describe(node, &text)),
                ("items", Some(Value::Object(ours)), Value::Object(theirs)) => {
                    self.merge(ours, theirs)?;
                }
                ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                    for (name, theirs) in theirs {
                        if let (Value::Object(ours), Value::Object(theirs)) =
                            (ours.entry(name).or_insert(json!({})), theirs)
                        {
                            self.merge(ours, theirs)?;
                        }
                    }
                }
                ("required", Some(Value::Array(ours)), Value::Array(mut theirs)) => {
                    self.spend(ours.len())?;
                    let known = ours.iter().collect::<HashSet<_>>();
                    theirs.retain(|name| !known.contains(name));
                    ours.append(&mut theirs);
                }
                (_, _, value) => self.spend(note(node, &key, &value))?,
            }
        }
        Some(())
    }

    fn outline(&mut self, source: &Value) -> Option<JsonObject> {
        let node = outline(source);
        self.spend(json!(node).to_string().len()).map(|()| node)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }
}

/// What stands for a schema that is not spelled out.
fn outline(source: &Value) -> JsonObject {
    let kind = source.get("type").filter(|kind| is_one_type(kind));
    let mut node = JsonObject::from_iter(kind.map(|kind| ("type".into(), kind.clone())));
    describe(&mut node, if source == false { "Not allowed." } else { "Details are left out." });
    node
}
