/// Replaces `${NAME}` and `${NAME:-default}`, and `$${` with `${`. What is put in is not looked at
/// again, and `$NAME` stays as it is, since it may be meant for a shell that the command starts.
pub(super) fn expand(
    mut text: &str,
    look_up: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = rest;
            continue;
        }
        let (inner, after) = rest.split_once('}').ok_or("has a `${` with no `}`")?;
        expanded += &match inner.split_once(":-") {
            _ if inner.contains('{') => Err("has a `{` inside a `${...}`, which cannot be nested")?,
            Some((name, default)) => {
                look_up(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into())
            }
            None => look_up(inner)
                .ok_or_else(|| format!("uses the variable {inner:?}, which is not set"))?,
        };
        text = after;
    }
    Ok(expanded + text)
}
