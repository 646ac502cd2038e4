//! The client's end of one subscription.

use std::time::Duration;

use mcp_proto::{CallError, ErrorCode, Json, JsonObject, Notification, Notify, Now, types::Millis};
use serde::de::DeserializeOwned;

pub use self::inbox::Received;
use self::{backoff::Backoff, inbox::Inbox};
use super::messages::{
    Active, Delivery, EventDefinition, Heartbeat, Occurrence, PollEvents, PollEventsResult,
    StreamEvents, Terminated,
};

mod backoff;
mod inbox;

const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(30);
const SHORTEST_HEARTBEAT: Duration = Duration::from_secs(1);
/// The longest wait that a server can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// How often a subscription that has never opened tries again, while its caller waits.
const OPENING_RETRIES: u32 = 3;
const LONGEST_OPENING_PAUSE: Duration = Duration::from_secs(10);
/// How many polls in a row may bring no event and still be repeated at once, as when a server is
/// passing over the events of others.
const EMPTY_POLLS: u32 = 8;

/// What to subscribe to, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubscriberConfig {
    /// The event type.
    pub name: String,
    /// An object that matches its input schema.
    pub arguments: Option<Json>,
    /// A stored cursor to go on from. Without one, from now.
    pub cursor: Option<String>,
    /// How far back the replay from that cursor may start.
    pub max_age: Option<Duration>,
    /// The one way to use. Otherwise push if it is offered, and else poll.
    pub delivery: Option<Delivery>,
    /// The heartbeat to ask a stream for.
    pub heartbeat: Option<Duration>,
    /// The most events to ask one poll for.
    pub max_events: Option<u64>,
    /// The shortest pause between polls, whatever the server says: 1 second.
    pub min_poll_interval: Duration,
}

impl SubscriberConfig {
    /// A subscription to `name`, from now.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            arguments: None,
            cursor: None,
            max_age: None,
            delivery: None,
            heartbeat: None,
            max_events: None,
            min_poll_interval: Duration::from_secs(1),
        }
    }
}

/// Keeps a subscription going, by poll or by push, and puts what it brings in order.
///
/// Hand over all that [`Self::poll_received`] has. Only then start what [`Self::poll_exchange`] asks
/// for, and pass on the next reply or notification. If there is none by [`Self::poll_timeout`], call
/// [`Self::handle_timeout`]. Drop an exchange as soon as [`Self::is_exchanging`] is false.
#[derive(Debug)]
pub struct Subscriber {
    config: SubscriberConfig,
    state: State,
    /// What the list said, unless it has to be read.
    route: Option<Route>,
    standing: Standing,
    inbox: Inbox,
    backoff: Backoff,
    empty_polls: u32,
    /// Whether the list has been read again since the server last accepted a request.
    has_relisted: bool,
}

#[derive(Debug)]
enum State {
    Paused {
        until: Duration,
    },
    Listing,
    Polling,
    /// Until its first notification a stream has no deadline, but the timeout of any call.
    Streaming {
        heartbeat: Duration,
        deadline: Option<Duration>,
    },
    Ended(Option<CallError>),
}

#[derive(Debug)]
struct Route {
    is_push: bool,
    input_schema: JsonObject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Opening,
    Open,
    /// It broke with no cursor to resume from. The gap is reported once it is over, so that what the
    /// application then reads is not older than the gap's end.
    Lapsed,
}

/// A request that a [`Subscriber`] wants made. The schema says which arguments go in HTTP headers.
#[derive(Clone, Debug, PartialEq)]
pub enum Exchange {
    /// List all event types, for [`Subscriber::handle_list`].
    List,
    /// Poll, for [`Subscriber::handle_poll`].
    Poll(PollEvents, JsonObject),
    /// Open a stream, for [`Subscriber::handle_notification`] and [`Subscriber::handle_stream_end`].
    Stream(StreamEvents, JsonObject),
}

impl Subscriber {
    /// A subscription that has yet to open. `random` seeds the jitter of its pauses.
    pub fn new(mut config: SubscriberConfig, random: u64) -> Self {
        let mut inbox = Inbox::default();
        inbox.end = config.cursor.take();
        Self {
            config,
            state: State::Paused { until: Duration::ZERO },
            route: None,
            standing: Standing::Opening,
            inbox,
            backoff: Backoff::new(random),
            empty_polls: 0,
            has_relisted: false,
        }
    }

    /// The cursor to store once all that has been handed over is dealt with. Resuming from it may
    /// repeat events, and skips none.
    pub fn cursor(&self) -> Option<&str> {
        self.inbox.cursor()
    }

    /// Whether the server has ever accepted the subscription.
    pub fn has_opened(&self) -> bool {
        self.standing != Standing::Opening
    }

