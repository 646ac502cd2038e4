//! Lists, as each caller has them.

use std::collections::HashSet;

use mcp_proto::{Call, Method, Reply, RpcError, types::*};

use super::{
    catalog::{Catalog, Numbered, cursor},
    entry::Offer,
    hook::Filter,
};
use crate::{
    Context, Error,
    item::{Item, ItemKind},
};

/// A filter is shown at least this many items at once, however small a page is.
const MIN_BATCH: usize = 256;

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

/// One page. Hidden items take no room in it, and there is a next page only if it shows something.
pub(super) async fn page(
    catalog: &Catalog,
    cx: &Context,
    kind: ItemKind,
    size: usize,
) -> Result<Reply, Error> {
    let mut start = catalog.start_of(kind, cursor_of(cx.served())?.as_deref())?;
    let mut shown = Vec::new();
    while shown.len() <= size {
        let mut batch = catalog.range(kind, start, size.saturating_add(1).max(MIN_BATCH));
        let Some((last, _)) = batch.last() else { break };
        start = last + 1;
        batch.retain(|(_, entry)| entry.is_for(cx.user(), None));
        apply_filters(cx, &mut batch).await?;
        shown.append(&mut batch);
    }

    let next = shown.get(size).map(|(number, _)| cursor(*number));
    let scope = catalog.is_personal(kind).then_some(CacheScope::Private);
    macro_rules! result {
        ($result:ty, $offer:path) => {{
            let definitions = shown.iter().take(size).filter_map(|(_, entry)| match &entry.offer {
                $offer(it) => Some(it.definition().clone()),
                _ => None,
            });
            let mut page = <$result>::new(Vec::from_iter(definitions));
            (page.next_cursor, page.cache_scope) = (next, scope);
            page.into()
        }};
    }
    Ok(match kind {
        ItemKind::Tool => result!(ListToolsResult, Offer::Tool),
        ItemKind::Prompt => result!(ListPromptsResult, Offer::Prompt),
        ItemKind::Resource => result!(ListResourcesResult, Offer::Resource),
        ItemKind::ResourceTemplate => result!(ListResourceTemplatesResult, Offer::Template),
    })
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
