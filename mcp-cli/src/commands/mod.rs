//! The commands that talk to servers.

use mcp_tokio::types::{Prompt, Resource, ResourceTemplate, Tool};

use self::list::list;
use crate::{
    cli::Command,
    exit::{Failure, Status},
    output::{Report, screen},
    session::Session,
};

mod call;
mod fetch;
mod info;
mod list;
mod task;

pub(crate) async fn run(session: &Session, command: Command) -> Result<Status, Failure> {
    screen::busy(report(session, command)).await?.print().await
}

async fn report(session: &Session, command: Command) -> Result<Report, Failure> {
    if session.enabled().next().is_none() {
        return Err(Failure::usage("the config file has no enabled server"));
    }
    match command {
        Command::Info => info::info(session).await,
        Command::Tools => list::<Tool>(session).await,
        Command::Call(call) => call::call(session, call).await,
        Command::Resources { templates: false } => list::<Resource>(session).await,
        Command::Resources { templates: true } => list::<ResourceTemplate>(session).await,
        Command::Read { uri } => fetch::read(session, uri).await,
        Command::Prompts => list::<Prompt>(session).await,
        Command::Prompt { name, pairs } => fetch::prompt(session, name, pairs).await,
        Command::Task(command) => task::task(session, command).await,
    }
}
