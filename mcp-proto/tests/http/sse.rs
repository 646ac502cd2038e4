//! The codec of server-sent events.

use mcp_proto::http::sse::{Decoder, Event, KEEP_ALIVE};

use crate::support::*;

const MAX_SIZE: usize = 16;

fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
    let (mut decoder, mut events) = (Decoder::new(MAX_SIZE), Vec::new());
    for mut piece in pieces {
        events.extend(std::iter::from_fn(|| decoder.next(&mut piece)));
    }
    events
}

fn event(data: &str, edit: impl FnOnce(&mut Event)) -> Event {
    let mut event = Event::default();
    event.data = data.into();
    edit(&mut event);
    event
}

fn data(data: &str) -> Event {
    event(data, |_| {})
}

#[test]
fn any_cut_of_a_stream_gives_the_same_events() {
    let too_large = |start| event(start, |e| e.too_large = true);
    let table = [
        ("data: a\n\ndata: b\r\rdata: c\r\n\r\n", vec![data("a"), data("b"), data("c")]),
        ("data: a\r\ndata: b\rdata\ndata: c\n\r\n", vec![data("a\nb\n\nc")]),
        ("data:a\n\ndata:  b: \n\n", vec![data("a"), data(" b: ")]),
        ("data: é世🎉\u{2028}\n\n", vec![data("é世🎉\u{2028}")]),
        ("\u{feff}data: a\n\n\u{feff}data: b\n\n", vec![data("a")]),
        (":\n\n: note\n\n\nother: x\n\ndata: a\n: note\ndata: b\n\n", vec![data("a\nb")]),
        ("data: a\n\ndata: unfinished\n", vec![data("a")]),
        ("event: x\n\ndata: a\n\n", vec![event("", |e| e.name = Some("x".into())), data("a")]),
        ("id: 1\nid: 2\nid: \0\ndata:\n\n", vec![event("", |e| e.id = Some("2".into()))]),
        ("retry: 250\n\n", vec![event("", |e| e.retry = Some(millis(250)))]),
        ("retry: +1\nretry:\nretry: 1s\nretry: 99999999999999999999\ndata: a\n\n", vec![data("a")]),
        ("\u{feff}data: 0123456789abcdef\n\n", vec![data("0123456789abcdef")]),
        ("data: 0123456789abcdefg\n\ndata: a\n\n", vec![too_large("0123456789abcdef"), data("a")]),
        ("data: 01234567\ndata: 89abcdef\ndata: x\n\n", vec![too_large("01234567\n89abcde")]),
        (
            "data: 0123456789abcdef0123456789abcdef\n\ndata: a\n\n",
            vec![too_large("0123456789abcdef"), data("a")],
        ),
        (": 0123456789abcdef0123456789abcdef\ndata: a\n\n", vec![data("a")]),
    ];
    cases(table, |(stream, events)| {
        let bytes = stream.as_bytes();
        assert_eq!(decode(bytes.chunks(1)), events);
        for end in 0..=bytes.len() {
            for start in 0..=end {
                assert_eq!(decode([&bytes[..start], &bytes[start..end], &bytes[end..]]), events);
            }
        }
    });
}

#[test]
fn an_event_is_read_back_as_written_and_cannot_forge_a_field() {
    let full = |id: &str| {
        event(" a\n\nid: 9", |e| {
            (e.name, e.id, e.retry) = (Some("message".into()), Some(id.into()), Some(secs(1)))
        })
    };
    cases([(data(""), data("")), (full("1\ndata: x"), full("1 data: x"))], |(written, read)| {
        let mut bytes = Vec::new();
        written.encode(&mut bytes);
        assert_eq!(decode([KEEP_ALIVE, &bytes, KEEP_ALIVE]), [read]);
    });
}
