use super::Json;

/// The same text however it was spaced, ordered or escaped. Numbers stay as they were written, since
/// parsing would round long ones.
pub(crate) fn canonical(json: &Json) -> String {
    let mut parts = Vec::new();
    match json.as_str().as_bytes().first() {
        Some(b'{') => {
            json.for_each_member(|name, value| parts.push((name.to_owned(), canonical(&value))));
            parts.sort_by(|a, b| a.0.cmp(&b.0));
            let members =
                parts.iter().map(|(name, value)| format!("{}:{value}", Json::encode(name)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        Some(b'[') => {
            let mut items = Vec::new();
            json.for_each_item(|item| items.push(canonical(&item)));
            format!("[{}]", items.join(","))
        }
        _ => json
            .parse()
            .map_or(json.as_str().into(), |text: String| Json::encode(&text).to_string()),
    }
}
