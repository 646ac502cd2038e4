//! What replicas tell each other.

use mcp_proto::{Change, Json, Notification, ServerSession, store::RecordId};
use serde::{Deserialize, Serialize};

/// Releases run side by side, so a kind is never changed. One that is unknown is skipped.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    Changed(RecordId, u64),
    Signal(RecordId, Json),
    /// A record's outcome has reached its owner.
    Fetched(RecordId),
    /// The sender has joined, or its lease says something new.
    Lease,
    Tools,
    Prompts,
    Resources,
    Resource(String),
    ElicitationComplete(String),
    Notification(String, Json),
}

impl Notice {
    pub(crate) fn of_change(change: &Change) -> Option<Self> {
        Some(match change {
            Change::Tools => Self::Tools,
            Change::Prompts => Self::Prompts,
            Change::Resources => Self::Resources,
            Change::Resource(uri) => Self::Resource(uri.clone()),
            _ => return None,
        })
    }

    /// For the kinds that concern every session.
    pub(crate) fn pass_to(&self, session: &mut ServerSession) {
        match self {
            Self::Changed(..) | Self::Signal(..) | Self::Fetched(_) | Self::Lease => {}
            Self::Tools => session.publish(&Change::Tools),
            Self::Prompts => session.publish(&Change::Prompts),
            Self::Resources => session.publish(&Change::Resources),
            Self::Resource(uri) => session.publish(&Change::Resource(uri.clone())),
            Self::ElicitationComplete(id) => session.complete_elicitation(id),
            Self::Notification(method, params) => {
                _ = session.notify(None, &Notification::raw(method.clone(), params.clone()))
            }
        }
    }
}
