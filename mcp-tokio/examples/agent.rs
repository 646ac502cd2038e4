//! An agent's loop over a host's tools. The model is a script in the format of Anthropic's
//! Messages, so this needs no network and no key.

#![expect(clippy::print_stdout, reason = "it shows the conversation")]

use mcp_tokio::{
    Client, Error, Functions, Host, Provider, Server, Structured, Tool, connect_in_process,
    types::Content,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_TURNS: usize = 10;

/// Lets the model call tools until it has an answer, and returns the conversation.
async fn converse(
    host: &Host,
    model: impl AsyncFn(Value) -> Result<Value, Error>,
    question: &str,
) -> Result<Vec<Value>, Error> {
    let mut messages = vec![json!({ "role": "user", "content": question })];
    for _ in 0..MAX_TURNS {
        let functions = Functions::new(Provider::Anthropic, host.list_tools().await.items);
        let request = json!({ "messages": messages, "tools": functions.definitions() });
        let response = model(request).await?;
        messages.push(json!({ "role": "assistant", "content": response["content"] }));

        let results = functions.answer(&response).await;
        if results.is_empty() {
            return Ok(messages);
        }
        messages.extend(results);
    }
    Err("the model is still calling tools; allow more turns, or ask for less".into())
}

/// Gets an argument wrong, corrects it, and answers. A real one would post the request.
async fn scripted_model(request: Value) -> Result<Value, Error> {
    let call =
        |id, name, input| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
    let content = match request["messages"].as_array().map_or(0, Vec::len) {
        1 => json!([call("a", "forecast", json!({ "town": "Bergen" }))]),
        3 => json!([
            call("b", "forecast", json!({ "city": "Bergen" })),
            call("c", "radar", json!({}))
        ]),
        _ => json!([{ "type": "text", "text": "Yes, it will rain in Bergen." }]),
    };
    Ok(json!({ "content": content }))
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    city: String,
}

#[derive(Serialize, JsonSchema)]
struct Forecast {
    city: String,
    rain_mm: u32,
}

fn weather() -> Result<Host, Error> {
    const GREY_PIXEL: &[u8] =
        b"GIF89a\x01\0\x01\0\x80\0\0\x80\x80\x80\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

    let forecast = async |_, Place { city }| Ok(Structured(Forecast { city, rain_mm: 12 }));
    let radar = async |_, ()| Ok(Content::image(GREY_PIXEL, "image/gif"));
    let server = Server::builder("weather", "1.0")
        .tool(Tool::new("forecast", forecast).description("Tomorrow's weather in a city"))
        .tool(Tool::new("radar", radar).description("A picture of the clouds"))
        .build()?;

    let host = Host::builder(Client::builder("agent", "1.0"))
        .server("weather", move |client| connect_in_process(client, server.clone()));
    Ok(mcp_tokio::start_host(host))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let host = weather()?;
    for message in converse(&host, scripted_model, "Do I need an umbrella in Bergen?").await? {
        println!("{message}");
    }
    host.close().await;
    Ok(())
}

#[tokio::test]
async fn the_model_reads_its_mistake_and_then_the_data_and_the_picture() -> Result<(), Error> {
    let messages = converse(&weather()?, scripted_model, "Rain?").await?;
    assert_eq!(messages.len(), 6);

    let mistake = &messages[2]["content"][0];
    assert_eq!(mistake["is_error"], true);
    assert!(mistake["content"].to_string().contains("city"), "{mistake}");

    let results = &messages[4]["content"];
    assert_eq!(results[0]["content"], r#"{"city":"Bergen","rain_mm":12}"#);
    assert_eq!(results[1]["tool_use_id"], "c");
    assert_eq!(results[1]["content"][1]["source"]["media_type"], "image/gif");
    Ok(())
}
