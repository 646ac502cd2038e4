//! Hides all of a family of skills, if the server's filters hide one of its skills.

use std::{collections::HashMap, sync::Arc};

use mcp_proto_extensions::skills::{Family, SKILLS};
use mcp_service::{Context, Error, ErrorCode, Item, ItemKind, RpcError};

pub(super) struct Access {
    /// The URIs of each family's skills.
    families: Vec<Vec<String>>,
    /// Which family each file is in.
    family_of: HashMap<String, usize>,
}

/// Marks the checks that [`filter`] makes, each of which comes through it again.
struct Checking;

impl Access {
    pub(super) fn new(families: &[Family]) -> Self {
        let mut access = Self { families: Vec::new(), family_of: HashMap::new() };
        for (number, Family { skills, files, .. }) in families.iter().enumerate() {
            access.families.push(skills.iter().map(|skill| skill.uri().into()).collect());
            access.family_of.extend(files.iter().map(|it| (it.resource().uri.clone(), number)));
        }
        access
    }

    async fn is_whole(&self, cx: &Context, family: usize) -> Result<bool, Error> {
        for uri in &self.families[family] {
            for kind in [ItemKind::Extension(&SKILLS), ItemKind::Resource] {
                if !is_visible(cx, kind, uri).await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Keeps the skills and files of the families of which no skill is hidden.
pub(super) async fn filter(
    access: Arc<Access>,
    cx: Context,
    items: Vec<Item>,
) -> Result<Vec<Item>, Error> {
    if cx.value::<Checking>().is_some() {
        return Ok(items);
    }
    let cx = cx.with_value(Checking);
    let (mut kept, mut verdicts) = (Vec::new(), HashMap::new());
    for item in items {
        let Some(&family) = access.family_of.get(item.name()) else { continue };
        let is_whole = match verdicts.get(&family) {
            Some(verdict) => *verdict,
            None => access.is_whole(&cx, family).await?,
        };
        verdicts.insert(family, is_whole);
        kept.extend(is_whole.then_some(item));
    }
    Ok(kept)
}

/// A filter that fails has not said no, so its error is passed on.
pub(super) async fn is_visible(cx: &Context, kind: ItemKind, uri: &str) -> Result<bool, Error> {
    let Err(error) = cx.check_access(kind, uri).await else { return Ok(true) };
    match error.downcast_ref::<RpcError>().map(|error| error.code) {
        Some(ErrorCode::INVALID_PARAMS | ErrorCode::RESOURCE_NOT_FOUND) => Ok(false),
        _ => Err(error),
    }
}
