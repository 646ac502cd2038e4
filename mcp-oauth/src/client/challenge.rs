//! Reads `WWW-Authenticate`. Servers write it by hand, and a parser that keeps to the grammar loses
//! the whole challenge to one missing quote.

use mcp_service::http::HeaderMap;

use crate::scopes::Scopes;

/// Amazon's API Gateway renames the header.
const HEADERS: [&str; 2] = ["www-authenticate", "x-amzn-remapped-www-authenticate"];

/// What a server's `Bearer` challenge says.
#[derive(Debug, Default)]
pub(super) struct Bearer {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Scopes,
    pub(super) lacks_scope: bool,
}

impl Bearer {
    pub(super) fn parse(headers: &HeaderMap) -> Self {
        let lines = HEADERS.iter().flat_map(|name| headers.get_all(*name));
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let parameters = Vec::from_iter(lines.flat_map(|line| bearer_parameters(&line)));
        let get = |wanted: &str| {
            let found = parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
        };
        Self {
            resource_metadata: get("resource_metadata").map(str::to_owned),
            scopes: Scopes::of(get("scope")),
            lacks_scope: get("error")
                .is_some_and(|it| it.eq_ignore_ascii_case("insufficient_scope")),
        }
    }
}

/// The parameters that are not those of another scheme.
fn bearer_parameters(mut rest: &str) -> Vec<(String, String)> {
    let (mut parameters, mut is_bearer) = (Vec::new(), true);
    loop {
        rest = rest.trim_start_matches(is_separator);
        if rest.is_empty() {
            return parameters;
        }
        if let Some((name, after)) = parameter_name(rest) {
            let value;
            (value, rest) = parameter_value(after);
            parameters.extend(is_bearer.then(|| (name.to_owned(), value)));
            continue;
        }
        let word;
        (word, rest) = split_word(rest);
        // Any other word is a scheme only if a parameter follows. It may be from an unquoted sentence.
        if word.trim_end_matches(':').eq_ignore_ascii_case("bearer") {
            is_bearer = true;
        } else if parameter_name(rest.trim_start()).is_some() {
            is_bearer = false;
        }
    }
}

/// The name that `text` begins with, and what follows its `=`.
fn parameter_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at(text.find(|c| c == '=' || is_separator(c))?);
    Some((name, rest.trim_start().strip_prefix('=')?))
}

/// The value that `text` begins with, and what follows it.
fn parameter_value(text: &str) -> (String, &str) {
    let mut chars = text.trim_start().chars();
    let end = match chars.next() {
        Some(quote @ ('"' | '\'')) => quote,
        Some('<') => '>',
        _ => return unquoted_value(text),
    };
    let mut value = String::new();
    while let Some(c) = chars.next().filter(|c| *c != end) {
        value.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    (value, chars.as_str())
}

/// It may be several words, as scopes are, and ends at a comma or at the next parameter.
fn unquoted_value(text: &str) -> (String, &str) {
    let (first, mut rest) = split_word(text.trim_start());
    let mut value = first.to_owned();
    loop {
        let next = rest.trim_start();
        let (word, after) = split_word(next);
        if word.is_empty() || parameter_name(next).is_some() {
            return (value, rest);
        }
        value.extend([" ", word]);
        rest = after;
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(is_separator).unwrap_or(text.len()))
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == ';'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_however_it_is_punctuated() {
        for line in [
            r#"Bearer scope="a b", resource_metadata="https://x/m?k=v""#,
            r#"bearer Scope = "a b" , RESOURCE_METADATA	= "https://x/m?k=v","#,
            r#"Bearer scope=a b, resource_metadata=https://x/m?k=v"#,
            r#"Bearer resource_metadata=https://x/m?k=v scope=a b"#,
            r#"Bearer, scope='a b'; resource_metadata=<https://x/m?k=v>"#,
            r#"Bearer: realm="" scope="a b" resource_metadata="https://x/m?k=v"#,
            r#"scope="a b",resource_metadata="https://x/m?k=v""#,
            r#"Bearer realm=, error_description=Désolé, sign in, scope=a b, resource_metadata=https://x/m?k=v"#,
            r#"Bearer realm="\", scope=\"c", scope="a b", resource_metadata="https:\/\/x/m?k=v""#,
            r#"DPoP scope="c", resource_metadata="d", Negotiate YQ==, Bearer scope="a b", resource_metadata="https://x/m?k=v""#,
        ] {
            for name in HEADERS {
                let header = (name.parse().unwrap(), line.as_bytes().try_into().unwrap());
                let bearer = Bearer::parse(&HeaderMap::from_iter([header]));
                assert_eq!(bearer.resource_metadata.as_deref(), Some("https://x/m?k=v"), "{line}");
                assert_eq!(bearer.scopes.to_string(), "a b", "{line}");
            }
        }
    }

    #[test]
    fn nothing_is_taken_from_another_scheme() {
        for line in [r#"Bearer, Basic realm="a", scope="b""#, r#"Basic realm="Bearer scope=b""#] {
            assert_eq!(bearer_parameters(line), []);
        }
    }
}
