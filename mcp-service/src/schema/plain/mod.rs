//! The keywords that structs, enums, numbers and lists have without any attribute.
//!
//! serde cannot be trusted with them: it reads a struct from an array, and an attribute can make it
//! take anything. They are checked here, so that a server whose types are plain needs neither the
//! size of jsonschema nor the time that it takes to start.

use std::{cmp::Ordering, collections::BTreeMap, fmt::Display};

use mcp_proto::JsonObject;
use serde_json::{Number, Value};

use super::{
    budget,
    format::{self, Formats},
    problem::{MAX_ALTERNATIVES, Problem},
};

mod compile;

/// A type is a bit, in this order.
const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
const STRING: u8 = 1 << 0;
const INTEGER: u8 = 1 << 1;
const NUMBER: u8 = 1 << 2;
const BOOLEAN: u8 = 1 << 3;
const ARRAY: u8 = 1 << 4;
const OBJECT: u8 = 1 << 5;
const NULL: u8 = 1 << 6;

/// The root, and then its definitions.
pub(super) struct Plain(Vec<Node>);

/// A schema: the rules that a value must keep.
#[derive(Clone, Default)]
pub(super) struct Node(Vec<Rule>);

#[derive(Clone)]
enum Rule {
    Constant(Value),
    Choice(Vec<Value>),
    Types(u8),
    Minimum(Number),
    Maximum(Number),
    Format(format::Check),
    Items(Node),
    Members(Members),
    AnyOf(Vec<Node>),
    OneOf(Vec<Node>),
    Reference(usize),
}

#[derive(Clone, Default)]
struct Members {
    properties: BTreeMap<String, Node>,
    /// The properties that are constants, such as an enum's tag.
    tags: Vec<(String, Value)>,
    required: Vec<String>,
    /// What other members must be, if there may be any.
    others: Option<Node>,
}

/// A member of an object that has no object inside it.
pub(super) struct FlatField {
    pub(super) name: String,
    pub(super) is_required: bool,
    pub(super) node: Node,
}

impl Plain {
    /// Fails with the first keyword that is not plain, or not well formed.
    pub(super) fn new(schema: &JsonObject, formats: Formats) -> Result<Self, &str> {
        compile::compile(schema, formats).map(Self)
    }

    pub(super) fn is_valid(&self, value: &Value) -> bool {
        Walk { nodes: &self.0, explains: false }.node(&self.0[0], value).is_ok()
    }

    pub(super) fn problem(&self, value: &Value) -> Option<Problem> {
        Some(*Walk { nodes: &self.0, explains: true }.node(&self.0[0], value).err()??)
    }

    /// The fields, if the schema is a struct whose members can be checked one at a time.
    pub(super) fn flat_fields(&self) -> Option<Vec<FlatField>> {
        let [Rule::Types(OBJECT), Rule::Members(members)] = &self.0[0].0[..] else { return None };
        let Members { properties, required, .. } = members;
        let field = |(name, node): (&String, &Node)| FlatField {
            name: name.clone(),
            is_required: required.contains(name),
            node: node.clone(),
        };
        let is_flat = properties.values().all(Node::is_flat)
            && required.iter().all(|name| properties.contains_key(name));
        is_flat.then(|| properties.iter().map(field).collect())
    }
}

impl Node {
    /// For the node of a [`FlatField`], which has no references.
    #[inline]
    pub(super) fn admits(&self, value: &Value) -> bool {
        if let [Rule::Types(types)] = self.0[..] {
            return types & types_of(value) != 0;
        }
        Walk { nodes: &[], explains: false }.node(self, value).is_ok()
    }

    /// The items' schema, if this is a list with no other rule.
    pub(super) fn items(&self) -> Option<&Self> {
        match &self.0[..] {
            [Rule::Types(types), Rule::Items(items)] if types & ARRAY != 0 => Some(items),
            _ => None,
        }
    }

    /// Whether it has no references, and admits nothing with an object in it.
    fn is_flat(&self) -> bool {
        let has_items = self.0.iter().any(|rule| matches!(rule, Rule::Items(_)));
        let keeps_objects_out = |rule: &Rule| match rule {
            Rule::Types(types) => types & OBJECT == 0 && (types & ARRAY == 0 || has_items),
            Rule::Constant(_) | Rule::Choice(_) | Rule::AnyOf(_) | Rule::OneOf(_) => true,
            _ => false,
        };
        let is_flat_inside = |rule: &Rule| match rule {
            Rule::Items(items) => items.is_flat(),
            Rule::AnyOf(all) | Rule::OneOf(all) => all.iter().all(Self::is_flat),
            Rule::Members(_) | Rule::Reference(_) => false,
            _ => true,
        };
        self.0.iter().any(keeps_objects_out) && self.0.iter().all(is_flat_inside)
    }
}

/// The error is `None` unless [`Walk::explains`] is set.
type Verdict = Result<(), Option<Box<Problem>>>;

