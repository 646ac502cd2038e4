//! A bare client session on a fake clock.

use std::{collections::VecDeque, hint::black_box};

use bench_wire::{Era, Responder, Result, lines};
use mcp_proto::{testing::START, types::*, *};
use serde_json::json;

use crate::{Meter, Options};

#[derive(serde::Serialize)]
struct Text<'a> {
    text: &'a str,
}

pub fn call(options: &Options, meter: &mut Meter) -> Result {
    let revision = match options.era {
        Era::Legacy => Revision::V2025_11_25,
        Era::Modern => Revision::V2026_07_28,
    };
    let forms = Capabilities::new().with(Capability::ElicitationForm);
    let config = testing::client_config().revisions(revision).capabilities(forms);
    let (mut client, mut server) = (ClientSession::new(START, config), Responder::new(options.era));
    let (mut input, mut output, mut pending) = (Vec::new(), Vec::new(), VecDeque::new());

    while meter.calls < options.calls {
        for _ in 0..options.window {
            meter.calls += 1;
            let text = format!("{:064}", meter.calls);
            let call = meter.run(|| {
                client
                    .request(START, Request::call_tool(options.tool.name(), &Text { text: &text }))
            });
            pending.push_back((call, text));
        }
        while !pending.is_empty() {
            meter.run(|| drive(&mut client, &mut pending, &input, &mut output))?;
            assert!(pending.is_empty() || !output.is_empty(), "calls are stuck");
            input.clear();
            lines(&output).try_for_each(|line| server.receive(line, &mut input))?;
            output.clear();
        }
    }
    Ok(())
}

/// The server replies in order, so calls end in order.
fn drive(
    client: &mut ClientSession,
    pending: &mut VecDeque<(CallId, String)>,
    input: &[u8],
    output: &mut Vec<u8>,
) -> Result {
    client.handle_bytes(START, input);
    while let Some(event) = client.poll_event() {
        match event {
            ClientEvent::Input { input, .. } => {
                client.answer(START, input, ElicitResult::accept(json!({ "confirm": true })))?;
            }
            ClientEvent::Done { call, result, .. } => {
                let text = result?.parse::<CallToolResult>()?.text();
                assert_eq!(pending.pop_front(), Some((call, text)));
            }
            _ => {}
        }
    }
    client.poll_transmit(StreamId::MAIN, output);
    black_box(client.poll_timeout());
    Ok(())
}
