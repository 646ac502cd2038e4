//! Holds the wire layer to the specification's own examples and schemas.
//!
//! Those files are not part of this project. `MCP_SPEC_DIR` must name a folder with the contents of
//! `schema/` in modelcontextprotocol/modelcontextprotocol, and with `schema/draft/schema.json` of
//! modelcontextprotocol/ext-tasks as `tasks-extension/schema.json`:
//!
//! ```text
//! MCP_SPEC_DIR=... cargo test -p mcp-tests --test spec -- --ignored
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

mod examples;
mod payloads;
mod schema;
mod script;
mod traffic;

fn spec_dir() -> PathBuf {
    std::env::var_os("MCP_SPEC_DIR")
        .expect("MCP_SPEC_DIR must name the specification's files")
        .into()
}

fn read(path: &Path) -> Value {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_str(&text).unwrap()
}
