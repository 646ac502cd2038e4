//! Client sessions, and what they may tell their application.

use std::collections::{BTreeMap, BTreeSet};

use mcp_proto::{types::*, *};

use super::{
    World, handlers::TOOL_FAILED, network::Lane, number_in, setup::Transport, tasks::Ending,
};

pub(super) struct Client {
    pub(super) session: ClientSession,
    /// The one session that serves it, unless it is stateless.
    pub(super) server: Option<usize>,
    pub(super) lanes: BTreeMap<StreamId, Lane>,
    pub(super) calls: BTreeMap<CallId, Pending>,
    /// Each open question, after its number and its call.
    pub(super) inputs: BTreeMap<InputId, (usize, Option<CallId>, Question)>,
    /// The questions that are open or have been answered.
    asked: BTreeSet<(usize, Option<CallId>)>,
}

#[derive(Debug)]
pub(super) struct Pending {
    pub(super) purpose: Purpose,
    pub(super) has_ended_task: bool,
    /// A subscription has heard of a change to the tools, or of its task's end.
    pub(super) has_heard: bool,
}

/// The number is that of a work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Tool(usize),
    Attach(usize),
    Get(usize),
    Cancel(usize),
    /// A subscription to its task.
    Watch(usize),
    List,
    Listen,
}

