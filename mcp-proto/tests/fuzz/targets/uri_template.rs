//! URI templates, against a small expander written from RFC 6570.

use std::collections::BTreeMap;

use mcp_proto::UriTemplate;

/// The first line is a template. Each of the others is tried as a URI, and as a variable's value.
pub fn run(data: &[u8]) {
    let Ok(data) = str::from_utf8(data) else { return };
    let mut lines = data.split('\n');
    let text = lines.next().unwrap_or_default();
    let Ok(template) = text.parse::<UriTemplate>() else { return };
    assert_eq!(template.to_string(), text);

    let (uri, names) = expand(text, "x");
    // Of several variables, one may take in an escape of the template's that is not text.
    let may_fail = names.len() > 1 && text.contains('%');
    assert!(template.matches(&uri).is_some() || may_fail, "{text} does not match its own {uri}");

    for line in lines.filter(|line| !line.is_empty()) {
        if let Some(found) = template.matches(line) {
            assert!(found.keys().all(|name| names.contains(&&**name)), "{found:?} from {text}");
            assert!(line.starts_with(text.split('{').next().unwrap_or_default()));
            assert!(line.ends_with(text.rsplit('}').next().unwrap_or_default()));
        }
        // With more variables, a URI may be read in more than one way.
        if let [name] = names[..] {
            let (uri, _) = expand(text, line);
            let expected = BTreeMap::from([(name.to_owned(), line.to_owned())]);
            assert_eq!(template.matches(&uri), Some(expected), "{uri} against {text}");
        }
    }
}

/// Gives every variable the same value. Returns the URI and the variables' names.
fn expand<'a>(template: &'a str, value: &str) -> (String, Vec<&'a str>) {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let value = value.bytes().map(encode).collect::<String>();
    let mut pieces = template.split('{');
    let (mut uri, mut names) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for piece in pieces {
        let (expression, literal) = piece.split_once('}').expect("a `{` is not closed");
        let (first, separator, is_named) = match expression.chars().next() {
            Some('#') => ("#", ",", false),
            Some('.') => (".", ".", false),
            Some('/') => ("/", "/", false),
            Some(';') => (";", ";", true),
            // Unlike the RFC, we go on with a query that has begun.
            Some('?') if !uri.contains('?') => ("?", "&", true),
            Some('?' | '&') => ("&", "&", true),
            _ => ("", ",", false),
        };
        let list = expression.strip_prefix(['+', '#', '.', '/', ';', '?', '&']);
        for (index, variable) in list.unwrap_or(expression).split(',').enumerate() {
            let name = variable.split([':', '*']).next().unwrap_or_default();
            uri += if index == 0 { first } else { separator };
            uri.extend(is_named.then(|| format!("{name}=")));
            uri += &value;
            names.push(name);
        }
        uri += literal;
    }
    (uri, names)
}
