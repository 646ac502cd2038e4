//! The commands that talk to servers.

use mcp_tokio::types::{Prompt, Resource, ResourceTemplate, Tool};

use self::list::list;
use crate::{
    cli::Command,
    exit::{Failure, Status},
    output::screen::Spinner,
    session::Session,
};

mod call;
mod fetch;
mod info;
mod list;
mod request;
mod skills;
mod task;
mod tool;
mod watch;

pub(crate) async fn run(session: &Session, command: Command) -> Result<Status, Failure> {
    if session.enabled().next().is_none() {
        return Err(Failure::usage("the config file has no enabled server"));
    }
    let spinner = Spinner::show();
    session.set_log_level().await;
    let report = match command {
        Command::Info => info::info(session).await,
        Command::Tools { name: None } => list::<Tool>(session).await,
        Command::Tools { name: Some(name) } => tool::describe(session, &name).await,
        Command::Call(call) => call::call(session, call).await,
        Command::Resources { templates: false } => list::<Resource>(session).await,
        Command::Resources { templates: true } => list::<ResourceTemplate>(session).await,
        Command::Read { uri } => fetch::read(session, uri).await,
        Command::Prompts => list::<Prompt>(session).await,
        Command::Prompt { name, pairs, save } => fetch::prompt(session, name, pairs, &save).await,
        Command::Skills { name: None, .. } => skills::list(session).await,
        Command::Skills { name: Some(name), save: None } => skills::show(session, &name).await,
        Command::Skills { name: Some(name), save: Some(under) } => {
            skills::save(session, &name, &under).await
        }
        Command::Task(command) => task::task(session, command).await,
        Command::Request { method, params } => {
            request::request(session, method, params.unwrap_or_default()).await
        }
        Command::Watch { uris } => {
            drop(spinner);
            return watch::watch(session, uris).await;
        }
    };
    drop(spinner);
    report?.print().await
}