impl World<'_> {
    pub(super) fn add_client(&mut self, at: usize) {
        let transport = self.setup.seats[at].transport;
        let server = (transport != Transport::Stateless).then(|| self.add_server(at));
        self.clients.push(Client {
            session: ClientSession::new(self.now, self.setup.client(at)),
            server,
            lanes: server.map(|server| (StreamId::MAIN, Lane::to(server))).into_iter().collect(),
            calls: BTreeMap::new(),
            inputs: BTreeMap::new(),
            asked: BTreeSet::new(),
        });
        self.poll_client(at);
    }

    pub(super) fn poll_client(&mut self, at: usize) {
        self.send_from_client(at);
        while let Some(event) = self.clients[at].session.poll_event() {
            self.on_client_event(at, event);
        }
    }

    fn on_client_event(&mut self, at: usize, event: ClientEvent) {
        let client = &mut self.clients[at];
        let purpose = |call| client.calls.get(&call).expect("news follows a call's end").purpose;
        match event {
            ClientEvent::Ready(server) => {
                self.report.reach(server.revision.as_str());
                self.report.reach(match self.setup.seats[at].transport {
                    Transport::Pipe => "pipe",
                    Transport::Streams => "streams",
                    Transport::Stateless => "stateless",
                });
            }
            ClientEvent::Closed(error) => {
                assert!(!self.setup.is_calm(), "c{at} closed: {error}");
                assert!(client.calls.is_empty(), "c{at} closed with {:?}", client.calls);
                assert!(client.inputs.is_empty(), "c{at} closed with {:?}", client.inputs);
                self.hang_up(at, None);
            }
            ClientEvent::Input { input, call, question, .. } => {
                let number = number_in(question.params().as_str(), "question").unwrap();
                call.inspect(|call| purpose(*call).assert_follows(self.questions[number]));
                self.on_input(at, input, (number, call, question));
            }
            ClientEvent::InputWithdrawn { input, .. } => {
                self.report.reach("question withdrawn");
                let (number, call, _) = client.inputs.remove(&input).expect("withdrawn twice");
                client.asked.retain(|asked| ![(number, call), (number, None)].contains(asked));
            }
            ClientEvent::Progress { call, progress, .. } => {
                self.report.reach("progress");
                // 2024-11-05 has no message.
                let work = progress.message.and_then(|message| number_in(&message, "work"));
                work.inspect(|work| purpose(call).assert_follows(*work));
                purpose(call);
            }
            ClientEvent::Task { call, task, .. } => {
                let work = self.tasks.work_of(&task.task_id);
                purpose(call).assert_follows(work);
                let has_ended = &mut client.calls.get_mut(&call).unwrap().has_ended_task;
                assert!(!*has_ended, "a call's task changes after its end");
                *has_ended = task.status.is_final();
            }
            ClientEvent::Listening { call, .. } => assert!(purpose(call).is_subscription()),
            ClientEvent::Changed { call, change, .. } => {
                self.report.reach("change heard");
                let is_awaited = match (purpose(call), change) {
                    (Purpose::Watch(work), Change::Task(task)) => {
                        assert_eq!(self.tasks.work_of(&task.task_id), work);
                        task.status.is_final()
                    }
                    (Purpose::Listen, Change::Tools) => true,
                    (Purpose::Listen, Change::Resource(_)) => false,
                    (purpose, change) => panic!("{purpose:?} hears of {change:?}"),
                };
                client.calls.get_mut(&call).unwrap().has_heard |= is_awaited;
            }
            ClientEvent::Done { call, result, .. } => {
                self.report
                    .log(format_args!("c{at} ends call {call}: {:?}", result.as_ref().err()));
                let pending = client.calls.remove(&call).expect("a call ends twice");
                self.check_outcome(at, pending.purpose, result);
            }
            ClientEvent::PeerMisbehaved { how, .. } => panic!("the server misbehaved: {how}"),
            _ => {}
        }
    }

    fn on_input(&mut self, at: usize, input: InputId, open: (usize, Option<CallId>, Question)) {
        let (number, call, _) = open;
        self.report.log(format_args!("c{at} is asked question {number}"));
        let (work, faults) = (self.questions[number], self.setup.faults);
        assert!(self.owns(at, work), "a stranger is asked a question");
        // A legacy task asks each new `tasks/result` until it has stored an answer.
        let modern = self.setup.seats[at].revision.is_modern();
        let may_repeat = !modern && (self.works[work].followers > 1 || faults.cuts);
        let client = &mut self.clients[at];
        let is_new = client.asked.insert((number, call.filter(|_| modern)));
        assert!(is_new || may_repeat, "question {number} is asked twice");
        assert!(client.inputs.insert(input, open).is_none(), "two questions have one id");
    }

    fn check_outcome(&mut self, at: usize, purpose: Purpose, result: Result<Response, CallError>) {
        use Purpose::*;
        let (outcome, is_right) = match (purpose, &result) {
            (Attach(work) | Get(work) | Cancel(work), _) if !self.owns(at, work) => {
                assert!(result.is_err(), "a stranger reaches a task");
                ("call: not found", matches!(result, Err(CallError::TaskNotFound(_))))
            }
            (Tool(_), Ok(response)) if response.task().is_some() => ("call: detached", true),
            (Tool(work) | Attach(work), Ok(response)) => {
                let result = response.parse::<CallToolResult>().unwrap();
                let ending = if result.failed() { Ending::ToolError } else { Ending::Result };
                self.assert_ending(work, ending, &result.text());
                let is_elsewhere = self.works[work].client != at;
                (if is_elsewhere { "call: attached elsewhere" } else { "call: result" }, true)
            }
            (
                Tool(work) | Attach(work),
                Err(CallError::Rpc(error) | CallError::TaskFailed { error, .. }),
            ) if error.code == TOOL_FAILED => {
                self.assert_ending(work, Ending::RpcError, &error.message);
                ("call: error", true)
            }
            (Tool(work) | Attach(work), Err(CallError::TaskCancelled(_))) => {
                ("call: task cancelled", self.works[work].cancelled)
            }
            (Cancel(work), Err(CallError::TaskFinished { status, .. })) => {
                let is_true = *status == TaskStatus::Cancelled || self.works[work].finished;
                ("call: task finished", is_true)
            }
            (Get(_) | Cancel(_) | List, Ok(_)) => ("call: about a task", true),
            (_, Err(CallError::Cancelled)) => ("call: cancelled", purpose.is_subscription()),
            (_, Err(CallError::Timeout(_))) => ("call: timeout", false),
            (_, Err(CallError::Transport(_))) => ("call: stream lost", false),
            (_, Err(CallError::Closed(_))) => ("call: closed", false),
            (_, Err(CallError::Limit(_))) => ("call: limit", false),
            (_, Err(CallError::Unanswered(_))) => ("call: unanswered", false),
            (_, Err(CallError::TaskFailed { .. })) => ("call: task lost", false),
            (Listen | Watch(_), Ok(_))
            | (_, Err(CallError::Rpc(_) | CallError::TaskNotFound(_))) => {
                ("call: turned away", false)
            }
            (_, Err(error)) => panic!("no fault explains {error:?}"),
        };
        assert!(is_right || !self.setup.is_calm(), "{purpose:?} ended in {result:?}");
        self.report.reach(outcome);
        if let (Tool(work), Err(_)) = (purpose, result) {
            self.works[work].abandoned = true;
        }
    }

    fn assert_ending(&self, number: usize, ending: Ending, text: &str) {
        assert_eq!(number_in(text, "work"), Some(number), "another call's outcome: {text}");
        assert_eq!((true, ending), (self.works[number].finished, self.works[number].ending));
    }
}

impl Purpose {
    pub(super) fn is_subscription(self) -> bool {
        matches!(self, Self::Listen | Self::Watch(_))
    }

    fn assert_follows(self, work: usize) {
        assert!([Self::Tool(work), Self::Attach(work)].contains(&self), "{self:?} hears of {work}");
    }
}
