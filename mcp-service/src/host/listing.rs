use std::{any::Any, ops::Range, sync::Arc};

use mcp_proto::types::{CallToolResult, Tool};
use serde::Serialize;

use super::{
    Host, HostError, HostedServer, ItemKind,
    catalog::Entry,
    fetch::{Fetch, Unless},
    fleet::SEPARATOR,
};
use crate::{Exportable, PendingCall, export::sealed::Sealed};

/// What a host's servers offer. One that fails takes nothing from the others.
#[derive(Debug)]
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
    pub(super) async fn of(host: &Host, kind: ItemKind, servers: Range<usize>) -> Self {
        let fleet = host.fleet();
        let start = |server| Fetch::start(fleet, kind, server, Unless::Fresh);
        let fetches = servers.clone().filter_map(start).collect::<Vec<_>>();
        Fetch::wait_for(&fetches, fleet).await;

        let mut listing = Self { items: Vec::new(), failures: Vec::new() };
        let mut fetches = fetches.iter().peekable();
        for index in servers {
            let fetch = fetches.next_if(|fetch| fetch.server == index);
            if let Some(failure) = fetch.and_then(|fetch| fetch.failure(fleet)) {
                listing.failures.push(failure);
                continue;
            }
            let entries = fleet.catalog(kind).lists[index].entries.clone();
            let prefix = fleet.members[index].prefix.as_ref().filter(|_| kind.takes_prefix());
            listing.items.extend(entries.iter().filter_map(|Entry { key, item }| {
                let name = prefix.map_or_else(|| key.clone(), |p| format!("{p}{SEPARATOR}{key}"));
                let item = item.clone().downcast().ok()?;
                Some(Hosted { name, server: HostedServer::new(host, index), item })
            }));
        }
        listing
    }

    pub(super) fn or_failure(mut self) -> Result<Vec<Hosted<T>>, HostError> {
        self.failures.pop().map_or(Ok(self.items), Err)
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

impl Sealed for Hosted<Tool> {}

impl Exportable for Hosted<Tool> {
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
