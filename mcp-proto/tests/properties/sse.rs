//! Server-sent events, against the algorithm of the HTML standard run on the whole stream.

use std::time::Duration;

use mcp_proto::http::sse::{Decoder, Event, KEEP_ALIVE};

use crate::support::*;

#[test]
fn any_cut_gives_the_events_of_the_standard() {
    let reached = check(1000, (stream(), Cuts::any()), |(stream, cuts), reached| {
        let events = decode(usize::MAX, cuts.apply(stream.as_bytes(), reached));
        assert_eq!(events, interpret(&stream));
        reached.note_if(events.iter().any(|event| event.data.contains(&b'\n')), "several lines");
        reached.note_if(events.iter().any(|event| event.retry.is_some()), "retry");
        reached.note_if(stream.starts_with("\u{feff}data") && !events.is_empty(), "a mark");
    });
    reached.expect(["cut in CRLF", "cut in a character", "several lines", "retry", "a mark"]);
}

#[test]
fn an_event_over_the_limit_keeps_its_start_and_harms_no_other() {
    let reached =
        check(1000, (0..16_usize, stream(), Cuts::any()), |(limit, stream, cuts), reached| {
            let events = decode(limit, cuts.apply(stream.as_bytes(), reached));
            assert_eq!(events, decode(limit, [stream.as_bytes()]));

            // A name or an id over the limit is dropped, and with it an event that has nothing else.
            let data = |events: Vec<Event>| {
                let events = events.into_iter().map(|event| (event.data, event.too_large));
                events
                    .filter(|(data, too_large)| *too_large || !data.is_empty())
                    .collect::<Vec<_>>()
            };
            let mut expected = interpret(&stream);
            for event in &mut expected {
                reached.note(format!("{:?}", event.data.len().cmp(&limit)));
                event.too_large = event.data.len() > limit;
                event.data.truncate(limit);
            }
            assert_eq!(data(events), data(expected));
        });
    reached.expect(["Less", "Equal", "Greater", "cut in CRLF"]);
}

#[test]
fn what_is_encoded_is_decoded() {
    // The format has no way to carry a line break in these, nor NUL in an id.
    let label = || option::of(text().prop_map(|text| text.replace(['\r', '\n', '\0'], "")));
    let event = (label(), label(), option::of(any::<u64>()), vec(text(), 0..4));
    let event = event.prop_map(|(name, id, retry, data)| {
        let mut event = Event::default();
        (event.name, event.id, event.retry) = (name, id, retry.map(Duration::from_millis));
        event.data = data.concat().into();
        event
    });
    let reached = check(500, (vec(event, 1..4), Cuts::any()), |(mut events, cuts), reached| {
        let mut bytes = Vec::new();
        for event in &mut events {
            event.encode(&mut bytes);
            bytes.extend(KEEP_ALIVE);
            // Every kind of line break arrives as one newline.
            let data = str::from_utf8(&event.data).unwrap();
            reached.note_if(data.contains("\r\n"), "CRLF in data");
            event.data = unix_lines(data).into();
        }
        assert_eq!(decode(usize::MAX, cuts.apply(&bytes, reached)), events);
    });
    reached.expect(["CRLF in data", "cut in a character"]);
}

fn stream() -> impl Strategy<Value = String> {
    const FIELDS: &[&str] =
        &["data", "data", "data", "id", "event", "retry", "", "Data", " data", "\u{feff}data"];
    let value = prop_oneof![
        3 => vec(text(), 0..4).prop_map(|parts| parts.concat()),
        1 => select(&["0", "250", "+1", "1s", "99999999999999999999"][..]).prop_map(String::from),
    ];
    let colon = select(&[": ", ": ", ":", ":  ", ""][..]);
    let end = select(&["\n", "\r", "\r\n", "\n\n", "\r\r", "\r\n\r\n", "\n\r"][..]);
    let line = (select(FIELDS), colon, value, end);
    vec(line.prop_map(|(field, colon, value, end)| format!("{field}{colon}{value}{end}")), 1..8)
        .prop_map(|lines| lines.concat())
}

fn decode<'a>(limit: usize, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
    let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
    for mut piece in pieces {
        events.extend(std::iter::from_fn(|| decoder.next(&mut piece)));
    }
    events
}

/// "Interpreting an event stream". Where a browser keeps the id and the retry time to itself, we
/// hand them on, so an event needs no data.
fn interpret(stream: &str) -> Vec<Event> {
    let stream = unix_lines(stream.strip_prefix('\u{feff}').unwrap_or(stream));
    let (mut events, mut event, mut data) = (Vec::new(), Event::default(), Vec::new());
    for line in stream.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "" if line.is_empty() && (event != Event::default() || !data.is_empty()) => {
                event.data = std::mem::take(&mut data).join("\n").into();
                events.push(std::mem::take(&mut event));
            }
            "data" => data.push(value),
            "event" => event.name = Some(value.into()),
            "id" if !value.contains('\0') => event.id = Some(value.into()),
            "retry" if value.bytes().all(|byte| byte.is_ascii_digit()) => {
                event.retry = value.parse().ok().map(Duration::from_millis).or(event.retry);
            }
            _ => {}
        }
    }
    events
}

fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
