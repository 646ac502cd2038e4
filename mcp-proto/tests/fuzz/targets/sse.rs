//! The decoder of server-sent events.

use mcp_proto::http::sse::{Decoder, Event};

use super::support::cuts;

const LIMIT: usize = 32;

/// Cutting changes nothing, a limit only shortens, and what is decoded can be encoded again.
pub fn run(data: &[u8]) {
    let [events, limited] = [usize::MAX, LIMIT].map(|limit| {
        let [whole, cut] = cuts(data).map(|size| decode(data, limit, size));
        assert_eq!(whole, cut);
        whole
    });

    // An event that had only an overlong name or id is lost with it.
    let has_data = |event: &&Event| !event.data.is_empty();
    let expected = events
        .iter()
        .filter(has_data)
        .map(|event| (&event.data[..event.data.len().min(LIMIT)], event.data.len() > LIMIT));
    let found = limited.iter().filter(has_data).map(|event| (&event.data[..], event.too_large));
    assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());

    assert_eq!(round_trip(&events), events);

    // Whatever an event holds, it cannot become two.
    let mut event = Event::default();
    event.name = Some(String::from_utf8_lossy(data).into_owned());
    event.id.clone_from(&event.name);
    event.data = data.to_vec();
    assert_eq!(round_trip(&[event]).len(), 1);
}

fn round_trip(events: &[Event]) -> Vec<Event> {
    let mut bytes = Vec::new();
    events.iter().for_each(|event| event.encode(&mut bytes));
    decode(&bytes, usize::MAX, usize::MAX)
}

fn decode(bytes: &[u8], limit: usize, piece_size: usize) -> Vec<Event> {
    let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
    for mut piece in bytes.chunks(piece_size) {
        events.extend(std::iter::from_fn(|| decoder.next(&mut piece)));
        assert_eq!(piece, b"", "bytes are left unread");
    }
    events
}
