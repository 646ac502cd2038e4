//! What may stand for an origin in a Content Security Policy.

/// Whether `text` is a `host-source` of CSP Level 3 that names a host, on the web's schemes.
///
/// Such a text cannot end its directive, its header or an HTML attribute, be a keyword, or stand
/// for every host. A URL parser would not do: it refuses wildcards, and lets `;` and `'` through.
pub(super) fn is_origin(text: &str) -> bool {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "*"));
    let host = host.strip_prefix("*.").unwrap_or(host);

    ["http", "https", "ws", "wss"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        && host.split('.').all(|label| !label.is_empty() && has_only(label, "-"))
        && (port == "*" || (has_only(port, "") && port.parse::<u16>().is_ok()))
        && has_only(path, "-._~/%@+")
}

/// Whether `text` has nothing but ASCII letters, digits and `marks`.
fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
