//! What a tool says of its page, and of who may call it.

use mcp_proto::{JsonObject, types::Tool};
use serde_json::{Value, json};

use super::{InvalidPage, META_KEY, check_uri};

const PAGE: &str = "resourceUri";
/// Deprecated, so it is read and never written.
const FLAT_PAGE: &str = "ui/resourceUri";

/// What a tool says in its `_meta`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolSettings {
    /// The URI of the page that shows its results, if it has one.
    pub page: Option<String>,
    /// Who may call it.
    pub visibility: Visibility,
}

impl ToolSettings {
    /// Fails if the tool names as its page what cannot be one.
    pub fn of(tool: &Tool) -> Result<Self, InvalidPage> {
        let named = tool.meta.as_ref().and_then(|meta| {
            let nested = meta.get(META_KEY).and_then(|ui| ui.get(PAGE));
            nested.into_iter().chain(meta.get(FLAT_PAGE)).find(|uri| !uri.is_null())
        });
        let page = match named {
            None => None,
            Some(Value::String(uri)) => Some(check_uri(uri).map(|()| uri.clone())?),
            Some(other) => return Err(InvalidPage::Uri(other.to_string())),
        };
        Ok(Self { page, visibility: Visibility::of(tool) })
    }
}

/// Who a host lets call a tool. A server cannot tell them apart, so this guards nothing there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Visibility {
    /// The model, and the server's own pages.
    #[default]
    ModelAndApps,
    /// The model alone.
    ModelOnly,
    /// The server's own pages alone.
    AppsOnly,
    /// Neither. A setting that cannot be read counts as this.
    Nobody,
}

impl Visibility {
    /// That of a tool.
    pub fn of(tool: &Tool) -> Self {
        match (tool.is_for_model(), tool.is_for_apps()) {
            (true, true) => Self::ModelAndApps,
            (true, false) => Self::ModelOnly,
            (false, true) => Self::AppsOnly,
            (false, false) => Self::Nobody,
        }
    }

    /// Gives it to a tool.
    pub fn apply_to(self, tool: Tool) -> Tool {
        let callers = match self {
            Self::ModelAndApps => json!(["model", "app"]),
            Self::ModelOnly => json!(["model"]),
            Self::AppsOnly => json!(["app"]),
            Self::Nobody => json!([]),
        };
        set(tool, "visibility", callers)
    }
}

/// Has a tool name its page.
pub fn name_page(tool: Tool, uri: &str) -> Tool {
    set(tool, PAGE, uri.into())
}

fn set(tool: Tool, member: &str, value: Value) -> Tool {
    let ui = tool.meta.as_ref().and_then(|meta| meta.get(META_KEY)?.as_object());
    let mut ui: JsonObject = ui.cloned().unwrap_or_default();
    ui.insert(member.into(), value);
    tool.meta(META_KEY, ui)
}
