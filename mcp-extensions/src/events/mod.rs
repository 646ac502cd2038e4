//! The Events extension: things that happen, which a client polls for or has pushed to it.
//!
//! Both sides add [`Events`], which needs 2026-07-28. A server offers each [`EventType`] as an item.
//! Its events are emitted into a [`Feed`], or read from an upstream. A client can [`list`] the types
//! and [`subscribe`] to one. Each event then comes in order, or lies in a [`Received::Gap`].
//!
//! Webhooks are not implemented.

pub use mcp_proto_extensions::events::{
    Active, Delivery, EVENTS, Event, EventDefinition, Heartbeat, InvalidEvent, LIST_CHANGED,
    ListEvents, ListEventsResult, Occurrence, Pacing, Page, PollEvents, PollEventsResult, Query,
    Received, SPEC, StreamError, StreamEvents, Terminated, errors,
};
use mcp_service::{
    JsonObject,
    extension::{ClientExtension, ServerExtension, Spec},
};

pub use self::{
    client::{Subscribe, list, subscribe},
    event_type::EventType,
    feed::Feed,
    subscription::Subscription,
};

mod client;
mod event_type;
mod feed;
mod random;
mod serving;
mod subscription;

/// The extension, for a server's builder or a client's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Events;

impl ServerExtension for Events {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }

    fn settings(&self) -> JsonObject {
        SPEC.topic_settings()
    }
}

impl ClientExtension for Events {
    fn spec(&self) -> &'static Spec {
        &SPEC
    }
}