    /// Whether it is over. [`Self::poll_received`] gives what is left, and then why.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended(_))
    }

    /// Whether the last [`Exchange`] is still wanted.
    pub fn is_exchanging(&self) -> bool {
        matches!(self.state, State::Listing | State::Polling | State::Streaming { .. })
    }

    /// Takes the outcome of [`Exchange::List`].
    pub fn handle_list(&mut self, now: Now, outcome: Result<Vec<EventDefinition>, CallError>) {
        if !matches!(self.state, State::Listing) {
            return;
        }
        match outcome.and_then(|listed| self.choose_route(listed)) {
            Ok(route) => {
                self.route = Some(route);
                self.pause(now, Duration::ZERO);
            }
            Err(error) => self.fail(now, error),
        }
    }

    /// Takes the outcome of [`Exchange::Poll`].
    pub fn handle_poll(&mut self, now: Now, outcome: Result<PollEventsResult, CallError>) {
        if !matches!(self.state, State::Polling) {
            return;
        }
        let result = match outcome {
            Ok(result) => result,
            Err(error) => return self.fail(now, error),
        };
        self.accepted(result.truncated, result.cursor.as_deref());
        let mut has_news = false;
        for event in result.events {
            has_news |= self.inbox.push_event(event);
        }
        let has_moved = result.cursor != self.inbox.end;
        self.inbox.end = result.cursor;
        self.backoff.failures = 0;
        if has_news || !result.has_more {
            self.config.max_age = None;
            self.empty_polls = 0;
        } else {
            self.empty_polls = self.empty_polls.saturating_add(1);
        }

        let floor = self.config.min_poll_interval;
        let pause = if !result.has_more {
            floor.max(result.next_poll_ms.map_or(floor, Duration::from).min(LONGEST_WAIT))
        } else if has_news || (has_moved && self.empty_polls <= EMPTY_POLLS) {
            Duration::ZERO
        } else {
            floor
        };
        self.pause(now, pause);
    }

    /// Takes a notification of the stream.
    pub fn handle_notification(&mut self, now: Now, notification: &Notification) {
        let State::Streaming { mut heartbeat, .. } = self.state else { return };
        match notification.method() {
            Active::NAME => {
                let Some(active) = notification.parse::<Active>() else {
                    return self.end(malformed(notification));
                };
                let granted = active.heartbeat_ms.map_or(heartbeat, Duration::from);
                heartbeat = granted.clamp(SHORTEST_HEARTBEAT, LONGEST_WAIT);
                self.accepted(active.truncated, active.cursor.as_deref());
                // A server may name its present position here, ahead of the events that it replays.
                if active.truncated || active.cursor.is_none() || self.inbox.end.is_none() {
                    self.inbox.end = active.cursor;
                }
            }
            <Occurrence>::NAME => self.advance(notification.params(), true),
            Heartbeat::NAME => self.advance(notification.params(), false),
            Terminated::NAME => {
                let error = notification.parse().map(|Terminated { error }| CallError::Rpc(error));
                return self.end(error.unwrap_or_else(|| malformed(notification)));
            }
            _ => {}
        }
        let deadline = Some(now.mono.saturating_add(3 * heartbeat));
        self.state = State::Streaming { heartbeat, deadline };
    }

    /// Takes the end of the stream. One that the server closes gracefully is opened again too.
    pub fn handle_stream_end(&mut self, now: Now, outcome: Result<(), CallError>) {
        if matches!(self.state, State::Streaming { .. }) {
            let closed = || CallError::Transport("the server closed the stream".into());
            self.fail(now, outcome.err().unwrap_or_else(closed));
        }
    }

    /// Gives up a stream that has been silent for three heartbeats.
    pub fn handle_timeout(&mut self, now: Now) {
        if let State::Streaming { heartbeat, deadline: Some(deadline) } = self.state
            && deadline <= now.mono
        {
            self.fail(now, CallError::Timeout(3 * heartbeat));
        }
    }

    /// The next event or gap. Last comes the error that ended the subscription.
    pub fn poll_received<P: DeserializeOwned>(&mut self) -> Option<Result<Received<P>, CallError>> {
        match (self.inbox.pop(), &mut self.state) {
            (None, State::Ended(error)) => error.take().map(Err),
            (received, _) => received.map(Ok),
        }
    }

    /// The request to make now, if one is due.
    pub fn poll_exchange(&mut self, now: Now) -> Option<Exchange> {
        if !matches!(self.state, State::Paused { until } if until <= now.mono) {
            return None;
        }
        let Some(route) = &self.route else {
            self.state = State::Listing;
            return Some(Exchange::List);
        };
        let SubscriberConfig { name, arguments, max_events, heartbeat, max_age, .. } =
            self.config.clone();
        let (cursor, schema) = (self.inbox.end.clone(), route.input_schema.clone());
        let max_age_ms = max_age.filter(|_| cursor.is_some()).map(Millis::from);
        Some(if route.is_push {
            self.state = State::Streaming { heartbeat: DEFAULT_HEARTBEAT, deadline: None };
            let heartbeat_ms = heartbeat.map(|it| it.max(SHORTEST_HEARTBEAT).into());
            let request = StreamEvents { name, arguments, cursor, max_age_ms, heartbeat_ms };
            Exchange::Stream(request, schema)
        } else {
            self.state = State::Polling;
            let max_events = max_events.map(|max| max.max(1));
            Exchange::Poll(PollEvents { name, arguments, cursor, max_age_ms, max_events }, schema)
        })
    }

    /// When something is next due, on the monotonic clock.
    pub fn poll_timeout(&self) -> Option<Duration> {
        match self.state {
            State::Paused { until } => Some(until),
            State::Streaming { deadline, .. } => deadline,
            State::Listing | State::Polling | State::Ended(_) => None,
        }
    }

    fn choose_route(&self, listed: Vec<EventDefinition>) -> Result<Route, CallError> {
        let wanted = match &self.config.delivery {
            Some(delivery) => std::slice::from_ref(delivery),
            None => &[Delivery::Push, Delivery::Poll],
        };
        // A name that is not listed is asked for all the same, so that the server says what is wrong.
        let definition = listed.into_iter().find(|it| it.name == self.config.name);
        let EventDefinition { delivery: offered, input_schema, .. } = definition
            .unwrap_or_else(|| EventDefinition::new("", JsonObject::new(), JsonObject::new()));
        match wanted.iter().find(|delivery| offered.contains(delivery)) {
            Some(Delivery::Push) => Ok(Route { is_push: true, input_schema }),
            Some(Delivery::Poll) => Ok(Route { is_push: false, input_schema }),
            _ => Err(CallError::InvalidRequest(format!(
                "the server offers {:?} by {offered:?}, and this subscription needs one of {wanted:?}",
                self.config.name
            ))),
        }
    }

    /// The server has started to deliver at `cursor`.
    fn accepted(&mut self, truncated: bool, cursor: Option<&str>) {
        // Without replay `truncated` means nothing, but a cursor of ours cannot have been honoured.
        self.open(if cursor.is_some() { truncated } else { self.inbox.end.is_some() });
    }

    fn open(&mut self, has_skipped: bool) {
        if has_skipped || self.standing == Standing::Lapsed {
            self.inbox.push_gap();
        }
        self.standing = Standing::Open;
        self.has_relisted = false;
    }

    /// Takes an event or a heartbeat. The cursor is read apart, so that a malformed event is passed.
    fn advance(&mut self, params: &Json, is_event: bool) {
        // A server may have left out `active`.
        self.open(false);
        if is_event {
            self.inbox.push_event(params.clone());
        }
        self.inbox.end = params.get("cursor").and_then(|cursor| cursor.parse().ok());
        self.config.max_age = None;
        // Not on `active`, or a server that accepts streams and drops them would never be spared.
        self.backoff.failures = 0;
    }

    fn fail(&mut self, now: Now, error: CallError) {
        if self.has_opened() && self.inbox.end.is_none() {
            self.standing = Standing::Lapsed;
        }
        let refusal = if let CallError::Rpc(error) = &error { Some(error) } else { None };
        if refusal.is_some_and(|it| it.code == ErrorCode::HEADER_MISMATCH) && !self.has_relisted {
            (self.route, self.has_relisted) = (None, true);
            return self.pause(now, Duration::ZERO);
        }
        let mut least = refusal.and_then(|it| it.retry_after()).unwrap_or_default();
        let is_brief = self.backoff.failures < OPENING_RETRIES && least <= LONGEST_OPENING_PAUSE;
        if !backoff::may_pass(&error) || !(self.has_opened() || is_brief) {
            return self.end(error);
        }
        if matches!(self.state, State::Polling) {
            least = least.max(self.config.min_poll_interval);
        }
        let pause = least.min(LONGEST_WAIT) + self.backoff.fail();
        self.pause(now, pause);
    }

    fn pause(&mut self, now: Now, pause: Duration) {
        self.state = State::Paused { until: now.mono.saturating_add(pause) };
    }

    fn end(&mut self, error: CallError) {
        self.state = State::Ended(Some(error));
    }
}

fn malformed(notification: &Notification) -> CallError {
    CallError::PeerMisbehaved(format!("`{}` is malformed", notification.method()))
}
