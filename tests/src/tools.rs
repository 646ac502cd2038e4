//! The reference tools, beside the two of the `interactive_tasks` example.

use std::{
    io::{self, Write},
    process::Command,
    time::Duration,
};

use mcp_tokio::{Context, Elicited, Error, ServerBuilder, Structured, Tool, types::Progress};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) fn add_to(server: ServerBuilder, replays: bool) -> ServerBuilder {
    let asking = |tool: Tool| if replays { tool.replay() } else { tool };
    server
        .tool(
            Tool::new("echo", |_, Echo { text }| async { Ok(text) }).description("Return the text"),
        )
        .tool(Tool::new("add", add).description("Add two integers"))
        .tool(Tool::new("sleep", sleep).description("Wait, reporting progress").task_optional())
        .tool(Tool::new("crash", crash).description("Panic"))
        .tool(
            asking(Tool::new("book_table", book_table))
                .description("Book a table, asking if the day is full"),
        )
        .tool(asking(Tool::new("ask_user", ask_user)).description("Pass a question to the person"))
        .tool(Tool::new("print_then_reply", print_then_reply).description("Print half a line"))
        .tool(Tool::new("run_child", run_child).description("Run `cat` on the inherited streams"))
        .tool(Tool::new("leak", leak).description("Fail with an error that quotes a password"))
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

async fn add(_: Context, Add { a, b }: Add) -> Result<Structured<Sum>, Error> {
    Ok(Structured(Sum { sum: a.checked_add(b).ok_or("the sum does not fit in 64 bits")? }))
}

#[derive(Deserialize, JsonSchema)]
struct Sleep {
    ms: u64,
}

async fn sleep(cx: Context, Sleep { ms }: Sleep) -> Result<&'static str, Error> {
    const STEPS: u32 = 4;
    for step in 0..STEPS {
        cx.progress(Progress::new(step).total(STEPS));
        cx.sleep(Duration::from_millis(ms) / STEPS).await;
    }
    Ok("slept")
}

async fn crash(_: Context, (): ()) -> Result<(), Error> {
    panic!("the tool `crash` was called")
}

async fn print_then_reply(_: Context, (): ()) -> Result<&'static str, Error> {
    write!(io::stdout(), "half a line")?;
    io::stdout().flush()?;
    Ok("done")
}

async fn run_child(_: Context, (): ()) -> Result<&'static str, Error> {
    Command::new("cat").status()?;
    Ok("done")
}

async fn leak(_: Context, (): ()) -> Result<(), Error> {
    Err(io::Error::other("cannot reach postgres://app:s3cret@db.example"))?
}

#[derive(Deserialize, JsonSchema)]
struct Booking {
    date: String,
    time: String,
    party_size: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OtherDay {
    check_alternative: bool,
    alternative_date: Option<String>,
}

async fn book_table(
    cx: Context,
    Booking { date, time, party_size }: Booking,
) -> Result<String, Error> {
    if date != "2024-12-25" {
        return Ok(format!("Booked for {date}"));
    }
    let question =
        format!("No tables available for {party_size} at {time} on {date}. Another day?");
    let answer = cx.elicit::<OtherDay>(question).await?.accepted();
    let other =
        answer.filter(|answer| answer.check_alternative).and_then(|answer| answer.alternative_date);
    Ok(other.map_or("No booking made".into(), |date| format!("Booked for {date}")))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Prompted {
    pub(crate) prompt: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Answered {
    pub(crate) answer: String,
}

async fn ask_user(cx: Context, Prompted { prompt }: Prompted) -> Result<String, Error> {
    Ok(match cx.elicit(format!("Tool wants to ask: {prompt}")).await? {
        Elicited::Accept(Answered { answer }) => format!("User answered: {answer}"),
        Elicited::Decline => "User declined to answer".into(),
        Elicited::Cancel => "User cancelled".into(),
    })
}
