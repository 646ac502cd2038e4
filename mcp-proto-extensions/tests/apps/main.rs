//! The settings of tools and pages, to and from the wire.

use mcp_proto::{
    Capabilities, ErrorCode, JsonObject,
    types::{Resource, Tool},
};
use mcp_proto_extensions::apps::*;
use proptest::prelude::*;
use serde_json::{Value, json};

mod fuzz;

const URI: &str = "ui://chart";
const HTML: &str = "<!DOCTYPE html><p>é";

fn tool(meta: Value) -> Tool {
    serde_json::from_value(json!({ "name": "t", "_meta": meta })).unwrap()
}

fn read(contents: Value) -> Result<Page, InvalidPage> {
    Page::read(URI, &serde_json::from_value(json!({ "contents": contents })).unwrap())
}

#[test]
fn a_tool_names_its_page_under_either_key() {
    let not_a_page = |uri: &str| Err(InvalidPage::Uri(uri.into()));
    for (meta, page) in [
        (json!(null), Ok(None)),
        (json!({ "ui": "another vendor's" }), Ok(None)),
        (json!({ "ui": { "resourceUri": URI } }), Ok(Some(URI))),
        (json!({ "ui/resourceUri": URI }), Ok(Some(URI))),
        (json!({ "ui": { "resourceUri": null }, "ui/resourceUri": URI }), Ok(Some(URI))),
        (json!({ "ui": { "resourceUri": URI }, "ui/resourceUri": "ui://old" }), Ok(Some(URI))),
        (json!({ "ui": { "resourceUri": "https://a.example" } }), not_a_page("https://a.example")),
        (json!({ "ui/resourceUri": "ui://" }), not_a_page("ui://")),
        (json!({ "ui": { "resourceUri": 7 } }), not_a_page("7")),
    ] {
        let read = ToolSettings::of(&tool(meta.clone())).map(|it| it.page);
        assert_eq!(read, page.map(|uri| uri.map(String::from)), "{meta}");
    }
}

#[test]
fn a_visibility_lets_through_only_whom_it_names() {
    use Visibility::*;
    for (visibility, expected) in [
        (json!(null), ModelAndApps),
        (json!(["app", "model"]), ModelAndApps),
        (json!(["model"]), ModelOnly),
        (json!(["app", "app", "later", 7]), AppsOnly),
        (json!("app"), AppsOnly),
        (json!([]), Nobody),
        (json!({ "model": true }), Nobody),
    ] {
        let tool = tool(json!({ "ui": { "visibility": visibility } }));
        assert_eq!(Visibility::of(&tool), expected, "{visibility}");
        assert_eq!(Visibility::of(&expected.apply_to(tool)), expected);
    }
    assert_eq!(Visibility::of(&tool(json!({}))), ModelAndApps);
}

#[test]
fn a_tools_settings_are_added_to_what_it_has() {
    let before = tool(json!({ "own": 1, "ui": { "later": 2 } }));
    let after = Visibility::AppsOnly.apply_to(name_page(before, URI));
    let ui = json!({ "later": 2, "resourceUri": URI, "visibility": ["app"] });
    assert_eq!(json!(after.meta), json!({ "own": 1, "ui": ui }));
}

#[test]
fn each_origin_goes_to_its_own_directives() {
    let ui = json!({
        "csp": {
            "connectDomains": ["https://c", "wss://w"],
            "resourceDomains": ["https://*.r"],
            "frameDomains": ["https://f"],
            "baseUriDomains": ["https://b"],
        },
        "permissions": { "camera": {}, "microphone": {}, "geolocation": {}, "clipboardWrite": {} },
        "domain": "d.example",
        "prefersBorder": false,
    });
    let settings = PageSettings::from_json(&ui);
    assert_eq!(settings.to_json(), ui);
    assert_eq!(
        settings.content_security_policy(),
        "default-src 'none'; script-src 'self' 'unsafe-inline' https://*.r; \
         style-src 'self' 'unsafe-inline' https://*.r; img-src 'self' data: https://*.r; \
         media-src 'self' data: https://*.r; font-src https://*.r; connect-src https://c wss://w; \
         frame-src https://f; base-uri https://b; object-src 'none'; form-action 'none'"
    );
    assert_eq!(
        settings.allow_attribute(&Permission::ALL),
        "camera; microphone; geolocation; clipboard-write"
    );
    assert_eq!(settings.allow_attribute(&[Permission::Geolocation]), "geolocation");
}

#[test]
fn settings_that_are_absent_or_unreadable_ask_for_nothing() {
    let refused = json!({ "camera": false, "microphone": null, "usb": {} });
    for ui in [json!({}), json!(7), json!({ "csp": [1], "permissions": refused, "domain": 1 })] {
        let settings = PageSettings::from_json(&ui);
        assert_eq!(settings.to_json(), json!({}));
        assert_eq!(settings.allow_attribute(&Permission::ALL), "");
        assert_eq!(
            settings.content_security_policy(),
            "default-src 'none'; script-src 'self' 'unsafe-inline'; \
             style-src 'self' 'unsafe-inline'; img-src 'self' data:; media-src 'self' data:; \
             font-src 'none'; connect-src 'none'; frame-src 'none'; base-uri 'self'; \
             object-src 'none'; form-action 'none'"
        );
    }
}

