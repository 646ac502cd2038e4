use super::MIME_TYPE;

/// Why a page cannot be served or drawn.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidPage {
    /// This is not a page's URI.
    #[error("a page's URI must look like ui://name, and {0:?} does not")]
    Uri(String),
    /// The server read out something else, or nothing.
    #[error("the server's reply does not have the page's contents")]
    Missing,
    /// The contents are of this other type.
    #[error("a page's type must be {MIME_TYPE}, and not {0:?}")]
    MimeType(String),
    /// The contents are empty, or cannot be decoded.
    #[error("a page must have its HTML in `text`, or in `blob` as UTF-8 in base64")]
    Unreadable,
    /// The text is not a whole document.
    #[error("a page must be a whole HTML document, with <!doctype html>")]
    NotHtml,
    /// The settings have this where an origin belongs.
    #[error("{0:?} is not an origin, such as https://example.com or https://*.example.com")]
    Origin(String),
}
