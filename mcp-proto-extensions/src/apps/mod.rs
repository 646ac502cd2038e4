//! Apps: a tool names an HTML page, which the host draws beside the tool's result.
//!
//! The extension has no methods between client and server. A page is a `ui://` resource, and its
//! settings and a tool's are in `_meta.ui`.

use mcp_proto::{Capabilities, JsonObject, extension::Spec};
use serde_json::{Value, json};

pub use self::{
    error::InvalidPage,
    page::Page,
    request::{PageRequest, check_page_call},
    settings::{Access, PageSettings, Permission},
    tool::{ToolSettings, Visibility, name_page},
};

mod error;
mod origin;
mod page;
mod request;
mod settings;
mod tool;

/// The extension, which every revision has.
pub static SPEC: Spec = Spec::new(ID, &[]);

/// The type of a page.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

const ID: &str = "io.modelcontextprotocol/ui";
/// The entry of `_meta` that has a tool's or a page's settings.
const META_KEY: &str = "ui";

/// The settings with which a client declares that it draws pages.
pub fn client_settings() -> JsonObject {
    JsonObject::from_iter([("mimeTypes".into(), json!([MIME_TYPE]))])
}

/// Whether a client with these capabilities draws pages of [`MIME_TYPE`].
pub fn can_draw(client: &Capabilities) -> bool {
    let types = client.extension(ID).and_then(|settings| settings.get("mimeTypes"));
    strings(types).any(is_page_type)
}

/// Fails unless `uri` can be a page's.
pub fn check_uri(uri: &str) -> Result<(), InvalidPage> {
    match uri.strip_prefix("ui://") {
        Some(rest) if !rest.is_empty() && !rest.contains(char::is_control) => Ok(()),
        _ => Err(InvalidPage::Uri(uri.into())),
    }
}

fn is_page_type(mime_type: &str) -> bool {
    mime_type.replace(' ', "").eq_ignore_ascii_case(MIME_TYPE)
}

/// The strings of a list. One string by itself can only mean a list of one.
fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    let items = match list {
        Some(Value::Array(items)) => items,
        Some(item) => std::slice::from_ref(item),
        None => &[],
    };
    items.iter().filter_map(Value::as_str)
}
