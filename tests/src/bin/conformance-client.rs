//! The client that the official conformance suite runs, once for each scenario.
//!
//! A scenario's name chooses only which calls are made. Its context chooses the credentials.

use std::{env, future::ready};

use mcp_tokio::{
    Client, Error, FieldKind, HttpTarget, Revision, Revisions,
    http::{Request, header::LOCATION},
    oauth::{ClientIdentity, IdentityProvider, OAuth, SignIn},
    skills::{self, SkillClient},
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
        .extension(&skills::SPEC)
        .on_form(|_, form| async move { Ok(ElicitResult::accept(agree(&form))) })
        .on_sample(|_, _| async { Ok("A sampled message") });
    let target = HttpTarget::new(url).authorizer(credentials(&scenario, &context)?);
    let client = mcp_tokio::connect_http(client, target).await?;
    let outcome = play(&client, &scenario, &context).await;
    client.close().await;
    outcome
}

fn credentials(scenario: &str, context: &Value) -> Result<OAuth, Error> {
    let get = |name: &str| context[name].as_str().map(str::to_owned);
    let need = |name: &str| get(name).ok_or_else(|| format!("the context lacks {name}"));
    let person = OAuth::new("conformance-client")
        .metadata_document("https://conformance-test.local/client-metadata.json")
        .sign_in(SignIn::redirect("http://localhost:3000/callback", consent));
    let identity = match (get("client_id"), get("client_secret"), get("private_key_pem")) {
        (None, ..) => return Ok(person),
        (Some(id), Some(secret), _) => ClientIdentity::secret(id, secret),
        (Some(id), _, Some(pem)) => {
            ClientIdentity::private_key(id, pem, &need("signing_algorithm")?)?
        }
        (Some(id), None, None) => ClientIdentity::public(id),
    };
    Ok(match (get("valid_jwt"), get("idp_id_token")) {
        (Some(jwt), _) => OAuth::jwt_bearer(identity, move || ready(Ok(jwt.clone()))),
        (_, Some(token)) => {
            let (endpoint, ours) =
                (need("idp_token_endpoint")?, ClientIdentity::public(need("idp_client_id")?));
            OAuth::enterprise(
                identity,
                IdentityProvider::new(endpoint, ours, move || ready(Ok(token.clone()))),
            )
        }
        _ if scenario.contains("client-credentials") => OAuth::client_credentials(identity),
        _ => person.identity(identity),
    })
}

/// The suite's authorization servers are on loopback, and redirect at once.
async fn consent(url: String) -> Result<String, Error> {
    let request = Request::get(url).body(Vec::new())?;
    let response = mcp_tokio::web().fetch(request, &[[127, 0, 0, 1].into()]).await?;
    Ok(response.headers().get(LOCATION).ok_or("the page did not redirect")?.to_str()?.into())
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
        "sep-2640-client-no-prefetch" => return use_skills(client, false).await,
        _ if scenario.starts_with("sep-2640-client-verify-") => {
            return use_skills(client, true).await;
        }
        _ if scenario.starts_with("auth/") => without_arguments(&["test-tool"]),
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

/// Lists the skills, and with `load` reads all their files.
async fn use_skills(client: &Client, load: bool) -> Result<(), Error> {
    let listing = SkillClient::new("mock", client.clone()).list().await?;
    for skill in listing.skills.iter().filter(|_| load) {
        let loaded = skill.load().await?;
        for file in skill.entry().files().unwrap_or_default() {
            loaded.read(&file.path).await?;
        }
    }
    Ok(())
}
