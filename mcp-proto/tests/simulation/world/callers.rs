//! The clients' application: what it calls, and how it answers.

use mcp_proto::{types::*, *};
use serde_json::json;

use super::{
    Choices, World,
    clients::{Pending, Purpose},
    secs,
    tasks::{Ending, Work},
};

const RESOURCE: &str = "file:///a";

impl World<'_> {
    pub(super) fn call_tool(&mut self, choices: &mut Choices<'_>) {
        let (client, work) = (choices.below(self.clients.len()), self.works.len());
        let mode = match self.setup.seats[client].has_tasks() {
            true => {
                choices.of([TaskMode::Never, TaskMode::Follow, TaskMode::Detach, TaskMode::Allow])
            }
            false => TaskMode::Allow,
        };
        let ending = choices.of([Ending::Result, Ending::ToolError, Ending::RpcError]);
        let arguments = json!({ "work": work, "task": choices.one_in(2) });
        let mut request = Request::new(&CallTool::new("work").arguments(arguments)).task_mode(mode);
        request = match choices.below(8) {
            1..=3 => request.progress(),
            4 if self.setup.faults.impatience => request.timeout(secs(1)),
            5 if self.setup.faults.impatience => request.task_ttl(secs(3)),
            6 => request.extend_on_progress(secs(7200)),
            _ => request,
        };
        let repeatable = self.setup.faults.cuts && choices.one_in(2);
        if repeatable {
            request = request.repeatable();
        }
        self.works.push(Work {
            client,
            ending,
            repeatable,
            started: false,
            finished: false,
            followers: usize::from(mode != TaskMode::Detach),
            cancelled: false,
            abandoned: false,
        });
        self.request(client, Purpose::Tool(work), request);
    }

    /// Any client may name any task, its own or not.
    pub(super) fn call_about_task(&mut self, choices: &mut Choices<'_>) {
        let clients = (0..self.clients.len()).filter(|at| self.setup.seats[*at].has_tasks());
        let Some(at) = choices.among(clients) else { return };
        let Some((id, work)) = choices.among(self.tasks.announced()) else { return };
        let (id, seat) = (id.to_owned(), self.setup.seats[at]);
        match choices.below(6) {
            0 | 1 => self.attach(at, id, work),
            2 => {
                self.works[work].cancelled |= self.owns(at, work);
                self.request(at, Purpose::Cancel(work), Request::new(&CancelTask::new(id)));
            }
            3 => self.request(at, Purpose::Get(work), Request::new(&GetTask::new(id))),
            _ if seat.revision.is_modern() => {
                let listen = Listen::new(SubscriptionFilter::new().task(id));
                self.request(at, Purpose::Watch(work), Request::new(&listen));
            }
            _ => self.request(at, Purpose::List, Request::new(&ListTasks::new())),
        }
    }

    pub(super) fn attach(&mut self, at: usize, id: String, work: usize) {
        self.works[work].followers += usize::from(self.owns(at, work));
        self.request(at, Purpose::Attach(work), Request::new(&GetTaskResult::new(id)));
    }

    pub(super) fn subscribe_or_publish(&mut self, choices: &mut Choices<'_>) {
        if choices.one_in(3) {
            let listen = Listen::new(SubscriptionFilter::lists().resource(RESOURCE));
            let at = choices.below(self.clients.len());
            return self.request(at, Purpose::Listen, Request::new(&listen));
        }
        let change =
            if choices.one_in(2) { Change::Tools } else { Change::Resource(RESOURCE.into()) };
        self.publish(&change);
    }

    pub(super) fn publish(&mut self, change: &Change) {
        self.servers.values_mut().for_each(|server| server.session.publish(change));
    }

    pub(super) fn answer(&mut self, choices: &mut Choices<'_>) {
        let Some((at, input)) = choices.among(self.inputs()) else { return };
        let client = &mut self.clients[at];
        let (number, _, question) = client.inputs.remove(&input).unwrap();
        if self.setup.faults.impatience && choices.one_in(8) {
            self.report.log(format_args!("c{at} refuses question {number}"));
            return client.session.refuse(self.now, input, RpcError::user_rejected());
        }
        let text = format!("answer {number}");
        let answer: Answer = match question {
            Question::Elicit(_) => ElicitResult::accept(json!({ "text": text })).into(),
            _ => CreateMessageResult::from(&*text).into(),
        };
        client.session.answer(self.now, input, answer).unwrap();
    }

    pub(super) fn give_up(&mut self, choices: &mut Choices<'_>) {
        let at = choices.below(self.clients.len());
        let client = &mut self.clients[at];
        if choices.one_in(16) {
            client.session.close(self.now, "done");
        } else if let Some(call) = choices.among(client.calls.keys()) {
            client.session.cancel(self.now, *call);
        }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (usize, InputId)> {
        let clients = self.clients.iter().enumerate();
        clients.flat_map(|(at, client)| client.inputs.keys().map(move |input| (at, *input)))
    }

    pub(super) fn owns(&self, client: usize, work: usize) -> bool {
        self.setup.seats[client].shares_tasks_with(self.setup.seats[self.works[work].client])
    }

    pub(super) fn request(&mut self, at: usize, purpose: Purpose, request: Request) {
        let client = &mut self.clients[at];
        let call = client.session.request(self.now, request);
        self.report.log(format_args!("c{at} makes call {call}: {purpose:?}"));
        let pending = Pending { purpose, has_ended_task: false, has_heard: false };
        assert!(client.calls.insert(call, pending).is_none(), "two calls have one id");
    }
}
