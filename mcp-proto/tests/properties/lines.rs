//! Newline framing: what a session makes of its input does not depend on how reads cut it.

use crate::support::*;

#[test]
fn any_cut_gives_the_same_events() {
    // A session looks for the id of an oversized line in its first 4,096 bytes.
    let limit = prop_oneof![4 => 40..300_usize, 1 => 4000..4200_usize];
    let input = limit.prop_flat_map(|limit| (Just(limit), stream(limit), Cuts::any()));
    let reached = check(500, input, |(limit, stream, cuts), reached| {
        let (stream, mut whole, mut cut) = (stream.as_bytes(), server(limit), server(limit));
        whole.handle_bytes(START, stream);
        for piece in cuts.apply(stream, reached) {
            cut.handle_bytes(START, piece);
        }
        let (whole, cut) = (finish(whole), finish(cut));
        assert_eq!(cut, whole);

        for reply in whole.replies.iter().filter(|reply| reply.contains("larger than")) {
            let has_id = value(&reply.parse().unwrap())["id"].is_number();
            reached.note(if has_id { "too large, with its id" } else { "too large, with no id" });
        }
    });
    reached.expect(["cut in CRLF", "cut in a character"]);
    reached.expect(["too large, with its id", "too large, with no id"]);
}

#[test]
fn lines_within_the_limit_are_read_as_whole_messages_would_be() {
    let reached = check(250, (stream(100), Cuts::any()), |(stream, cuts), reached| {
        let limits = Limits::default();
        let [mut framed, mut cut] = [(); 2].map(|()| server(limits.max_message_size));
        let is_blank = |line: &str| line.trim_start_matches('\u{feff}').trim_ascii().is_empty();
        for line in stream.split('\n').filter(|line| !is_blank(line)) {
            framed.handle_message(START, StreamId::MAIN, Message::parse(line.as_bytes(), &limits));
        }
        for piece in cuts.apply(stream.as_bytes(), reached) {
            cut.handle_bytes(START, piece);
        }
        assert_eq!(finish(cut), finish(framed));
        reached.note_if(stream.ends_with('}'), "no last newline");
    });
    reached.expect(["cut in CRLF", "cut in a character", "no last newline"]);
}

#[test]
fn a_request_with_its_id_first_or_last_gets_one_reply_whatever_its_size() {
    let input = (60..200_usize, 0..300_usize, any::<[bool; 2]>(), Cuts::any());
    let reached = check(250, input, |(limit, padding, [id_first, mark], cuts), reached| {
        let (id, params) = (r#""id":7"#, format!(r#""params":{{"a":"{}"}}"#, "a".repeat(padding)));
        let [first, last] = if id_first { [id, &params] } else { [&params, id] };
        let mark = if mark { "\u{feff}" } else { "" };
        let line = format!(r#"{mark}{{"jsonrpc":"2.0","method":"ping",{first},{last}}}"#);
        let mut server = server(limit);
        for piece in cuts.apply(format!("{line}\n").as_bytes(), reached) {
            server.handle_bytes(START, piece);
        }

        let [reply] = finish(server).replies.try_into().unwrap();
        let reply = value(&reply.parse().unwrap());
        assert_eq!(reply["id"], 7);
        assert_eq!(reply["error"]["code"] == -32600, line.len() > limit);
        reached.note(format!("{:?}", line.len().cmp(&limit)));
    });
    reached.expect(["Less", "Greater"]);
}

/// Lines on both sides of `limit`, some of them broken, with their members in any order.
fn stream(limit: usize) -> impl Strategy<Value = String> {
    let padding = || prop_oneof![3 => 0..20_usize, 1 => 0..limit + 600];
    let members = (1..9, padding(), padding()).prop_map(|(id, before, after)| {
        vec![
            r#""jsonrpc":"2.0""#.to_owned(),
            format!(r#""id":{id}0"#),
            r#""method":"ping""#.to_owned(),
            format!(r#""params":{{"a":"{}"}}"#, "é".repeat(before / 2)),
            format!(r#""more":["😀,","{}"]"#, "}".repeat(after)),
        ]
    });
    let message = (members.prop_shuffle(), 3..9_usize).prop_map(|(mut members, kept)| {
        members.truncate(kept);
        format!("{{{}}}", members.join(","))
    });
    let start = select(&["", "", "", " ", "\u{feff}", "log: "][..]);
    let end = select(&["\n", "\n", "\r\n", "\r\n", "\n\n", "\r", ""][..]);
    let line = (start, prop_oneof![5 => message, 1 => text()], end);
    vec(line.prop_map(|(start, body, end)| format!("{start}{body}{end}")), 1..5)
        .prop_map(|lines| lines.concat())
}

fn server(max_message_size: usize) -> ServerSession {
    let mut limits = Limits::default();
    limits.max_message_size = max_message_size;
    ServerSession::new(server_config().limits(limits))
}

#[derive(Debug, PartialEq)]
struct Outcome {
    events: Vec<String>,
    replies: Vec<String>,
}

fn finish(mut server: ServerSession) -> Outcome {
    server.handle_stream_closed(START, StreamId::MAIN);
    let events = std::iter::from_fn(|| server.poll_event()).map(|e| format!("{e:?}")).collect();
    let mut output = Vec::new();
    server.poll_transmit(StreamId::MAIN, &mut output);
    Outcome { events, replies: str::from_utf8(&output).unwrap().lines().map(Into::into).collect() }
}
