//! Paged lists.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ClientEvent, ClientSession, Freshness, MAX_EVENTS, Response, calls::Step};
use crate::{
    CallError, CallId, Json, Method,
    json::lenient::respelled,
    mirror::Mirrors,
    rpc::{Printable, Quoted},
    types::*,
};

#[derive(Debug)]
pub(super) struct Pages {
    /// Where the page that has been asked for starts, unless it is the first.
    pub(super) cursor: Option<String>,
    seen: BTreeSet<String>,
    items: Vec<Json>,
    bytes: usize,
    freshness: Option<Freshness>,
}

impl Pages {
    pub(super) fn new(freshness: Option<Freshness>) -> Self {
        Self { cursor: None, seen: BTreeSet::new(), items: Vec::new(), bytes: 0, freshness }
    }
}

impl ClientSession {
    pub(super) fn page_arrived(
        &mut self,
        call: CallId,
        page: Json,
    ) -> Result<Option<Response>, CallError> {
        let modern = self.is_modern();
        let mirrors_headers = self.config.stream_per_message && modern;
        let limits = &self.wire.settings.limits;
        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(None) };
        let (Step::Paging(pages), Some(key)) = (&mut outgoing.step, outgoing.rule.items) else {
            return Ok(None);
        };
        let (items, next) = (items_of(&page, key)?, next_cursor(&page, modern)?);

        if let Some(freshness) = &mut pages.freshness {
            freshness.add_page(self.wire.now, &page, modern);
        }
        pages.bytes += page.held_bytes();
        items.for_each_item(|item| {
            if pages.items.len() <= limits.max_list_items {
                pages.items.push(item);
            }
        });
        if pages.items.len().max(pages.seen.len()) > limits.max_list_items {
            return Err(CallError::Limit("max_list_items"));
        }
        if let Some(next) = next.clone().filter(|_| outgoing.request.all_pages) {
            if pages.bytes > limits.max_held_bytes {
                return Err(CallError::Limit("max_held_bytes"));
            }
            if !pages.seen.insert(next.clone()) {
                return Err(CallError::PeerMisbehaved(
                    "the list's pages go round in a circle".into(),
                ));
            }
            pages.cursor = Some(next);
            self.send_own_request(call);
            return Ok(None);
        }

        let mut tools = Vec::new();
        pages.items.retain(|item| {
            let read = match &*outgoing.request.method {
                ListTools::NAME => read_tool(item, mirrors_headers).map(|tool| tools.push(tool)),
                ListPrompts::NAME => read::<Prompt>(item).map(drop),
                ListResources::NAME => read::<Resource>(item).map(drop),
                ListResourceTemplates::NAME => read::<ResourceTemplate>(item).map(drop),
                _ => read::<Task>(item).map(drop),
            };
            let Err(how) = read else { return true };
            if self.events.len() < MAX_EVENTS {
                self.events.push_back(ClientEvent::PeerMisbehaved { how });
            }
            false
        });
        let whole = Json::object(|whole| {
            whole.put(key, &pages.items);
            whole.spread_raw(&page, |member| member != key && member != "nextCursor");
            whole.put_some("nextCursor", next.as_ref());
        });
        // A listing that crossed a notice of a change is not kept.
        let current = pages.freshness.filter(|freshness| !self.changes.since(freshness));
        if let Some(freshness) = current.filter(|_| outgoing.request.method == ListTools::NAME) {
            let from_start =
                outgoing.request.params.json().get("cursor").is_none_or(|c| c.as_str() == "null");
            let complete = (from_start && next.is_none()).then_some(freshness);
            self.tools.learn(tools, complete, limits);
        }
        Ok(Some(Response { freshness: pages.freshness, ..Response::new(whole) }))
    }
}

/// Go writes an empty list as null or leaves it out, and Lua as an object. Anything unknown in its
/// place may be the list under another name, or an error.
fn items_of(page: &Json, key: &str) -> Result<Json, CallError> {
    const USUAL: [&str; 5] = ["_meta", "cacheScope", "nextCursor", "resultType", "ttlMs"];
    let (items, mut is_mistake) = (page.get(key), false);
    match items.as_ref().map(Json::as_str) {
        Some(items) => is_mistake = !items.starts_with('[') && !matches!(items, "null" | "{}"),
        None => page.for_each_member(|name, _| is_mistake |= !USUAL.contains(&name)),
    }
    if is_mistake {
        let why = format!("`{key}` must be a list: {}", Quoted(page.as_str()));
        return Err(CallError::malformed("the result", why));
    }
    Ok(items.unwrap_or_default())
}

/// Only 2026-07-28 says that the empty string is a cursor. Before, servers mean none by it.
fn next_cursor(page: &Json, modern: bool) -> Result<Option<String>, CallError> {
    let Some(cursor) = page.get("nextCursor").filter(|it| it.as_str() != "false") else {
        return Ok(None);
    };
    let cursor = cursor.parse::<Value>().and_then(respelled::<_, Option<String>>);
    let cursor = cursor.map_err(|error| CallError::malformed("`nextCursor`", error))?;
    Ok(cursor.filter(|cursor| modern || !cursor.is_empty()))
}

fn read<T: DeserializeOwned>(item: &Json) -> Result<T, String> {
    item.parse().map_err(|why| left_out(item.as_str(), why))
}

/// A modern HTTP client must leave out a tool whose arguments it cannot mirror in headers.
fn read_tool(item: &Json, mirrors_headers: bool) -> Result<Tool, String> {
    let tool = read::<Tool>(item)?;
    if mirrors_headers {
        Mirrors::of(&tool.input_schema)
            .map_err(|why| format!("tool {}", left_out(&tool.name, why)))?;
    }
    Ok(tool)
}

fn left_out(item: &str, why: impl ToString) -> String {
    format!("{} was left out of the list: {}", Quoted(item), Printable(&why.to_string()))
}
