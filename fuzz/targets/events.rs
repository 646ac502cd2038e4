#![no_main]

#[path = "../../mcp-proto-extensions/tests/events/fuzz.rs"]
mod body;

libfuzzer_sys::fuzz_target!(|data: &[u8]| _ = body::run(data));
