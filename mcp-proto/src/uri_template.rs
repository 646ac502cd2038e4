//! Matches URIs against RFC 6570 templates.

use std::{collections::BTreeMap, fmt, str::FromStr};

use percent_encoding::percent_decode_str;
use regex_lite::{Regex, escape};

/// The template of a family of resources, used backwards: from a URI to its variables.
///
/// `{name}` stays within one path segment and `{+name}` may cross them. `{/name}`, `{.name}`,
/// `{#name}`, `{;name}` and the query forms `{?a,b}` and `{&c}` may be absent. Values are
/// percent-decoded, so any of them can hold `/` or `..`: check one before using it as a path.
///
/// ```
/// let template: mcp_proto::UriTemplate = "notes://{folder}/{+path}{?version}".parse()?;
/// let variables = template.matches("notes://my%20work/2026/july.md?version=3").unwrap();
/// assert_eq!(variables["folder"], "my work");
/// assert_eq!(variables["path"], "2026/july.md");
/// assert_eq!(variables["version"], "3");
/// # Ok::<(), mcp_proto::InvalidTemplate>(())
/// ```
#[derive(Clone, Debug)]
pub struct UriTemplate {
    text: String,
    regex: Regex,
    /// The variable of each capture group. One more group, the last, holds the query.
    captured: Vec<String>,
    query: Vec<String>,
}

impl UriTemplate {
    /// A peer's template, unless it is invalid or so large that matching it would be slow.
    pub fn of_peer(text: &str) -> Option<Self> {
        const MAX_LEN: usize = 512;
        const MAX_VARIABLES: usize = 16;
        let is_small = text.len() <= MAX_LEN && text.matches(['{', ',']).count() <= MAX_VARIABLES;
        is_small.then(|| text.parse().ok()).flatten()
    }

    /// The variables' values, if `uri` is one of the family.
    pub fn matches(&self, uri: &str) -> Option<BTreeMap<String, String>> {
        let groups = self.regex.captures(uri)?;
        let mut groups = groups.iter().skip(1).map(|group| Some(group?.as_str()));
        let captured = self.captured.iter().map(|name| (name.as_str(), groups.next().flatten()));
        let mut found =
            captured.filter_map(|(name, value)| Some((name, value?))).collect::<Vec<_>>();

        let pairs = groups.flatten().flat_map(|query| query.split('&'));
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        found.extend(pairs.filter(|(name, _)| self.query.iter().any(|known| known == name)));

        let decode = |value| Some(percent_decode_str(value).decode_utf8().ok()?.into_owned());
        found.into_iter().map(|(name, value)| Some((name.to_owned(), decode(value)?))).collect()
    }

    /// Whether the two differ at most in the names of their variables.
    pub fn has_same_uris(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str()
    }
}

impl FromStr for UriTemplate {
    type Err = InvalidTemplate;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = |why| InvalidTemplate { template: text.to_owned(), why };
        let (mut captured, mut query) = (Vec::new(), Vec::new());
        let mut pieces = text.split('{');
        let start = pieces.next().unwrap_or_default();
        let mut pattern = format!("^{}", escape(start));
        let mut in_query = start.contains('?');
        let mut query_start = None;
        if text.matches('}').count() > text.matches('{').count() {
            return Err(invalid("a `}` closes nothing"));
        }

        for piece in pieces {
            let (expression, literal) =
                piece.split_once('}').ok_or(invalid("a `{` is not closed"))?;
            let list = expression.strip_prefix(['+', '#', '.', '/', ';', '?', '&']);
            let list = list.unwrap_or(expression);
            let operator = &expression[..expression.len() - list.len()];
            let is_query = matches!(operator, "?" | "&");
            if (!query.is_empty() && !is_query) || (is_query && !literal.is_empty()) {
                return Err(invalid("query variables must come last"));
            }

            for (index, variable) in list.split(',').enumerate() {
                let name = variable.split([':', '*']).next().unwrap_or_default();
                if name.is_empty()
                    || !name.chars().all(|c| c.is_alphanumeric() || "_.-%".contains(c))
                {
                    return Err(invalid("a variable has no valid name"));
                }
                if is_query {
                    query_start.get_or_insert(if in_query { "&" } else { operator });
                    query.push(name.to_owned());
                    continue;
                }
                let explode = variable.ends_with('*');
                pattern += &variable_pattern(operator, name, index == 0, explode, in_query);
                let groups = if operator == ";" { 2 } else { 1 };
                captured.extend(std::iter::repeat_n(name.to_owned(), groups));
            }
            pattern += &escape(literal);
            in_query |= literal.contains('?');
        }

        pattern.extend(query_start.map(|start| format!("(?:[{start}]([^#]*))?")));
        let regex = Regex::new(&(pattern + "$")).map_err(|_| invalid("it is too large"))?;
        Ok(Self { text: text.to_owned(), regex, captured, query })
    }
}

/// Each variable takes as little as it can, so that it leaves the next one its share.
fn variable_pattern(
    operator: &str,
    name: &str,
    first: bool,
    explode: bool,
    in_query: bool,
) -> String {
    match operator {
        "#" if first => "(?:#(.*?))?".into(),
        "+" | "#" if !first => "(?:,(.*?))?".into(),
        "+" => "(.+?)".into(),
        "/" if explode => "(?:/([^?#]*?))?".into(),
        "/" => "(?:/([^/?#]*?))?".into(),
        "." => r"(?:\.([^/?#.]*?))?".into(),
        // The second group is the empty value of a name with no `=`.
        ";" => format!("(?:;{}(?:=([^/?#;]*?)|()))?", escape(name)),
        _ if !first => "(?:,([^/?#]*?))?".into(),
        _ if in_query => "([^&#]*?)".into(),
        _ if explode => "([^?#]+?)".into(),
        _ => "([^/?#]+?)".into(),
    }
}

impl fmt::Display for UriTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The text is not a [`UriTemplate`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{template:?} is not a usable URI template: {why}")]
pub struct InvalidTemplate {
    template: String,
    why: &'static str,
}
