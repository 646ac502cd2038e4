//! App-only tools are kept from the model, and from nobody else.

use serde_json::json;

use super::*;

fn names(tools: &[Hosted<types::Tool>]) -> Vec<&str> {
    let mut names = Vec::from_iter(tools.iter().map(Hosted::name));
    names.sort_unstable();
    names
}

#[tokio::test(start_paused = true)]
async fn a_host_neither_lists_nor_finds_an_app_only_tool() {
    for revision in Revisions::ALL.iter() {
        let builder = hosting(revision, &[("a", &charts("a").build().unwrap())]);
        for (builder, prefix) in [(builder.clone(), ""), (builder.prefix_names(), "a__")] {
            let host = start_host(builder);
            let [explain, refresh, show] =
                ["explain", "refresh", "show"].map(|name| format!("{prefix}{name}"));
            for error in [
                host.call_tool(&refresh, ()).await.unwrap_err(),
                host.call_tool_as_task(&refresh, ()).await.unwrap_err(),
                host.find_tool(&refresh).await.unwrap_err(),
            ] {
                assert!(matches!(error, HostError::NotFound { .. }), "{error}");
            }
            assert_eq!(host.call_tool(&explain, ()).await.unwrap().text(), "a explain");

            let a = host.server("a").unwrap();
            assert_eq!(names(&host.list_tools().await.items), [&explain, &show]);
            assert_eq!(names(&a.list_tools().await.unwrap()), [&explain, &show]);
            assert_eq!(names(&a.list_all_tools().await.unwrap()), [&explain, &refresh, &show]);
            assert_eq!(a.call_tool("refresh", ()).await.unwrap().text(), "a refresh");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_only_tool_is_no_rival_for_a_name_until_it_changes() {
    for revision in ERAS {
        let (a, b) = (charts("a").build().unwrap(), serving(tool("b", "refresh")));
        let host = start_host(hosting(revision, &[("a", &a), ("b", &b)]));
        host.list_tools().await;
        assert_eq!(host.call_tool("refresh", ()).await.unwrap().text(), "b refresh");

        for (server, visibility) in [(&a, Visibility::ModelAndApps), (&b, Visibility::AppsOnly)] {
            server.remove_tool("refresh");
            server.add_tool(tool("new", "refresh").visibility(visibility)).unwrap();
        }
        settle().await;
        assert_eq!(host.find_tool("refresh").await.unwrap().name(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn functions_leave_it_out_even_if_the_host_shows_it() {
    let host = hosting(MODERN, &[("a", &charts("a").build().unwrap())]);
    let host = start_host(host.danger_show_app_only_tools());
    let tools = host.list_tools().await.items;
    assert_eq!(names(&tools), ["explain", "refresh", "show"]);
    assert_eq!(host.call_tool("refresh", ()).await.unwrap().text(), "a refresh");

    let plain = Functions::new(Provider::OpenAi, tools.iter().map(|tool| tool.item().clone()));
    assert!(plain.definitions().len() == 2 && plain.resolve("refresh").is_none());

    let functions = Functions::new(Provider::Anthropic, tools);
    assert_eq!(functions.definitions().len(), 2);
    let call = json!({ "type": "tool_use", "id": "1", "name": "refresh", "input": {} });
    let messages = functions.answer(&json!({ "content": [call] })).await;
    assert_has(&messages[0]["content"][0]["content"], "there is no function");
}

#[tokio::test(start_paused = true)]
async fn a_gateway_lists_and_relays_it() {
    for (ours, theirs) in ERAS.into_iter().flat_map(|ours| ERAS.map(|theirs| (ours, theirs))) {
        let behind = charts("a").build().unwrap();
        let gateway = Gateway::builder(client(theirs))
            .server("a", move |client| connect_in_process(client, behind.clone()));
        let front = server().gateway(&start_gateway(gateway)).build().unwrap();
        let client = link(drawing(ours), &front).await;

        assert_eq!(Visibility::of(&listed(&client, "refresh").await), Visibility::AppsOnly);
        let app = apps::App::open(&client, &listed(&client, "show").await).await.unwrap().unwrap();
        assert_eq!(app.page().settings().prefers_border(), Some(true));
        assert_eq!(app.call_tool("refresh", ()).await.unwrap().text(), "a refresh");
    }
}
