//! A gateway in a server that has items, hooks and limits of its own.

use mcp_tokio::types::ToolAnnotations;

use super::*;

fn behind() -> Gateway {
    let behind = Behind::new(LEGACY, || {
        let wipe =
            constant("wipe", "wiped").annotations(ToolAnnotations::new().destructive_hint(true));
        let secret =
            ResourceTemplate::new("secret://{id}", "secret", |_, _: JsonObject| ready(Ok("")));
        let mirrored = constant("mirrored", "").input_schema(json!({
            "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
        }));
        let tools = [
            constant("same", "theirs"),
            constant("far", "far"),
            wipe,
            endless(&Notes::new()),
            mirrored,
        ];
        tools.into_iter().fold(server(), ServerBuilder::tool).resource_template(secret)
    });
    start_gateway(gateway(&[("behind", &behind)]))
}

#[tokio::test(start_paused = true)]
async fn its_items_follow_the_server_s_own_in_pages_of_any_size() {
    for size in [1, 2, 3, 1000] {
        let own =
            server().page_size(size).tool(constant("near", "")).tool(constant("same", "ours"));
        let front = Front::mount(own, behind());
        let client = front.pipe(client(MODERN)).await;
        assert_eq!(
            tool_names(&client).await,
            ["near", "same", "far", "wipe", "endless", "mirrored"]
        );
        assert_eq!([text(&client, "same").await, text(&client, "far").await], ["ours", "far"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_s_filters_hooks_and_timeout_hold_for_them() {
    let (results, is_harmless) = (Notes::new(), |item: &Item| {
        item.annotations().is_none_or(|it| it.destructive_hint != Some(true))
            && item.name() != "secret://{id}"
    });
    let noted = results.clone();
    let own = server()
        .tool_timeout(5 * SECOND)
        .filter(move |_, items| ready(Ok(items.into_iter().filter(is_harmless).collect())))
        .around(move |_, next| {
            let results = noted.clone();
            async move {
                let reply = next.run().await?;
                reply.as_tool_result().inspect(|result| results.push(result.text()));
                Ok(reply)
            }
        });
    let front = Front::mount(own, behind());
    let client = front.pipe(client(LEGACY)).await;
    assert_eq!(tool_names(&client).await, ["same", "far", "endless", "mirrored"]);
    assert_eq!(code(client.call_tool("wipe", ()).await), ErrorCode::INVALID_PARAMS);
    for params in [r#"{"name":"far","Name":"wipe"}"#, r#"{"name":"wipe","name":"far"}"#] {
        let params = serde_json::from_str::<Json>(params).unwrap();
        assert_eq!(code(client.request_raw("tools/call", params).await), ErrorCode::INVALID_PARAMS);
    }
    assert_eq!(code(client.read_resource("secret://1").await), ErrorCode::RESOURCE_NOT_FOUND);
    assert_eq!((text(&client, "far").await, results.take()), ("far".into(), vec!["far".into()]));
    assert_has(failure(client.call_tool("endless", ()).await), "did not finish within 5s");
}

#[tokio::test(start_paused = true)]
async fn a_mirrored_header_must_match_its_argument() {
    let front = Front::mount(server(), behind());
    let client = front.http(client(MODERN)).await;
    assert!(!client.call_tool("mirrored", json!({ "region": "eu" })).await.unwrap().failed());

    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "mirrored", "arguments": { "region": "eu" }, "_meta": meta });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    for (region, status) in [("eu", 200), ("us", 400)] {
        let request = Request::post("http://localhost/mcp")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", MODERN.as_str())
            .header("mcp-method", "tools/call")
            .header("mcp-name", "mirrored")
            .header("mcp-param-region", region);
        let request = request.body(body.to_string().into_bytes()).unwrap();
        assert_eq!(front.http.send(request).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_server_has_one_gateway() {
    assert_has(server().gateway(&behind()).gateway(&behind()).build().unwrap_err(), "one gateway");
}
