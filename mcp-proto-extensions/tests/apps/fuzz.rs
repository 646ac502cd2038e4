//! Takes any bytes as an origin, and any JSON as `_meta`, as a page's contents and as its request.

use mcp_proto::{Capabilities, JsonObject, types::Tool};
use mcp_proto_extensions::apps::*;
use serde_json::Value;

pub(crate) fn run(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let everywhere = |settings: PageSettings, access| settings.allow(access, &*text);
    check_settings(&Access::ALL.into_iter().fold(PageSettings::new().domain(&*text), everywhere));

    let Ok(value) = serde_json::from_slice::<Value>(data) else { return };
    check_settings(&PageSettings::from_json(&value["ui"]));
    check_tool(&value);
    check_request(&value);
    if let Ok(result) = serde_json::from_value(value.clone())
        && let Ok(page) = Page::read("ui://p", &result)
    {
        assert!(!page.html().is_empty());
        check_settings(page.settings());
        assert_eq!(Page::read("ui://p", &page.contents()).unwrap().html(), page.html());
    }
    let declared = value.as_object().cloned().unwrap_or_default();
    let draws = can_draw(&Capabilities::default().with_extension(SPEC.name(), declared));
    assert!(!draws || value.get("mimeTypes").is_some());
}

/// Whatever the origins are, the policy has the same directives and keywords, and gains only hosts.
fn check_settings(settings: &PageSettings) {
    let (policy, strictest) =
        (settings.content_security_policy(), PageSettings::new().content_security_policy());
    assert!(policy.chars().all(|c| c == ' ' || c.is_ascii_graphic()), "{policy:?}");
    assert!(!policy.contains([',', '"', '<', '>', '&', '\\']), "{policy:?}");
    assert_eq!(policy.split(';').count(), strictest.split(';').count(), "{policy:?}");
    for (directive, strictest) in policy.split("; ").zip(strictest.split("; ")) {
        assert_eq!(directive.split(' ').next(), strictest.split(' ').next());
        for source in directive.split(' ').filter(|it| !strictest.split(' ').any(|own| own == *it))
        {
            let host = source.split_once("://").map_or(source, |(_, host)| host);
            let host = host.strip_prefix("*.").unwrap_or(host);
            assert!(host.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '-'), "{source}");
            assert!(!source.contains('\'') && !source.ends_with(':'), "{source}");
        }
    }

    let again = PageSettings::from_json(&settings.to_json());
    assert_eq!(again.invalid_origins().count(), 0);
    assert_eq!((again.to_json(), again.content_security_policy()), (settings.to_json(), policy));
    assert_eq!(settings.allow_attribute(&[]), "");
}

fn check_tool(meta: &Value) {
    let mut tool = Tool::new("t", JsonObject::new());
    tool.meta = meta.as_object().cloned();
    let visibility = Visibility::of(&tool);
    assert_eq!(check_page_call("t", [&tool]).is_ok(), tool.is_for_apps());
    if let Ok(ToolSettings { page: Some(uri), .. }) = ToolSettings::of(&tool) {
        assert!(uri.starts_with("ui://"));
    }

    let named = ToolSettings::of(&name_page(tool.clone(), "ui://p")).unwrap();
    assert_eq!((named.page.as_deref(), named.visibility), (Some("ui://p"), visibility));
    assert!(!Visibility::AppsOnly.apply_to(tool).is_for_model());
}

fn check_request(params: &Value) {
    for method in ["tools/call", "resources/read"] {
        match PageRequest::parse(method, params) {
            Ok(PageRequest::CallTool { name, .. }) => assert_eq!(params["name"], name),
            Ok(PageRequest::ReadResource { uri }) => assert_eq!(params["uri"], uri),
            Err(_) => {}
        }
    }
}
