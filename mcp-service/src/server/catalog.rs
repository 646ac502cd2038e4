//! What a server offers, in a stable order.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use mcp_proto::RpcError;

use super::{Prompt, Resource, ResourceTemplate, tool::ReadyTool};

const CURSOR: &str = "from-";

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) tools: Shelf<ReadyTool>,
    pub(super) prompts: Shelf<Prompt>,
    pub(super) resources: Shelf<Resource>,
    pub(super) templates: Shelf<ResourceTemplate>,
    /// Whether any tool has ever needed a scope.
    #[cfg(feature = "http")]
    pub(super) has_scopes: bool,
}

impl Catalog {
    /// Returns the tool that it replaced.
    pub(super) fn add_tool(&mut self, tool: ReadyTool) -> Option<Arc<ReadyTool>> {
        #[cfg(feature = "http")]
        {
            self.has_scopes |= !tool.scopes().is_empty();
        }
        self.tools.insert(tool.definition().name.clone(), tool)
    }
}

/// The items of one kind. Each keeps the number that it got when it was added, and a cursor names a
/// number, so adding and removing items cannot shift the pages of a listing.
pub(super) struct Shelf<T> {
    by_key: HashMap<String, (u64, Arc<T>), foldhash::fast::RandomState>,
    in_order: BTreeMap<u64, Arc<T>>,
    next: u64,
}

impl<T> Shelf<T> {
    /// Returns the item that it replaced, whose place it takes.
    pub(super) fn insert(&mut self, key: String, item: T) -> Option<Arc<T>> {
        let number = self.by_key.get(&key).map_or(self.next, |(number, _)| *number);
        self.next = self.next.max(number + 1);
        let item = Arc::new(item);
        self.by_key.insert(key, (number, item.clone()));
        self.in_order.insert(number, item)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Arc<T>> {
        self.in_order.remove(&self.by_key.remove(key)?.0)
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<T>> {
        self.by_key.get(key).map(|(_, item)| item.clone())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.in_order.values()
    }

    /// The items of one page, and the cursor of the next.
    pub(super) fn page(
        &self,
        cursor: Option<&str>,
        size: usize,
    ) -> Result<(Vec<Arc<T>>, Option<String>), RpcError> {
        let given_out = |cursor: &str| {
            cursor.strip_prefix(CURSOR)?.parse().ok().filter(|start| (1..self.next).contains(start))
        };
        // We never give out an empty cursor, so a client that sends one wants the first page.
        let start = cursor.filter(|cursor| !cursor.is_empty()).map_or(Some(0), given_out);
        let start = start.ok_or_else(|| {
            RpcError::invalid_params("this cursor was not given out; list from the start")
        })?;
        let mut rest = self.in_order.range(start..);
        let items = rest.by_ref().take(size).map(|(_, item)| item.clone()).collect();
        Ok((items, rest.next().map(|(number, _)| format!("{CURSOR}{number}"))))
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { by_key: HashMap::default(), in_order: BTreeMap::new(), next: 0 }
    }
}
