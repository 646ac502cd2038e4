//! Pages on a server, and the tools that name them.

use std::future::ready;

use mcp_proto_extensions::apps as wire;
use mcp_service::{Context, Resource, Tool};

use super::{MIME_TYPE, Page, PageSettings, Visibility};

/// A page as a resource, which takes rules and hooks like any other.
///
/// `build` and `add_resource` fail unless `uri` starts with `ui://`, `html` is a whole document, and
/// each origin in `settings` is one.
pub fn page(uri: &str, html: impl Into<String>, settings: PageSettings) -> Resource {
    match Page::new(uri, html, settings) {
        Ok(page) => {
            let listing = page.listing();
            Resource::new(uri, "", move |_, ()| ready(Ok(page.contents()))).define(|_| listing)
        }
        Err(why) => Resource::new(uri, "", |_, ()| ready(Ok(""))).invalid(why),
    }
}

/// A tool's settings for Apps.
pub trait AppTool {
    /// Names the [`page`] that shows the tool's results. `build` and `add_tool` fail unless the
    /// server has it.
    ///
    /// The results must make sense as text too, for the model and for a host that draws nothing.
    #[must_use]
    fn page(self, uri: &str) -> Self;

    /// Says who a host is to let call the tool. By default the model and the server's pages may.
    ///
    /// Any client can still call it, so guard it with [`Tool::only_for`] or [`Tool::scope`].
    #[must_use]
    fn visibility(self, visibility: Visibility) -> Self;
}

impl AppTool for Tool {
    fn page(self, uri: &str) -> Self {
        match wire::check_uri(uri) {
            Ok(()) => self
                .define(|tool| wire::name_page(tool, uri))
                .needs_resource_of_type(uri, MIME_TYPE),
            Err(why) => self.invalid(why),
        }
    }

    fn visibility(self, visibility: Visibility) -> Self {
        self.define(|tool| visibility.apply_to(tool))
    }
}

/// Whether the caller has declared that it draws pages.
pub fn can_draw(cx: &Context) -> bool {
    wire::can_draw(&cx.client().capabilities)
}
