//! One of the specification's schemas, read strictly.

use std::{cell::RefCell, collections::BTreeMap};

use jsonschema::Validator;
use serde_json::{Value, json};

/// The prefix of the keys that the tests make up, which no schema can know.
pub(crate) const OURS: &str = "example.com/";

pub(crate) struct Schema {
    document: Value,
    /// The pointer to its definitions.
    definitions: &'static str,
    validators: RefCell<BTreeMap<String, Validator>>,
}

impl Schema {
    pub(crate) fn load(folder: &str) -> Self {
        let document = crate::read(&crate::spec_dir().join(folder).join("schema.json"));
        let definitions = if document.get("$defs").is_some() { "/$defs" } else { "/definitions" };
        Self { document, definitions, validators: RefCell::default() }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.document.pointer(&self.pointer(name)).is_some()
    }

    /// The definition of each request and notification, by method.
    pub(crate) fn methods(&self) -> BTreeMap<String, String> {
        let names = self.at(self.definitions).as_object().unwrap().keys();
        let names = names.filter(|name| !name.starts_with("Client") && !name.starts_with("Server"));
        names
            .filter_map(|name| Some((self.method_of(&self.pointer(name))?, name.clone())))
            .collect()
    }

    /// The methods in a union such as `ClientRequest`, if the schema has it.
    pub(crate) fn methods_in(&self, union: &str) -> Vec<String> {
        let parts = self.has(union).then(|| self.parts(self.pointer(union), None));
        parts.iter().flatten().filter_map(|part| self.method_of(part)).collect()
    }

    /// How `value` breaks the definitions `names`, or has a member that none of them lists.
    ///
    /// The schemas allow any extra member, and so would let through those of other revisions.
    pub(crate) fn faults(&self, names: &[&str], value: &Value) -> Vec<String> {
        let pointers = names.iter().map(|name| self.pointer(name)).collect::<Vec<_>>();
        let mut faults = pointers.iter().flat_map(|at| self.errors(at, value)).collect::<Vec<_>>();
        if faults.is_empty() {
            self.find_unlisted(pointers, value, "", &mut faults);
        }
        faults.into_iter().map(|fault| format!("{names:?}: {fault}")).collect()
    }

    fn find_unlisted(
        &self,
        schemas: Vec<String>,
        value: &Value,
        path: &str,
        faults: &mut Vec<String>,
    ) {
        let parts =
            schemas.into_iter().flat_map(|at| self.parts(at, Some(value))).collect::<Vec<_>>();
        let below = |step: &str| {
            let pointers = parts.iter().map(|part| format!("{part}/{step}"));
            pointers.filter(|at| self.document.pointer(at).is_some()).collect::<Vec<_>>()
        };
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.find_unlisted(below("items"), item, &format!("{path}/{index}"), faults);
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            let listed = below(&format!("properties/{}", key.replace('/', "~1")));
            let path = format!("{path}/{key}");
            // An object with no `properties` is a map. So is `_meta`, but not for reserved keys.
            let reserved =
                key.starts_with("io.modelcontextprotocol/") && !path.contains("/extensions/");
            let is_map = below("properties").is_empty() && (!reserved || below("type").is_empty());
            match key.as_str() {
                // These are JSON Schema, with whatever keywords their author chose.
                "inputSchema" | "outputSchema" if !listed.is_empty() => {}
                _ if !listed.is_empty() => self.find_unlisted(listed, member, &path, faults),
                _ if is_map => {
                    self.find_unlisted(below("additionalProperties"), member, &path, faults)
                }
                _ if self.allowed_in_prose(key, &path) => {}
                _ => faults.push(format!("{path} is not in this revision")),
            }
        }
    }

    fn allowed_in_prose(&self, key: &str, path: &str) -> bool {
        match key {
            "io.modelcontextprotocol/related-task" => self.has("RelatedTaskMetadata"),
            // Added by the tasks extension, whose own definitions are checked beside these.
            "taskIds" => self.has("SubscriptionFilter"),
            // Capabilities are not a closed set, and legacy peers negotiate Apps and Skills here.
            "extensions" => path.ends_with("/capabilities/extensions"),
            // Any parameters or result may carry it, though the definitions of questions and their
            // answers stopped saying so when those ceased to be messages.
            "_meta" => matches!(path, "/_meta" | "/params/_meta") || is_in_round(path),
            _ => key.starts_with(OURS),
        }
    }

    /// The schema at `pointer`, and those that it brings in for `value`, or for any value.
    fn parts(&self, pointer: String, value: Option<&Value>) -> Vec<String> {
        let schema = self.at(&pointer);
        let list = |key| {
            let (count, pointer) = (schema[key].as_array().map_or(0, Vec::len), &pointer);
            (0..count).map(move |index| format!("{pointer}/{key}/{index}"))
        };
        let fitting =
            list("anyOf").filter(|at| value.is_none_or(|v| self.errors(at, v).is_empty()));
        let reference = schema["$ref"].as_str().map(|reference| reference[1..].to_owned());
        let inner = list("allOf").chain(fitting).chain(reference);
        inner.flat_map(|at| self.parts(at, value)).chain([pointer.clone()]).collect()
    }

    fn errors(&self, pointer: &str, value: &Value) -> Vec<String> {
        let mut validators = self.validators.borrow_mut();
        let validator = validators.entry(pointer.to_owned()).or_insert_with(|| {
            let mut schema = self.document.clone();
            schema["allOf"] = json!([{ "$ref": format!("#{pointer}") }]);
            jsonschema::options().should_validate_formats(true).build(&schema).unwrap()
        });
        validator.iter_errors(value).map(|e| format!("{}: {e}", e.instance_path())).collect()
    }

    fn method_of(&self, pointer: &str) -> Option<String> {
        let schema = self.at(pointer);
        let mut parts = schema["allOf"].as_array().into_iter().flatten().chain([schema]);
        parts.find_map(|part| part["properties"]["method"]["const"].as_str().map(str::to_owned))
    }

    fn pointer(&self, name: &str) -> String {
        format!("{}/{name}", self.definitions)
    }

    fn at(&self, pointer: &str) -> &Value {
        self.document.pointer(pointer).unwrap_or_else(|| panic!("the schema has no {pointer}"))
    }
}

/// Whether `path` is the `_meta` of a question's parameters or of an answer.
fn is_in_round(path: &str) -> bool {
    let steps = path.split('/').collect::<Vec<_>>();
    matches!(steps[..], [.., "inputRequests", _, "params", _] | [.., "inputResponses", _, _])
}
