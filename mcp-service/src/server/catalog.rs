//! What a server offers, in a stable order.

use std::sync::Arc;

use foldhash::fast::FixedState;
use indexmap::IndexMap;
use mcp_proto::RpcError;

use super::{Prompt, Resource, ResourceTemplate, tool::ReadyTool};

const CURSOR: &str = "from-";

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) tools: Shelf<ReadyTool>,
    pub(super) prompts: Shelf<Prompt>,
    pub(super) resources: Shelf<Resource>,
    pub(super) templates: Shelf<ResourceTemplate>,
}

/// Each item keeps its number, and a cursor names one, so edits cannot shift a listing's pages.
pub(super) struct Shelf<T> {
    /// In the order of their numbers.
    items: IndexMap<String, (u64, Arc<T>), FixedState>,
    next: u64,
}

impl<T> Shelf<T> {
    /// Returns the item that it replaced, whose place it takes.
    pub(super) fn insert(&mut self, key: String, item: T) -> Option<Arc<T>> {
        let number = self.items.get(&key).map_or(self.next, |(number, _)| *number);
        self.next = self.next.max(number + 1);
        self.items.insert(key, (number, Arc::new(item))).map(|(_, replaced)| replaced)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Arc<T>> {
        self.items.shift_remove(key).map(|(_, item)| item)
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<T>> {
        self.items.get(key).map(|(_, item)| item.clone())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.items.values().map(|(_, item)| item)
    }

    /// The items of one page, and the cursor of the next.
    pub(super) fn page<U: Clone>(
        &self,
        cursor: Option<&str>,
        size: usize,
        show: impl Fn(&T) -> &U,
    ) -> Result<(Vec<U>, Option<String>), RpcError> {
        let given_out = |cursor: &str| {
            cursor.strip_prefix(CURSOR)?.parse().ok().filter(|start| (1..self.next).contains(start))
        };
        let start = cursor.map_or(Some(0), given_out);
        let start = start.ok_or_else(|| {
            RpcError::invalid_params("this cursor was not given out; list from the start")
        })?;
        let at = self.items.partition_point(|_, (number, _)| *number < start);
        let mut rest = self.items[at..].values();
        let items = rest.by_ref().take(size).map(|(_, item)| show(item).clone()).collect();
        Ok((items, rest.next().map(|(number, _)| format!("{CURSOR}{number}"))))
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { items: IndexMap::default(), next: 0 }
    }
}
