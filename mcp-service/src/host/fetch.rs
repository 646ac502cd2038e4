//! Fetches a server's list on a task of its own, which any number of callers may wait for.

use std::{any::Any, sync::Arc, time::Duration};

use mcp_proto::{CallError, Freshness, Method, Request, types::*};

use super::{
    HostError,
    fleet::{Fleet, Wait},
    list::{Entry, Stamp, Unless},
    member::{Connection, Member},
};
use crate::{Client, ItemKind, client::Call};

#[derive(Clone)]
pub(super) struct Fetch {
    kind: ItemKind,
    member: Arc<Member>,
    pub(super) began: Duration,
    /// Nobody waits for it beyond this.
    pub(super) deadline: Duration,
    number: u64,
}

impl Fetch {
    /// Starts one, or joins the one that is under way. `None` if there is no need.
    pub(super) fn start(
        fleet: &Arc<Fleet>,
        kind: ItemKind,
        member: &Arc<Member>,
        unless: Unless,
    ) -> Option<Self> {
        if member.has_list(kind, unless) || member.is_disabled() {
            return None;
        }

        let began = fleet.now();
        let since = member.connecting_since().unwrap_or(began);
        let mut list = member.list(kind);
        let is_new = list.fetching.is_none();
        // A slow server is waited for once, and then no more until it has answered in time.
        let deadline = if list.is_slow { began } else { since.saturating_add(fleet.patience) };
        let (began, deadline) = *list.fetching.get_or_insert((began, deadline));
        let fetch = Self { kind, member: member.clone(), began, deadline, number: list.fetched };
        drop(list);

        if is_new {
            fleet.runtime.spawn(Box::pin(fetch.clone().run(fleet.clone())));
        }
        Some(fetch)
    }

    /// Why there is no list to use, if there is none. While a fetch is late, a list that has only
    /// expired will do.
    pub(super) fn failure(&self, fleet: &Fleet) -> Option<HostError> {
        if self.has_ended() {
            return self.member.list(self.kind).error.clone();
        }
        let will_do = self.member.has_list(self.kind, Unless::Unchanged);
        (!will_do).then(|| self.member.unavailable(fleet.impatience()))
    }

    async fn run(self, fleet: Arc<Fleet>) {
        let member = &self.member;
        let connection = member.connection().await.map_err(|error| member.unavailable(error));
        let asked = fleet.now();
        let download = async {
            let Connection { client, number } = connection?;
            let listed = list(&client, self.kind).await;
            let (mut entries, freshness) = listed.map_err(|error| member.failed(error))?;
            if fleet.hides_app_only_tools {
                Entry::hide_app_only_tools(&mut entries);
            }
            Ok((entries, Stamp { connection: number, freshness }))
        };
        let outcome = download.await;
        let is_slow = fleet.now().saturating_sub(asked) > fleet.patience
            || matches!(outcome, Err(HostError::Call { error: CallError::Timeout(_), .. }));
        fleet.catalog(self.kind).store(member, outcome, is_slow);
        fleet.fetched.notify_all();
    }

    fn has_ended(&self) -> bool {
        self.member.list(self.kind).fetched > self.number
    }
}

/// For a caller that wants this one server's list, and so is not bound by the host's patience.
pub(super) async fn alone(
    fleet: &Arc<Fleet>,
    kind: ItemKind,
    member: &Arc<Member>,
    unless: Unless,
    wait: Wait,
) -> Result<(), HostError> {
    let Some(fetch) = Fetch::start(fleet, kind, member, unless) else { return Ok(()) };
    wait_for(&[Fetch { deadline: wait.deadline, ..fetch.clone() }], fleet).await;
    if !fetch.has_ended() {
        return Err(member.unavailable(CallError::Timeout(wait.timeout)));
    }
    fetch.failure(fleet).map_or(Ok(()), Err)
}

/// Waits for each of `fetches` to end, or to pass its deadline.
pub(super) async fn wait_for(fetches: &[Fetch], fleet: &Fleet) {
    for fetch in fetches.iter().filter(|fetch| fetch.deadline > fleet.now()) {
        let ended = fleet.fetched.until(|| fetch.has_ended().then_some(()));
        fleet.until(fetch.deadline, ended).await;
    }
}

type Listed = Result<(Vec<Entry>, Option<Freshness>), CallError>;

async fn list(client: &Client, kind: ItemKind) -> Listed {
    match kind {
        ItemKind::Tool => list_of::<ListTools, _>(client, |r| r.tools, |t| &t.name).await,
        ItemKind::Prompt => list_of::<ListPrompts, _>(client, |r| r.prompts, |p| &p.name).await,
        ItemKind::Resource => {
            list_of::<ListResources, _>(client, |r| r.resources, |r| &r.uri).await
        }
        ItemKind::ResourceTemplate => {
            let templates = |result: ListResourceTemplatesResult| result.resource_templates;
            let mut listed =
                list_of::<ListResourceTemplates, _>(client, templates, |t| &t.uri_template).await?;
            Entry::compile(&mut listed.0);
            Ok(listed)
        }
        ItemKind::Extension(_) => Ok((Vec::new(), None)),
    }
}

async fn list_of<M: Method + Default, T: Any + Send + Sync>(
    client: &Client,
    items: fn(M::Result) -> Vec<T>,
    key: fn(&T) -> &String,
) -> Listed {
    let done = Call::new(Request::new(&M::default()).for_cache()).start(client.clone()).await?;
    let entry = |item| Entry::new(key(&item).clone(), item);
    Ok((items(done.parse()?).into_iter().map(entry).collect(), done.response.freshness()))
}
