//! Paged lists.

use std::{borrow::Cow, collections::BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    CallError, Json, Method, Revision,
    client::{
        effect::Listing,
        event::ClientEvent,
        freshness::Freshness,
        link::Out,
        request::{Request, Response},
    },
    json::lenient::respelled,
    method::{Kind, Rule},
    mirror::Mirrors,
    revision::Feature,
    rpc::{Printable, Quoted},
    types::*,
};

/// The pages of a list that have come so far.
#[derive(Debug)]
pub(super) struct Pages {
    /// The member of a page that holds its items.
    key: Cow<'static, str>,
    rule: &'static Rule,
    /// Where the next page starts, unless that is the first.
    cursor: Option<String>,
    seen_cursors: BTreeSet<String>,
    items: Vec<Json>,
    bytes: usize,
    freshness: Option<Freshness>,
}

impl Pages {
    pub(super) fn new(
        key: Cow<'static, str>,
        rule: &'static Rule,
        freshness: Option<Freshness>,
    ) -> Self {
        let (seen_cursors, items) = Default::default();
        Self { key, rule, cursor: None, seen_cursors, items, bytes: 0, freshness }
    }

    /// For a method that has no rule, given its `first` result. `None` if that names no next page.
    pub(super) fn of_custom(first: &Json) -> Result<Option<Box<Self>>, CallError> {
        if first.get("nextCursor").is_none_or(|cursor| cursor.as_str() == "null") {
            return Ok(None);
        }
        let mut lists = Vec::new();
        first.for_each_member(|name, value| {
            if value.as_str().starts_with('[') && lists.len() < 2 {
                lists.push(name.to_owned());
            }
        });
        let Ok([key]) = <[String; 1]>::try_from(lists) else {
            let why = "the result has more pages, but not just one list to join; give its method a rule that is `paged`";
            return Err(CallError::InvalidRequest(why.into()));
        };
        Ok(Some(Self::new(key.into(), Rule::CUSTOM, None).into()))
    }

    pub(super) fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// Takes a page. Returns the list, unless `request` wants the next page too.
    pub(super) fn add(
        &mut self,
        out: &mut Out<'_>,
        request: &Request,
        page: &Json,
    ) -> Result<Option<Box<Listing>>, CallError> {
        let limits = &out.wire.settings.limits;
        let items = items_of(page, &self.key)?;
        self.cursor = next_cursor(page, out.link.server.revision)?;
        if let Some(freshness) = &mut self.freshness {
            freshness.add_page(out.wire.now, page, out.link.dialect.scope);
        }
        self.bytes += page.held_bytes();
        items.for_each_item(|item| {
            if self.items.len() <= limits.max_list_items {
                self.items.push(item);
            }
        });
        if self.items.len().max(self.seen_cursors.len()) > limits.max_list_items {
            return Err(CallError::Limit("max_list_items"));
        }

        let Some(next) = self.cursor.clone().filter(|_| request.all_pages) else {
            return Ok(Some(Box::new(self.join(out, request, page))));
        };
        if self.bytes > limits.max_held_bytes {
            return Err(CallError::Limit("max_held_bytes"));
        }
        if !self.seen_cursors.insert(next) {
            return Err(CallError::PeerMisbehaved("the list's pages go round in a circle".into()));
        }
        Ok(None)
    }

    /// Items that cannot be read are reported and left out.
    fn join(&mut self, out: &mut Out<'_>, request: &Request, last_page: &Json) -> Listing {
        let (mut tools, mirrors_headers) = (Vec::new(), out.link.mirrors_headers());
        self.items.retain(|item| {
            let read = match request.method() {
                ListTools::NAME => read_tool(item, mirrors_headers).map(|tool| tools.push(tool)),
                ListPrompts::NAME => read::<Prompt>(item).map(drop),
                ListResources::NAME => read::<Resource>(item).map(drop),
                ListResourceTemplates::NAME => read::<ResourceTemplate>(item).map(drop),
                ListTasks::NAME => read::<Task>(item).map(drop),
                _ => self.rule.listed().map_or(Ok(()), |it| read_item(item, it, mirrors_headers)),
            };
            read.map_err(|how| out.effects.emit_lossy(ClientEvent::PeerMisbehaved { how })).is_ok()
        });
        let joined = Json::object(|joined| {
            joined.entry(&self.key, &Json::encode(&self.items));
            joined.spread_raw(last_page, |member| member != self.key && member != "nextCursor");
            joined.put_some("nextCursor", self.cursor());
        });
        let from_start = request.params().get("cursor").is_none_or(|it| it.as_str() == "null");
        Listing {
            response: Response { freshness: self.freshness, ..Response::new(joined) },
            tools: (request.method == ListTools::NAME).then_some(tools),
            is_whole: from_start && self.cursor.is_none(),
        }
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
fn next_cursor(page: &Json, revision: Revision) -> Result<Option<String>, CallError> {
    let Some(cursor) = page.get("nextCursor").filter(|it| it.as_str() != "false") else {
        return Ok(None);
    };
    let cursor = cursor.parse::<Value>().and_then(respelled::<_, Option<String>>);
    let cursor = cursor.map_err(|error| CallError::malformed("`nextCursor`", error))?;
    Ok(cursor.filter(|cursor| revision.has(Feature::EmptyCursors) || !cursor.is_empty()))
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

/// An extension's item must have its name, and is held to the same rule as a tool.
fn read_item(item: &Json, kind: &Kind, mirrors_headers: bool) -> Result<(), String> {
    let name = item.get(kind.key()).and_then(|name| name.parse::<String>().ok());
    let name =
        name.ok_or_else(|| left_out(item.as_str(), format!("it has no `{}`", kind.key())))?;
    if mirrors_headers && let Some(Ok(schema)) = item.get("inputSchema").map(|it| it.parse()) {
        Mirrors::of(&schema).map_err(|why| left_out(&name, why))?;
    }
    Ok(())
}

fn left_out(item: &str, why: impl ToString) -> String {
    format!("{} was left out of the list: {}", Quoted(item), Printable(&why.to_string()))
}
