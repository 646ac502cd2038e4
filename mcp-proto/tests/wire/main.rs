//! The wire layer: types, raw JSON, forms, templates, and what each revision is sent.

use mcp_proto::Json;
use serde::de::DeserializeOwned;
use serde_json::Value;

mod answers;
mod capabilities;
mod fitting;
mod forms;
mod framing;
mod hostile_forms;
mod json;
mod revisions;
mod types;
mod uri_templates;

/// Reads `value` from its text, as a session does.
fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, serde_json::Error> {
    Json::from(value.clone()).parse()
}
