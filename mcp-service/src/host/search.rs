//! Finds which server has a name, fetching as few lists as will tell.

use std::{sync::Arc, time::Duration};

use futures_lite::future::or;

use super::{
    HostError,
    fetch::{self, Fetch},
    fleet::{Fleet, Wait},
    list::Unless,
    member::Member,
};
use crate::ItemKind;

/// How long a connected server gets for its list, once another is known to have a name. Without
/// this, the first to answer would take a call that is ambiguous.
const RIVAL_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Search<'a> {
    pub(super) fleet: &'a Arc<Fleet>,
    pub(super) kind: ItemKind,
    /// As servers list it.
    pub(super) name: &'a str,
    pub(super) wait: Wait,
}

impl Search<'_> {
    pub(super) async fn is_on(&self, member: &Arc<Member>) -> Result<bool, HostError> {
        let is_listed = || self.listers().iter().any(|lister| lister.index == member.index);
        // Many servers' lists expire at once, and a listing for each call would double the traffic.
        let unless = if is_listed() { Unless::Unchanged } else { Unless::Fresh };
        let failure = fetch::alone(self.fleet, self.kind, member, unless, self.wait).await.err();
        let is_listed = is_listed();
        failure.filter(|_| !is_listed).map_or(Ok(is_listed), Err)
    }

    pub(super) async fn among_all(&self) -> Result<Arc<Member>, HostError> {
        let Self { fleet, kind, .. } = *self;
        let known = self.owners();
        let unless = if known.len() == 1 { Unless::Unchanged } else { Unless::Fresh };
        self.wait_for(self.refresh(&known, unless)).await;

        let mut fetches = Vec::new();
        if self.owners().is_empty() {
            fetches = self.refresh(&fleet.members(), Unless::Fresh);
            let found = fleet.fetched.until(|| self.owners().first().map(drop));
            or(found, self.wait_for(fetches.clone())).await;
        }
        self.wait_for(self.rivals()).await;

        let (owners, name) = (self.owners(), || self.name.to_owned());
        match &owners[..] {
            [owner] => Ok(owner.clone()),
            [_, _, ..] => {
                let servers = owners.iter().map(|owner| owner.name.to_string()).collect();
                Err(HostError::Ambiguous { kind, name: name(), servers })
            }
            [] => {
                let mut failures = Vec::from_iter(fetches.iter().filter_map(|f| f.failure(fleet)));
                failures.dedup();
                Err(HostError::NotFound { kind, name: name(), failures })
            }
        }
    }

    fn owners(&self) -> Vec<Arc<Member>> {
        let mut owners = self.listers();
        if owners.is_empty() && self.kind == ItemKind::Resource {
            owners.extend(self.fleet.members().into_iter().filter(|member| {
                let templates = member.list(ItemKind::ResourceTemplate).entries.clone();
                templates.iter().any(|template| template.matches(self.name))
            }));
        }
        owners
    }

    fn listers(&self) -> Vec<Arc<Member>> {
        self.fleet.catalog(self.kind).owners.get(self.name).cloned().unwrap_or_default()
    }

    /// The connected servers that may have the name too: those that have never been listed, and
    /// before a template is settled for, any whose resources have changed.
    fn rivals(&self) -> Vec<Fetch> {
        let by_template = self.kind == ItemKind::Resource && self.listers().is_empty();
        let mut rivals = Vec::new();
        for kind in self.kinds() {
            let suspects: Vec<_> = if by_template {
                self.fleet.members().into_iter().filter(|it| !it.list(kind).has_refused()).collect()
            } else {
                self.fleet.catalog(kind).unlisted.values().cloned().collect()
            };
            let connected = suspects.iter().filter(|member| member.current().is_some());
            rivals.extend(
                connected.filter_map(|it| Fetch::start(self.fleet, kind, it, Unless::Unchanged)),
            );
        }
        for fetch in &mut rivals {
            fetch.deadline = fetch.deadline.min(fetch.began + RIVAL_GRACE);
        }
        rivals
    }

    fn refresh(&self, members: &[Arc<Member>], unless: Unless) -> Vec<Fetch> {
        let lists = members.iter().flat_map(|member| self.kinds().map(move |kind| (kind, member)));
        lists.filter_map(|(kind, member)| Fetch::start(self.fleet, kind, member, unless)).collect()
    }

    async fn wait_for(&self, mut fetches: Vec<Fetch>) {
        for fetch in &mut fetches {
            fetch.deadline = fetch.deadline.min(self.wait.deadline);
        }
        fetch::wait_for(&fetches, self.fleet).await;
    }

    fn kinds(&self) -> impl Iterator<Item = ItemKind> {
        let templates = (self.kind == ItemKind::Resource).then_some(ItemKind::ResourceTemplate);
        [self.kind].into_iter().chain(templates)
    }
}
