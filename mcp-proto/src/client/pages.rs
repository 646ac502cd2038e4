//! Paged lists.

use std::collections::BTreeSet;

use super::{ClientEvent, ClientSession, Freshness, MAX_EVENTS, Response, calls::Step};
use crate::{
    CallError, CallId, Json, Method,
    http::Mirrors,
    rpc::{Printable, Quoted},
    types::{ListTools, Tool},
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
        let limits = &self.core.settings.limits;
        let Some(outgoing) = self.calls.get_mut(call.0) else { return Ok(None) };
        let (Step::Paging(pages), Some(key)) = (&mut outgoing.step, outgoing.rule.items) else {
            return Ok(None);
        };
        let items = page.get(key).filter(|items| items.as_str().starts_with('['));
        let items = items
            .ok_or_else(|| CallError::malformed("the result", format!("`{key}` must be a list")))?;
        let next =
            page.get("nextCursor").map(|cursor| cursor.parse::<Option<String>>()).transpose();
        let next = next.map_err(|error| CallError::malformed("`nextCursor`", error))?.flatten();

        if let Some(freshness) = &mut pages.freshness {
            freshness.add_page(self.core.now, &page, modern);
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

        let listed = pages.items.len();
        if outgoing.request.method == ListTools::NAME && mirrors_headers {
            pages.items.retain(|tool| {
                let complaint = header_complaint(tool);
                let is_usable = complaint.is_none();
                self.events.extend(
                    complaint
                        .filter(|_| self.events.len() < MAX_EVENTS)
                        .map(|how| ClientEvent::PeerMisbehaved { how }),
                );
                is_usable
            });
        }
        let whole = match pages.cursor.is_none() && pages.items.len() == listed {
            true => page,
            false => Json::object(|whole| {
                whole.put(key, &pages.items);
                whole.spread_raw(&page, |member| member != key && member != "nextCursor");
                whole.put_some("nextCursor", next.as_ref());
            }),
        };
        // A listing that crossed a notice of a change is not kept.
        let current = pages.freshness.filter(|freshness| !self.changes.since(freshness));
        if let Some(freshness) = current.filter(|_| outgoing.request.method == ListTools::NAME) {
            let from_start =
                outgoing.request.params.json().get("cursor").is_none_or(|c| c.as_str() == "null");
            let complete = (from_start && next.is_none()).then_some(freshness);
            self.tools.learn(&pages.items, complete, limits);
        }
        Ok(Some(Response { freshness: pages.freshness, ..Response::new(whole) }))
    }
}

/// A modern HTTP client must leave out a tool whose arguments it cannot mirror in headers.
fn header_complaint(tool: &Json) -> Option<String> {
    let tool = tool.parse::<Tool>().ok()?;
    let why = Mirrors::of(&tool.input_schema).err()?.to_string();
    Some(format!("tool {} was left out of the list: {}", Quoted(&tool.name), Printable(&why)))
}
