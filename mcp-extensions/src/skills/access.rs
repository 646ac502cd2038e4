//! A user has all of a family of skills or none, whichever of its skills a rule or a filter hides.

use std::{collections::HashMap, sync::Arc};

use mcp_proto_extensions::skills::{Family, SKILLS};
use mcp_service::{Context, Error, ErrorCode, Item, ItemKind, RpcError};

/// A family is known by its place in the list that this was made of.
pub(super) struct Access {
    /// The URIs of each family's skills.
    skills: Vec<Vec<String>>,
    /// Which family each file is in.
    family_of: HashMap<String, usize>,
}

impl Access {
    pub(super) fn new(families: &[Family]) -> Self {
        let mut access = Self { skills: Vec::new(), family_of: HashMap::new() };
        for (number, Family { skills, files, .. }) in families.iter().enumerate() {
            access.skills.push(skills.iter().map(|skill| skill.uri().into()).collect());
            access.family_of.extend(files.iter().map(|it| (it.resource().uri.clone(), number)));
        }
        access
    }
}

/// Keeps the skills and files of the families that the caller has.
pub(super) async fn filter(
    access: Arc<Access>,
    cx: Context,
    items: Vec<Item>,
) -> Result<Vec<Item>, Error> {
    if cx.value::<Checking>().is_some() {
        return Ok(items);
    }
    let (mut checks, mut kept) = (Checks::new(&access, &cx), Vec::new());
    for item in items {
        if let Some(family) = access.family_of.get(item.name())
            && checks.has(*family).await?
        {
            kept.push(item);
        }
    }
    Ok(kept)
}

/// Finds out which families one request's caller has, once for each.
pub(super) struct Checks<'a> {
    access: &'a Access,
    cx: Context,
    known: HashMap<usize, bool>,
}

/// Marks the context of [`Checks`], whose questions come through [`filter`] again.
struct Checking;

impl<'a> Checks<'a> {
    pub(super) fn new(access: &'a Access, cx: &Context) -> Self {
        Self { access, cx: cx.clone().with_value(Checking), known: HashMap::new() }
    }

    pub(super) async fn has(&mut self, family: usize) -> Result<bool, Error> {
        if let Some(known) = self.known.get(&family) {
            return Ok(*known);
        }
        let mut has = true;
        for uri in &self.access.skills[family] {
            has = has
                && self.is_visible(ItemKind::Extension(&SKILLS), uri).await?
                && self.is_visible(ItemKind::Resource, uri).await?;
        }
        self.known.insert(family, has);
        Ok(has)
    }

    /// A filter that fails has not said no, so its error is passed on.
    async fn is_visible(&self, kind: ItemKind, uri: &str) -> Result<bool, Error> {
        let Err(error) = self.cx.check_access(kind, uri).await else { return Ok(true) };
        match error.downcast_ref::<RpcError>().map(|error| error.code) {
            Some(ErrorCode::INVALID_PARAMS | ErrorCode::RESOURCE_NOT_FOUND) => Ok(false),
            _ => Err(error),
        }
    }
}
