//! The agent step of docs/export.md.

use mcp_tokio::{
    Tool,
    types::{Resource, ResourceContents},
};

use super::{Rig, host};
use crate::support::{Confirm, ERAS, assert_has, server};

include!("step.rs");

#[test]
fn the_manual_shows_this_step() {
    assert_has(include_str!("../../../../../docs/export.md"), include_str!("step.rs"));
}

#[tokio::test(start_paused = true)]
async fn the_model_hears_of_its_mistakes_and_of_every_kind_of_result() {
    let data = json!({ "sum": 3 });
    let results = [
        ("data", CallToolResult::new(Vec::new()).structured_content(data.clone()), r#"{"sum":3}"#),
        ("both", CallToolResult::structured(data), r#"{"sum":3}"#),
        ("text", ResourceContents::new("a://b").text("inside").into(), "inside"),
        ("blob", ResourceContents::from_bytes("a://b", [0]).into(), "[binary resource a://b]"),
        ("link", Resource::new("a://b", "b").into(), "[resource a://b]"),
        ("image", Content::image([0], "image/png").into(), "[image/png]"),
    ];
    for revision in ERAS {
        let mut tools = server().tool(Tool::new("confirm", async |_, _: Confirm| Ok("confirmed")));
        for (name, result, _) in results.clone() {
            tools =
                tools.tool(Tool::new(name, move |_, ()| std::future::ready(Ok(result.clone()))));
        }
        let host = host(&[("one", &Rig::new(revision, tools))]);
        let answer = async |used: Value| step(&host, async |_| used.clone()).await;

        for (name, _, text) in &results {
            assert_eq!(
                answer(json!({ "id": "1", "name": name })).await,
                json!({ "type": "tool_result", "tool_use_id": "1", "content": text, "is_error": false })
            );
        }
        for (name, input, cause) in [
            ("confirm", json!({}), "needs the argument"),
            ("confirm", json!({ "confirm": 7 }), "confirm"),
            ("confirm", json!("yes"), "must be an object"),
            ("made_up", json!({}), "no function"),
        ] {
            let answer = answer(json!({ "id": "1", "name": name, "input": input })).await;
            assert_eq!(answer["is_error"], true);
            assert_has(&answer["content"], cause);
        }
    }
}
