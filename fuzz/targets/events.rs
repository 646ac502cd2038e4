#![no_main]

#[path = "../../mcp-proto-extensions/tests/events/fuzz.rs"]
mod fuzz;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    fuzz::run(data);
});
