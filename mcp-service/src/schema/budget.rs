//! Bounds the work of following references. A few of them can stand for billions of steps, or
//! overflow the stack, and jsonschema has no limit of its own.
//!
//! Each reference is put behind a gate, `"anyOf": [spent, reference]`, so once the budget is spent
//! none is followed and validation soon ends.

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError, error::ValidationErrorKind};
use serde_json::{Value, json};

pub(super) const KEYWORD: &str = "x-mcp-budget-spent";
const BASE_STEPS: usize = 50_000;
const STEPS_PER_VALUE: usize = 16;
const STACK_BYTES: usize = 512 << 10;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
}

/// Returns whether there were any. `is_map` says that the keys are names, not keywords.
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
        // A gate would change the constant, and without one it could be referred to freely.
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

/// What `validate` returns, unless it needed more than a value of `size` is allowed.
pub(super) fn within<T>(size: usize, validate: impl FnOnce() -> T) -> Option<T> {
    STEPS_LEFT.set(BASE_STEPS + STEPS_PER_VALUE * size);
    STACK_START.set(stack_position());
    Some(validate()).filter(|_| STEPS_LEFT.get() > 0)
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
        self.is_valid(value).then_some(()).ok_or_else(|| ValidationError::custom(""))
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        let too_deep = stack_position().abs_diff(STACK_START.get()) > STACK_BYTES;
        STEPS_LEFT.set(if too_deep { 0 } else { STEPS_LEFT.get().saturating_sub(1) });
        STEPS_LEFT.get() == 0
    }
}

/// How many values it is made of.
pub(super) fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(members) => members.values().map(count).sum(),
        _ => 0,
    }
}

/// A keyword is not told how deep it is, but the address of a local says so.
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}
