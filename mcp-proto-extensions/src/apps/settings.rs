//! What a page asks of the frame that it is drawn in.

use mcp_proto::JsonObject;
use serde_json::{Value, json};

use super::{origin::is_origin, strings};

/// What a page may reach and use, and how it is framed. By default it reaches nothing.
///
/// A text that is not an origin is given out only by [`Self::invalid_origins`], so all else that
/// comes from here can go into a header or an attribute.
///
/// ```
/// use mcp_proto_extensions::apps::{Access, PageSettings};
///
/// let settings = PageSettings::new()
///     .allow(Access::Connect, "https://tiles.example")
///     .allow(Access::Connect, "https://x.example; script-src *");
/// assert!(settings.content_security_policy().contains("connect-src https://tiles.example;"));
/// assert_eq!(settings.invalid_origins().count(), 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct PageSettings {
    origins: Vec<(Access, String)>,
    permissions: Vec<Permission>,
    domain: Option<String>,
    border: Option<bool>,
}

impl PageSettings {
    /// Settings that ask for nothing.
    pub const fn new() -> Self {
        Self { origins: Vec::new(), permissions: Vec::new(), domain: None, border: None }
    }

    /// Lets the page reach an origin, such as `https://example.com` or `https://*.example.com`.
    pub fn allow(mut self, access: Access, origin: impl Into<String>) -> Self {
        self.origins.push((access, origin.into()));
        self
    }

    /// Asks for a permission, which the host may refuse.
    pub fn permission(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    /// Asks to be drawn on a domain of its own. Each host says what it must look like.
    pub fn domain(self, domain: impl Into<String>) -> Self {
        Self { domain: Some(domain.into()), ..self }
    }

    /// Asks for a border and a background, or for none.
    pub fn border(self, border: bool) -> Self {
        Self { border: Some(border), ..self }
    }

    /// The origins that the page may reach in this way.
    pub fn origins(&self, access: Access) -> impl Iterator<Item = &str> {
        let origins = self.origins.iter().filter(move |(it, _)| *it == access);
        origins.map(|(_, origin)| origin.as_str()).filter(|origin| is_origin(origin))
    }

    /// What was given as an origin or as the domain, is none, and so counts for nothing.
    pub fn invalid_origins(&self) -> impl Iterator<Item = &str> {
        let given = self.origins.iter().map(|(_, origin)| origin).chain(&self.domain);
        given.map(String::as_str).filter(|origin| !is_origin(origin))
    }

    /// The permissions that it asks for.
    pub fn permissions(&self) -> impl Iterator<Item = Permission> {
        Permission::ALL.into_iter().filter(|it| self.permissions.contains(it))
    }

    /// The domain that it asks for. Pages on one domain share their storage, so grant it only to a
    /// server that has a right to it.
    pub fn preferred_domain(&self) -> Option<&str> {
        self.domain.as_deref().filter(|domain| is_origin(domain))
    }

    /// Whether it wants a border, if it says.
    pub fn prefers_border(&self) -> Option<bool> {
        self.border
    }

    /// The `Content-Security-Policy` to serve the page under.
    pub fn content_security_policy(&self) -> String {
        let directive = |name: &str, always: &[&str], access, otherwise: &str| {
            let sources = Vec::from_iter(always.iter().copied().chain(self.origins(access)));
            let sources = if sources.is_empty() { otherwise.into() } else { sources.join(" ") };
            format!("{name} {sources}")
        };
        let (inline, data) = (&["'self'", "'unsafe-inline'"], &["'self'", "data:"]);
        let directives = [
            "default-src 'none'".into(),
            directive("script-src", inline, Access::Load, "'none'"),
            directive("style-src", inline, Access::Load, "'none'"),
            directive("img-src", data, Access::Load, "'none'"),
            directive("media-src", data, Access::Load, "'none'"),
            directive("font-src", &[], Access::Load, "'none'"),
            directive("connect-src", &[], Access::Connect, "'none'"),
            directive("frame-src", &[], Access::Frame, "'none'"),
            directive("base-uri", &[], Access::BaseUri, "'self'"),
            "object-src 'none'".into(),
            // `default-src` does not cover it, and a form could post to any origin.
            "form-action 'none'".into(),
        ];
        directives.join("; ")
    }

    /// The frame's `allow` attribute, if the page is to have the permissions that are `granted`.
    pub fn allow_attribute(&self, granted: &[Permission]) -> String {
        let permissions = self.permissions().filter(|it| granted.contains(it));
        Vec::from_iter(permissions.map(Permission::feature)).join("; ")
    }

    /// Reads a page's `_meta.ui`. What cannot be read asks for nothing.
    pub fn from_json(ui: &Value) -> Self {
        let origins = Access::ALL.into_iter().flat_map(|access| {
            strings(ui["csp"].get(access.member())).map(move |origin| (access, origin.into()))
        });
        // PHP writes an empty object as a list, and `true` can mean only one thing.
        let is_asked = |permission: &Permission| {
            let asked = &ui["permissions"][permission.member()];
            matches!(asked, Value::Object(_) | Value::Array(_) | Value::Bool(true))
        };
        Self {
            origins: origins.collect(),
            permissions: Permission::ALL.into_iter().filter(is_asked).collect(),
            domain: ui["domain"].as_str().map(String::from),
            border: ui["prefersBorder"].as_bool(),
        }
    }

    /// A page's `_meta.ui`.
    pub fn to_json(&self) -> Value {
        let mut ui = Value::Object(JsonObject::new());
        for access in Access::ALL {
            let origins = Vec::from_iter(self.origins(access));
            if !origins.is_empty() {
                ui["csp"][access.member()] = origins.into();
            }
        }
        for permission in self.permissions() {
            ui["permissions"][permission.member()] = json!({});
        }
        if let Some(domain) = self.preferred_domain() {
            ui["domain"] = domain.into();
        }
        if let Some(border) = self.border {
            ui["prefersBorder"] = border.into();
        }
        ui
    }
}

/// A way in which a page reaches an origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// With `fetch` or a WebSocket: `connectDomains`.
    Connect,
    /// For scripts, styles, images, fonts and media: `resourceDomains`.
    Load,
    /// In a frame of its own: `frameDomains`.
    Frame,
    /// As the base of its relative URLs: `baseUriDomains`.
    BaseUri,
}

impl Access {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Connect, Self::Load, Self::Frame, Self::BaseUri];

    fn member(self) -> &'static str {
        match self {
            Self::Connect => "connectDomains",
            Self::Load => "resourceDomains",
            Self::Frame => "frameDomains",
            Self::BaseUri => "baseUriDomains",
        }
    }
}

/// Something of the person's that a page asks to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// Where they are.
    Geolocation,
    /// The clipboard, to write to.
    ClipboardWrite,
}

impl Permission {
    /// Each of them.
    pub const ALL: [Self; 4] =
        [Self::Camera, Self::Microphone, Self::Geolocation, Self::ClipboardWrite];

    fn member(self) -> &'static str {
        if self == Self::ClipboardWrite { "clipboardWrite" } else { self.feature() }
    }

    /// Its name in a Permissions Policy.
    fn feature(self) -> &'static str {
        match self {
            Self::Camera => "camera",
            Self::Microphone => "microphone",
            Self::Geolocation => "geolocation",
            Self::ClipboardWrite => "clipboard-write",
        }
    }
}
