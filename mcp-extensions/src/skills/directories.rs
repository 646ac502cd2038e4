//! `resources/directory/read`. A directory exists for a user who has any file beneath it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mcp_proto_extensions::skills::{Family, ReadDirectory, ReadDirectoryResult};
use mcp_service::{Context, Error, ItemKind, RpcError, types::Resource};

use super::access::is_visible;

pub(super) struct Directories {
    /// What is directly inside each directory. Both are by URI.
    children: BTreeMap<String, BTreeMap<String, Resource>>,
    files: BTreeSet<String>,
}

impl Directories {
    pub(super) fn new(families: &[Family]) -> Self {
        let mut this = Self { children: BTreeMap::new(), files: BTreeSet::new() };
        for file in families.iter().flat_map(|family| &family.files) {
            let mut child = file.resource().clone();
            this.files.insert(child.uri.clone());
            for parent in file.directories() {
                let children = this.children.entry(parent.uri.clone()).or_default();
                children.insert(child.uri.clone(), child);
                child = parent;
            }
        }
        this
    }

    async fn exists(&self, cx: &Context, uri: &str) -> Result<bool, Error> {
        // `0` is the character after `/`.
        let beneath = self.files.range(format!("{uri}/")..format!("{uri}0"));
        for file in self.files.get(uri).into_iter().chain(beneath) {
            if is_visible(cx, ItemKind::Resource, file).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) async fn read(
    directories: Arc<Directories>,
    cx: Context,
    ReadDirectory { uri, .. }: ReadDirectory,
) -> Result<ReadDirectoryResult, Error> {
    let mut shown = Vec::new();
    for child in directories.children.get(&uri).into_iter().flat_map(BTreeMap::values) {
        if directories.exists(&cx, &child.uri).await? {
            shown.push(child.clone());
        }
    }
    if shown.is_empty() {
        let why = "there is no directory at this URI; that of a directory has no `/` at its end";
        return Err(RpcError::invalid_params(why).into());
    }
    let (page, next_cursor) = cx.page(shown)?;
    Ok(ReadDirectoryResult::new(page, next_cursor))
}
