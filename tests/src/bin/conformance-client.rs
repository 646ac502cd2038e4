//! The client that the official conformance suite runs, once for each scenario.
//!
//! A scenario's name chooses only which calls are made.

use std::env;

use mcp_tokio::{
    Client, Error, FieldKind, Revision, Revisions,
    types::{Elicit, ElicitMode, ElicitResult},
};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let url = env::args().skip(1).next_back().ok_or("usage: conformance-client URL")?;
    let scenario =
        env::var("MCP_CONFORMANCE_SCENARIO").map_err(|_| "MCP_CONFORMANCE_SCENARIO is not set")?;
    let context =
        env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |json| json.parse())?;
    let revision =
        env::var("MCP_CONFORMANCE_PROTOCOL_VERSION").ok().map(|name| name.parse::<Revision>());
    let era = match revision.transpose()? {
        Some(revision) if revision.is_modern() => Revisions::MODERN,
        Some(_) => Revisions::LEGACY,
        None => Revisions::ALL,
    };

    let client = Client::builder("conformance-client", env!("CARGO_PKG_VERSION"))
        .revisions(era)
        .on_form(|_, form| async move { Ok(ElicitResult::accept(agree(&form))) })
        .on_sample(|_, _| async { Ok("A sampled message") });
    let client = mcp_tokio::connect_http(client, url).await?;
    let outcome = play(&client, &scenario, &context).await;
    client.close().await;
    outcome
}

/// Says yes wherever a form has a box to tick and no default.
fn agree(request: &Elicit) -> Value {
    let ElicitMode::Form(form) = &request.mode else { return json!({}) };
    let boxes = form
        .fields()
        .filter(|(_, field)| field.kind() == FieldKind::Boolean && field.default_value().is_none());
    boxes.map(|(name, _)| (name, true)).collect()
}

async fn play(client: &Client, scenario: &str, context: &Value) -> Result<(), Error> {
    let without_arguments =
        |tools: &[&str]| tools.iter().map(|tool| (tool.to_string(), json!({}))).collect();
    let calls: Vec<(String, Value)> = match scenario {
        "initialize" | "request-metadata" => return Ok(()),
        "tools_call" => vec![("add_numbers".into(), json!({ "a": 2, "b": 3 }))],
        "elicitation-sep1034-client-defaults" => {
            without_arguments(&["test_client_elicitation_defaults"])
        }
        "sse-retry" => without_arguments(&["test_reconnection"]),
        "sep-2322-client-request-state" => without_arguments(&[
            "test_mrtr_echo_state",
            "test_mrtr_no_state",
            "test_mrtr_unrelated",
            "test_mrtr_no_result_type",
        ]),
        "http-standard-headers" => return use_everything(client).await,
        "http-custom-headers" => {
            let calls = context["toolCalls"].as_array().into_iter().flatten();
            calls
                .map(|call| {
                    (call["name"].as_str().unwrap_or_default().into(), call["arguments"].clone())
                })
                .collect()
        }
        "http-invalid-tool-headers" => vec![("valid_tool".into(), json!({ "region": "north" }))],
        "json-schema-ref-no-deref" => Vec::new(),
        "json-schema-2020-12-preservation" => {
            let tool = client
                .list_tools()
                .await?
                .into_iter()
                .find(|tool| tool.name == "json_schema_2020_12_tool");
            vec![(
                "json_schema_echo".into(),
                json!({ "schema": tool.ok_or("the tool is not listed")?.input_schema }),
            )]
        }
        other => return Err(format!("there is no script for the scenario {other:?}").into()),
    };
    client.list_tools().await?;
    for (tool, arguments) in calls {
        client.call_tool(tool, arguments).await?;
    }
    Ok(())
}

async fn use_everything(client: &Client) -> Result<(), Error> {
    for tool in client.list_tools().await? {
        client.call_tool(tool.name, json!({})).await?;
    }
    for resource in client.list_resources().await? {
        client.read_resource(resource.uri).await?;
    }
    for prompt in client.list_prompts().await? {
        client.get_prompt(prompt.name, &[]).await?;
    }
    Ok(())
}
