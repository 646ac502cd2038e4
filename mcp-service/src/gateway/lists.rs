//! The servers' lists, as each client has them.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{CallError, Json, ServerSession, extension::Kind};

use super::{
    connection::Connection,
    failure,
    upstream::{Upstream, Use},
    upstreams::Upstreams,
};
use crate::{
    Context, Error, HostError, Listing,
    future::{join_all, within},
    item::{Definition, ItemKind},
};

/// A connection's own patience runs out first, since it may have an older list that will do.
const MARGIN: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);

/// A server that fails is left out, unless all do.
pub(super) async fn of_all(
    upstreams: &Upstreams,
    cx: &Context,
    kind: ItemKind,
) -> Result<Vec<Definition>, Error> {
    let lists = upstreams.all().map(async |(prefix, upstream)| {
        let mut list = of(upstream, cx, kind).await?;
        list.iter_mut().for_each(|definition| definition.add_prefix(prefix));
        Ok::<_, Error>(list)
    });
    let merged = join_all(lists).await.into_iter().reduce(|all, list| match (all, list) {
        (Ok(mut all), Ok(mut list)) => {
            all.append(&mut list);
            Ok(all)
        }
        (all, list) => all.or::<Error>(list),
    });
    let merged = merged.unwrap_or(Ok(Vec::new()))?;
    Ok(if let ItemKind::Extension(_) = kind { without_rivals(merged) } else { merged })
}

/// An extension's items take no prefix. A client must never be given one server's for another's, so
/// those that share a name are left out.
fn without_rivals(mut all: Vec<Definition>) -> Vec<Definition> {
    let mut counts = HashMap::<String, usize>::new();
    for definition in &all {
        *counts.entry(definition.item().name().into()).or_default() += 1;
    }
    for (name, _) in counts.iter().filter(|(_, count)| **count > 1) {
        tracing::warn!(
            "{name:?} is listed more than once, and so is left out; serve its servers apart"
        );
    }
    all.retain(|definition| counts[definition.item().name()] == 1);
    all
}

/// One server's list, without prefixes.
pub(super) async fn of(
    upstream: &Arc<Upstream>,
    cx: &Context,
    kind: ItemKind,
) -> Result<Vec<Definition>, Error> {
    let Upstream { name, hints, settings, .. } = &**upstream;
    let (client, patience) = (upstream.caller_of(cx)?, hints.patience(&settings.options));
    let late = || failure::unavailable(name, &CallError::Timeout(patience));
    let lease = within(&*settings.runtime, patience + MARGIN, upstream.lease(&client, Use::Look));
    let lease = lease.await.ok_or_else(late)??;

    // A legacy server often asks for roots as soon as its session has begun.
    let call = lease.session().map(|_| lease.calls.open(cx, &client));
    let fetching = async {
        let Some(call) = &call else { return fetch(&lease, kind).await };
        let list = call.follow(cx, fetch(&lease, kind)).await;
        within(&*settings.runtime, MARGIN, call.await_guessed()).await;
        list
    };
    let list = within(&*settings.runtime, patience + MARGIN, fetching).await;

    let is_missing = matches!(list, None | Some(Err(HostError::Unavailable { .. })));
    hints.is_slow.store(is_missing, Relaxed);
    if is_missing && !lease.is_awaited.swap(true, Relaxed) {
        settings.runtime.spawn(Box::pin(announce_when_back(upstream.clone(), lease.clone(), kind)));
    }
    let list = list.ok_or_else(late)?.map_err(|error| match error {
        HostError::Call { error, .. } => failure::of_call(name, error),
        error => failure::unavailable(name, &error),
    })?;
    list.iter().for_each(|definition| hints.note_listed(definition));
    Ok(list)
}

/// The client has been given a list without this server's items, and may keep it.
async fn announce_when_back(upstream: Arc<Upstream>, connection: Arc<Connection>, kind: ItemKind) {
    let waiting = async {
        loop {
            upstream.settings.runtime.sleep(RETRY).await;
            match fetch(&connection, kind).await {
                Err(HostError::Unavailable { .. }) => {}
                outcome => return outcome.is_ok(),
            }
        }
    };
    let retired = async {
        connection.retired.wait().await;
        false
    };
    let is_back = or(retired, waiting).await;
    connection.is_awaited.store(false, Relaxed);
    if is_back {
        upstream.hints.is_slow.store(false, Relaxed);
        connection.tell(ServerSession::publish_lists);
    }
}

pub(super) async fn fetch(
    connection: &Connection,
    kind: ItemKind,
) -> Result<Vec<Definition>, HostError> {
    let host = &connection.host;
    match kind {
        ItemKind::Tool => {
            let tools = whole(host.list_tools().await)?;
            let (client, _) = connection.client().await?;
            Ok(tools.map(|tool| Definition::Tool(tool.relayed(client.server()))).collect())
        }
        ItemKind::Prompt => Ok(whole(host.list_prompts().await)?.map(Definition::Prompt).collect()),
        ItemKind::Resource => {
            Ok(whole(host.list_resources().await)?.map(Definition::Resource).collect())
        }
        ItemKind::ResourceTemplate => {
            Ok(whole(host.list_resource_templates().await)?.map(Definition::Template).collect())
        }
        ItemKind::Extension(kind) => fetch_items(connection, kind).await,
    }
}

async fn fetch_items(
    connection: &Connection,
    kind: &'static Kind,
) -> Result<Vec<Definition>, HostError> {
    let (client, _) = connection.client().await?;
    let list = connection
        .settings()
        .lists()
        .find(|(its, spec, _)| *its == kind && client.extension(spec).is_ok());
    let Some((_, _, method)) = list else { return Ok(Vec::new()) };
    let response = connection.server()?.request_raw(method, Json::default()).all_pages().await?;
    // The session has made a list of the pages, and left out any item without a name.
    let items = response.json().get(kind.list()).and_then(|items| items.parse::<Vec<Json>>().ok());
    let define = |json: Json| {
        Some(Definition::Extension { kind, name: json.get(kind.key())?.parse().ok()?, json })
    };
    Ok(items.into_iter().flatten().filter_map(define).collect())
}

fn whole<T: Clone>(mut listing: Listing<T>) -> Result<impl Iterator<Item = T>, HostError> {
    let items = listing.items.into_iter().map(|hosted| hosted.item().clone());
    listing.failures.pop().map_or(Ok(items), Err)
}
