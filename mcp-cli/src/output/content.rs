//! Content as text for a person.

use indicatif::HumanBytes;
use mcp_tokio::types::{Content, ResourceContents, Role};
use serde_json::json;

pub(crate) fn blocks(blocks: &[Content]) -> String {
    blocks.iter().map(block).collect::<Vec<_>>().join("\n")
}

pub(crate) fn message(role: &Role, content: &[Content]) -> String {
    format!("{}: {}", json!(role).as_str().unwrap_or_default(), blocks(content))
}

pub(crate) fn resource(contents: &ResourceContents) -> String {
    let kind = contents.mime_type.as_deref().unwrap_or("binary");
    contents.text.clone().unwrap_or_else(|| binary(kind, contents.bytes()))
}

fn block(block: &Content) -> String {
    match block {
        Content::Text(block) => block.text.clone(),
        Content::Image(media) | Content::Audio(media) => binary(&media.mime_type, media.bytes()),
        Content::ResourceLink(link) => format!("[link to {}]", link.uri),
        Content::Resource(embedded) => {
            format!("[{}]\n{}", embedded.resource.uri, resource(&embedded.resource))
        }
        other => json!(other).to_string(),
    }
}

fn binary(kind: &str, bytes: Option<Vec<u8>>) -> String {
    match bytes {
        Some(bytes) => format!("[{kind}, {}]", HumanBytes(bytes.len() as u64)),
        None => format!("[{kind}, not valid base64]"),
    }
}
