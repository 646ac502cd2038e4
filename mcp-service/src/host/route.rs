//! Finds the server for a call.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use mcp_proto::{CallError, UriTemplate};

use super::{
    Host, HostError, HostedServer, ItemKind,
    catalog::Entry,
    fetch::{Fetch, Unless},
    fleet::{Fleet, SEPARATOR},
};
use crate::{
    PendingCall,
    client::{Call, Done},
    future::race,
    trace::server_span,
};

/// How long a connected server gets for its first list, once another is known to have a name.
/// Without this, the first to answer would take a call that is ambiguous.
const RIVAL_GRACE: Duration = Duration::from_secs(1);
/// Matching takes memory in proportion to the square of a template's length.
const MAX_TEMPLATE: usize = 1024;

pub(super) enum Route {
    To(usize),
    Find(Search),
}

pub(super) struct Search {
    kind: ItemKind,
    /// As the caller gave it.
    name: String,
    /// As servers list it.
    key: String,
    among: Range<usize>,
}

impl Route {
    /// Also returns the name without its prefix.
    pub(super) fn by_name(fleet: &Fleet, kind: ItemKind, name: &str) -> (Self, String) {
        let prefixed = name.split_once(SEPARATOR).filter(|_| kind.takes_prefix());
        let prefixed =
            prefixed.and_then(|(prefix, key)| Some((*fleet.by_prefix.get(prefix)?, key)));
        let (among, key) = prefixed.map_or((fleet.everyone(), name), |(at, key)| (at..at + 1, key));
        (Self::Find(Search { kind, name: name.into(), key: key.into(), among }), key.into())
    }

    pub(super) fn call<T: 'static>(
        self,
        host: &Host,
        call: Call,
        read: fn(HostedServer, Done) -> Result<T, CallError>,
    ) -> PendingCall<T, HostError> {
        let host = host.clone();
        PendingCall::new(call, move |call| async move {
            let server = self.resolve(&host).await?;
            let connection = server.connection(call.timeout).await?;
            let done = call.start(connection.client).await;
            let _span = server_span(server.name()).entered();
            done.and_then(|done| read(server.clone(), done)).map_err(|e| server.member().failed(e))
        })
    }

    pub(super) async fn resolve(self, host: &Host) -> Result<HostedServer, HostError> {
        let index = match self {
            Self::To(index) => index,
            Self::Find(search) => search.run(host.fleet()).await?,
        };
        Ok(HostedServer::new(host, index))
    }
}

impl Search {
    async fn run(self, fleet: &Arc<Fleet>) -> Result<usize, HostError> {
        // Many servers' lists expire at once, and a listing for each call would double the traffic.
        let known = self.owners(fleet);
        let unless = if known.len() == 1 { Unless::Unchanged } else { Unless::Fresh };
        Fetch::wait_for(&self.refresh(fleet, known, unless), fleet).await;

        let mut fetches = Vec::new();
        if self.owners(fleet).is_empty() {
            fetches = self.refresh(fleet, self.among.clone(), Unless::Fresh);
            let found = fleet.fetched.until(|| self.owners(fleet).first().map(drop));
            race(found, Fetch::wait_for(&fetches, fleet)).await;
        }
        Fetch::wait_for(&self.rivals(fleet), fleet).await;

        let (owners, kind) = (self.owners(fleet), self.kind);
        match (owners.first(), owners.len()) {
            (Some(&owner), 1) => Ok(owner),
            (Some(_), _) => {
                Err(HostError::Ambiguous { kind, name: self.name, servers: fleet.names(owners) })
            }
            (None, _) => {
                let failures = fetches.iter().filter_map(|fetch| fetch.failure(fleet)).collect();
                Err(HostError::NotFound { kind, name: self.name, failures })
            }
        }
    }

    fn owners(&self, fleet: &Fleet) -> BTreeSet<usize> {
        let listers = fleet.catalog(self.kind).owners.get(&self.key).cloned();
        let mut owners = listers.unwrap_or_default();
        owners.retain(|owner| self.among.contains(owner));
        if owners.is_empty() && self.kind == ItemKind::Resource {
            owners.extend(self.among.clone().filter(|server| self.fits_template(fleet, *server)));
        }
        owners
    }

    fn fits_template(&self, fleet: &Fleet, server: usize) -> bool {
        let templates = fleet.catalog(ItemKind::ResourceTemplate).lists[server].entries.clone();
        templates.iter().any(|Entry { key: template, .. }| {
            template.len() <= MAX_TEMPLATE
                && self.key.starts_with(template.split('{').next().unwrap_or_default())
                && template.parse().is_ok_and(|t: UriTemplate| t.matches(&self.key).is_some())
        })
    }

    fn refresh(
        &self,
        fleet: &Arc<Fleet>,
        servers: impl IntoIterator<Item = usize>,
        unless: Unless,
    ) -> Vec<Fetch> {
        let lists = servers.into_iter().flat_map(|at| self.kinds().map(move |kind| (kind, at)));
        lists.filter_map(|(kind, server)| Fetch::start(fleet, kind, server, unless)).collect()
    }

    fn rivals(&self, fleet: &Fleet) -> Vec<Fetch> {
        let mut rivals = Vec::<Fetch>::new();
        for kind in self.kinds() {
            rivals.extend(fleet.catalog(kind).firsts.range(self.among.clone()).map(|(_, f)| f));
        }
        rivals.retain_mut(|fetch| {
            fetch.deadline = fetch.deadline.min(fetch.began + RIVAL_GRACE);
            fleet.members[fetch.server].current().is_some()
        });
        rivals
    }

    fn kinds(&self) -> impl Iterator<Item = ItemKind> {
        let templates = (self.kind == ItemKind::Resource).then_some(ItemKind::ResourceTemplate);
        [self.kind].into_iter().chain(templates)
    }
}
