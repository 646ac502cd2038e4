//! A client's application, which a script tells what to call and what to answer.

use std::{collections::BTreeSet, time::Duration};

use mcp_proto::{testing::client_config, types::Root, *};

use super::{Script, extension::SPEC};

#[derive(Debug, Default)]
pub(crate) struct Caller {
    calls: BTreeSet<CallId>,
    inputs: BTreeSet<InputId>,
    is_closed: bool,
}

impl Caller {
    pub(crate) fn config(script: Script<'_>) -> ClientConfig {
        use Capability::*;
        let questions = [ElicitationForm, ElicitationUrl, SamplingTools];
        let tasks = [TasksElicitation, TasksSampling, TasksList, TasksCancel];
        client_config()
            .extension(&SPEC)
            .capabilities(questions.into_iter().chain(tasks).collect())
            .revisions(if script.has("legacy") { Revisions::LEGACY } else { Revisions::ALL })
            .look_up_tools(script.has("look-up"))
            .limits(script.limits())
    }

    /// Acts on the oldest call or question, or makes a call: `!call tools/list pages {}`.
    pub(crate) fn act(&mut self, session: &mut ClientSession, now: Now, verb: &str, rest: &str) {
        match verb {
            "call" => assert!(self.calls.insert(session.request(now, request(rest)))),
            "cancel" => self.calls.first().into_iter().for_each(|call| session.cancel(now, *call)),
            "answer" => {
                let Some(input) = self.inputs.pop_first() else { return };
                match rest.parse() {
                    Ok(result) => drop(session.answer(now, input, Answer::Other(result))),
                    Err(_) => session.refuse(now, input, RpcError::internal("no")),
                }
            }
            "roots" => session.set_roots(vec![Root::new("file:///a")]),
            "close" => session.close(now, "enough"),
            _ => {}
        }
    }

    /// Checks the session's events, and hands each on.
    pub(crate) fn listen(
        &mut self,
        session: &mut ClientSession,
        mut heard: impl FnMut(ClientEvent),
    ) {
        use ClientEvent::*;
        while let Some(event) = session.poll_event() {
            let is_in_order = match &event {
                Done { call, .. } => self.calls.remove(call),
                Progress { call, .. }
                | Task { call, .. }
                | Listening { call, .. }
                | CallNotification { call, .. }
                | Changed { call, .. } => self.calls.contains(call),
                Input { input, .. } => !self.is_closed && self.inputs.insert(*input),
                InputWithdrawn { input, .. } => self.inputs.remove(input),
                Closed(_) => !std::mem::replace(&mut self.is_closed, true) && !self.is_busy(),
                Ready(_) => !self.is_closed,
                _ => true,
            };
            assert!(is_in_order, "{event:?} comes to {self:?}");
            heard(event);
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.calls.is_empty() || !self.inputs.is_empty()
    }

    /// The next step towards having no call or question open.
    pub(crate) fn give_up(&self) -> Option<&'static str> {
        self.is_busy().then_some(if self.inputs.is_empty() { "cancel" } else { "answer" })
    }
}

/// A method, its options and its parameters.
fn request(line: &str) -> Request {
    let (words, params) = line.split_at(line.find('{').unwrap_or(line.len()));
    let mut words = words.split(' ');
    let method = words.next().unwrap_or_default().to_owned();
    let request = Request::raw(method, params.parse::<Json>().unwrap_or_default());
    words.fold(request, |request, word| match word {
        "follow" => request.task_mode(TaskMode::Follow),
        "detach" => request.task_mode(TaskMode::Detach),
        "never" => request.task_mode(TaskMode::Never),
        "progress" => request.extend_on_progress(Duration::from_secs(100)),
        "notes" => request.notifications(),
        "pages" => request.all_pages(),
        "repeatable" => request.repeatable(),
        _ => request,
    })
}
