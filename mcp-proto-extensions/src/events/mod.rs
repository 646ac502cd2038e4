//! The Events extension: things that happen, which a client polls for or has pushed to it.
//!
//! A server reads a [`Page`] from a source, such as a [`Ring`], and a [`Query`] cuts it to a
//! [`Batch`]. That is the answer to a poll, or is handed to the [`Push`] that runs a stream. A client
//! runs a [`Subscriber`] for either. Webhooks are not implemented.

use mcp_proto::{
    Method, Notify, Revisions,
    extension::{Kind, Rule, Spec},
};

pub use self::{
    batch::{Batch, Pacing, Query},
    messages::{
        Active, Delivery, EventDefinition, Heartbeat, ListEvents, ListEventsResult, Occurrence,
        PollEvents, PollEventsResult, StreamError, StreamEvents, Terminated,
    },
    page::{Entry, Event, InvalidEvent, Page},
    push::{Push, PushStep, Unsent},
    ring::Ring,
    subscriber::{Exchange, Received, Subscriber, SubscriberConfig},
};

pub mod errors;

mod batch;
mod messages;
mod page;
mod push;
mod ring;
mod subscriber;

/// The extension's name and methods.
pub static SPEC: Spec = Spec::new(
    "io.modelcontextprotocol/events",
    &[
        Rule::request(ListEvents::NAME).lists(&EVENTS),
        // Not repeatable: without a cursor a lost reply is a gap, which its subscriber must hear of.
        Rule::request(PollEvents::NAME).uses(&EVENTS).in_headers(),
        Rule::request(StreamEvents::NAME).uses(&EVENTS).in_headers().streams(),
        Rule::notification(Active::NAME).of_call(),
        Rule::notification(<Occurrence>::NAME).of_call(),
        Rule::notification(Heartbeat::NAME).of_call(),
        Rule::notification(StreamError::NAME).of_call(),
        Rule::notification(Terminated::NAME).of_call(),
        Rule::notification("notifications/events/list_changed")
            .needs_setting("listChanged")
            .topic(LIST_CHANGED),
    ],
)
.revisions(Revisions::MODERN);

/// Event types, as a kind of item.
pub static EVENTS: Kind = Kind::by_name("events").not_found(errors::not_found).topic(LIST_CHANGED);

/// The topic to listen to, to learn that event types have come or gone.
pub const LIST_CHANGED: &str = "eventsListChanged";
