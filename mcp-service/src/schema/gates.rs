//! Holds jsonschema, which has no limit of its own, to the [budget].
//!
//! Each reference is put behind a gate, `"anyOf": [spent, reference]`, so once the budget is spent
//! none is followed and validation soon ends.

use jsonschema::{Keyword, ValidationError, error::ValidationErrorKind};
use serde_json::{Value, json};

use super::budget;

pub(super) const KEYWORD: &str = "x-mcp-budget-spent";

/// Returns whether `node` had any references. `is_map` says that its keys are names, not keywords.
pub(super) fn gate_references(node: &mut Value, is_map: bool) -> Result<bool, &'static str> {
    let mut found = false;
    for item in node.as_array_mut().into_iter().flatten() {
        found |= gate_references(item, false)?;
    }
    let Some(members) = node.as_object_mut() else { return Ok(found) };
    for (key, member) in members.iter_mut() {
        let keyword = if is_map { "" } else { key.as_str() };
        let holds_names = matches!(
            keyword,
            "properties"
                | "patternProperties"
                | "dependentSchemas"
                | "dependencies"
                | "$defs"
                | "definitions"
        );
        let gated = gate_references(member, holds_names)?;
        // A gate would change the constant. Without one, a `$ref` into it would escape the budget.
        if gated && matches!(keyword, "const" | "enum") {
            return Err("it has a reference inside a constant");
        }
        found |= gated;
    }
    for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
        if members.get(keyword).is_some_and(Value::is_string) {
            let reference = json!({ keyword: members.shift_remove(keyword) });
            let all = members.entry("allOf").or_insert(json!([])).as_array_mut();
            let gate = json!({ "anyOf": [{ KEYWORD: true }, reference] });
            all.ok_or("its `allOf` is not a list")?.push(gate);
            found = true;
        }
    }
    Ok(found)
}

/// The error that the schema would have given without its gates.
pub(super) fn behind_gates<'a>(mut error: &'a ValidationError<'a>) -> &'a ValidationError<'a> {
    while let ValidationErrorKind::AnyOf { context } = error.kind()
        && let [gate, reference] = &context[..]
        && gate.first().is_some_and(|gate| gate.schema_path().as_str().ends_with(KEYWORD))
        && let Some(cause) = reference.first()
    {
        error = cause;
    }
    error
}

/// Takes a step, and matches any value once there is none left.
pub(super) struct Spent;

impl<'i> Keyword<'i> for Spent {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        // Each error of an alternative holds a copy of the value.
        let may_go_on = budget::take_steps(budget::count(value));
        if may_go_on { Err(ValidationError::custom("")) } else { Ok(()) }
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        !budget::take_steps(1)
    }
}
