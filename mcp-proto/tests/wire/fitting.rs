//! What a client of each revision is sent for the same result.

use mcp_proto::{testing::*, types::*, *};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::decode;

const NOV_24: Revision = Revision::V2024_11_05;
const MAR_25: Revision = Revision::V2025_03_26;
const JUN_25: Revision = Revision::V2025_06_18;
const NOV_25: Revision = Revision::V2025_11_25;
const JUL_26: Revision = Revision::V2026_07_28;

fn called(revision: Revision, request: Request) -> (Pair, CallId) {
    use Capability::*;
    let client = client_config().revisions(revision).look_up_tools(false);
    let client = client.capabilities(Capabilities::new().with(Elicitation));
    let offered = [Tools, Prompts, Resources, Completions].into_iter().collect();
    let mut pair = Pair::new(client, server_config().capabilities(offered));
    pair.client.request(pair.now, request);
    while let Some(event) = pair.server_event() {
        if let ServerEvent::Call(call) = event {
            return (pair, call.id());
        }
    }
    panic!("the call did not arrive in {revision}");
}

fn last_sent(mut pair: Pair) -> Value {
    pair.drive();
    pair.server_sent.last().unwrap().parse().unwrap()
}

fn sent<M>(revision: Revision, params: &M, result: &Value) -> Value
where
    M: Method<Result: Into<Reply> + DeserializeOwned>,
{
    let (mut pair, call) = called(revision, Request::new(params));
    pair.server.respond(pair.now, call, Ok(decode::<M::Result>(result).unwrap().into()));
    last_sent(pair)["result"].take()
}

/// Each member, given as a pointer, must be sent from its revision on and not before.
fn assert_since<M: Method<Result: Into<Reply>>>(
    params: M,
    result: Value,
    members: &[(&str, Revision)],
) {
    for revision in Revisions::ALL.iter() {
        let sent = sent(revision, &params, &result);
        for (member, since) in members {
            let expected = (revision >= *since).then(|| result.pointer(member).unwrap());
            assert_eq!(sent.pointer(member), expected, "{member} in {revision}");
        }
    }
}

fn decorated(mut item: Value) -> Value {
    item["name"] = "n".into();
    item["title"] = "T".into();
    item["icons"] = json!([{ "src": "a:b" }]);
    item["_meta"] = json!({ "k": 1 });
    item["unknown"] = true.into();
    item
}

#[test]
fn members_are_sent_from_the_revision_that_has_them() {
    let object = json!({ "type": "object" });
    let tool =
        json!({ "inputSchema": object, "outputSchema": object, "annotations": { "title": "A" } });
    let list = json!({ "name": "l", "inputSchema": object, "outputSchema": { "type": "array" } });
    assert_since(
        ListTools::new(),
        json!({ "tools": [decorated(tool), list], "ttlMs": 5, "cacheScope": "public" }),
        &[
            ("/tools/0/unknown", NOV_24),
            ("/tools/0/annotations", MAR_25),
            ("/tools/0/title", JUN_25),
            ("/tools/0/_meta", JUN_25),
            ("/tools/0/outputSchema", JUN_25),
            ("/tools/0/icons", NOV_25),
            ("/tools/1/outputSchema", JUL_26),
            ("/ttlMs", JUL_26),
            ("/cacheScope", JUL_26),
        ],
    );
    assert_since(
        ListPrompts::new(),
        json!({ "prompts": [decorated(json!({ "arguments": [{ "name": "a", "title": "A" }] }))] }),
        &[
            ("/prompts/0/arguments/0/title", JUN_25),
            ("/prompts/0/title", JUN_25),
            ("/prompts/0/icons", NOV_25),
        ],
    );
    let annotations = json!({ "priority": 0.5, "lastModified": "2026-01-01T00:00:00Z" });
    assert_since(
        ListResources::new(),
        json!({ "resources": [decorated(json!({ "uri": "a:b", "annotations": annotations }))] }),
        &[
            ("/resources/0/annotations/priority", NOV_24),
            ("/resources/0/annotations/lastModified", JUN_25),
            ("/resources/0/_meta", JUN_25),
            ("/resources/0/icons", NOV_25),
        ],
    );
    assert_since(
        ListResourceTemplates::new(),
        json!({ "resourceTemplates": [decorated(json!({ "uriTemplate": "a:{b}" }))] }),
        &[("/resourceTemplates/0/title", JUN_25), ("/resourceTemplates/0/icons", NOV_25)],
    );
    let contents = json!({ "uri": "a:b", "text": "", "_meta": { "k": 1 } });
    assert_since(
        ReadResource::new("a:b"),
        json!({ "contents": [contents], "_meta": { "k": 1 } }),
        &[("/_meta/k", NOV_24), ("/contents/0/_meta", JUN_25)],
    );
    assert_since(
        GetPrompt::new("p"),
        json!({ "messages": [{ "role": "user", "content": { "type": "resource", "resource": contents } }] }),
        &[("/messages/0/content/resource/_meta", JUN_25)],
    );
}

