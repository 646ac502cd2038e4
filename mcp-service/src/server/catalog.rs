//! What a server offers, in a stable order.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use mcp_proto::{RpcError, Target, User};
use percent_encoding::percent_decode_str;

use super::{
    entry::{Entry, Offer},
    resource::Variables,
};
use crate::{BuildError, item::ItemKind};

/// Entries are handed out, so that none of the application's code runs under its lock.
#[derive(Default)]
pub(super) struct Catalog(RwLock<Shelves>);

#[derive(Default)]
struct Shelves {
    /// One for each kind that has had an item.
    by_kind: Vec<(ItemKind, Shelf)>,
    /// Whether any item has ever needed a scope.
    has_scopes: bool,
    /// The decoded URIs of the resources that are guarded, and how many have each.
    guarded_uris: HashMap<String, usize>,
}

/// The items of one kind. Each keeps the number that it got when it was added, and a cursor names a
/// number, so adding and removing items cannot shift the pages of a listing.
#[derive(Default)]
struct Shelf {
    by_key: HashMap<String, Numbered, foldhash::fast::RandomState>,
    in_order: BTreeMap<u64, Arc<Entry>>,
    next: u64,
    /// Whether it has ever had an item that not everyone has.
    is_personal: bool,
}

pub(super) type Numbered = (u64, Arc<Entry>);

/// What a request is for. `variables` are those of a URI that a template matches.
pub(super) struct Found {
    pub(super) entry: Arc<Entry>,
    pub(super) variables: Option<Variables>,
}

impl Catalog {
    /// Returns the entry that it replaced, whose place it takes.
    pub(super) fn insert(&self, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        let mut shelves = self.write();
        shelves.has_scopes |= !entry.policy.scopes.is_empty();
        let shelf = shelves.of_mut(entry.item.kind());
        shelf.is_personal |= !entry.policy.rules.is_empty() || !entry.policy.filters.is_empty();
        let number =
            shelf.by_key.get(entry.item.full_name()).map_or(shelf.next, |(number, _)| *number);
        shelf.next = shelf.next.max(number + 1);
        shelf.by_key.insert(entry.item.full_name().into(), (number, entry.clone()));
        let replaced = shelf.in_order.insert(number, entry.clone());
        shelves.count_guarded(&entry, 1);
        replaced.inspect(|replaced| shelves.count_guarded(replaced, -1))
    }

    pub(super) fn remove(&self, kind: ItemKind, key: &str) -> Option<Arc<Entry>> {
        let mut shelves = self.write();
        let shelf = shelves.of_mut(kind);
        let removed = shelf.in_order.remove(&shelf.by_key.remove(key)?.0);
        removed.inspect(|removed| shelves.count_guarded(removed, -1))
    }

    /// A URI goes to its resource, or else to the first template that matches it. That holds whoever
    /// asks, so a broad template cannot give out what a rule hides.
    #[inline]
    pub(super) fn find(&self, target: &Target<'_>) -> Option<Found> {
        let (kind, key) = ItemKind::of(target);
        self.find_key(kind, key)
    }

    #[inline]
    pub(super) fn find_key(&self, kind: ItemKind, key: &str) -> Option<Found> {
        let shelves = self.read();
        match shelves.of(kind).and_then(|shelf| shelf.by_key.get(key)) {
            Some((_, entry)) => Some(Found { entry: entry.clone(), variables: None }),
            None if kind == ItemKind::Resource => shelves.match_template(key),
            None => None,
        }
    }

    /// What [`Self::find`] gives, unless a rule hides it from `user`.
    #[cfg(feature = "http")]
    pub(super) fn find_for(&self, user: &User, target: &Target<'_>) -> Option<Found> {
        self.find(target).filter(|found| found.is_for(user))
    }

    /// Up to `count` entries, from the one with the number `start`.
    pub(super) fn range(&self, kind: ItemKind, start: u64, count: usize) -> Vec<Numbered> {
        let shelves = self.read();
        let entries =
            shelves.of(kind).into_iter().flat_map(|it| it.in_order.range(start..)).take(count);
        entries.map(|(number, entry)| (*number, entry.clone())).collect()
    }

