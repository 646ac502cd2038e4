//! Holds a member that serde reads through an `alias` to the schema of its field.
//!
//! A schema does not list aliases, so it lets such a member have any value. Nor does serde list
//! them, but when it is given one twice it fails, and names the field.

use std::{
    collections::{BTreeMap, HashMap},
    ptr,
};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::{text, validator::Validator};

/// Each attempt reads all the arguments again.
const MAX_ATTEMPTS: usize = 32;

/// A value's place in memory, which tells it from an equal one.
type Address = usize;

/// The values of the members that the schema does not name, by their object's schema and their name.
type Unlisted<'a> = BTreeMap<(Address, &'a str), Vec<Address>>;

/// `refusal` says why the handler's type cannot be read from a text, if it cannot.
pub(super) fn check(
    schema: &Value,
    validator: &Validator,
    mut arguments: Value,
    refusal: &dyn Fn(&str) -> Option<String>,
) -> Result<(), String> {
    let mut attempts = 0;
    // What was under an alias may have aliases in turn.
    loop {
        let mut unlisted = Unlisted::new();
        find_unlisted(schema, vec![schema], &arguments, &mut unlisted);
        let refusal_if_doubled = |members: Vec<&Address>| {
            let edits = members.into_iter().map(|member| (*member, Edit::Double)).collect();
            refusal(&Edited(&arguments, &edits).to_json())
        };
        if unlisted.is_empty()
            || refusal_if_doubled(unlisted.values().flatten().collect()).is_none()
        {
            return Ok(());
        }

        let mut renames = HashMap::new();
        for ((_, name), members) in &unlisted {
            let unknown = || format!("{name:?} is not in the schema; use the names that are");
            attempts += 1;
            if attempts > MAX_ATTEMPTS {
                return Err(unknown());
            }
            let Some(why) = refusal_if_doubled(members.iter().collect()) else { continue };
            // An untagged enum keeps the reason to itself.
            let field = why.strip_prefix("duplicate field `").and_then(|it| it.rsplit_once('`'));
            let (field, _) = field.ok_or_else(unknown)?;
            if field != *name {
                renames.extend(members.iter().map(|member| (*member, Edit::Rename(field.into()))));
            }
        }
        if renames.is_empty() {
            return Ok(());
        }
        arguments = text::parse(&Edited(&arguments, &renames).to_json()).map_err(text::describe)?;
        validator.check(&arguments)?;
    }
}

/// `schemas` are those that may describe `value`.
fn find_unlisted<'s, 'a>(
    root: &'s Value,
    mut schemas: Vec<&'s Value>,
    value: &'a Value,
    found: &mut Unlisted<'a>,
) {
    if schemas.is_empty() || !(value.is_object() || value.is_array()) {
        return;
    }
    add_alternatives(root, &mut schemas);
    schemas.retain(|schema| !is_other_variant(schema, value));
    let inner = |pick: &dyn Fn(&'s Value) -> Option<&'s Value>| {
        Vec::from_iter(schemas.iter().copied().filter_map(pick))
    };
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let items = inner(&|schema| schema["prefixItems"].get(index).or(schema.get("items")));
        find_unlisted(root, items, item, found);
    }
    let of_struct = schemas
        .iter()
        .find(|schema| schema["properties"].as_object().is_some_and(|all| !all.is_empty()));
    for (name, member) in value.as_object().into_iter().flatten() {
        let listed = inner(&|schema| schema["properties"].get(name));
        match of_struct {
            Some(schema) if listed.is_empty() => {
                found.entry((address(schema), name)).or_default().push(address(member));
            }
            Some(_) => find_unlisted(root, listed, member, found),
            None => find_unlisted(root, inner(&values_of_map), member, found),
        }
    }
}

/// Another variant may have a field of the name that is an alias in this one.
fn is_other_variant(schema: &Value, value: &Value) -> bool {
    let mut fields = schema["properties"].as_object().into_iter().flatten();
    fields.any(|(name, field)| field.get("const").zip(value.get(name)).is_some_and(|(a, b)| a != b))
}

fn values_of_map(schema: &Value) -> Option<&Value> {
    let patterned = schema["patternProperties"].as_object().and_then(|all| all.values().next());
    patterned.or(schema.get("additionalProperties"))
}

/// Adds the schemas that these refer to or are made of.
fn add_alternatives<'s>(root: &'s Value, schemas: &mut Vec<&'s Value>) {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next) {
        let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array());
        schemas.extend(lists.flatten());
        let target = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
        if let Some(target) = target.filter(|it| !schemas.iter().any(|had| ptr::eq(*had, *it))) {
            schemas.push(target);
        }
        next += 1;
    }
}

fn address(value: &Value) -> Address {
    ptr::from_ref(value).addr()
}

enum Edit {
    Double,
    Rename(String),
}

/// A value, with edits to the members at these addresses.
struct Edited<'a>(&'a Value, &'a HashMap<Address, Edit>);

impl Edited<'_> {
    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a `Value` always serializes")
    }
}

impl Serialize for Edited<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, edits) = *self;
        let members = match value {
            Value::Object(members) => members,
            Value::Array(items) => {
                return serializer.collect_seq(items.iter().map(|item| Self(item, edits)));
            }
            _ => return value.serialize(serializer),
        };
        let mut map = serializer.serialize_map(None)?;
        for (name, member) in members {
            let names: &[&String] = match edits.get(&address(member)) {
                None => &[name],
                Some(Edit::Double) => &[name, name],
                Some(Edit::Rename(field)) => &[field],
            };
            names.iter().try_for_each(|name| map.serialize_entry(name, &Self(member, edits)))?;
        }
        map.end()
    }
}