#[test]
fn only_an_origin_gets_into_the_policy() {
    let with = |text: &str| PageSettings::new().allow(Access::Load, text).domain(text);
    for origin in
        ["a.example", "HTTPS://A.example/", "wss://*.a.example:*", "http://127.0.0.1:80/b@1.0/c.js"]
    {
        assert!(with(origin).content_security_policy().contains(&format!("font-src {origin};")));
        assert_eq!(with(origin).preferred_domain(), Some(origin));
    }
    for text in [
        "",
        "*",
        "https:",
        "https://*",
        "data:",
        "file://a",
        "'unsafe-eval'",
        "a.example b.example",
        "a.example;script-src",
        "a.example/;script-src",
        "a.example/,b",
        "a.example:+1",
        "a.example\r\nSet-Cookie",
        "a.example/\"><script>",
        "user@a.example",
        "a.*.example",
        "bücher.example",
    ] {
        let (settings, none) = (with(text), PageSettings::new());
        assert_eq!(settings.content_security_policy(), none.content_security_policy(), "{text}");
        assert_eq!(settings.to_json(), json!({}));
        assert_eq!(Page::new(URI, HTML, settings), Err(InvalidPage::Origin(text.into())));
    }
}

#[test]
fn a_page_is_text_or_a_blob_of_the_right_type() {
    let text = |uri, kind: &str| json!({ "uri": uri, "mimeType": kind, "text": HTML });
    let blob = |blob| json!([{ "uri": URI, "mimeType": MIME_TYPE, "blob": blob }]);
    for (contents, expected) in [
        (json!([text(URI, MIME_TYPE)]), Ok(HTML)),
        (json!([text("ui://chart/", "Text/HTML; profile=mcp-app")]), Ok(HTML)),
        (json!([text("ui://other", "text/css"), text(URI, MIME_TYPE)]), Ok(HTML)),
        (blob("PHA+w6k="), Ok("<p>é")),
        (json!([text(URI, "text/html")]), Err(InvalidPage::MimeType("text/html".into()))),
        (json!([{ "uri": URI, "text": HTML }]), Err(InvalidPage::MimeType(String::new()))),
        (json!([]), Err(InvalidPage::Missing)),
        (json!([text("ui://a", MIME_TYPE), text("ui://b", MIME_TYPE)]), Err(InvalidPage::Missing)),
        (json!([{ "uri": URI, "mimeType": MIME_TYPE }]), Err(InvalidPage::Unreadable)),
        (blob("not base64"), Err(InvalidPage::Unreadable)),
        (blob("/w=="), Err(InvalidPage::Unreadable)),
        (blob(""), Err(InvalidPage::Unreadable)),
    ] {
        let html = read(contents.clone()).map(|page| page.html().to_owned());
        assert_eq!(html, expected.map(String::from), "{contents}");
    }
}

#[test]
fn the_settings_of_the_contents_replace_those_of_the_listing_whole() {
    let listed = Resource::new(URI, "chart").meta("ui", json!({ "domain": "listed.example" }));
    let own = json!({ "prefersBorder": true });
    for (key, ui, expected) in [
        ("_meta", own.clone(), own.clone()),
        ("meta", own.clone(), own),
        ("_meta", json!({}), json!({})),
        ("_meta", json!(null), json!({ "domain": "listed.example" })),
    ] {
        let contents = json!({ "mimeType": MIME_TYPE, "text": HTML, key: { "ui": ui } });
        let mut page = read(json!([contents])).unwrap();
        assert_eq!(page.needs_listing(), ui.is_null());
        page.fall_back_on(&listed);
        assert_eq!(page.settings().to_json(), expected);
    }
}

#[test]
fn a_client_draws_pages_only_if_it_lists_their_type() {
    let draws = |settings| can_draw(&Capabilities::default().with_extension(SPEC.name(), settings));
    let of = |types| JsonObject::from_iter([("mimeTypes".into(), types)]);
    assert!(draws(client_settings()) && draws(of(json!(["text/uri-list", MIME_TYPE]))));
    assert!(!draws(JsonObject::new()) && !draws(of(json!(["text/html"]))));
    assert!(!can_draw(&Capabilities::default()));
}

#[test]
fn a_page_may_only_call_tools_and_read_resources() {
    for (method, params, code) in [
        ("tools/list", json!({}), ErrorCode::METHOD_NOT_FOUND),
        ("tasks/get", json!({ "taskId": "1" }), ErrorCode::METHOD_NOT_FOUND),
        ("tools/call", json!(["t"]), ErrorCode::INVALID_PARAMS),
        ("tools/call", json!({ "name": "t", "arguments": [] }), ErrorCode::INVALID_PARAMS),
        ("resources/read", json!({ "name": "t" }), ErrorCode::INVALID_PARAMS),
    ] {
        assert_eq!(PageRequest::parse(method, &params).unwrap_err().code, code, "{method}");
    }
}

#[test]
fn a_tool_that_is_listed_twice_is_held_to_the_stricter_entry() {
    let (open, closed) = (tool(json!({})), tool(json!({ "ui": { "visibility": ["model"] } })));
    assert_eq!(check_page_call("t", [&open, &open]), Ok(()));
    assert!(check_page_call("t", [&open, &closed]).is_err());
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the seeds are files")]
fn the_fuzzers_seeds_hold() {
    let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/apps");
    let seeds = std::fs::read_dir(seeds).unwrap().map(|seed| std::fs::read(seed?.path()));
    assert_ne!(seeds.map(|seed| fuzz::run(&seed.unwrap())).count(), 0);
}

proptest! {
    #[test]
    fn no_text_changes_the_shape_of_the_policy(
        text in r#"(https://)?(\*\.)?[a.]{0,3}(:[0-9*]{0,2})?/?[a*:/;,'" \n]{0,3}"#,
    ) {
        fuzz::run(text.as_bytes());
    }
}
