//! The servers' application: a tool that asks, reports and becomes a task at any point.

use std::collections::BTreeMap;

use mcp_proto::{types::*, *};
use serde_json::{Value, json};

use super::{Choices, World, number_in, secs, setup::WITH_TASKS, tasks::Ending};

pub(super) const TOOL_FAILED: ErrorCode = ErrorCode(1);

#[derive(Debug)]
pub(super) struct Handler {
    pub(super) work: usize,
    /// The number of each open question.
    pub(super) asks: BTreeMap<AskId, usize>,
    pub(super) task: Option<String>,
    progress: f64,
}

impl World<'_> {
    pub(super) fn start_handler(&mut self, at: usize, call: &Call) {
        let arguments = call.arguments().unwrap().parse::<Value>().unwrap();
        let number = arguments["work"].as_u64().unwrap() as usize;
        let (work, server) = (&mut self.works[number], self.servers.get_mut(&at).unwrap());
        self.report.log(format_args!("s{at} starts work {number} as call {}", call.id()));
        assert!(!work.started || work.repeatable, "a handler runs twice");
        work.started = true;
        let handler = Handler { work: number, asks: BTreeMap::new(), task: None, progress: 0.0 };
        assert!(server.handlers.insert(call.id(), handler).is_none(), "two calls have one id");

        if let Err(busy) = self.admit(at, call) {
            return self.respond(at, call.id(), Err(busy.into()));
        }
        if (call.wants_task() || arguments["task"] == true)
            && let Err(error) = self.start_task(at, call.id())
            && call.wants_task()
        {
            self.respond(at, call.id(), Err(RpcError::internal(error.to_string())));
        }
    }

    pub(super) fn run_handler(&mut self, choices: &mut Choices<'_>) {
        let Some((at, call)) = choices.among(self.handlers()) else { return };
        let (now, impatient) = (self.now, self.setup.faults.impatience);
        let server = self.servers.get_mut(&at).unwrap();
        let handler = server.handlers.get_mut(&call).unwrap();
        match choices.below(10) {
            0 | 1 if handler.asks.is_empty() || impatient => self.finish_handler(at, call),
            2..=4 => (0..=choices.below(2)).for_each(|_| self.ask(at, call, choices.below(32))),
            5 => drop(self.start_task(at, call)),
            6 => server.session.log(call, LogMessage::new(LogLevel::Error, "oh")),
            7 if impatient => {
                if let Some((ask, question)) = handler.asks.pop_first() {
                    self.report.log(format_args!("s{at} withdraws question {question}"));
                    server.session.withdraw(now, ask);
                }
            }
            _ => {
                handler.progress += 1.0;
                let message = format!("work {} at {}", handler.work, handler.progress);
                server.session.progress(
                    now,
                    call,
                    Progress::new(handler.progress).message(message),
                );
            }
        }
    }

    pub(super) fn handlers(&self) -> impl Iterator<Item = (usize, CallId)> {
        self.servers.iter().flat_map(|(at, s)| s.handlers.keys().map(|call| (*at, *call)))
    }

    pub(super) fn finish_handler(&mut self, at: usize, call: CallId) {
        let number = self.servers[&at].handlers[&call].work;
        self.report.log(format_args!("s{at} finishes work {number}"));
        self.works[number].finished = true;
        let text = format!("work {number}");
        let outcome = match self.works[number].ending {
            Ending::Result if self.setup.faults.small_budget && number.is_multiple_of(2) => {
                Ok(CallToolResult::new([text, " ".repeat(6 << 10)].map(Content::text)).into())
            }
            Ending::Result => Ok(CallToolResult::from(text).into()),
            Ending::ToolError => Ok(CallToolResult::error(text).into()),
            Ending::RpcError => Err(RpcError::new(TOOL_FAILED, text)),
        };
        self.respond(at, call, outcome);
    }

    pub(super) fn answered(
        &mut self,
        at: usize,
        call: CallId,
        ask: AskId,
        answer: Result<Answer, CallError>,
    ) {
        let server = self.servers.get_mut(&at).unwrap();
        let handler = server.handlers.get_mut(&call).expect("an answer follows its call's end");
        let question = handler.asks.remove(&ask).expect("a question ends twice");
        self.report
            .log(format_args!("s{at} hears of question {question}: {:?}", answer.as_ref().err()));
        match answer {
            Ok(Answer::Task(task)) => {
                let params = json!({ "taskId": task.task_id }).into();
                let wait = Question::from_request(GetTaskResult::NAME, &params).unwrap();
                handler.asks.insert(server.session.ask(self.now, call, wait), question);
            }
            Ok(answer) => {
                let number = number_in(answer.to_json().as_str(), "answer");
                assert_eq!(number, Some(question), "another question's answer");
                handler.task.iter().for_each(|id| self.tasks.answered(id, question));
                let modern = self.setup.seats[server.client].revision.is_modern();
                self.report.reach(match (answer, modern, handler.task.is_some()) {
                    (Answer::Other(_), ..) => "answer: by a client's task",
                    (_, false, false) => "answer: to a legacy request",
                    (_, false, true) => "answer: in a legacy task",
                    (_, true, false) => "answer: in a round",
                    (_, true, true) => "answer: in a modern task",
                });
            }
            Err(error) => {
                assert!(!self.setup.is_calm(), "a question is lost: {error}");
                self.report.reach("answer: none");
            }
        }
    }

    fn ask(&mut self, at: usize, call: CallId, style: usize) {
        let server = self.servers.get_mut(&at).unwrap();
        let handler = server.handlers.get_mut(&call).unwrap();
        let (number, revision) = (self.questions.len(), self.setup.seats[server.client].revision);
        self.report.log(format_args!("s{at} asks question {number} for work {}", handler.work));
        self.questions.push(handler.work);

        let text = format!("question {number}");
        let mut ask = match style % 4 {
            1 if revision >= Revision::V2025_06_18 => {
                let form = Form::builder().required("text", Field::string()).build().unwrap();
                Ask::new(Elicit::form(text, form))
            }
            // A task's questions may go to several clients, and only one would know the task.
            2 | 3 if revision == WITH_TASKS && handler.task.is_none() => {
                Ask::new(CreateMessage::from(&*text).task(TaskParams::new()))
            }
            _ => Ask::new(CreateMessage::from(&*text)),
        };
        ask.key = (style & 4 != 0).then(|| "key".into());
        ask.timeout = (style >= 24 && self.setup.faults.impatience).then_some(secs(1));
        handler.asks.insert(server.session.ask(self.now, call, ask), number);
    }

    fn start_task(&mut self, at: usize, call: CallId) -> Result<(), CallError> {
        let server = self.servers.get_mut(&at).unwrap();
        let handler = server.handlers.get_mut(&call).unwrap();
        let id = server.session.start_task(self.now, call)?;
        self.report.log(format_args!("s{at} makes work {} task {id}", handler.work));
        if handler.task.replace(id.clone()).is_none() && self.questions.contains(&handler.work) {
            self.report.reach("task after a round");
        }
        self.tasks.started(id, handler.work, self.setup.seats[server.client], self.now.mono);
        Ok(())
    }

    fn respond(&mut self, at: usize, call: CallId, outcome: Result<Reply, RpcError>) {
        let server = self.servers.get_mut(&at).unwrap();
        // If it has ended already, the event that says so is still to come.
        if server.session.is_open(call) {
            server.handlers.remove(&call);
        }
        server.session.respond(self.now, call, outcome);
    }
}
