use std::{any::Any, sync::Arc};

use mcp_proto::types::{CallToolResult, Tool};
use serde::Serialize;

use super::HostedServer;
use crate::{
    Exportable, ItemKind, PendingCall,
    export::sealed::Named,
    host::{
        Host, HostError,
        fetch::{self, Fetch},
        fleet::SEPARATOR,
        list::{Entry, Unless},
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
        let start = |it: HostedServer| (Fetch::start(fleet, kind, &it.member, Unless::Fresh), it);
        let servers = host.servers().map(start).collect::<Vec<_>>();
        let fetches = servers.iter().filter_map(|(fetch, _)| fetch.clone()).collect::<Vec<_>>();
        fetch::wait_for(&fetches, fleet).await;

        let mut listing = Self { items: Vec::new(), failures: Vec::new() };
        for (fetch, server) in servers {
            match fetch.and_then(|fetch| fetch.failure(fleet)) {
                Some(_) if server.member.is_removed() => {}
                Some(failure) => listing.failures.push(failure),
                None => listing.items.extend(Self::cached(&server, kind, Entry::is_shown)),
            }
        }
        listing
    }

    pub(super) fn cached(
        server: &HostedServer,
        kind: ItemKind,
        is_wanted: fn(&Entry) -> bool,
    ) -> Vec<Hosted<T>> {
        let entries = server.member.list(kind).entries.clone();
        let prefix = server.member.prefix.as_ref().filter(|_| kind.takes_prefix());
        let hosted = |Entry { key, item, .. }: &Entry| {
            let name = prefix.map_or_else(|| key.clone(), |p| format!("{p}{SEPARATOR}{key}"));
            Some(Hosted { name, server: server.clone(), item: item.clone().downcast().ok()? })
        };
        entries.iter().filter(|entry| is_wanted(entry)).filter_map(hosted).collect()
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
