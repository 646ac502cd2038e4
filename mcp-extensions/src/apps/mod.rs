//! Apps: a tool names an HTML page, which the host draws beside the tool's result.
//!
//! A server makes a resource with [`page`], and ties tools to it with [`AppTool`]. A client opens a
//! tool's page as an [`App`], and draws it itself. Both add the extension [`Apps`].
//!
//! With or without this module, a [`Host`](mcp_service::Host) and
//! [`Functions`](mcp_service::Functions) keep app-only tools from the model.

pub use mcp_proto_extensions::apps::{
    Access, InvalidPage, MIME_TYPE, Page, PageSettings, Permission, SPEC, ToolSettings, Visibility,
};
use mcp_service::{
    JsonObject,
    extension::{ClientExtension, ServerExtension, Spec},
};

pub use self::{
    client::App,
    error::AppError,
    server::{AppTool, can_draw, page},
};

mod client;
mod error;
mod server;

/// The extension. On a server it declares that there are pages, and on a client that it draws them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Apps;

impl ServerExtension for Apps {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }
}

impl ClientExtension for Apps {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn settings(&self) -> JsonObject {
        mcp_proto_extensions::apps::client_settings()
    }
}
