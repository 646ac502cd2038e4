//! Each line of the input is a letter that says what happens, and the JSON that it happens with.

use std::time::Duration;

use mcp_proto::{CallError, Json, Notification, Now, RpcError};
use mcp_proto_extensions::events::*;
use serde_json::{Value, json};

/// Returns how many items the client was handed, and how many events the server gave out.
pub(crate) fn run(data: &[u8]) -> usize {
    let mut config = SubscriberConfig::new("tick");
    config.max_age = Some(Duration::from_secs(60));
    let mut client = Client { subscriber: Subscriber::new(config, 1), ids: Vec::new() };
    let (mut now, mut count) = (Now::default(), 0);
    for line in String::from_utf8_lossy(data).lines().take(256) {
        let Some((letter, json)) = line.split_at_checked(1) else { continue };
        let Ok(json) = json.parse::<Json>() else { continue };
        match letter {
            "w" => now = now + Duration::from_millis(json.parse().unwrap_or(0)),
            "P" => count += json.parse().map_or(0, |request| poll(now, &request)),
            "S" => count += json.parse().map_or(0, |request| stream(now, &request)),
            _ => count += client.hear(now, letter, json),
        }
    }
    count
}

struct Client {
    subscriber: Subscriber,
    ids: Vec<String>,
}

impl Client {
    fn hear(&mut self, now: Now, letter: &str, json: Json) -> usize {
        let subscriber = &mut self.subscriber;
        let had_ended = subscriber.has_ended();
        subscriber.handle_timeout(now);
        let was_exchanging = subscriber.is_exchanging();
        let cursor = subscriber.cursor().map(String::from);
        if let Some(exchange) = subscriber.poll_exchange(now) {
            assert!(!was_exchanging && !had_ended);
            match exchange {
                Exchange::List => {}
                Exchange::Poll(request, _) => assert_eq!(request.cursor, cursor),
                Exchange::Stream(request, _) => assert_eq!(request.cursor, cursor),
            }
        }

        let malformed = |error: serde_json::Error| CallError::PeerMisbehaved(error.to_string());
        let mut notify = |name: &str| {
            let method = format!("notifications/events/{name}");
            subscriber.handle_notification(now, &Notification::raw(method, json.clone()));
        };
        match letter {
            "a" => notify("active"),
            "e" => notify("event"),
            "h" => notify("heartbeat"),
            "r" => notify("error"),
            "t" => notify("terminated"),
            "l" => {
                let listed = json.parse::<ListEventsResult>().map_err(malformed);
                subscriber.handle_list(now, listed.map(|listed| listed.events));
            }
            "p" => subscriber.handle_poll(now, json.parse().map_err(malformed)),
            _ => {
                let broken = CallError::Transport("reset".into());
                let error = json.parse::<RpcError>().map_or(broken, CallError::Rpc);
                subscriber.handle_poll(now, Err(error.clone()));
                subscriber.handle_stream_end(now, Err(error.clone()));
                subscriber.handle_list(now, Err(error));
            }
        }
        // It never rests with nothing that would wake it.
        let is_waiting = subscriber.is_exchanging() || subscriber.poll_timeout().is_some();
        assert_ne!(is_waiting, subscriber.has_ended());

        let mut count = 0;
        loop {
            let stored = subscriber.cursor().map(String::from);
            let Some(received) = subscriber.poll_received::<Value>() else { return count };
            assert!(!had_ended, "something followed the end");
            match received {
                Ok(received) => {
                    assert_eq!(stored, cursor, "the cursor has passed an item");
                    if let Received::Event(event) = received {
                        assert_ne!(self.ids.last(), Some(&event.event_id));
                        self.ids = Vec::from_iter(Some(event.event_id).filter(|id| id.len() < 99));
                    } else {
                        self.ids.clear();
                    }
                }
                Err(_) => assert!(subscriber.has_ended()),
            }
            count += 1;
        }
    }
}

/// It has dropped the first two of six events.
fn ring() -> Ring<Value> {
    let mut ring = Ring::new(0, 4, 1 << 20);
    for n in 0..6 {
        let entry = Entry::new(Event::new(json!({ "n": n }))).unwrap();
        ring.push(Duration::from_secs(n), n, entry).unwrap();
    }
    ring
}

fn poll(now: Now, request: &PollEvents) -> usize {
    let (ring, pacing) = (ring(), Pacing::default());
    let query = Query::of_poll(now, request, &pacing);
    let result =
        query.select(now, ring.read(query.cursor.as_deref()), |_| true).into_result(&pacing);
    assert!(result.events.len() as u64 <= request.max_events.unwrap_or(4).max(1));
    assert_eq!(result.has_more, result.cursor.as_deref() != Some(ring.end()));
    assert!(request.cursor.is_some() || (result.events.is_empty() && !result.truncated));
    assert_eq!(Json::new(&result).unwrap().parse::<PollEventsResult>().unwrap(), result);
    result.events.len()
}

fn stream(now: Now, request: &StreamEvents) -> usize {
    let (ring, mut push) = (ring(), Push::new(now, request, &Pacing::default()));
    let mut sent = Vec::new();
    loop {
        match push.step(now) {
            PushStep::Send(unsent) => sent.push(unsent.into_notification()),
            PushStep::Read { query, after_pause: false } => {
                push.handle_read(Ok(
                    query.select(now, ring.read(query.cursor.as_deref()), |_| true)
                ));
            }
            _ => break,
        }
    }
    let heartbeat = sent[0].parse::<Active>().unwrap().heartbeat_ms.unwrap();
    assert!((1000..=30_000).contains(&heartbeat.0));
    assert!(sent[1..].iter().all(|event| event.parse::<Occurrence>().is_some()));
    sent.len() - 1
}
