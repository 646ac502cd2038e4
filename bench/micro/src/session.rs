//! A bare server session on a fake clock.

use std::collections::BTreeMap;

use bench_wire::Result;
use mcp_proto::{types::*, *};

use crate::{Meter, Subject};

#[derive(serde::Deserialize)]
struct Text {
    text: String,
}

/// It has `echo`, `ask` and the task `brief`, and makes a task that never ends of any other call.
pub struct Bare {
    pub now: Now,
    session: ServerSession,
    form: Form,
    asking: BTreeMap<CallId, String>,
    output: Vec<u8>,
}

impl Bare {
    pub fn new(limits: Limits) -> Self {
        let offered = [Capability::Tools, Capability::TasksTools, Capability::TasksExtension];
        let config = testing::server_config().capabilities(offered.into_iter().collect());
        Self {
            now: testing::START,
            session: ServerSession::new(config.limits(limits)),
            form: Form::builder().required("confirm", Field::boolean()).build().expect("flat"),
            asking: BTreeMap::new(),
            output: Vec::new(),
        }
    }

    fn drive(&mut self, input: &[u8]) -> Result {
        self.session.handle_bytes(self.now, input);
        if self.session.poll_timeout().is_some_and(|at| at <= self.now.mono) {
            self.session.handle_timeout(self.now);
        }
        while let Some(event) = self.session.poll_event() {
            match event {
                ServerEvent::Call(call) => self.start(&call)?,
                ServerEvent::Answered { call, answer: Ok(Answer::Elicit(answer)), .. } => {
                    let is_confirmed = answer.content.is_some_and(|form| form["confirm"] == true);
                    let text = self.asking.remove(&call).filter(|_| is_confirmed);
                    self.respond(call, text.unwrap_or_default());
                }
                _ => {}
            }
        }
        self.output.clear();
        self.session.poll_transmit(StreamId::MAIN, &mut self.output);
        Ok(())
    }

    fn start(&mut self, call: &Call) -> Result {
        let Text { text } = call.arguments().ok_or("no arguments")?.parse()?;
        match call.target().as_deref() {
            Some("echo") => self.respond(call.id(), text),
            Some("ask") => {
                self.session.ask(self.now, call.id(), Elicit::form(&text, self.form.clone()));
                self.asking.insert(call.id(), text);
            }
            Some("brief") => {
                self.session.start_task(self.now, call.id())?;
                self.respond(call.id(), text);
            }
            _ => drop(self.session.start_task(self.now, call.id())?),
        }
        Ok(())
    }

    fn respond(&mut self, call: CallId, text: String) {
        self.session.respond(self.now, call, Ok(CallToolResult::from(text).into()));
    }
}

impl Subject for Bare {
    fn exchange(&mut self, meter: &mut Meter, input: &[u8], _: usize) -> Result<Vec<u8>> {
        meter.run(|| self.drive(input))?;
        Ok(self.output.clone())
    }
}
