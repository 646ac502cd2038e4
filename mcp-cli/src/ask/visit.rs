//! URL mode: shows where a link leads, and opens it only on request.

use mcp_tokio::{Revision, RpcError};
use url::Url;

use super::dialog::{Answered, Dialog};

/// Any other scheme could start any program.
pub(super) fn web_address(url: &str) -> Result<Url, RpcError> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| RpcError::invalid_params("only http and https URLs can be visited"))
}

/// What is shown and opened is the URL as a browser reads it, which is all ASCII.
pub(super) async fn offer(dialog: &mut Dialog<'_>, url: Url, revision: Revision) -> Answered<()> {
    dialog.heading(&format!("Host: {}", url.host_str().unwrap_or_default()));
    dialog.say(&format!("URL:  {url}"));
    warnings(&url).for_each(|warning| dialog.warn(warning));

    let read = |word: &str| match word {
        "o" | "open" => Some(true),
        "m" | "myself" => Some(false),
        _ => None,
    };
    if dialog.choose("[o]pen, open it [m]yself", read).await? {
        // A browser that runs in the terminal returns only when it is closed.
        let opened = tokio::task::spawn_blocking(move || webbrowser::open(url.as_str())).await;
        if !matches!(opened, Ok(Ok(()))) {
            dialog.warn("No browser could be started. Open the URL yourself.");
        }
    }
    // Consent repeats a modern call, which is of no use until the page has been dealt with.
    if revision.is_modern() {
        dialog.ask("Press Enter when you have finished there", |_| Ok(())).await?;
    }
    Ok(())
}

fn warnings(url: &Url) -> impl Iterator<Item = &'static str> {
    let host = url.host_str().unwrap_or_default();
    let signs = [
        (host.contains("xn--"), "The host is in Punycode, and may imitate another."),
        (url.authority().contains('@'), "What comes before the @ is not the host."),
        (url.scheme() == "http", "The connection is not encrypted."),
    ];
    signs.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_are_offered() {
        for url in ["file:///etc/passwd", "javascript:alert(1)", "--help", "ssh://example.invalid"]
        {
            assert!(web_address(url).is_err(), "{url}");
        }
    }

    #[test]
    fn misleading_addresses_get_warnings() {
        let count = |url| warnings(&web_address(url).unwrap()).count();
        assert_eq!(count("https://example.invalid/a@b"), 0);
        assert_eq!(count("https://bank.invalid@example.invalid/"), 1);
        assert_eq!(count("http://ex\u{430}mple.invalid/"), 2);
    }
}
