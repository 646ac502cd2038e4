//! `resources/directory/read`. A directory exists for a user who has a skill around or beneath it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use mcp_proto_extensions::skills::{Family, ReadDirectory, ReadDirectoryResult};
use mcp_service::{Context, Error, RpcError, types::Resource};

use super::access::{Access, Checks};

pub(super) struct Directories {
    /// What is directly inside each directory. Both are by URI.
    children: HashMap<String, BTreeMap<String, Child>>,
    access: Arc<Access>,
}

struct Child {
    resource: Resource,
    /// The families that it is a part of, or that are beneath it.
    families: BTreeSet<usize>,
}

impl Directories {
    pub(super) fn new(families: &[Family], access: Arc<Access>) -> Self {
        let mut children = HashMap::<_, BTreeMap<_, _>>::new();
        for (number, family) in families.iter().enumerate() {
            for file in &family.files {
                let mut resource = file.resource().clone();
                for parent in file.directories() {
                    let siblings = children.entry(parent.uri.clone()).or_default();
                    let place = siblings.entry(resource.uri.clone());
                    let child = place.or_insert(Child { resource, families: BTreeSet::new() });
                    child.families.insert(number);
                    resource = parent;
                }
            }
        }
        Self { children, access }
    }
}

pub(super) async fn read(
    directories: Arc<Directories>,
    cx: Context,
    ReadDirectory { uri, .. }: ReadDirectory,
) -> Result<ReadDirectoryResult, Error> {
    let (mut checks, mut shown) = (Checks::new(&directories.access, &cx), Vec::new());
    for child in directories.children.get(&uri).into_iter().flat_map(BTreeMap::values) {
        for family in &child.families {
            if checks.has(*family).await? {
                shown.push(child.resource.clone());
                break;
            }
        }
    }
    if shown.is_empty() {
        let why = "there is no directory at this URI; that of a directory has no `/` at its end";
        return Err(RpcError::invalid_params(why).into());
    }
    let (page, next_cursor) = cx.page(shown)?;
    Ok(ReadDirectoryResult::new(page, next_cursor))
}
