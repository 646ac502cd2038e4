//! Turns a schema into rules. Whatever is not understood in full is left to jsonschema.

use std::collections::HashMap;

use mcp_proto::JsonObject;
use serde_json::Value;

use super::{Members, Node, Rule, TYPES};
use crate::schema::{
    DIALECT,
    format::{self, Formats},
};

/// The root, and then its definitions. Fails with the keyword that it cannot take.
pub(super) fn compile(root: &JsonObject, formats: Formats) -> Result<Vec<Node>, &str> {
    let definitions = root.get("$defs").and_then(Value::as_object).into_iter().flatten();
    let mut references = HashMap::from([("#".to_owned(), 0)]);
    for (index, (name, _)) in definitions.clone().enumerate() {
        // A reference would have to escape these characters, which is left to jsonschema.
        if !name.contains(['/', '~', '%']) {
            references.insert(format!("#/$defs/{name}"), index + 1);
        }
    }
    let compiler = Compiler { root, references, formats };
    let definitions = definitions.map(|(_, schema)| compiler.node("$defs", schema));
    [compiler.object(root)].into_iter().chain(definitions).collect()
}

struct Compiler<'a> {
    root: &'a JsonObject,
    references: HashMap<String, usize>,
    formats: Formats,
}

impl<'a> Compiler<'a> {
    fn node(&self, keyword: &'a str, schema: &'a Value) -> Result<Node, &'a str> {
        match schema {
            Value::Object(schema) => self.object(schema),
            Value::Bool(true) => Ok(Node::default()),
            Value::Bool(false) => Ok(Node(vec![Rule::Choice(Vec::new())])),
            _ => Err(keyword),
        }
    }

    fn object(&self, schema: &'a JsonObject) -> Result<Node, &'a str> {
        const OF_MEMBERS: [&str; 3] = ["properties", "required", "additionalProperties"];
        let mut rules = Vec::new();
        for (keyword, value) in schema {
            if !OF_MEMBERS.contains(&&**keyword) && !self.is_note(schema, keyword, value) {
                rules.push(self.rule(keyword, value)?);
            }
        }
        if OF_MEMBERS.iter().any(|keyword| schema.contains_key(*keyword)) {
            rules.push(Rule::Members(self.members(schema)?));
        }
        // The first rule that a value breaks is reported, and choices say more than a type does.
        rules.sort_by_key(|rule| match rule {
            Rule::Constant(_) | Rule::Choice(_) => 0,
            Rule::Types(_) => 1,
            _ => 2,
        });
        Ok(Node(rules))
    }

    /// Whether the keyword says nothing about what is valid.
    fn is_note(&self, schema: &JsonObject, keyword: &str, value: &Value) -> bool {
        match (keyword, value) {
            ("title" | "description" | "$comment", Value::String(_))
            | ("deprecated" | "readOnly" | "writeOnly", Value::Bool(_))
            | ("examples", Value::Array(_))
            | ("default", _) => true,
            ("$schema", _) => value == DIALECT,
            ("$defs", Value::Object(_)) => std::ptr::eq(schema, self.root),
            ("format", Value::String(name)) => {
                self.formats == Formats::Noted || format::NOTES.contains(&&**name)
            }
            _ => keyword.starts_with("x-"),
        }
    }

    fn rule(&self, keyword: &'a str, value: &'a Value) -> Result<Rule, &'a str> {
        let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
        let nodes = |all: &'a [Value]| -> Result<Vec<Node>, &'a str> {
            all.iter().map(|schema| self.node(keyword, schema)).collect()
        };
        Ok(match (keyword, value) {
            ("type", _) => Rule::Types(types(value).ok_or(keyword)?),
            ("const", _) if is_scalar(value) => Rule::Constant(value.clone()),
            ("enum", Value::Array(all)) if all.iter().all(is_scalar) => Rule::Choice(all.clone()),
            ("minimum", Value::Number(least)) => Rule::Minimum(least.clone()),
            ("maximum", Value::Number(most)) => Rule::Maximum(most.clone()),
            ("format", Value::String(name)) => Rule::Format(format::common(name).ok_or(keyword)?),
            ("items", _) => Rule::Items(self.node(keyword, value)?),
            ("anyOf", Value::Array(all)) if !all.is_empty() => Rule::AnyOf(nodes(all)?),
            ("oneOf", Value::Array(all)) if !all.is_empty() => Rule::OneOf(nodes(all)?),
            ("$ref", Value::String(to)) => {
                Rule::Reference(*self.references.get(to).ok_or(keyword)?)
            }
            _ => return Err(keyword),
        })
    }

    fn members(&self, schema: &'a JsonObject) -> Result<Members, &'a str> {
        let mut members = Members::default();
        if let Some(properties) = schema.get("properties") {
            for (name, schema) in properties.as_object().ok_or("properties")? {
                members.properties.insert(name.clone(), self.node("properties", schema)?);
                members.tags.extend(schema.get("const").map(|tag| (name.clone(), tag.clone())));
            }
        }
        if let Some(required) = schema.get("required") {
            members.required = serde_json::from_value(required.clone()).or(Err("required"))?;
        }
        // Of the members that are missing, a tag is the one to report.
        members.required.sort_by_key(|name| {
            schema.get("properties").is_none_or(|all| all[name].get("const").is_none())
        });
        members.others = match schema.get("additionalProperties") {
            None => Some(Node::default()),
            Some(Value::Bool(false)) => None,
            Some(others) => Some(self.node("additionalProperties", others)?),
        };
        Ok(members)
    }
}

fn types(names: &Value) -> Option<u8> {
    let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
    let bit = |name: &Value| TYPES.iter().position(|known| name == known);
    names.iter().try_fold(0, |types, name| Some(types | (1 << bit(name)?))).filter(|it| *it != 0)
}
