use std::{collections::BTreeMap, io::Write};

use serde_json::Value;

use crate::{Era, Result, check};

const INFO: &str = r#"{"name":"load","version":"0"}"#;
const INPUT: &str =
    r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#;
const FORM: &str =
    r#"{"type":"object","properties":{"confirm":{"type":"boolean"}},"required":["confirm"]}"#;
const CACHE: &str = r#""ttlMs":0,"cacheScope":"private""#;

/// A server of one era that has both tools.
pub struct Responder {
    era: Era,
    /// How many calls have had their result.
    pub calls: u64,
    /// The texts of the legacy calls that wait. A question has the id of its call.
    asking: BTreeMap<String, Value>,
}

impl Responder {
    pub fn new(era: Era) -> Self {
        Self { era, calls: 0, asking: BTreeMap::new() }
    }

    /// Appends what `message` calls for to `out`.
    pub fn receive(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result {
        check(message, |message| {
            let Some(id) = message.get("id") else { return Some(()) };
            let result = match (self.era, message["method"].as_str()) {
                (Era::Legacy, Some("initialize")) => format!(
                    r#""protocolVersion":"2025-11-25","capabilities":{{"tools":{{}}}},"serverInfo":{INFO}"#
                ),
                (Era::Modern, Some("server/discover")) => format!(
                    r#""supportedVersions":["2026-07-28"],"capabilities":{{"tools":{{}}}},{CACHE}"#
                ),
                (_, Some("tools/list")) => format!(
                    r#""tools":[{{"name":"echo","inputSchema":{INPUT}}},{{"name":"ask","inputSchema":{INPUT}}}],{CACHE}"#
                ),
                (_, Some("tools/call")) => return self.call(id, &message["params"], out),
                (Era::Legacy, None) if is_yes(&message["result"]) => {
                    let text = self.asking.remove(&id.to_string())?;
                    return self.finish(id, &text, out);
                }
                _ => return None,
            };
            self.reply(id, "complete", &result, out)
        })
    }

    fn call(&mut self, id: &Value, params: &Value, out: &mut Vec<u8>) -> Option<()> {
        let text = params["arguments"].get("text")?;
        if params["name"] == "echo" || is_yes(&params["inputResponses"]["q"]) {
            return self.finish(id, text, out);
        }
        let question = format!(
            r#""method":"elicitation/create","params":{{"message":{text},"requestedSchema":{FORM}}}"#
        );
        if self.era == Era::Modern {
            let result = format!(r#""inputRequests":{{"q":{{{question}}}}},"requestState":"s""#);
            return self.reply(id, "input_required", &result, out);
        }
        self.asking.insert(id.to_string(), text.clone());
        writeln!(out, r#"{{"jsonrpc":"2.0","id":{id},{question}}}"#).ok()
    }

    fn finish(&mut self, id: &Value, text: &Value, out: &mut Vec<u8>) -> Option<()> {
        self.calls += 1;
        self.reply(id, "complete", &format!(r#""content":[{{"type":"text","text":{text}}}]"#), out)
    }

    fn reply(&self, id: &Value, kind: &str, members: &str, out: &mut Vec<u8>) -> Option<()> {
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":{{{members}"#).ok()?;
        if self.era == Era::Modern {
            write!(out, r#","resultType":"{kind}""#).ok()?;
        }
        out.write_all(b"}}\n").ok()
    }
}

fn is_yes(answer: &Value) -> bool {
    answer["action"] == "accept" && answer["content"]["confirm"] == true
}
