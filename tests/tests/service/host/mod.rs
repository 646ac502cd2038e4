//! A host over servers that the tests can break.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_service::adapter::{self, Endpoint};
use mcp_tokio::*;
use tokio::{sync::watch, task::JoinSet, time::Instant};

use crate::support::*;

mod agent;
mod calls;
mod config;
mod editors;
mod hooks;
mod lists;
mod membership;
mod reconnection;
mod restrictions;
mod silence;

/// One server of a host.
#[derive(Clone)]
struct Rig {
    server: Server,
    revision: Revision,
    health: Arc<Mutex<Health>>,
    connections: Arc<Mutex<JoinSet<std::io::Result<()>>>>,
    frozen: watch::Sender<bool>,
    attempts: Notes<Instant>,
    /// The methods that it has been called with.
    calls: Notes<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Up,
    Down,
    /// It never finishes the handshake.
    Silent,
    /// It connects, and then answers no call.
    Stuck,
}

impl Rig {
    fn new(revision: Revision, server: ServerBuilder) -> Self {
        let (health, calls) = (Arc::new(Mutex::new(Health::Up)), Notes::new());
        let (state, seen) = (health.clone(), calls.clone());
        let server = server.around(move |_, next| {
            seen.push(next.call().method().to_owned());
            let is_stuck = *state.lock().unwrap() == Health::Stuck;
            async move { if is_stuck { std::future::pending().await } else { next.run().await } }
        });
        let (server, connections) = (server.build().unwrap(), Arc::default());
        let frozen = watch::Sender::new(false);
        Self { server, revision, health, connections, frozen, attempts: Notes::new(), calls }
    }

    /// A server whose tools each return `label` and their own name.
    fn with_tools(revision: Revision, label: &'static str, tools: &[&str]) -> Self {
        Self::new(revision, tools.iter().fold(server(), |all, name| all.tool(tool(label, name))))
    }

    fn set(&self, health: Health) -> &Self {
        *self.health.lock().unwrap() = health;
        self
    }

    fn kill(&self) {
        self.connections.lock().unwrap().abort_all();
    }

    /// Blocks its event loop, until it is thawed or connected to again.
    fn freeze(&self, is_frozen: bool) {
        self.frozen.send_replace(is_frozen);
    }

    fn count(&self, method: &str) -> usize {
        self.calls.take().iter().filter(|called| *called == method).count()
    }

    async fn connect(self, client: ClientBuilder) -> Result<Client, CallError> {
        self.attempts.push(Instant::now());
        let ((ours, theirs), health) = (tokio::io::duplex(4096), *self.health.lock().unwrap());
        let _unanswered = match health {
            Health::Down => return Err(CallError::Closed("it is down".into())),
            Health::Silent => Some(theirs),
            _ => {
                self.freeze(false);
                let serving = unless_frozen(self.frozen.subscribe(), serve(self.server, theirs));
                self.connections.lock().unwrap().spawn(serving);
                None
            }
        };
        connect(client.revisions(self.revision), ours).await
    }
}

/// Polls `work` only while `frozen` is false.
async fn unless_frozen<F: Future>(mut frozen: watch::Receiver<bool>, work: F) -> F::Output {
    let mut work = std::pin::pin!(work);
    loop {
        let is_frozen = *frozen.borrow_and_update();
        tokio::select! {
            biased;
            Ok(()) = frozen.changed() => {}
            output = &mut work, if !is_frozen => return output,
            else => std::future::pending().await,
        }
    }
}

fn tool(label: &'static str, name: &str) -> Tool {
    let text = format!("{label} {name}");
    Tool::new(name, move |_, ()| std::future::ready(Ok(text.clone())))
}

fn hosting(client: ClientBuilder, rigs: &[(&str, &Rig)]) -> HostBuilder {
    rigs.iter().fold(Host::builder(client), |host, (name, rig)| {
        let rig = (*rig).clone();
        host.server(name, move |client| rig.clone().connect(client))
    })
}

fn builder(rigs: &[(&str, &Rig)]) -> HostBuilder {
    hosting(Client::builder("test-host", "1.0"), rigs)
}

fn host(rigs: &[(&str, &Rig)]) -> Host {
    start_host(builder(rigs))
}

/// A host of a file's servers, each of which is `rig`. `reached` notes where they were meant to be.
fn configured(host: HostBuilder, rig: &Rig, reached: &Notes<Endpoint>) -> Host {
    let (rig, reached) = (rig.clone(), reached.clone());
    adapter::start_host(host, Paused::current(), move |client, endpoint| {
        reached.push(endpoint);
        rig.clone().connect(client)
    })
}

/// Writes files into a new folder.
fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn names<T>(listing: &Listing<T>) -> Vec<&str> {
    listing.items.iter().map(Hosted::name).collect()
}

async fn text(host: &Host, tool: &str) -> String {
    host.call_tool(tool, ()).await.map_or_else(|error| error.to_string(), |result| result.text())
}

/// How long `future` takes on the paused clock.
async fn timed<T>(future: impl IntoFuture<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}
