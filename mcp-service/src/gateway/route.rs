//! Which server a call is for.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{Call, Capability, Peer, RpcError, UriTemplate};

use super::{
    connection::Connection,
    downstream::Downstream,
    lists,
    upstream::{Upstream, Use},
    upstreams::Upstreams,
};
use crate::{
    Context, Error, ServerState,
    future::{join_all, within},
    item::{Definition, Item, ItemKind},
    sync::Flag,
};

/// How long the other servers get to say that they have a URI too, once one has.
const RIVAL_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Route {
    pub(super) upstream: Arc<Upstream>,
    /// The call under the name that the server knows.
    pub(super) call: Call,
}

/// `None` if no server has what the call is for.
pub(super) async fn find(upstreams: &Upstreams, cx: &Context) -> Result<Option<Route>, Error> {
    let (call, target) = (cx.served(), cx.served().item());
    let upstream = match (target.as_ref().map(ItemKind::of), upstreams.sole()) {
        (Some((kind, name)), _) if kind.takes_prefix() => {
            return Ok(upstreams.by_prefix(name).map(|(upstream, own)| Route {
                upstream: upstream.clone(),
                call: if own == name { call.clone() } else { call.with_name(own) },
            }));
        }
        (Some((kind, uri)), None) => Box::pin(owner(upstreams, cx, kind, uri)).await?,
        (_, sole) => sole,
    };
    Ok(upstream.map(|upstream| Route { upstream: upstream.clone(), call: call.clone() }))
}

/// What a call uses, as a list would show it: a tool has annotations, and a URI may be a template's.
pub(super) async fn item(upstreams: &Upstreams, cx: &Context, named: Item) -> Result<Item, Error> {
    let (unlisted, kind, name) = (named.clone(), named.kind(), named.name());
    let Some(Route { upstream, call }) = find(upstreams, cx).await? else { return Ok(unlisted) };
    let (own, listed) = (call.target().unwrap_or_default(), lists::of(&upstream, cx, kind).await?);
    let mut items = listed.iter().map(Definition::item);
    match kind {
        ItemKind::Tool => {
            let annotations =
                items.find(|it| it.name() == own).and_then(|it| it.annotations().cloned());
            Ok(Item::new(kind, name, annotations))
        }
        ItemKind::Resource if !items.any(|item| item.name() == name) => {
            let templates = lists::of(&upstream, cx, ItemKind::ResourceTemplate).await?;
            let matches = |item: &Item| {
                UriTemplate::of_peer(item.name()).is_some_and(|it| it.matches(name).is_some())
            };
            Ok(templates.iter().map(Definition::item).find(matches).unwrap_or(unlisted))
        }
        _ => Ok(unlisted),
    }
}

/// What a server says of a URI.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Listed,
    /// It has other resources, or has not said.
    Possible,
    Impossible,
}

/// URIs take no prefix. One goes to the server that lists it, has a template for it or has an item
/// that refers to it, else to the one whose result linked to it, and else to the only one that has
/// resources. The names of an extension's items are routed in the same way.
async fn owner<'a>(
    upstreams: &'a Upstreams,
    cx: &Context,
    kind: ItemKind,
    uri: &str,
) -> Result<Option<&'a Arc<Upstream>>, Error> {
    let Some((_, first)) = upstreams.all().next() else { return Ok(None) };
    let (client, runtime) = (first.caller_of(cx)?, &*first.settings.runtime);
    let is_found = Flag::default();
    let claims = upstreams.all().map(async |(_, upstream)| {
        let too_late = async {
            is_found.wait().await;
            if !upstream.hints.is_slow.load(Relaxed) {
                runtime.sleep(RIVAL_GRACE).await;
            }
            Claim::Possible
        };
        let asking = or(claim(upstream, &client, kind, uri), too_late);
        let patience = upstream.settings.options.patience;
        let claim = within(runtime, patience, asking).await.unwrap_or(Claim::Possible);
        if upstream.hints.has_linked(&client.user, uri) {
            is_found.set();
        } else if claim == Claim::Listed {
            is_found.set();
            // While its server is down an item would otherwise be unknown, and clients take that as final.
            if matches!(kind, ItemKind::Extension(_)) {
                upstream.hints.note_link(&client.user, uri);
            }
        }
        (upstream, claim)
    });
    let claims = join_all(claims).await;

    let with = |wanted| Vec::from_iter(claims.iter().filter(|it| it.1 == wanted).map(|it| it.0));
    let (listed, possible) = (with(Claim::Listed), with(Claim::Possible));
    let linked = Vec::from_iter(
        possible.iter().copied().filter(|it| it.hints.has_linked(&client.user, uri)),
    );
    match (&listed[..], &linked[..], &possible[..]) {
        ([owner], ..) | ([], [owner], _) | ([], [], [owner]) => Ok(Some(owner)),
        ([], [], _) => Ok(None),
        ([], rivals, _) | (rivals, ..) => {
            let names = Vec::from_iter(rivals.iter().map(|upstream| &upstream.name));
            let why = format!("the servers {names:?} all have {uri:?}; serve them apart to use it");
            Err(RpcError::invalid_params(why).into())
        }
    }
}

/// Whether one of the server's items refers to a resource, which need then be in no list.
async fn mentions(connection: &Connection, uri: &str) -> bool {
    let kinds =
        Vec::from_iter(connection.settings().lists().map(|(kind, ..)| ItemKind::Extension(kind)));
    for kind in [ItemKind::Tool].into_iter().chain(kinds) {
        if lists::fetch(connection, kind).await.iter().flatten().any(|it| it.mentions(uri)) {
            return true;
        }
    }
    false
}

async fn claim(upstream: &Arc<Upstream>, client: &Downstream, kind: ItemKind, uri: &str) -> Claim {
    let Ok(lease) = upstream.lease(client, Use::Look).await else { return Claim::Possible };
    let is_listed = match kind {
        ItemKind::Resource => {
            lease.host.find_resource(uri).await.is_ok() || mentions(&lease, uri).await
        }
        ItemKind::Extension(_) => {
            lists::fetch(&lease, kind).await.iter().flatten().any(|it| it.item().name() == uri)
        }
        _ => lease.host.list_resource_templates().await.items.iter().any(|it| it.name() == uri),
    };
    let has_kind = |peer: &Peer| match kind {
        ItemKind::Extension(kind) => (upstream.settings.lists())
            .any(|(its, spec, _)| its == kind && spec.settings_of(peer).is_ok()),
        _ => peer.capabilities.has(Capability::Resources),
    };
    match lease.server().map(|server| server.state()) {
        _ if is_listed => Claim::Listed,
        Ok(ServerState::Connected(peer)) if !has_kind(&peer) => Claim::Impossible,
        _ => Claim::Possible,
    }
}
