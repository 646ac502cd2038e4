//! What a server offers, and how clients hear that it has changed.

use mcp_tokio::{Prompt, Resource, ResourceTemplate, Tool, types::*, *};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

fn tool(name: &'static str) -> Tool {
    Tool::new(name, move |_, ()| async move { Ok(name) })
}

fn prompt(name: &'static str) -> Prompt {
    Prompt::new(name, move |_, ()| async move { Ok(name) })
}

fn resource(uri: &'static str) -> Resource {
    Resource::new(uri, "resource", move |_, ()| async move { Ok(uri) })
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The book's title.
    book: String,
    number: Option<u32>,
}

fn library() -> Server {
    let titles = |_, request: Complete| async move {
        let titles = ["Emma", "Erewhon", "Ulysses"].map(String::from).into_iter();
        Ok(titles.filter(|title| title.starts_with(&request.argument.value)).collect())
    };
    let page = |_, Page { book, number }| async move { Ok(format!("{book} {number:?}")) };
    let logo = Resource::new("book://logo/1", "logo", |_, ()| async { Ok(vec![0, 255]) });
    let pages = ResourceTemplate::new("book://{book}/{number}", "page", page);
    server()
        .resource(logo.mime_type("image/png"))
        .resource(Resource::new("book://lost", "lost", |_, ()| async {
            Err::<String, _>("on loan".into())
        }))
        .resource_template(pages.mime_type("text/plain").complete("book", titles))
        .prompt(Prompt::new("quote", page).description("Quote a page").complete("book", titles))
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn resources_are_read_by_uri_and_then_by_template() {
    for revision in Revisions::ALL.iter() {
        let client = link(client(revision), &library()).await;
        assert_eq!(client.list_resources().await.unwrap()[0].name, "logo");
        assert_eq!(client.list_resource_templates().await.unwrap()[0].name, "page");

        let read = async |uri| client.read_resource(uri).await.map(|read| json!(read.contents));
        let logo = json!([{ "uri": "book://logo/1", "mimeType": "image/png", "blob": "AP8=" }]);
        assert_eq!(read("book://logo/1").await, Ok(logo));
        let page =
            json!([{ "uri": "book://19%384/7", "mimeType": "text/plain", "text": "1984 Some(7)" }]);
        assert_eq!(read("book://19%384/7").await, Ok(page));

        let not_found = if revision == MODERN { -32602 } else { -32002 };
        assert_eq!(code(read("film://Emma").await), ErrorCode(not_found));
        assert_eq!(code(read("book://Emma/seven").await), ErrorCode::INVALID_PARAMS);
        assert_eq!(read("book://lost").await, Err(CallError::Rpc(RpcError::internal("on loan"))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_takes_its_arguments_as_a_type() {
    for revision in ERAS {
        let client = link(client(revision), &library()).await;
        let arguments = json!([
            { "name": "book", "description": "The book's title.", "required": true },
            { "name": "number", "required": false },
        ]);
        assert_eq!(json!(client.list_prompts().await.unwrap()[0].arguments), arguments);

        let filled = client.get_prompt("quote", &[("book", "1984"), ("number", "7")]).await;
        assert_eq!(filled.unwrap().messages, [PromptMessage::user("1984 Some(7)")]);
        for (name, arguments, named) in [
            ("quote", &[][..], "book"),
            ("quote", &[("book", "Emma"), ("number", "-1")], "number"),
            ("recite", &[], "recite"),
        ] {
            let outcome = client.get_prompt(name, arguments).await;
            assert_has(outcome.as_ref().unwrap_err(), named);
            assert_eq!(code(outcome), ErrorCode::INVALID_PARAMS);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_are_completed() {
    for revision in Revisions::ALL.iter() {
        let client = link(client(revision), &library()).await;
        for of in [Reference::prompt("quote"), Reference::resource("book://{book}/{number}")] {
            let values = client.complete(of.clone(), "book", "E").await.unwrap().values;
            assert_eq!(values, ["Emma", "Erewhon"]);
            assert!(client.complete(of, "number", "").await.unwrap().values.is_empty());
        }
        let unknown = client.complete(Reference::prompt("recite"), "book", "").await;
        assert_eq!(code(unknown), ErrorCode::INVALID_PARAMS);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_declares_only_what_it_has() {
    let server = server().tool(tool("a")).instructions("Use a").build().unwrap();
    for revision in ERAS {
        let client = link(client(revision), &server).await;
        assert_eq!(client.server().instructions.as_deref(), Some("Use a"));
        let missing = CallError::MissingCapability;
        assert_eq!(client.list_prompts().await, Err(missing(Capability::Prompts)));
        assert_eq!(client.list_resources().await, Err(missing(Capability::Resources)));
        assert_eq!(code(client.call_tool("b", ()).await), ErrorCode::INVALID_PARAMS);
    }
    assert_has(server.add_prompt(prompt("p")).unwrap_err(), "Capability::Prompts");
    assert_has(server.add_tool(tool("t").task_optional()).unwrap_err(), "Capability::Tasks");
}

#[test]
fn a_mistake_fails_the_build() {
    let template = ResourceTemplate::new("book://{book", "page", |_, ()| async { Ok("") });
    for (builder, why) in [
        (server().tool(tool("a")).tool(tool("a")), r#"tool "a" was added twice"#),
        (server().prompt(prompt("a")).prompt(prompt("a")), r#"prompt "a" was added twice"#),
        (server().resource(resource("a:")).resource(resource("a:")), "added twice"),
        (server().resource_template(template), "book://{book"),
    ] {
        assert_has(builder.build().unwrap_err(), why);
    }
}

#[tokio::test(start_paused = true)]
async fn pages_keep_their_place_when_the_list_is_edited() {
    let names =
        |tools: Vec<types::Tool>| tools.into_iter().map(|tool| tool.name).collect::<String>();
    for revision in ERAS {
        let tools = ["e", "d", "c", "b", "a"].map(tool).into_iter();
        let server = tools.fold(server().page_size(2), ServerBuilder::tool).build().unwrap();
        let client = link(client(revision), &server).await;
        assert_eq!(names(client.list_tools().await.unwrap()), "edcba");

        let first = client.request(&ListTools::new()).await.unwrap();
        server.remove_tool("e");
        let second = client.request(&ListTools::new().cursor(first.next_cursor.unwrap())).await;
        assert_eq!([names(first.tools), names(second.unwrap().tools)], ["ed", "cb"]);
        assert_eq!(names(client.request(&ListTools::new().cursor("")).await.unwrap().tools), "dc");
        for cursor in ["x", "0", "99"] {
            let page = client.request(&ListTools::new().cursor(cursor)).await;
            assert_eq!(code(page), ErrorCode::INVALID_PARAMS);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_and_a_resource_can_be_removed() {
    let server = server()
        .prompt(mcp_tokio::Prompt::new("p", |_, ()| async { Ok("Hi") }))
        .resource(mcp_tokio::Resource::new("test://r", "r", |_, ()| async { Ok("Hi") }));
    let server = server.build().unwrap();
    let client = link(client(MODERN), &server).await;
    for was_there in [true, false] {
        assert_eq!([server.remove_prompt("p"), server.remove_resource("test://r")], [was_there; 2]);
    }
    assert!(client.list_prompts().await.unwrap().is_empty());
    assert!(client.list_resources().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_a_sampler_can_do_is_declared_only_with_a_sampler() {
    use mcp_tokio::Capability::{SamplingContext, SamplingTools};
    let tool = Tool::new("can", |cx: Context, ()| async move {
        Ok(format!(
            "{:?}",
            [SamplingTools, SamplingContext].map(|it| cx.client().capabilities.has(it))
        ))
    });
    let (server, claims) = (serving(tool), client(MODERN).sampling_tools().sampling_context());
    let sampler = claims.clone().on_sample(|_, _| async { Ok("Hi") });
    for (builder, declared) in [(claims, "[false, false]"), (sampler, "[true, true]")] {
        assert_eq!(
            link(builder, &server).await.call_tool("can", ()).await.unwrap().text(),
            declared
        );
    }
}

#[tokio::test(start_paused = true)]
async fn listeners_hear_of_tools_that_come_and_go() {
    for revision in ERAS {
        let server = serving(Tool::new("once", |cx: Context, ()| async move {
            Ok(cx.server().unwrap().remove_tool("once").to_string())
        }));
        let heard = Notes::new();
        let listening = client(revision)
            .on_notification(|_| panic!("a listener's panic harms no other"))
            .on_notification(heard.of_some(|n: &Notification| Some(n.method().to_owned())));
        let client = link(listening, &server).await;

        assert_eq!(client.call_tool("once", ()).await.unwrap().text(), "true");
        assert_eq!(code(client.call_tool("once", ()).await), ErrorCode::INVALID_PARAMS);
        assert!(!server.remove_tool("once"));
        server.add_tool(tool("new")).unwrap();
        assert_eq!(client.call_tool("new", ()).await.unwrap().text(), "new");
        settle().await;
        assert_eq!(heard.take(), [ToolsChanged::NAME; 2], "{revision}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_gives_its_own_changes_until_it_is_dropped() {
    for revision in ERAS {
        let (server, wire) = (library(), Wire::new());
        server.add_resource(resource("a:")).unwrap();
        let client = wire.link(client(revision), &server).await;
        let mut changes =
            client.subscribe(SubscriptionFilter::lists().resource("a:")).await.unwrap();
        assert_ne!(changes.filter().tools_list_changed, Some(true), "the server has no tools");

        for uri in ["b:", "a:", "a:"] {
            server.publish(&Change::Resource(uri.into()));
        }
        server.add_prompt(prompt("new")).unwrap();
        server.add_resource(resource("c:")).unwrap();
        settle().await;
        for change in [Change::Resource("a:".into()), Change::Prompts, Change::Resources] {
            assert_eq!(changes.next().await, Some(Ok(change)), "{revision}");
        }

        drop(changes);
        settle().await;
        wire.messages.take();
        server.publish(&Change::Resource("a:".into()));
        settle().await;
        assert!(wire.sent(ResourceUpdated::NAME).is_empty(), "{revision}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_with_its_connection() {
    for revision in ERAS {
        let client = link(client(revision), &library()).await;
        let mut changes = client.subscribe(SubscriptionFilter::lists()).await.unwrap();
        client.close().await;
        assert!(matches!(changes.next().await, Some(Err(CallError::Closed(_)))));
        assert_eq!(changes.next().await, None);
    }
}
