//! A page, to and from a resource.

use mcp_proto::{
    JsonObject,
    types::{ReadResourceResult, Resource, ResourceContents},
};

use super::{InvalidPage, META_KEY, MIME_TYPE, PageSettings, check_uri, is_page_type};

/// An HTML document with its URI and settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    uri: String,
    html: String,
    /// `None` until the server has given any.
    settings: Option<PageSettings>,
}

impl Page {
    /// A page to serve. Fails if any part of it is malformed.
    pub fn new(
        uri: impl Into<String>,
        html: impl Into<String>,
        settings: PageSettings,
    ) -> Result<Self, InvalidPage> {
        let (uri, html) = (uri.into(), html.into());
        check_uri(&uri)?;
        if !html.to_ascii_lowercase().contains("<!doctype html") {
            return Err(InvalidPage::NotHtml);
        }
        if let Some(origin) = settings.invalid_origins().next() {
            return Err(InvalidPage::Origin(origin.into()));
        }
        Ok(Self { uri, html, settings: Some(settings) })
    }

    /// The page in a server's reply to a read of `uri`. See [`Self::needs_listing`] next.
    pub fn read(uri: &str, result: &ReadResourceResult) -> Result<Self, InvalidPage> {
        check_uri(uri)?;
        let contents = match &result.contents[..] {
            // A server may have normalized the URI.
            [only] => only,
            all => all.iter().find(|it| it.uri == uri).ok_or(InvalidPage::Missing)?,
        };
        let mime_type = contents.mime_type.as_deref().unwrap_or_default();
        if !is_page_type(mime_type) {
            return Err(InvalidPage::MimeType(mime_type.into()));
        }
        let html = contents.bytes().and_then(|bytes| String::from_utf8(bytes).ok());
        let html = html.filter(|html| !html.is_empty()).ok_or(InvalidPage::Unreadable)?;
        // Some Python servers leave out the underscore, and the official host allows it.
        let meta = contents.meta.as_ref().or_else(|| contents.extra.get("meta")?.as_object());
        Ok(Self { uri: uri.into(), html, settings: settings_in(meta) })
    }

    /// Whether its contents came without settings, so that those in the list of resources hold.
    pub fn needs_listing(&self) -> bool {
        self.settings.is_none()
    }

    /// Takes the settings of its entry in the list of resources, unless it has its own.
    pub fn fall_back_on(&mut self, listed: &Resource) {
        if self.needs_listing() {
            self.settings = settings_in(listed.meta.as_ref());
        }
    }

    /// Where it is on its server.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The document. A server's is not to be trusted, and belongs in a sandboxed frame.
    pub fn html(&self) -> &str {
        &self.html
    }

    /// What it asks of its frame.
    pub fn settings(&self) -> &PageSettings {
        static NONE: PageSettings = PageSettings::new();
        self.settings.as_ref().unwrap_or(&NONE)
    }

    /// Its entry in the list of resources, where a host can review its settings.
    pub fn listing(&self) -> Resource {
        let name = self.uri.trim_start_matches("ui://");
        Resource::new(&self.uri, name)
            .mime_type(MIME_TYPE)
            .meta(META_KEY, self.settings().to_json())
    }

    /// The reply to a read of it.
    pub fn contents(&self) -> ReadResourceResult {
        let contents = ResourceContents::new(&self.uri).mime_type(MIME_TYPE).text(&self.html);
        ReadResourceResult::new([contents.meta(META_KEY, self.settings().to_json())])
    }
}

fn settings_in(meta: Option<&JsonObject>) -> Option<PageSettings> {
    meta?.get(META_KEY).filter(|ui| !ui.is_null()).map(PageSettings::from_json)
}
