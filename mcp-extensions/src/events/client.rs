//! Listing event types, and opening a subscription.

use std::{fmt, marker::PhantomData, time::Duration};

use mcp_proto_extensions::events::{
    Delivery, EventDefinition, ListEvents, SPEC, Subscriber, SubscriberConfig,
};
use mcp_service::{BoxFuture, CallError, Client, Json};
use serde::{Serialize, de::DeserializeOwned};

use super::{random::random, subscription::Subscription};

/// Lists all the event types that the server has for this client.
pub async fn list(client: &Client) -> Result<Vec<EventDefinition>, CallError> {
    client.extension(&SPEC)?;
    Ok(client.request(&ListEvents::default()).all_pages().await?.events)
}

/// Subscribes to the event type `name`, whose payloads are read as `P`.
///
/// `arguments` must serialize as an object, or be `()`. Once this has been awaited, each new event
/// either comes or lies in a gap.
pub fn subscribe<P>(
    client: &Client,
    name: impl Into<String>,
    arguments: impl Serialize,
) -> Subscribe<P> {
    let arguments = match Json::new(&arguments) {
        Ok(json) if json.as_str() == "null" => Ok(None),
        Ok(json) if json.as_str().starts_with('{') => Ok(Some(json)),
        Ok(_) => Err("a subscription's arguments must be an object, or `()`".into()),
        Err(error) => Err(format!("a subscription's arguments cannot be serialized: {error}")),
    };
    let config = SubscriberConfig::new(name);
    Subscribe { client: client.clone(), config, arguments, payload: PhantomData }
}

/// A subscription that is opened when awaited.
#[must_use = "a subscription is opened only when awaited"]
pub struct Subscribe<P> {
    client: Client,
    config: SubscriberConfig,
    arguments: Result<Option<Json>, String>,
    payload: PhantomData<fn() -> P>,
}

impl<P> Subscribe<P> {
    /// Goes on from a stored [`Subscription::cursor`], if there is one, instead of from now.
    pub fn after(mut self, cursor: Option<String>) -> Self {
        self.config.cursor = cursor;
        self
    }

    /// Replays nothing older than this from that cursor. What is skipped is a gap.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.config.max_age = Some(age);
        self
    }

    /// Uses only this way. By default that is push if it is offered, and else poll.
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.config.delivery = Some(delivery);
        self
    }

    /// Asks a stream for a heartbeat this often, as for a proxy that closes idle connections.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.config.heartbeat = Some(interval);
        self
    }

    /// Asks each poll for no more events than this.
    pub fn max_events(mut self, count: u64) -> Self {
        self.config.max_events = Some(count);
        self
    }

    /// Sets the shortest pause between polls, whatever the server says. The default is 1 second.
    pub fn min_poll_interval(mut self, interval: Duration) -> Self {
        self.config.min_poll_interval = interval;
        self
    }
}

impl<P: DeserializeOwned + 'static> IntoFuture for Subscribe<P> {
    type Output = Result<Subscription<P>, CallError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { client, mut config, arguments, .. } = self;
        Box::pin(async move {
            client.extension(&SPEC)?;
            config.arguments = arguments.map_err(CallError::InvalidRequest)?;
            Subscription::open(client, Subscriber::new(config, random())).await
        })
    }
}

impl<P> fmt::Debug for Subscribe<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscribe").field("name", &self.config.name).finish_non_exhaustive()
    }
}