#[test]
fn newer_blocks_become_text_for_the_same_audience() {
    let audience = json!({ "audience": ["user"] });
    for (mut block, since, text) in [
        (json!({ "type": "audio", "data": "", "mimeType": "audio/wav" }), MAR_25, "audio/wav"),
        (json!({ "type": "resource_link", "uri": "a:b", "name": "n" }), JUN_25, "a:b"),
    ] {
        block["annotations"] = audience.clone();
        for revision in Revisions::ALL.iter() {
            let sent =
                &sent(revision, &CallTool::new("t"), &json!({ "content": [block] }))["content"][0];
            if revision >= since {
                assert_eq!(*sent, block);
            } else {
                assert!(sent["text"].as_str().unwrap().contains(text), "{sent}");
                assert_eq!((&sent["type"], &sent["annotations"]), (&json!("text"), &audience));
            }
        }
    }
}

#[test]
fn structured_content_that_cannot_be_sent_goes_as_text() {
    let others = [json!([1]), json!("s"), json!(1.5), json!(false), json!(null)];
    for (value, since) in
        others.map(|value| (value, JUL_26)).into_iter().chain([(json!({}), JUN_25)])
    {
        for revision in Revisions::ALL.iter() {
            let result = json!({ "content": [], "structuredContent": value });
            let sent = sent(revision, &CallTool::new("t"), &result);
            let (content, structured) = match revision >= since {
                true => (json!([]), Some(&value)),
                false => (json!([{ "type": "text", "text": value.to_string() }]), None),
            };
            assert_eq!((&sent["content"], sent.get("structuredContent")), (&content, structured));
        }
    }
}

#[test]
fn tool_schemas_take_the_shape_that_the_revision_demands() {
    let schema = json!({ "properties": { "any": true, "none": false } });
    let tool =
        json!({ "name": "t", "inputSchema": schema, "execution": { "taskSupport": "optional" } });
    for revision in Revisions::ALL.iter() {
        let sent = &sent(revision, &ListTools::new(), &json!({ "tools": [tool] }))["tools"][0];
        let properties = match revision.is_modern() {
            true => schema["properties"].clone(),
            false => json!({ "any": {}, "none": { "not": {} } }),
        };
        assert_eq!(sent["inputSchema"], json!({ "type": "object", "properties": properties }));
        assert_eq!(sent.get("execution").is_some(), revision == NOV_25);
    }
}

#[test]
fn completions_stop_at_a_hundred() {
    let params = Complete::new(Reference::prompt("p"), CompletionArgument::new("a", ""));
    let sent =
        |count| sent(JUN_25, &params, &json!({ "completion": { "values": vec!["v"; count] } }));
    let values = vec!["v"; 100];
    assert_eq!(sent(100)["completion"], json!({ "values": values }));
    assert_eq!(sent(101)["completion"], json!({ "values": values, "total": 101, "hasMore": true }));
}

#[test]
fn errors_take_the_revisions_code() {
    let visit = [Elicit::url("m", "a:b").id("1")];
    for (error, revision, code) in [
        (RpcError::resource_not_found("a:b"), NOV_25, -32002),
        (RpcError::resource_not_found("a:b"), JUL_26, -32602),
        (RpcError::missing_capability(Capability::Sampling), NOV_25, -32603),
        (RpcError::missing_capability(Capability::Sampling), JUL_26, -32021),
        (RpcError::url_elicitation_required("m", &visit), JUL_26, -32603),
    ] {
        let (mut pair, call) = called(revision, Request::new(&ReadResource::new("a:b")));
        pair.server.respond(pair.now, call, Err(error));
        assert_eq!(last_sent(pair)["error"]["code"], code, "{revision}");
    }
}

#[test]
fn a_form_is_respelled_for_2025_06_18() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "size": Field::select([("s", "Small")]).default("s"),
            "seats": Field::integer().default(2),
            "sure": Field::boolean().default(true),
        },
    });
    let asked = |revision| {
        let (mut pair, call) = called(revision, Request::new(&CallTool::new("t")));
        pair.server.ask(pair.now, call, Elicit::form("m", Form::from_schema(&schema).unwrap()));
        last_sent(pair)["params"].take()
    };
    assert_eq!(asked(NOV_25), json!({ "mode": "form", "message": "m", "requestedSchema": schema }));
    let properties = json!({
        "size": { "type": "string", "enum": ["s"], "enumNames": ["Small"] },
        "seats": { "type": "integer" },
        "sure": { "type": "boolean", "default": true },
    });
    let simpler = json!({ "type": "object", "properties": properties });
    assert_eq!(asked(JUN_25), json!({ "message": "m", "requestedSchema": simpler }));
}

#[test]
fn a_multi_select_is_not_sent_in_2025_06_18() {
    let (mut pair, call) = called(JUN_25, Request::new(&CallTool::new("t")));
    let form = Form::builder().required("tags", Field::multi_select(["a"])).build().unwrap();
    let before = pair.server_sent.len();
    pair.server.ask(pair.now, call, Elicit::form("m", form));
    let Some(ServerEvent::Answered { answer: Err(error), .. }) = pair.server_event() else {
        panic!("the question was not refused");
    };
    assert!(matches!(&error, CallError::NotInRevision { feature, .. } if feature.contains("tags")));
    assert_eq!(pair.server_sent.len(), before);
}
