//! A client opens a page, and passes on its requests.

use mcp_tokio::{
    apps::{App, AppError, InvalidPage, MIME_TYPE},
    types::ListResources,
};
use serde_json::{Value, json};

use super::*;

/// The page of `show`, through a client and through a host.
async fn open(revision: Revision, server: &Server) -> [Result<App, AppError>; 2] {
    let client = link(drawing(revision), server).await;
    let tools = start_host(hosting(revision, &[("one", server)])).list_tools().await.items;
    let hosted = tools.iter().find(|tool| tool.name() == "show").unwrap();
    let opened = [App::open(&client, hosted.item()).await, App::open_hosted(hosted).await];
    opened.map(|app| app.map(Option::unwrap))
}

/// A server that does not know the extension, and has its page's settings only in its list.
fn by_hand(mime_type: &str) -> ServerBuilder {
    let ui = json!({ "csp": { "connectDomains": ["https://a.example", "b.example; img-src *"] } });
    let page = Resource::new(PAGE, "chart", async |_, ()| Ok(HTML.as_bytes().to_vec()));
    server()
        .resource(page.mime_type(mime_type).define(|it| it.meta("ui", ui)))
        .tool(tool("", "show").define(|it| it.meta("ui/resourceUri", PAGE)))
}

async fn call(app: &App, name: &str) -> Result<Value, RpcError> {
    let result = app.answer("tools/call", &json!({ "name": name })).await?;
    Ok(result["content"][0]["text"].clone())
}

#[tokio::test(start_paused = true)]
async fn a_page_that_has_its_settings_costs_one_read() {
    for revision in ERAS {
        let wire = Wire::new();
        let client = wire.link(drawing(revision), &charts("").build().unwrap()).await;
        let (show, explain) = (listed(&client, "show").await, listed(&client, "explain").await);
        wire.messages.take();

        assert!(App::open(&client, &explain).await.unwrap().is_none());
        let app = App::open(&client, &show).await.unwrap().unwrap();
        assert_eq!((app.page().uri(), app.page().html()), (PAGE, HTML));
        assert_eq!(app.page().settings(), &PageSettings::new().border(true));
        assert_eq!(wire.messages.take().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_without_settings_takes_those_of_the_list() {
    for revision in ERAS {
        let log = Log::start();
        for app in open(revision, &by_hand(MIME_TYPE).build().unwrap()).await.map(Result::unwrap) {
            assert_eq!(app.page().html(), HTML);
            let policy = app.page().settings().content_security_policy();
            assert_has(policy, "; connect-src https://a.example; frame-src");
        }
        assert_has(log.take(), "b.example; img-src *");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_may_be_absent_but_not_fail() {
    for (error, opens) in
        [(RpcError::method_not_found("resources/list"), true), (RpcError::internal("oops"), false)]
    {
        let server = by_hand(MIME_TYPE)
            .method(move |_, _: ListResources| std::future::ready(Err(error.clone().into())));
        for app in open(MODERN, &server.build().unwrap()).await {
            let settings = app.map(|app| app.page().settings().clone()).ok();
            assert_eq!(settings, opens.then(PageSettings::new));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_of_another_type_is_no_page() {
    for app in open(MODERN, &by_hand("text/html").build().unwrap()).await {
        assert_eq!(app.unwrap_err(), InvalidPage::MimeType("text/html".into()).into());
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_calls_only_the_tools_that_are_for_apps_now() {
    for revision in ERAS {
        let calls = Notes::new();
        let seen = calls.clone();
        let server = charts("a").tool(tool("a", "task").task_required()).around(move |_, next| {
            if next.call().method() == "tools/call" {
                seen.push(next.call().target().unwrap().to_string());
            }
            next.run()
        });
        let server = server.build().unwrap();
        let apps = open(revision, &server).await.map(Result::unwrap);
        for app in &apps {
            for name in ["show", "refresh", "task"] {
                assert_eq!(call(app, name).await.unwrap(), format!("a {name}"));
            }
            assert_has(call(app, "explain").await.unwrap_err(), "a page may not call");
            assert_has(call(app, "unlisted").await.unwrap_err(), "unknown tool");
            assert_eq!(calls.take(), ["show", "refresh", "task"]);

            let read = app.answer("resources/read", &json!({ "uri": PAGE })).await.unwrap();
            assert_eq!(read["contents"][0]["text"], HTML);
        }

        server.remove_tool("refresh");
        server.add_tool(tool("a", "refresh").visibility(Visibility::ModelOnly)).unwrap();
        settle().await;
        for app in apps {
            // An application may answer each request on a task of its own.
            let refused = tokio::spawn(async move { call(&app, "refresh").await }).await.unwrap();
            assert_has(refused.unwrap_err(), "a page may not call");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_name_and_the_arguments_of_a_pages_call_are_sent() {
    let wire = Wire::new();
    let client = wire.link(drawing(LEGACY), &charts("").build().unwrap()).await;
    let app = App::open(&client, &listed(&client, "show").await).await.unwrap().unwrap();
    let plain = json!({ "name": "refresh", "arguments": { "a": 1 } });
    let mut params = plain.clone();
    (params["_meta"], params["task"]) = (json!({ "progressToken": 1 }), json!({}));
    app.answer("tools/call", &params).await.unwrap();
    assert_eq!(wire.sent("tools/call"), [plain]);
}

#[tokio::test(start_paused = true)]
async fn a_page_reaches_no_other_server_of_its_host() {
    for revision in ERAS {
        let secret = Resource::new("notes://secret", "secret", async |_, ()| Ok("secret"));
        let other = charts("b").tool(tool("b", "only_b")).resource(secret).build().unwrap();
        let host = hosting(revision, &[("a", &charts("a").build().unwrap()), ("b", &other)]);
        let host = start_host(host.prefix_names());
        let tools = host.list_tools().await.items;
        let show = tools.iter().find(|tool| tool.name() == "a__show").unwrap();
        let app = App::open_hosted(show).await.unwrap().unwrap();

        assert_eq!(call(&app, "refresh").await.unwrap(), "a refresh");
        for name in ["only_b", "b__only_b", "b__refresh"] {
            assert_has(call(&app, name).await.unwrap_err(), "unknown tool");
        }
        assert!(host.read_resource("notes://secret").await.is_ok());
        assert!(app.read_resource("notes://secret").await.is_err());

        // Nor one that takes its server's name.
        host.add_server("a", move |client| connect_in_process(client, other.clone()));
        let gone = RpcError::internal("the page's server is not available");
        assert_eq!(call(&app, "refresh").await, Err(gone));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hosts_hook_decides_on_a_pages_calls() {
    let host =
        hosting(MODERN, &[("a", &charts("a").build().unwrap())]).before_call(
            async |call| match call.name() {
                Some("refresh") => Decision::Refuse("not now".into()),
                _ => Decision::Approve,
            },
        );
    let tools = start_host(host).list_tools().await.items;
    let show = tools.iter().find(|tool| tool.name() == "show").unwrap();
    let app = App::open_hosted(show).await.unwrap().unwrap();
    let refused = RpcError::new(ErrorCode::USER_REJECTED, "not now");
    assert_eq!(call(&app, "refresh").await, Err(refused));
}
