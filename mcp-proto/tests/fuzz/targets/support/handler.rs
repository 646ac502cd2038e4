//! A server's application. The name of a tool is its program: `task form wait` becomes a task,
//! asks, waits for the answer and responds.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use mcp_proto::{testing::server_config, types::*, *};
use serde_json::json;

use super::extension::SPEC;

#[derive(Debug, Default)]
pub(crate) struct Handler {
    jobs: BTreeMap<CallId, Job>,
    begun: BTreeSet<CallId>,
}

#[derive(Debug)]
struct Job {
    call: Call,
    words: VecDeque<String>,
    asks: BTreeSet<AskId>,
}

impl Handler {
    pub(crate) fn config(limits: Limits) -> ServerConfig {
        use Capability::*;
        let lists = [ToolsListChanged, PromptsListChanged, ResourcesListChanged];
        let tasks = [TasksList, TasksCancel, TasksTools, TasksExtension];
        let others = [ResourcesSubscribe, Completions, Logging];
        let capabilities = lists.into_iter().chain(tasks).chain(others).collect::<Capabilities>();
        let capabilities = capabilities.with_extension(SPEC.name(), JsonObject::new());
        server_config().extension(&SPEC).capabilities(capabilities).limits(limits).audit()
    }

    /// Acts on the session's events. Returns whether there were any.
    pub(crate) fn serve(&mut self, session: &mut ServerSession, now: Now) -> bool {
        let mut progressed = false;
        // Every event is taken before any is acted on, so that none has gone stale.
        let mut runnable = BTreeSet::new();
        while let Some(event) = session.poll_event() {
            progressed = true;
            match event {
                ServerEvent::Call(call) => {
                    assert!(self.begun.insert(call.id()), "{call:?} begins twice");
                    runnable.insert(call.id());
                    self.jobs.insert(call.id(), Job::new(call));
                }
                // An answer may cross our response.
                ServerEvent::Answered { call, ask, answer, .. } => {
                    if let Ok(Answer::Elicit(ElicitResult { content: Some(content), .. })) = answer
                    {
                        assert!(content["sure"].is_boolean(), "{content} breaks the form");
                    }
                    if let Some(job) = self.jobs.get_mut(&call) {
                        assert!(
                            job.asks.remove(&ask),
                            "{ask:?} is answered twice, or after its withdrawal"
                        );
                        runnable.insert(call);
                    }
                }
                ServerEvent::Ended { call, .. } => {
                    assert!(self.jobs.remove(&call).is_some(), "call {call} ends twice");
                }
                _ => {}
            }
        }
        for call in runnable {
            self.resume(session, now, call);
        }
        progressed
    }

    /// Lets the oldest call that has come to `hold` go on.
    pub(crate) fn release(&mut self, session: &mut ServerSession, now: Now) {
        let is_held = |job: &&mut Job| job.words.front().is_some_and(|word| word == "hold");
        if let Some(job) = self.jobs.values_mut().find(is_held) {
            job.words.pop_front();
            let call = job.call.id();
            self.resume(session, now, call);
        }
    }

    pub(crate) fn oldest(&self) -> Option<&Call> {
        self.jobs.values().next().map(|job| &job.call)
    }

    fn resume(&mut self, session: &mut ServerSession, now: Now, call: CallId) {
        // One that has just ended stays until its event says so.
        if session.is_open(call)
            && let Some(outcome) = self.jobs.get_mut(&call).and_then(|job| job.run(session, now))
            && session.is_open(call)
        {
            self.jobs.remove(&call);
            session.respond(now, call, outcome);
        }
    }
}

impl Job {
    fn new(call: Call) -> Self {
        let words = call.target().unwrap_or_default().split(' ').map(String::from).collect();
        Self { call, words, asks: BTreeSet::new() }
    }

    /// Runs until it has to wait, or has an outcome.
    fn run(&mut self, session: &mut ServerSession, now: Now) -> Option<Result<Reply, RpcError>> {
        let call = self.call.id();
        while let Some(word) = self.words.front() {
            match word.as_str() {
                "hold" => return None,
                "wait" if !self.asks.is_empty() => return None,
                "fail" => return Some(Err(RpcError::internal("it failed"))),
                "echo" => return Some(Ok(Reply::raw(self.echo()))),
                "task" => drop(session.start_task(now, call)),
                "required" => {
                    if let Err(error) =
                        session.apply_task_support(now, call, &TaskSupport::Required)
                    {
                        return Some(Err(error));
                    }
                }
                "withdraw" => {
                    if let Some(ask) = self.asks.pop_first() {
                        session.withdraw(now, ask);
                    }
                }
                "progress" => {
                    session.progress(now, call, Progress::new(-(self.words.len() as f64)))
                }
                "status" => session.set_task_message(now, call, "under way"),
                "log" => session.log(call, LogMessage::new(LogLevel::Error, json!("a line"))),
                "note" => {
                    _ = session.notify(Some(call), &Notification::raw("x/note", Json::default()))
                }
                "publish" => {
                    session.publish(&Change::Extension("itemsChanged".into()));
                    session.publish(&Change::Tools);
                    session.publish(&Change::Resource("file:///a".into()));
                }
                word => self.asks.extend(question(word).map(|ask| session.ask(now, call, ask))),
            }
            self.words.pop_front();
        }
        Some(Ok(CallToolResult::from("done").into()))
    }

    /// The peer's own text, so that what it spells oddly passes through records and replies.
    fn echo(&self) -> Json {
        let arguments = self.call.arguments().unwrap_or_default();
        let result = format!(r#"{{"content":[],"structuredContent":{arguments}}}"#);
        result.parse().unwrap_or_default()
    }
}

/// Its key is its word, so that a script can answer it in a round.
fn question(word: &str) -> Option<Ask> {
    let form = || Form::builder().required("sure", Field::boolean()).build().unwrap();
    let ask = match word {
        "form" => Ask::new(Elicit::form("Sure?", form())),
        "hurry" => Ask::new(Elicit::form("Sure?", form())).timeout(Duration::from_secs(1)),
        "url" => Ask::new(Elicit::url("Sign in", "https://mcp.test/sign-in")),
        "sample" => Ask::new(CreateMessage::new(Vec::new(), 10)),
        "delegate" => Ask::new(CreateMessage::new(Vec::new(), 10).task(TaskParams::new())),
        "roots" => Ask::new(Question::Roots),
        _ => return None,
    };
    Some(ask.key(word))
}
