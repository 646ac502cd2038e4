use std::{collections::BTreeMap, io::Write};

use serde_json::Value;

use crate::{Envelope, Era, Result, Tool, check};

/// Each text starts with the id of its call's first request, in this many digits.
const STAMP: usize = 16;
const YES: &str = r#"{"action":"accept","content":{"confirm":true}}"#;

/// A client that calls one tool, says yes to its question, and expects its text back.
pub struct Caller {
    pub envelope: Envelope,
    tool: Tool,
    /// The text after the stamp: letters, with a newline (so an escape) every 80 bytes.
    tail: String,
    escaped_tail: String,
    /// By the id of the latest request.
    pending: BTreeMap<u64, Pending>,
}

struct Pending {
    stamp: u64,
    was_asked: bool,
}

impl Caller {
    pub fn new(era: Era, tool: Tool, bytes: usize) -> Self {
        let letter = |at| if at % 80 == 79 { '\n' } else { char::from(b'a' + (at % 26) as u8) };
        let tail: String = (STAMP..bytes).map(letter).collect();
        let capabilities = if tool == Tool::Ask { r#"{"elicitation":{"form":{}}}"# } else { "{}" };
        let (envelope, escaped_tail) =
            (Envelope::new(era, capabilities), tail.replace('\n', "\\n"));
        Self { envelope, tool, tail, escaped_tail, pending: BTreeMap::new() }
    }

    pub fn in_flight(&self) -> usize {
        self.pending.len()
    }

    /// Appends a new call to `out`.
    pub fn call(&mut self, out: &mut Vec<u8>) {
        self.send(Pending { stamp: self.envelope.next_id(), was_asked: false }, "", out);
    }

    /// Takes a result, or a question whose answer it appends to `out`.
    pub fn receive(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result {
        check(message, |message| match self.envelope.era {
            Era::Legacy if message.get("method").is_some() => self.answer(message, out),
            Era::Modern if message["result"]["resultType"] == "input_required" => {
                self.retry(message, out)
            }
            _ => self.finish(message),
        })
    }

    fn send(&mut self, call: Pending, more: &str, out: &mut Vec<u8>) {
        let (name, stamp, tail) = (self.tool.name(), call.stamp, &self.escaped_tail);
        let members =
            format_args!(r#""name":"{name}","arguments":{{"text":"{stamp:0STAMP$}{tail}"}}{more}"#);
        self.pending.insert(self.envelope.request("tools/call", members, out), call);
    }

    fn answer(&mut self, question: &Value, out: &mut Vec<u8>) -> Option<()> {
        let stamp = self.asked_about(question)?;
        self.pending.get_mut(&stamp)?.was_asked = true;
        writeln!(out, r#"{{"jsonrpc":"2.0","id":{},"result":{YES}}}"#, question["id"]).ok()
    }

    fn retry(&mut self, reply: &Value, out: &mut Vec<u8>) -> Option<()> {
        let (key, question) = reply["result"]["inputRequests"].as_object()?.iter().next()?;
        let stamp = self.asked_about(question).filter(|&stamp| reply["id"] == stamp)?;
        self.pending.remove(&stamp)?;
        let mut more = format!(r#","inputResponses":{{"{key}":{YES}}}"#);
        if let Some(state) = reply["result"].get("requestState") {
            more += &format!(r#","requestState":{state}"#);
        }
        self.send(Pending { stamp, was_asked: true }, &more, out);
        Some(())
    }

    fn finish(&mut self, reply: &Value) -> Option<()> {
        let (call, result) = (self.pending.remove(&reply["id"].as_u64()?)?, &reply["result"]);
        let [block] = result["content"].as_array()?.as_slice() else { return None };
        let is_right = block["type"] == "text" && self.stamp_of(&block["text"])? == call.stamp;
        let is_due = call.was_asked == (self.tool == Tool::Ask);
        (is_right && is_due && result["isError"] != true).then_some(())
    }

    fn asked_about(&self, question: &Value) -> Option<u64> {
        let field = &question["params"]["requestedSchema"]["properties"]["confirm"];
        let is_right = question["method"] == "elicitation/create" && field["type"] == "boolean";
        self.stamp_of(&question["params"]["message"]).filter(|_| is_right)
    }

    fn stamp_of(&self, text: &Value) -> Option<u64> {
        text.as_str()?.strip_suffix(&self.tail).filter(|stamp| stamp.len() == STAMP)?.parse().ok()
    }
}
