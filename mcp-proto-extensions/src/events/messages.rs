//! What goes on the wire. An absent cursor and a null one mean the same, so none is sent as null.

use mcp_proto::{
    Json, JsonObject, Method, Notify, RpcError,
    types::{EmptyResult, Millis},
};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

/// `events/list`: one page of the event types.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListEvents {
    /// The `next_cursor` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl Method for ListEvents {
    const NAME: &str = "events/list";
    type Result = ListEventsResult;
}

/// The result of [`ListEvents`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListEventsResult {
    /// This page's event types.
    #[serde(deserialize_with = "list")]
    pub events: Vec<EventDefinition>,
    /// Where the next page starts, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// An event type, as it is listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EventDefinition {
    /// What it is subscribed to by.
    pub name: String,
    /// When it happens, for a model.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The ways in which it can be had.
    #[serde(default, deserialize_with = "or_default")]
    pub delivery: Vec<Delivery>,
    /// The JSON Schema of a subscription's arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub input_schema: JsonObject,
    /// The JSON Schema of each event's `data`.
    #[serde(default, deserialize_with = "or_default")]
    pub payload_schema: JsonObject,
    /// Metadata, `_meta` on the wire.
    #[serde(rename = "_meta", default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<JsonObject>,
}

impl EventDefinition {
    /// An event type that can be polled and pushed.
    pub fn new(
        name: impl Into<String>,
        input_schema: JsonObject,
        payload_schema: JsonObject,
    ) -> Self {
        let delivery = vec![Delivery::Poll, Delivery::Push];
        Self { name: name.into(), delivery, input_schema, payload_schema, ..Self::default() }
    }
}

/// A way for events to reach a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Delivery {
    /// The client asks from time to time.
    Poll,
    /// The client keeps a request open.
    Push,
    /// A way that this library does not have, such as `webhook`.
    #[serde(untagged)]
    Other(String),
}

/// `events/poll`: the events after a cursor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PollEvents {
    /// The event type.
    pub name: String,
    /// An object that matches its input schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
    /// Where to go on from. Without one, from now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// How far back the replay may start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<Millis>,
    /// The most events that the result may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_events: Option<u64>,
}

impl Method for PollEvents {
    const NAME: &str = "events/poll";
    type Result = PollEventsResult;
}

/// The result of [`PollEvents`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PollEventsResult {
    /// The [`Occurrence`]s. They are left unparsed, so that a bad one does not cost the others.
    #[serde(default, deserialize_with = "list")]
    pub events: Vec<Json>,
    /// The position after them, unless the event type has no replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// Whether events before these may have been skipped.
    #[serde(default, deserialize_with = "flag")]
    pub truncated: bool,
    /// Whether to poll again at once.
    #[serde(default, deserialize_with = "or_default")]
    pub has_more: bool,
    /// How long to wait otherwise.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub next_poll_ms: Option<Millis>,
}

/// `events/stream`: has the events after a cursor pushed, until it is cancelled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StreamEvents {
    /// The event type.
    pub name: String,
    /// An object that matches its input schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
    /// Where to go on from. Without one, from now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// How far back the replay may start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<Millis>,
    /// The longest silence that the client would like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<Millis>,
}

impl Method for StreamEvents {
    const NAME: &str = "events/stream";
    type Result = EmptyResult;
}

/// One event: an item of a poll's result, or `notifications/events/event`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Occurrence<P = Json> {
    /// The same whenever this event is delivered.
    pub event_id: String,
    /// The event type.
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    /// When it happened, in ISO 8601.
    #[serde(default, deserialize_with = "or_default")]
    pub timestamp: String,
    /// The payload. Like a tool's result, it may hold anyone's words.
    pub data: P,
    /// The position after it, on a stream.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// Metadata, `_meta` on the wire.
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<Json>,
}

impl Occurrence {
    pub(super) fn text_bytes(&self) -> usize {
        let cursor = self.cursor.as_deref().unwrap_or_default();
        let texts = [self.data.as_str(), &self.event_id, &self.name, &self.timestamp, cursor];
        texts.map(str::len).iter().sum()
    }
}

impl Notify for Occurrence {
    const NAME: &str = "notifications/events/event";
}

/// `notifications/events/active`: a stream has opened, or goes on after a gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Active {
    /// The position before the next event, unless the event type has no replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// Whether events may have been skipped.
    #[serde(default, deserialize_with = "flag")]
    pub truncated: bool,
    /// The longest that the stream stays silent.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub heartbeat_ms: Option<Millis>,
}

impl Notify for Active {
    const NAME: &str = "notifications/events/active";
}

/// `notifications/events/heartbeat`: a stream is alive, and has nothing to send.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Heartbeat {
    /// How far the server has looked, unless the event type has no replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl Notify for Heartbeat {
    const NAME: &str = "notifications/events/heartbeat";
}

/// `notifications/events/error`: something failed, and the server will try again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamError {
    /// What failed.
    pub error: RpcError,
}

impl Notify for StreamError {
    const NAME: &str = "notifications/events/error";
}

/// `notifications/events/terminated`: the subscription is over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terminated {
    /// Why.
    pub error: RpcError,
}

impl Notify for Terminated {
    const NAME: &str = "notifications/events/terminated";
}

/// For a member that must not fail its message: one that cannot be read counts as left out.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    member: D,
) -> Result<T, D::Error> {
    Ok(Json::deserialize(member)?.parse().unwrap_or_default())
}

/// Go writes an empty list as null.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(member: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(member)?.unwrap_or_default())
}

/// For `truncated`. If it cannot be read it counts as set, since a gap must not pass in silence.
fn flag<'de, D: Deserializer<'de>>(member: D) -> Result<bool, D::Error> {
    Ok(!matches!(Json::deserialize(member)?.as_str(), "false" | "null" | "0" | "\"false\""))
}
