//! The commands. Each asks for raw results, so that `--json` can print them unchanged.

use std::{cell::Cell, sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_tokio::{
    Client, Host, HostError, HostedServer, Json, Listing, Method, PendingCall, Response,
    ServerState,
    types::{LogLevel, Prompt, Resource, ResourceTemplate, Tool},
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::timeout};

use crate::{
    ask::Answers,
    cli::{Command, Options},
    exit::{Failure, Status},
    output::{Report, screen},
    target::Target,
};

mod call;
mod fetch;
mod info;
mod list;
mod task;

/// How long one of several servers may hold up the others, without `--timeout`.
const PATIENCE: Duration = Duration::from_secs(20);
const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Session {
    host: Host,
    answers: Arc<Answers>,
    /// Whether the target is a whole file. Output then says which server it is from.
    is_several: bool,
    json: bool,
    strict: bool,
    timeout: Option<Duration>,
    /// Whether a 2025-11-25 server has been asked for a task, and has not yet named it.
    awaits_task_id: watch::Sender<bool>,
    is_interrupted: Cell<bool>,
}

impl Session {
    pub(crate) async fn start(target: Target, options: &Options) -> Result<Self, Failure> {
        let Options { json, protocol, timeout, strict, .. } = *options;
        let mut client = Client::builder("mcpctl", env!("CARGO_PKG_VERSION"));
        if let Some(revision) = protocol {
            client = client.revisions(revision);
        }
        if let Some(timeout) = timeout {
            client = client.timeout(timeout);
        }
        if strict {
            client = client.strict_output();
        }

        let servers = target.resolve()?;
        let is_several = servers.is_several();
        let answers = Answers::new(options);
        let host = Host::builder(answers.add_to(client)).reconnect(false).patience(if is_several {
            timeout.unwrap_or(PATIENCE)
        } else {
            FOREVER
        });
        let host = mcp_tokio::start_host(servers.add_to(host)?);
        if options.trace {
            // A modern server sends no logs unasked. None is connected yet, so none can fail here.
            host.set_log_level(LogLevel::Debug).await;
        }
        let (awaits_task_id, is_interrupted) = Default::default();
        Ok(Self {
            host,
            answers,
            is_several,
            json,
            strict,
            timeout,
            awaits_task_id,
            is_interrupted,
        })
    }

    pub(crate) async fn run(&self, command: Command) -> Result<Report, Failure> {
        if self.enabled().next().is_none() {
            return Err(Failure::usage("the config file has no enabled server"));
        }
        match command {
            Command::Info => self.info().await,
            Command::Tools => self.list::<Tool>().await,
            Command::Call(call) => self.call(call).await,
            Command::Resources { templates: false } => self.list::<Resource>().await,
            Command::Resources { templates: true } => self.list::<ResourceTemplate>().await,
            Command::Read { uri } => self.read(uri).await,
            Command::Prompts => self.list::<Prompt>().await,
            Command::Prompt { name, pairs } => self.prompt(name, pairs).await,
            Command::Task(command) => self.task(command).await,
        }
    }

    pub(crate) async fn close(&self) {
        self.answers.note_unused();
        self.host.close().await;
    }

    /// Asks all servers at once. Among several, one that fails costs only the exit status.
    async fn on_each<T>(
        &self,
        ask: impl AsyncFn(&HostedServer) -> Result<T, Failure>,
    ) -> Result<(Vec<(HostedServer, T)>, Status), Failure> {
        if let Some(server) = self.sole() {
            return ask(&server).await.map(|answer| (vec![(server, answer)], Status::Success));
        }
        let patience = self.timeout.unwrap_or(PATIENCE);
        let asking =
            self.enabled().map(async |server| (timeout(patience, ask(&server)).await, server));

        let (mut answers, mut status) = (Vec::new(), Status::Success);
        for (answer, server) in join_all(asking).await {
            let late = || format!("server {:?}: no reply within {patience:?}", server.name());
            match answer.unwrap_or_else(|_| Err(Failure::server(late()))) {
                Ok(answer) => answers.push((server, answer)),
                Err(failure) => {
                    failure.report();
                    status = Status::Failed;
                }
            }
        }
        Ok((answers, status))
    }

    /// The server, if there is no choice. It is asked even for what it does not list.
    fn sole(&self) -> Option<HostedServer> {
        self.enabled().next().filter(|_| self.enabled().count() == 1)
    }

    fn enabled(&self) -> impl Iterator<Item = HostedServer> {
        self.host.servers().filter(|server| !matches!(server.state(), ServerState::Disabled))
    }

    /// Routes a name. Listing first rules out that a slower server has it too.
    async fn route<T>(
        &self,
        list: impl Future<Output = Listing<T>>,
        find: impl Future<Output = Result<HostedServer, HostError>>,
    ) -> Result<HostedServer, Failure> {
        if let Some(server) = self.sole() {
            return Ok(server);
        }
        let (listing, server) = (list.await, find.await?);
        listing.failures.iter().for_each(|failure| screen::note(format!("mcpctl: {failure}")));
        Ok(server)
    }

    /// The result as JSON if that was asked for, and otherwise as `render` has it.
    fn show<T: DeserializeOwned>(
        &self,
        response: &Response,
        render: impl FnOnce(T) -> Report,
    ) -> Result<Report, Failure> {
        Ok(if self.json { Report::json(response.json()) } else { render(response.parse()?) })
    }
}

fn request<M: Method>(
    server: &HostedServer,
    params: &M,
) -> Result<PendingCall<Response, HostError>, Failure> {
    Ok(server.request_raw(M::NAME, Json::new(params)?))
}
