//! The servers of one run, and the options that hold for every request to them.

use std::{borrow::Cow, sync::Arc, time::Duration};

use futures_util::future::join_all;
use mcp_tokio::{
    Host, HostError, HostedServer, Json, Listing, Method, PendingCall, Response, ServerState,
    types::LogLevel,
};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::{
    ask::Answers,
    cli::Options,
    exit::{Failure, Status},
    interrupt::Interrupt,
    output::{Report, screen},
    servers::Servers,
};

/// How long one of several servers may hold up the others, without `--timeout`.
const PATIENCE: Duration = Duration::from_secs(20);
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Session {
    pub(crate) host: Host,
    pub(crate) options: Options,
    /// Whether the target is a whole file. Output then says which server it is from.
    pub(crate) is_several: bool,
    /// See [`Servers::unique_name`].
    pub(crate) unique_name: Option<String>,
    pub(crate) interrupt: Interrupt,
    answers: Arc<Answers>,
}

impl Session {
    pub(crate) async fn start(servers: Servers, options: Options) -> Result<Self, Failure> {
        let (is_several, unique_name) = (servers.is_several(), servers.unique_name());
        let patience = if is_several { options.timeout.unwrap_or(PATIENCE) } else { FOREVER };
        let answers = Answers::new(&options);
        let host =
            Host::builder(answers.add_to(options.client())).reconnect(false).patience(patience);
        let host = mcp_tokio::start_host(servers.add_to(host)?.danger_show_app_only_tools());
        if options.trace && options.log_level.is_none() {
            // A modern server sends no logs unasked. None is connected yet, so none can fail here.
            host.set_log_level(LogLevel::Debug).await;
        }
        Ok(Self {
            host,
            options,
            is_several,
            unique_name,
            interrupt: Interrupt::default(),
            answers,
        })
    }

    /// Waits for the servers to take `--log-level`, since over HTTP a request could overtake it.
    pub(crate) async fn set_log_level(&self) {
        let Some(level) = self.options.log_level else { return };
        self.host.settled().await;
        for error in self.host.set_log_level(level).await {
            screen::note(format!("mcpctl: --log-level was refused: {error}"));
        }
    }

    pub(crate) async fn close(&self) {
        self.answers.note_unused();
        self.host.close().await;
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = HostedServer> {
        self.host.servers().filter(|server| !matches!(server.state(), ServerState::Disabled))
    }

    /// The server, if there is no choice. It is asked even for what it does not list.
    pub(crate) fn sole(&self) -> Option<HostedServer> {
        self.enabled().next().filter(|_| self.enabled().count() == 1)
    }

    /// Routes a name. Listing first rules out that a slower server has it too.
    pub(crate) async fn route<T>(
        &self,
        list: impl Future<Output = Listing<T>>,
        find: impl Future<Output = Result<HostedServer, HostError>>,
    ) -> Result<HostedServer, HostError> {
        if let Some(server) = self.sole() {
            return Ok(server);
        }
        let (listing, server) = (list.await, find.await?);
        for error in listing.failures {
            Failure::from(error).report(self.options.json);
        }
        Ok(server)
    }

    /// Asks all servers at once. Among several, one that fails costs only the exit status.
    pub(crate) async fn on_each<T>(
        &self,
        ask: impl AsyncFn(&HostedServer) -> Result<T, Failure>,
    ) -> Result<(Vec<(HostedServer, T)>, Status), Failure> {
        if let Some(server) = self.sole() {
            return ask(&server).await.map(|answer| (vec![(server, answer)], Status::Success));
        }
        let patience = self.options.timeout.unwrap_or(PATIENCE);
        let asking =
            self.enabled().map(async |server| (timeout(patience, ask(&server)).await, server));

        let (mut answers, mut status) = (Vec::new(), Status::Success);
        for (answer, server) in join_all(asking).await {
            let late = || format!("server {:?}: no reply within {patience:?}", server.name());
            match answer.unwrap_or_else(|_| Err(Failure::server(late()).at(server.name()))) {
                Ok(answer) => answers.push((server, answer)),
                Err(failure) => {
                    failure.report(self.options.json);
                    status = Status::Failed;
                }
            }
        }
        Ok((answers, status))
    }

    /// Asks for the raw result, so that `--json` can print it unchanged.
    pub(crate) fn request<M: Method>(
        &self,
        server: &HostedServer,
        params: &M,
    ) -> Result<PendingCall<Response, HostError>, Failure> {
        Ok(self.request_raw(server, M::NAME, Json::new(params)?))
    }

    pub(crate) fn request_raw(
        &self,
        server: &HostedServer,
        method: impl Into<Cow<'static, str>>,
        params: Json,
    ) -> PendingCall<Response, HostError> {
        let request = server.request_raw(method, params);
        self.options.meta.iter().fold(request, |it, (key, value)| it.meta(key, value.clone()))
    }

    /// The result as JSON if that was asked for, and otherwise as `render` has it.
    pub(crate) fn show<T: DeserializeOwned>(
        &self,
        response: &Response,
        render: impl FnOnce(T) -> Report,
    ) -> Result<Report, Failure> {
        if self.options.json {
            return Ok(Report::json(response.json()));
        }
        Ok(render(response.parse()?))
    }
}