    /// The number at which the page that a [`cursor`] names starts.
    pub(super) fn start_of(&self, kind: ItemKind, cursor: Option<&str>) -> Result<u64, RpcError> {
        // We never give out an empty cursor, so a client that sends one wants the first page.
        let Some(cursor) = cursor.filter(|cursor| !cursor.is_empty()) else { return Ok(0) };
        let start = cursor.strip_prefix(CURSOR).and_then(|number| number.parse().ok());
        let next = self.read().of(kind).map_or(0, |shelf| shelf.next);
        start.filter(|start| (1..next).contains(start)).ok_or_else(unknown_cursor)
    }

    /// Fails if `entry` is a tool that needs a resource which is not here.
    pub(super) fn check_needs(&self, entry: &Entry) -> Result<(), BuildError> {
        for (uri, mime_type) in entry.as_tool().into_iter().flat_map(|it| it.needed_resources()) {
            let remedy = match (self.find_key(ItemKind::Resource, uri), mime_type) {
                (None, _) => "add that to the server".into(),
                (Some(found), Some(wanted)) if found.entry.mime_type() != Some(wanted) => {
                    format!("give that the type {wanted}")
                }
                _ => continue,
            };
            let tool = entry.item.full_name();
            return Err(BuildError(format!("tool {tool:?} needs the resource {uri:?}; {remedy}")));
        }
        Ok(())
    }

    /// Whether the list of this kind may depend on who asks for it.
    pub(super) fn is_personal(&self, kind: ItemKind) -> bool {
        self.read().of(kind).is_some_and(|shelf| shelf.is_personal)
    }

    #[cfg(feature = "http")]
    pub(super) fn has_scopes(&self) -> bool {
        self.read().has_scopes
    }

    fn read(&self) -> RwLockReadGuard<'_, Shelves> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Shelves> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelves {
    #[inline]
    fn of(&self, kind: ItemKind) -> Option<&Shelf> {
        self.by_kind.iter().find(|(its, _)| *its == kind).map(|(_, shelf)| shelf)
    }

    fn of_mut(&mut self, kind: ItemKind) -> &mut Shelf {
        let index = self.by_kind.iter().position(|(its, _)| *its == kind).unwrap_or_else(|| {
            self.by_kind.push((kind, Shelf::default()));
            self.by_kind.len() - 1
        });
        &mut self.by_kind[index].1
    }

    /// A template decodes its variables, so `file:///%73ecret` would give a broad one the path of
    /// `file:///secret`. Such a spelling of what is guarded, and comes first, matches nothing.
    fn match_template(&self, uri: &str) -> Option<Found> {
        let decoded = percent_decode_str(uri).decode_utf8_lossy();
        let mut is_shadowed = self.guarded_uris.contains_key(&*decoded);
        for entry in self.of(ItemKind::ResourceTemplate)?.in_order.values() {
            let Offer::Template(template) = &entry.offer else { continue };
            if let Some(variables) = template.matches(uri) {
                return (!is_shadowed)
                    .then(|| Found { entry: entry.clone(), variables: Some(variables) });
            }
            is_shadowed |=
                decoded != uri && entry.is_guarded() && template.matches(&decoded).is_some();
        }
        None
    }

    fn count_guarded(&mut self, entry: &Entry, more: isize) {
        if entry.item.kind() != ItemKind::Resource || !entry.is_guarded() {
            return;
        }
        let uri = percent_decode_str(entry.item.name()).decode_utf8_lossy();
        let count = self.guarded_uris.entry(uri.to_string()).or_default();
        *count = count.saturating_add_signed(more);
        if *count == 0 {
            self.guarded_uris.remove(&*uri);
        }
    }
}

impl Found {
    #[inline]
    pub(super) fn is_for(&self, user: &User) -> bool {
        self.entry.is_for(user, self.variables.as_ref())
    }
}

pub(super) fn unknown_cursor() -> RpcError {
    RpcError::invalid_params("this cursor was not given out; list from the start")
}

const CURSOR: &str = "from-";

/// Names the page that starts at the entry with this number.
pub(super) fn cursor(number: u64) -> String {
    format!("{CURSOR}{number}")
}