struct Walk<'a> {
    nodes: &'a [Node],
    /// Whether to say what is wrong. That is slow, and even a valid value fails most of an enum's variants.
    explains: bool,
}

impl Walk<'_> {
    fn node(&self, node: &Node, value: &Value) -> Verdict {
        node.0.iter().try_for_each(|rule| self.rule(rule, value))
    }

    fn rule(&self, rule: &Rule, value: &Value) -> Verdict {
        match (rule, value) {
            (Rule::Constant(constant), _) if !same(constant, value) => {
                self.fail(|| Problem::wrong_constant(constant))
            }
            (Rule::Choice(choices), _) if !choices.iter().any(|choice| same(choice, value)) => {
                self.fail(|| Problem::wrong_choice(choices))
            }
            (Rule::Types(types), _) if types & types_of(value) == 0 => self.fail(|| {
                let names = TYPES.iter().enumerate().filter(|(bit, _)| types & (1 << bit) != 0);
                Problem::wrong_type(names.map(|(_, name)| name))
            }),
            (Rule::Minimum(least), Value::Number(number)) if compare(number, least).is_lt() => {
                self.fail(|| Problem::other(format!("must be at least {least}")))
            }
            (Rule::Maximum(most), Value::Number(number)) if compare(number, most).is_gt() => {
                self.fail(|| Problem::other(format!("must be at most {most}")))
            }
            (Rule::Format(check), Value::String(text)) => check(text)
                .or_else(|expected| self.fail(|| Problem::other(format!("must be {expected}")))),
            (Rule::Items(node), Value::Array(items)) => (items.iter().enumerate())
                .try_for_each(|(index, item)| inside(index, self.node(node, item))),
            (Rule::Members(members), Value::Object(object)) => self.members(members, object),
            (Rule::AnyOf(nodes), _) => self.alternatives(nodes, value, false),
            (Rule::OneOf(nodes), _) => self.alternatives(nodes, value, true),
            // Once the budget is spent a reference passes, and `budget::check` discards the verdict.
            (Rule::Reference(index), _) if budget::take_steps(1) => {
                self.node(&self.nodes[*index], value)
            }
            _ => Ok(()),
        }
    }

    fn members(&self, members: &Members, object: &JsonObject) -> Verdict {
        // Tags come first, so that the wrong variants of a recursive enum fail without descending.
        for (name, tag) in &members.tags {
            if object.get(name).is_some_and(|given| !same(tag, given)) {
                return self.fail(|| Problem::wrong_constant(tag).inside(name));
            }
        }
        if let Some(name) = members.required.iter().find(|name| !object.contains_key(*name)) {
            return self.fail(|| Problem::missing(name));
        }
        object.iter().try_for_each(|(name, value)| {
            let verdict = match members.properties.get(name).or(members.others.as_ref()) {
                Some(node) => self.node(node, value),
                None => self.fail(|| Problem::unknown_member(members.properties.keys())),
            };
            inside(name, verdict)
        })
    }

    fn alternatives(&self, nodes: &[Node], value: &Value, only_one: bool) -> Verdict {
        let (mut matches, mut problems) = (0, Vec::new());
        for node in nodes {
            match self.node(node, value) {
                Ok(()) if only_one => matches += 1,
                Ok(()) => return Ok(()),
                Err(Some(problem)) if problems.len() < MAX_ALTERNATIVES => problems.push(*problem),
                Err(_) => {}
            }
        }
        match matches {
            0 => self.fail(|| Problem::of_alternatives(0, problems)),
            1 => Ok(()),
            _ => self.fail(|| Problem::other("must match only one of its alternatives".into())),
        }
    }

    fn fail(&self, problem: impl FnOnce() -> Problem) -> Verdict {
        Err(self.explains.then(|| problem().into()))
    }
}

fn inside(step: impl Display, verdict: Verdict) -> Verdict {
    verdict.map_err(|problem| problem.map(|problem| problem.inside(step).into()))
}

#[inline]
fn types_of(value: &Value) -> u8 {
    match value {
        Value::String(_) => STRING,
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() != 0.0) => NUMBER,
        Value::Number(_) => NUMBER | INTEGER,
        Value::Bool(_) => BOOLEAN,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
        Value::Null => NULL,
    }
}

/// `constant` is no array or object.
fn same(constant: &Value, value: &Value) -> bool {
    match (constant, value) {
        (Value::Number(constant), Value::Number(number)) => compare(constant, number).is_eq(),
        _ => constant == value,
    }
}

/// Above 2^53, integers that differ can be the same float.
fn compare(a: &Number, b: &Number) -> Ordering {
    let float = |number: &Number| number.as_f64().unwrap_or_default();
    let whole = |number: &Number| number.as_i128().unwrap_or(float(number) as i128);
    let roughly = float(a).partial_cmp(&float(b)).unwrap_or(Ordering::Equal);
    roughly.then_with(|| whole(a).cmp(&whole(b)))
}
