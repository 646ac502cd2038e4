//! What a server offers, and what it refuses to build.

use mcp_tokio::apps::{Access, App, MIME_TYPE};
use serde_json::json;

use super::*;

#[tokio::test(start_paused = true)]
async fn every_revision_gets_the_settings() {
    for revision in Revisions::ALL.iter() {
        let client = link(drawing(revision), &charts("").build().unwrap()).await;
        assert_eq!(client.extension(&apps::SPEC), Ok(&JsonObject::new()));
        let meta = async |name| json!(listed(&client, name).await.meta);
        assert_eq!(meta("show").await, json!({ "ui": { "resourceUri": PAGE } }));
        assert_eq!(meta("refresh").await, json!({ "ui": { "visibility": ["app"] } }));

        let meta = json!({ "ui": { "prefersBorder": true } });
        assert_eq!(
            json!(client.list_resources().await.unwrap()),
            json!([{ "uri": PAGE, "name": "chart", "mimeType": MIME_TYPE, "_meta": meta }])
        );
        assert_eq!(
            json!(client.read_resource(PAGE).await.unwrap().contents),
            json!([{ "uri": PAGE, "mimeType": MIME_TYPE, "text": HTML, "_meta": meta }])
        );
    }
}

#[test]
fn a_page_that_is_missing_or_malformed_fails_the_build() {
    let plain = |uri| Resource::new(uri, "plain", async |_, ()| Ok(HTML));
    let none = PageSettings::new;
    let injected = none().allow(Access::Connect, "https://a.example; script-src *");
    for (resource, named, cause) in [
        (page(), "ui://chrat", "ui://chrat"),
        (plain("notes://today"), "notes://today", "must look like ui://name"),
        (plain(PAGE), PAGE, MIME_TYPE),
        (plain(PAGE).mime_type("text/html"), PAGE, MIME_TYPE),
        (apps::page(PAGE, "chart.html", none()), PAGE, "<!doctype html>"),
        (apps::page(PAGE, HTML, injected), PAGE, "is not an origin"),
    ] {
        let built = server().tool(tool("", "show").page(named)).resource(resource).build();
        assert_has(built.unwrap_err(), cause);
    }
    let unnamed = server().resource(apps::page("https://a.example", HTML, none())).build();
    assert_has(unnamed.unwrap_err(), "must look like ui://name");
}

#[test]
fn a_running_server_takes_a_tool_only_after_its_page() {
    let server = charts("").build().unwrap();
    let late = || tool("", "late").page("ui://late");
    assert_has(server.add_tool(late()).unwrap_err(), "ui://late");
    assert!(server.add_resource(apps::page("ui://late", "", PageSettings::new())).is_err());
    server.add_resource(apps::page("ui://late", HTML, PageSettings::new())).unwrap();
    server.add_tool(late()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_handler_and_a_filter_can_tell_who_draws() {
    let for_pages = Module::new("for pages")
        .tool(tool("", "refresh"))
        .filter(async |cx, items| Ok(if apps::can_draw(&cx) { items } else { Vec::new() }));
    let draws = Tool::new("draws", async |cx, ()| Ok(apps::can_draw(&cx).to_string()));
    let server = server().extension(Apps).tool(draws).merge(for_pages).build().unwrap();
    for revision in ERAS {
        for (builder, draws, tools) in
            [(drawing(revision), "true", 2), (client(revision), "false", 1)]
        {
            let client = link(builder, &server).await;
            assert_eq!(client.call_tool("draws", ()).await.unwrap().text(), draws);
            assert_eq!(client.list_tools().await.unwrap().len(), tools);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_can_be_for_some_users_alone() {
    let private = page().only_for(|user| user.is("ada"));
    let server = server().resource(private).tool(tool("", "show").page(PAGE)).build().unwrap();
    for revision in ERAS {
        for (user, has_it) in [("ada", true), ("bob", false)] {
            let client = link_as(User::new(user), drawing(revision), &server).await;
            let opened = App::open(&client, &listed(&client, "show").await).await;
            assert_eq!(opened.is_ok(), has_it, "{opened:?}");
            assert_eq!(client.list_resources().await.unwrap().len(), usize::from(has_it));
        }
    }
}

#[tokio::test]
async fn a_page_works_over_http() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = mcp_tests::add_extensions(server()).build().unwrap();
    let service = http_service(server, HttpOptions::new());
    tokio::spawn(serve_http_with(service, listener, std::future::pending()));
    for revision in ERAS {
        let client = connect_http(drawing(revision), url.as_str()).await.unwrap();
        assert_eq!(client.call_tool("show_chart", ()).await.unwrap().text(), "Drawn");
        let app = App::open(&client, &listed(&client, "show_chart").await).await.unwrap().unwrap();
        assert_eq!(app.page().settings().prefers_border(), Some(true));
        assert_eq!(app.call_tool("refresh_chart", ()).await.unwrap().text(), "Refreshed");
    }
}
