//! `mcpctl`: a command line for Model Context Protocol servers.

use std::{future::pending, io, process::ExitCode, time::Duration};

use tokio::runtime;

use crate::{
    cli::{Action, Cli, Options},
    exit::{Failure, Status},
    output::{Report, screen},
    session::Session,
    signals::Signals,
};

mod account;
mod arguments;
mod ask;
mod cli;
mod commands;
mod exit;
mod input;
mod interrupt;
mod output;
mod save;
mod serve;
mod servers;
mod session;
mod signals;

fn main() -> io::Result<ExitCode> {
    let cli = Cli::from_args();
    let Options { json, trace, log_level, .. } = cli.options;
    output::log::install(trace, log_level, matches!(cli.action, Action::Serve(_)));

    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(run(cli)).unwrap_or_else(|failure| failure.report(json));
    // A read of the keyboard cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(ExitCode::from(status as u8))
}

async fn run(Cli { action, target, options }: Cli) -> Result<Status, Failure> {
    let command = match action {
        Action::Completions { shell } => {
            return Report::bytes(Cli::completions(shell)).print().await;
        }
        Action::Login(login) => return account::login(target.into_http()?, login).await,
        Action::Logout => return account::logout(target.into_http()?).await,
        Action::Serve(serve) => return serve::run(target.resolve()?, serve, &options).await,
        Action::Server(command) => command,
    };

    // Before there is a child, which a signal's default action would leave behind.
    let mut signals = Signals::listen()?;
    let session = Session::start(target.resolve()?, options).await?;
    let interrupted = Failure::new(Status::Interrupted, command.when_interrupted());
    let mut work = Box::pin(commands::run(&session, command));
    let outcome = tokio::select! {
        outcome = &mut work => outcome,
        () = signals.next() => {
            tokio::select! {
                held = session.interrupt.wait(&mut work) => { _ = held.map_err(|failure| failure.report(session.options.json)); }
                () = signals.next() => {}
            }
            Err(interrupted)
        }
    };
    // Dropping a call is what cancels it at the server.
    drop(work);
    // Whoever will not wait for a graceful end gets the children killed, as the runtime stops.
    tokio::select! {
        () = session.close() => {}
        () = explain_delay() => {}
        () = signals.next() => {}
    }
    outcome
}

/// A second Ctrl-C can cost a sign-in, so a slow end must not look like a hang.
async fn explain_delay() {
    tokio::time::sleep(Duration::from_secs(1)).await;
    if console::user_attended_stderr() {
        screen::note("waiting for a server to stop or a refreshed token to be saved");
    }
    pending().await
}
