//! A tool that asks only when it has to, and a client in the same process that puts its question
//! to you.

#![expect(clippy::print_stdout, reason = "it talks to the terminal")]

use mcp_tokio::{Client, Context, Elicited, Error, Server, Tool, types::ElicitResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Booking {
    /// The day, such as 2024-12-24.
    date: String,
    time: String,
    #[schemars(range(min = 1, max = 12))]
    party_size: u8,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Alternative {
    /// Would you like another day?
    check_alternative: bool,
    #[schemars(extend("format" = "date"))]
    alternative_date: Option<String>,
}

async fn book_table(cx: Context, booking: Booking) -> Result<String, Error> {
    let Booking { mut date, time, party_size } = booking;
    while date == "2024-12-25" {
        match cx
            .elicit(format!("No tables available for {party_size} on {date}. Another day?"))
            .await?
        {
            Elicited::Accept(Alternative {
                check_alternative: true,
                alternative_date: Some(other),
            }) => date = other,
            _ => return Ok("No booking made".into()),
        }
    }
    Ok(format!("Booked for {date} at {time}"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let tool = Tool::new("book_table", book_table).description("Book a table");
    let server = Server::builder("restaurant", "1.0").tool(tool).build()?;

    let client = Client::builder("diner", "1.0").on_form(|_, question| async move {
        println!("{}\nType a date such as 2024-12-27, or nothing to give up:", question.message);
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?;
        Ok(match line.transpose()?.unwrap_or_default().trim() {
            "" => ElicitResult::decline(),
            date => {
                ElicitResult::accept(json!({ "checkAlternative": true, "alternativeDate": date }))
            }
        })
    });
    let client = mcp_tokio::connect_in_process(client, server).await?;

    let booking = json!({ "date": "2024-12-25", "time": "19:00", "party_size": 4 });
    println!("{}", client.call_tool("book_table", booking).await?.text());
    Ok(())
}
