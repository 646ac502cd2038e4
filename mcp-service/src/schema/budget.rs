//! Bounds the work of following references. A few of them can stand for billions of steps, or
//! overflow the stack.

use std::cell::Cell;

use serde_json::Value;

use super::problem::Problem;

const BASE_STEPS: usize = 50_000;
const STEPS_PER_VALUE: usize = 16;
const STACK_BYTES: usize = 512 << 10;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
}

/// Runs a validator on `value`, and if that fails runs it again to find out why.
pub(super) fn check(
    value: &Value,
    is_valid: impl FnOnce() -> bool,
    explain: impl FnOnce() -> Option<Problem>,
) -> Result<(), String> {
    if within(count(value), is_valid).ok_or("checking it takes too much work")? {
        return Ok(());
    }
    // Each step of an explanation takes memory, so their number does not grow with the value.
    let problem = within(0, explain).flatten();
    Err(problem.ok_or("it is wrong, but finding where takes too much work")?.to_string())
}

/// What `validate` returns, unless it took more steps than a value of `size` is allowed.
fn within<T>(size: usize, validate: impl FnOnce() -> T) -> Option<T> {
    STEPS_LEFT.set(BASE_STEPS + STEPS_PER_VALUE * size);
    STACK_START.set(stack_position());
    Some(validate()).filter(|_| STEPS_LEFT.get() > 0)
}

/// Returns whether a reference may be followed.
pub(super) fn take_steps(steps: usize) -> bool {
    let too_deep = stack_position().abs_diff(STACK_START.get()) > STACK_BYTES;
    STEPS_LEFT.set(if too_deep { 0 } else { STEPS_LEFT.get().saturating_sub(steps) });
    STEPS_LEFT.get() > 0
}

/// How many values it is made of. A string counts as the values that would take its memory.
pub(super) fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(members) => members.values().map(count).sum(),
        Value::String(text) => text.len() / size_of::<Value>(),
        _ => 0,
    }
}

/// A keyword is not told how deep it is, but the address of a local says so.
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}
