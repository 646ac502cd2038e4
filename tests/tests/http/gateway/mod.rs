//! A gateway between clients and servers in memory, on the paused clock.

use std::{
    future::{pending, ready},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use mcp_service::adapter::{self, HttpStack};
use mcp_tokio::{http::Request, *};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{in_memory::InMemory, support::*};

mod apart;
mod calls;
mod changes;
mod connections;
mod extensions;
mod mounted;
mod remote;
mod several;

/// A server on a pipe. Each connection stands for a process, and gets a server of its own.
#[derive(Clone)]
struct Behind {
    revision: Revision,
    make: Arc<dyn Fn() -> ServerBuilder + Send + Sync>,
    processes: Arc<Mutex<JoinSet<std::io::Result<()>>>>,
    servers: Arc<Mutex<Vec<Server>>>,
}

impl Behind {
    fn new(revision: Revision, make: impl Fn() -> ServerBuilder + Send + Sync + 'static) -> Self {
        Self { revision, make: Arc::new(make), processes: Arc::default(), servers: Arc::default() }
    }

    /// The reference server, with a tool that counts its own calls in each process.
    fn reference(revision: Revision) -> Self {
        Self::new(revision, || {
            let count = Arc::new(AtomicUsize::new(0));
            let count = move |_, ()| ready(Ok((count.fetch_add(1, SeqCst) + 1).to_string()));
            mcp_tests::reference_server().tool(Tool::new("count", count))
        })
    }

    fn with_tool(revision: Revision, tool: impl Fn() -> Tool + Send + Sync + 'static) -> Self {
        Self::new(revision, move || server().tool(tool()))
    }

    async fn connect(self, client: ClientBuilder) -> Result<Client, CallError> {
        let ((ours, theirs), server) = (tokio::io::duplex(4096), (self.make)().build().unwrap());
        self.servers.lock().unwrap().push(server.clone());
        self.processes.lock().unwrap().spawn(serve(server, theirs));
        connect(client.revisions(self.revision), ours).await
    }

    /// The server of each process that has ever been started.
    fn started(&self) -> Vec<Server> {
        self.servers.lock().unwrap().clone()
    }

    fn kill(&self) {
        self.processes.lock().unwrap().abort_all();
    }
}

fn gateway(servers: &[(&str, &Behind)]) -> GatewayBuilder {
    gateway_of(Client::builder("gateway", "1"), servers)
}

fn gateway_of(client: ClientBuilder, servers: &[(&str, &Behind)]) -> GatewayBuilder {
    servers.iter().fold(Gateway::builder(client), |all, (name, behind)| {
        let behind = (*behind).clone();
        all.server(name, move |client| behind.clone().connect(client))
    })
}

/// A server that has a gateway.
struct Front {
    gateway: Gateway,
    server: Server,
    http: InMemory,
}

impl Front {
    fn of(behind: &Behind) -> Self {
        Self::new(gateway(&[("behind", behind)]))
    }

    fn new(gateway: GatewayBuilder) -> Self {
        Self::mount(server(), start_gateway(gateway))
    }

    fn mount(server: ServerBuilder, gateway: Gateway) -> Self {
        let server = server.gateway(&gateway).build().unwrap();
        Self { http: InMemory::new(&server), server, gateway }
    }

    async fn pipe(&self, client: ClientBuilder) -> Client {
        link(client, &self.server).await
    }

    async fn http(&self, client: ClientBuilder) -> Client {
        self.http_as("ada", client).await
    }

    async fn http_as(&self, user: &str, client: ClientBuilder) -> Client {
        self.http.clone().connect(user, client).await.unwrap()
    }
}

/// Each era of a client with each era of a server.
fn pairs() -> impl Iterator<Item = (Revision, Revision)> {
    ERAS.into_iter().flat_map(|ours| ERAS.map(|theirs| (ours, theirs)))
}

/// A client that is shown forms, and never answers one.
fn undecided(revision: Revision) -> ClientBuilder {
    client(revision).on_form(|_, _| pending())
}

async fn text(client: &Client, tool: &str) -> String {
    client.call_tool(tool, ()).await.unwrap().text()
}

fn ask_user(client: &Client, prompt: impl ToString) -> PendingCall<types::CallToolResult> {
    client.call_tool("ask_user", json!({ "prompt": prompt.to_string() }))
}

async fn tool_names(client: &Client) -> Vec<String> {
    client.list_tools().await.unwrap().into_iter().map(|tool| tool.name).collect()
}

fn constant(name: &str, text: &'static str) -> Tool {
    Tool::new(name, move |_, ()| ready(Ok(text)))
}

fn log_of(notification: &Notification) -> Option<serde_json::Value> {
    Some(notification.parse::<types::LogMessage>()?.data)
}
