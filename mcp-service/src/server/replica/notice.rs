//! What replicas tell each other.

use mcp_proto::{CallError, Change, Json, Notification, ServerSession, store::RecordId};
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
    /// An extension's.
    Topic(String),
}

impl Notice {
    pub(crate) fn of_change(change: &Change) -> Option<Self> {
        Some(match change {
            Change::Tools => Self::Tools,
            Change::Prompts => Self::Prompts,
            Change::Resources => Self::Resources,
            Change::Resource(uri) => Self::Resource(uri.clone()),
            Change::Extension(topic) => Self::Topic(topic.clone()),
            _ => return None,
        })
    }

    /// For the kinds that concern every session. Returns whether it was dropped for want of room.
    pub(crate) fn pass_to(&self, session: &mut ServerSession) -> bool {
        match self {
            Self::Changed(..) | Self::Signal(..) | Self::Fetched(_) | Self::Lease => {}
            Self::Tools => session.publish(&Change::Tools),
            Self::Prompts => session.publish(&Change::Prompts),
            Self::Resources => session.publish(&Change::Resources),
            Self::Resource(uri) => session.publish(&Change::Resource(uri.clone())),
            Self::ElicitationComplete(id) => session.complete_elicitation(id),
            Self::Notification(method, params) => {
                let notification = Notification::raw(method.clone(), params.clone());
                return matches!(session.notify(None, &notification), Err(CallError::Limit(_)));
            }
            Self::Topic(topic) => session.publish(&Change::Extension(topic.clone())),
        }
        false
    }
}
