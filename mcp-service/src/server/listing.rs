//! Lists, as each caller has them.

use std::collections::HashSet;

use mcp_proto::{Call, Method, Reply, RpcError, types::*};

use super::{
    catalog::{Catalog, Numbered, cursor, unknown_cursor},
    hook::Filter,
};
use crate::{
    Context, Error, Server,
    item::{Definition, Item, ItemKind},
};

/// A filter is shown at least this many items at once, however small a page is.
const MIN_BATCH: usize = 256;

/// Starts the cursor of a page of a gateway's items. How many of them came before follows it.
const RELAYED: &str = "relayed-";
/// The same for a handler's own list.
const SLICED: &str = "after-";

/// The kind of item that `method` lists, if it is a list.
pub(super) fn kind_of(method: &str) -> Option<ItemKind> {
    match method {
        ListTools::NAME => Some(ItemKind::Tool),
        ListPrompts::NAME => Some(ItemKind::Prompt),
        ListResources::NAME => Some(ItemKind::Resource),
        ListResourceTemplates::NAME => Some(ItemKind::ResourceTemplate),
        _ => None,
    }
}

/// One page: of the server's own items, and after those of its gateway's.
pub(super) async fn page(
    server: &Server,
    cx: &Context,
    kind: ItemKind,
    size: usize,
) -> Result<Reply, Error> {
    let (catalog, fallback) = (&server.0.handlers.catalog, &server.0.handlers.fallback);
    let cursor = cursor_of(cx.served())?;
    let relayed = cursor.as_deref().and_then(|it| it.strip_prefix(RELAYED)?.parse().ok());
    let (mut page, skipped) = match relayed.filter(|_| fallback.is_some()) {
        Some(skipped) => (Page::default(), skipped),
        None => (own_page(catalog, cx, kind, cursor.as_deref(), size).await?, 0),
    };
    if let Some(fallback) = fallback.clone().filter(|_| page.next.is_none()) {
        // A gateway that has failed takes nothing from the server's own items.
        let others = match fallback.list(cx.clone(), kind).await {
            Err(_) if !page.shown.is_empty() => Vec::new(),
            others => keep_relayed(server, cx, others?).await?,
        };
        let room = size - page.shown.len();
        let end = room.saturating_add(skipped);
        page.next = (end < others.len()).then(|| format!("{RELAYED}{end}"));
        page.shown.extend(others.into_iter().skip(skipped).take(room));
    }

    let scope = catalog.is_personal(kind).then_some(CacheScope::Private);
    macro_rules! result {
        ($result:ty, $definition:path) => {{
            let definitions = page.shown.into_iter().filter_map(|definition| match definition {
                $definition(it) => Some(it),
                _ => None,
            });
            let mut result = <$result>::new(Vec::from_iter(definitions));
            (result.next_cursor, result.cache_scope) = (page.next, scope);
            result.into()
        }};
    }
    Ok(match kind {
        ItemKind::Tool => result!(ListToolsResult, Definition::Tool),
        ItemKind::Prompt => result!(ListPromptsResult, Definition::Prompt),
        ItemKind::Resource => result!(ListResourcesResult, Definition::Resource),
        ItemKind::ResourceTemplate => result!(ListResourceTemplatesResult, Definition::Template),
        ItemKind::Extension(kind) => {
            let items = page.shown.into_iter().filter_map(|definition| match definition {
                Definition::Extension { json, .. } => Some(json),
                _ => None,
            });
            Reply::page(kind, items.collect(), page.next, scope)
        }
    })
}

/// The page of `all` that the call's cursor names, and the cursor of the next.
pub(super) fn slice<T>(
    call: &Call,
    all: Vec<T>,
    size: usize,
) -> Result<(Vec<T>, Option<String>), RpcError> {
    let start = match cursor_of(call)?.filter(|cursor| !cursor.is_empty()) {
        Some(cursor) => cursor.strip_prefix(SLICED).and_then(|it| it.parse().ok()),
        None => Some(0_usize),
    };
    let start = start.ok_or_else(unknown_cursor)?;
    let end = start.saturating_add(size);
    let next = (end < all.len()).then(|| format!("{SLICED}{end}"));
    Ok((all.into_iter().skip(start).take(size).collect(), next))
}

#[derive(Default)]
struct Page {
    shown: Vec<Definition>,
    next: Option<String>,
}

/// Hidden items take no room in a page, and there is a next one only if it shows something.
async fn own_page(
    catalog: &Catalog,
    cx: &Context,
    kind: ItemKind,
    from: Option<&str>,
    size: usize,
) -> Result<Page, Error> {
    let mut start = catalog.start_of(kind, from)?;
    let mut shown = Vec::new();
    while shown.len() <= size {
        let mut batch = catalog.range(kind, start, size.saturating_add(1).max(MIN_BATCH));
        let Some((last, _)) = batch.last() else { break };
        start = last + 1;
        batch.retain(|(_, entry)| entry.is_for(cx.user(), None));
        apply_filters(cx, &mut batch).await?;
        shown.append(&mut batch);
    }
    Ok(Page {
        next: shown.get(size).map(|(number, _)| cursor(*number)),
        shown: shown.iter().take(size).map(|(_, entry)| entry.definition()).collect(),
    })
}

/// Leaves out those of a gateway's items that the server's own shadow, or that its filters hide.
async fn keep_relayed(
    server: &Server,
    cx: &Context,
    definitions: Vec<Definition>,
) -> Result<Vec<Definition>, Error> {
    let mut all = Vec::from_iter(definitions.into_iter().map(|it| (it.item(), it)));
    all.retain(|(item, _)| server.0.handlers.catalog.find_key(item.kind(), item.name()).is_none());
    for filter in &server.0.policy.filters {
        let kept = filter.keep(cx, all.iter().map(|(item, _)| item.clone()).collect()).await?;
        let kept = HashSet::<_>::from_iter(kept.iter().map(Item::address));
        all.retain(|(item, _)| kept.contains(&item.address()));
    }
    Ok(all.into_iter().map(|(_, definition)| definition).collect())
}

/// Every list has the same parameters.
fn cursor_of(call: &Call) -> Result<Option<String>, RpcError> {
    Ok(call.parse::<ListTools>()?.cursor)
}

/// Shows each filter the entries that are under it, all at once, and keeps those that it keeps.
async fn apply_filters(cx: &Context, entries: &mut Vec<Numbered>) -> Result<(), Error> {
    let mut filters = Vec::<Filter>::new();
    for filter in entries.iter().flat_map(|(_, entry)| &entry.policy.filters) {
        if !filters.contains(filter) {
            filters.push(filter.clone());
        }
    }
    for filter in filters {
        let is_under = |(_, entry): &Numbered| entry.policy.filters.contains(&filter);
        let items = entries.iter().filter(|it| is_under(it)).map(|(_, entry)| entry.item.clone());
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            let kept = filter.keep(cx, items).await?;
            let kept = HashSet::<_>::from_iter(kept.iter().map(Item::address));
            entries.retain(|it| !is_under(it) || kept.contains(&it.1.item.address()));
        }
    }
    Ok(())
}
