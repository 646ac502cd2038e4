//! One server's list of one kind, as last fetched.

use std::{any::Any, sync::Arc, time::Duration};

use mcp_proto::{Freshness, UriTemplate, types::Tool};

use super::HostError;
use crate::Client;

const MAX_TEMPLATES: usize = 256;

#[derive(Default)]
pub(super) struct List {
    pub(super) entries: Arc<[Entry]>,
    pub(super) stamp: Option<Stamp>,
    /// When the fetch that is under way began, and until when it is waited for.
    pub(super) fetching: Option<(Duration, Duration)>,
    /// How many fetches have ended.
    pub(super) fetched: u64,
    /// Why the last did not succeed.
    pub(super) error: Option<HostError>,
    /// Whether the server took longer over the last than the host's patience, or timed out.
    pub(super) is_slow: bool,
}

impl List {
    pub(super) fn has_refused(&self) -> bool {
        matches!(self.error, Some(HostError::Call { .. }))
    }
}

/// Where a list came from, and when.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) connection: u64,
    /// `None` if the server has no such list.
    pub(super) freshness: Option<Freshness>,
}

impl Stamp {
    pub(super) fn holds(&self, client: &Client, unless: Unless) -> bool {
        client.with_session(|session, now| match (&self.freshness, unless) {
            (None, _) => true,
            (Some(list), Unless::Fresh) => session.is_fresh(now, list),
            (Some(list), Unless::Unchanged) => !session.has_changed(list),
        })
    }
}

/// A list is fetched again unless it is still fresh, or unless it has only expired.
#[derive(Clone, Copy)]
pub(super) enum Unless {
    Fresh,
    Unchanged,
}

pub(super) struct Entry {
    /// A name or a URI.
    pub(super) key: String,
    /// A definition, of the type that goes with the list's kind.
    pub(super) item: Arc<dyn Any + Send + Sync>,
    /// It is left out of listings and searches, since a model is not to have it.
    pub(super) is_hidden: bool,
    template: Option<Box<UriTemplate>>,
}

impl Entry {
    pub(super) fn new(key: String, item: impl Any + Send + Sync) -> Self {
        Self { key, item: Arc::new(item), is_hidden: false, template: None }
    }

    pub(super) fn hide_app_only_tools(entries: &mut [Self]) {
        for Self { item, is_hidden, .. } in entries {
            *is_hidden = item.downcast_ref().is_some_and(|tool: &Tool| !tool.is_for_model());
        }
    }

    /// Readies a server's templates for matching, but none that would make that slow for all.
    pub(super) fn compile(templates: &mut [Self]) {
        for Self { key, template, .. } in templates.iter_mut().take(MAX_TEMPLATES) {
            *template = UriTemplate::of_peer(key).map(Box::new);
        }
    }

    pub(super) fn is_shown(&self) -> bool {
        !self.is_hidden
    }

    pub(super) fn matches(&self, uri: &str) -> bool {
        uri.starts_with(self.key.split('{').next().unwrap_or_default())
            && self.template.as_ref().is_some_and(|template| template.matches(uri).is_some())
    }
}
