use std::{any::Any, sync::Arc};

use mcp_proto::types::{CallToolResult, Tool};
use serde::Serialize;

use super::HostedServer;
use crate::{
    Exportable, ItemKind, PendingCall,
    export::sealed::Named,
    host::{
        Host, HostError,
        catalog::{Entry, Unless},
        fetch::{self, Fetch},
        fleet::SEPARATOR,
    },
};

/// What a host's servers offer. One that fails takes nothing from the others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The items, in the order of their servers.
    pub items: Vec<Hosted<T>>,
    /// Why any server's items are missing.
    pub failures: Vec<HostError>,
}

/// A tool, a prompt, a resource or a template, with its server.
#[derive(Clone, Debug)]
pub struct Hosted<T> {
    name: String,
    server: HostedServer,
    item: Arc<T>,
}

impl<T: Any + Send + Sync> Listing<T> {
    /// `T` must be the type that goes with `kind`.
    pub(in crate::host) async fn of(host: &Host, kind: ItemKind) -> Self {
        let fleet = host.fleet();
        let start = |server| Fetch::start(fleet, kind, server, Unless::Fresh);
        let fetches = fleet.everyone().filter_map(start).collect::<Vec<_>>();
        fetch::wait_for(&fetches, fleet).await;

        let mut listing = Self { items: Vec::new(), failures: Vec::new() };
        let mut fetches = fetches.iter().peekable();
        for server in host.servers() {
            let fetch = fetches.next_if(|fetch| fetch.server == server.index());
            match fetch.and_then(|fetch| fetch.failure(fleet)) {
                Some(failure) => listing.failures.push(failure),
                None => listing.items.extend(Self::cached(&server, kind)),
            }
        }
        listing
    }

    pub(super) fn cached(server: &HostedServer, kind: ItemKind) -> Vec<Hosted<T>> {
        let entries = server.fleet().catalog(kind).lists[server.index()].entries.clone();
        let prefix = server.member().prefix.as_ref().filter(|_| kind.takes_prefix());
        let hosted = |Entry { key, item, .. }: &Entry| {
            let name = prefix.map_or_else(|| key.clone(), |p| format!("{p}{SEPARATOR}{key}"));
            Some(Hosted { name, server: server.clone(), item: item.clone().downcast().ok()? })
        };
        entries.iter().filter_map(hosted).collect()
    }
}

impl<T> Hosted<T> {
    /// What the host knows it by: a tool's or a prompt's name with any prefix, or a URI.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The server that has it.
    pub fn server(&self) -> &HostedServer {
        &self.server
    }

    /// Its definition, as the server gave it.
    pub fn item(&self) -> &T {
        &self.item
    }
}

impl Hosted<Tool> {
    /// Calls this tool on its own server, whichever others have one of the same name.
    pub fn call(&self, arguments: impl Serialize) -> PendingCall<CallToolResult, HostError> {
        self.server.call_tool(&self.item.name, arguments)
    }
}

impl Exportable for Hosted<Tool> {}

impl Named for Hosted<Tool> {
    fn definition(&self) -> &Tool {
        &self.item
    }

    fn export_name(&self) -> &str {
        &self.name
    }

    fn server_name(&self) -> Option<&str> {
        Some(self.server.name())
    }
}
