use http_auth::ChallengeParser;
use mcp_service::http::{HeaderMap, header::WWW_AUTHENTICATE};

use crate::scopes::Scopes;

/// What a server's `WWW-Authenticate: Bearer` says.
#[derive(Debug, Default)]
pub(super) struct Bearer {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Scopes,
    pub(super) lacks_scope: bool,
}

impl Bearer {
    pub(super) fn parse(headers: &HeaderMap) -> Self {
        // A description in another language must not cost the rest.
        let ascii = |byte: &u8| if byte.is_ascii() { char::from(*byte) } else { '?' };
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let values =
            Vec::from_iter(values.map(|it| String::from_iter(it.as_bytes().iter().map(ascii))));
        let challenges =
            values.iter().flat_map(|it| ChallengeParser::new(it).map_while(Result::ok));
        let parameters = challenges
            .filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
            .flat_map(|challenge| challenge.params)
            .collect::<Vec<_>>();
        let get = |wanted: &str| {
            let found = parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        Self {
            resource_metadata: get("resource_metadata"),
            scopes: Scopes::of(get("scope")),
            lacks_scope: get("error").is_some_and(|error| error == "insufficient_scope"),
        }
    }
}
