//! What the specification lets a server say about a task, in 2025-11-25 and in the extension.
//!
//! The model sees only the wire and what the handlers did. Sessions lag behind the store, so a
//! reply is held to what had been shown, by any of them, before its request arrived.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{World, ledger::Owed, number_in, setup::Seat};

pub(super) const RELATED: &str = "io.modelcontextprotocol/related-task";
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

/// One tool call, from its caller to its handler.
#[derive(Debug)]
pub(super) struct Work {
    pub(super) client: usize,
    pub(super) ending: Ending,
    pub(super) repeatable: bool,
    pub(super) started: bool,
    pub(super) finished: bool,
    /// How many calls have waited for its outcome.
    pub(super) followers: usize,
    /// Someone who may has asked to cancel its task.
    pub(super) cancelled: bool,
    /// Its caller has stopped waiting for it.
    pub(super) abandoned: bool,
}

/// How a handler ends, if it is left to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Result,
    ToolError,
    RpcError,
}

#[derive(Default)]
pub(super) struct Tasks {
    by_id: BTreeMap<String, Task>,
    /// Ticks with each request.
    clock: u64,
    /// No handler runs any more, and every lease has had time to lapse.
    pub(super) must_have_ended: bool,
}

struct Task {
    work: usize,
    owner: Seat,
    created: Duration,
    /// It lasts until then at least.
    expires: Duration,
    announced: Option<u64>,
    /// Its final status, and when that was first shown.
    end: Option<(String, u64)>,
    cancel_requested: bool,
    /// The question that each key stands for.
    keys: BTreeMap<String, usize>,
    /// When each question's answer reached the handler.
    answered: BTreeMap<usize, u64>,
}

impl Tasks {
    pub(super) fn started(&mut self, id: String, work: usize, owner: Seat, now: Duration) {
        let task = self.by_id.entry(id).or_insert_with(|| Task {
            work,
            owner,
            created: now,
            expires: now,
            announced: None,
            end: None,
            cancel_requested: false,
            keys: BTreeMap::new(),
            answered: BTreeMap::new(),
        });
        assert_eq!(task.work, work, "two tasks have one id");
    }

    pub(super) fn answered(&mut self, id: &str, question: usize) {
        self.by_id.get_mut(id).unwrap().answered.insert(question, self.clock);
    }

    pub(super) fn evicted(&mut self, id: &str) {
        if let Some(task) = self.by_id.get_mut(id) {
            task.expires = Duration::ZERO;
        }
    }

    pub(super) fn work_of(&self, id: &str) -> usize {
        self.by_id[id].work
    }

    /// Whether none of a work's tasks may have expired.
    pub(super) fn is_kept(&self, work: usize, now: Duration) -> bool {
        self.by_id.values().filter(|task| task.work == work).all(|task| now < task.expires)
    }

    /// The id and the work of each task that has been announced.
    pub(super) fn announced(&self) -> impl Iterator<Item = (&str, usize)> {
        let announced = self.by_id.iter().filter(|(_, task)| task.announced.is_some());
        announced.map(|(id, task)| (id.as_str(), task.work))
    }

    /// Returns the time of the request.
    pub(super) fn requested(&mut self, by: Seat, request: &Value) -> u64 {
        if request["method"] == "tasks/cancel"
            && let Some(task) = self.named(&request["params"])
        {
            task.cancel_requested |= by.shares_tasks_with(task.owner);
        }
        self.clock += 1;
        self.clock
    }

    fn named(&mut self, by: &Value) -> Option<&mut Task> {
        self.by_id.get_mut(by["taskId"].as_str()?)
    }
}

impl World<'_> {
    pub(super) fn check_task_reply(&mut self, to: Seat, owed: &Owed, reply: &Value) {
        let (method, result) = (owed.request["method"].as_str().unwrap(), &reply["result"]);
        match method {
            "tools/call" if result["resultType"] == "task" => self.check_new(to, owed, result),
            "tools/call" if result["resultType"] == "input_required" => self.report.reach("round"),
            "tools/call" if result.get("task").is_some() => {
                assert_eq!(result["task"]["status"], "working", "a task must begin as working");
                self.check_new(to, owed, &result["task"]);
            }
            "tasks/list" if result.is_object() => self.check_list(to, owed, &result["tasks"]),
            "tasks/get" | "tasks/result" | "tasks/update" | "tasks/cancel" => {
                self.check_access(to, method, owed, reply);
            }
            _ => {}
        }
    }

    pub(super) fn check_task_news(&mut self, to: Seat, method: &str, params: &Value) {
        if matches!(method, "notifications/tasks" | "notifications/tasks/status") {
            self.report.reach(if to.revision.is_modern() { "task pushed" } else { "task notice" });
            self.check_state(to, 0, params);
        } else if let Some(task) = self.tasks.named(&params["_meta"][RELATED]) {
            assert!(to.shares_tasks_with(task.owner), "a stranger hears from a task");
        }
    }

    fn check_new(&mut self, to: Seat, owed: &Owed, state: &Value) {
        let clock = self.tasks.clock;
        let task = self.tasks.named(state).expect("no handler started this task");
        assert_eq!(owed.request["params"]["arguments"]["work"], task.work, "another call's task");
        let ttl = state[if to.revision.is_modern() { "ttlMs" } else { "ttl" }].as_u64().unwrap();
        task.expires = task.created + Duration::from_millis(ttl);
        task.announced.get_or_insert(clock);
        self.check_status(to, owed.since, state);
    }

    fn check_list(&mut self, to: Seat, owed: &Owed, listed: &Value) {
        let listed = listed.as_array().unwrap();
        for state in listed {
            self.report.reach("task listed");
            self.check_state(to, owed.since, state);
        }
        // Without a principal a session lists only what it has shown.
        for (id, task) in self.tasks.by_id.iter().filter(|_| to.principal.is_some()) {
            let is_due = to.shares_tasks_with(task.owner)
                && task.announced.is_some_and(|at| at < owed.since)
                && self.now.mono < task.expires;
            assert!(!is_due || listed.iter().any(|t| t["taskId"] == **id), "{id} is not listed");
        }
    }

    fn check_access(&mut self, to: Seat, method: &str, owed: &Owed, reply: &Value) {
        let (result, code) = (&reply["result"], reply["error"]["code"].as_i64());
        let (params, modern) = (&owed.request["params"], to.revision.is_modern());
        let task = self.tasks.named(params).expect("a request names no task");
        if !to.shares_tasks_with(task.owner) {
            self.report.reach("stranger refused");
            let is_unknown = reply["error"]["message"].to_string().contains("was not found");
            assert!(is_unknown || code == Some(INTERNAL_ERROR), "a stranger learns of a task");
            return;
        }

        let had_ended = task.end.as_ref().is_some_and(|(_, at)| *at < owed.since);
        match (method, code) {
            ("tasks/cancel", Some(INVALID_PARAMS)) if !modern => {}
            (_, Some(INVALID_PARAMS)) => {
                self.report.reach("task expired");
                assert!(self.now.mono >= task.expires, "a task is lost before its time");
            }
            (_, Some(_)) => {}
            ("tasks/get", None) => self.check_state(to, owed.since, result),
            ("tasks/cancel", None) if !modern => {
                assert!(!had_ended, "a task that had ended is cancelled");
                assert_eq!(result["status"], "cancelled");
                self.check_state(to, owed.since, result);
            }
            ("tasks/result", None) => {
                assert_eq!(result["_meta"][RELATED]["taskId"], params["taskId"]);
                let status = if result["isError"] == true { "failed" } else { "completed" };
                let state = serde_json::json!({ "taskId": params["taskId"], "status": status });
                self.check_status(to, owed.since, &state);
            }
            _ => {}
        }
    }

    /// A whole task, which in the extension carries its questions or its outcome.
    fn check_state(&mut self, to: Seat, since: u64, state: &Value) {
        self.check_status(to, since, state);
        let members =
            [("inputRequests", "input_required"), ("result", "completed"), ("error", "failed")];
        for (member, status) in members {
            let is_due = to.revision.is_modern() && state["status"] == status;
            assert_eq!(state.get(member).is_some(), is_due, "`{member}` in {state}");
        }

        let task = self.tasks.named(state).unwrap();
        for (key, request) in state["inputRequests"].as_object().into_iter().flatten() {
            let question = number_in(&request.to_string(), "question").unwrap();
            assert_eq!(self.questions[question], task.work, "another task's question");
            assert_eq!(*task.keys.entry(key.clone()).or_insert(question), question, "key reused");
            let answered = task.answered.get(&question);
            assert!(answered.is_none_or(|at| *at >= since), "an answered question is shown");
        }
    }

    fn check_status(&mut self, to: Seat, since: u64, state: &Value) {
        let Tasks { clock, must_have_ended, .. } = self.tasks;
        let faults = self.setup.faults;
        let task = self.tasks.named(state).expect("no handler started this task");
        assert!(to.shares_tasks_with(task.owner), "a stranger sees a task");
        let (work, status) = (&self.works[task.work], state["status"].as_str().unwrap());
        let earned = match work.ending {
            Ending::ToolError if to.revision.is_modern() => "completed",
            Ending::Result => "completed",
            Ending::ToolError | Ending::RpcError => "failed",
        };
        let has_cause = match status {
            "working" | "input_required" if must_have_ended => false,
            "working" => true,
            "input_required" => self.questions.contains(&task.work),
            // A request that is given up before it has heard of its task takes the task with it.
            "cancelled" => task.cancel_requested || task.announced.is_none() || work.repeatable,
            "failed" if faults.crashes || faults.outages => true,
            "failed" if faults.small_budget && work.finished => true,
            _ => work.finished && status == earned,
        };
        assert!(has_cause, "nothing made this task {status}: {work:?}");

        match (&task.end, status) {
            (Some((end, at)), "working" | "input_required") => {
                assert!(*at >= since, "a task that was {end} is {status}");
            }
            (Some((end, _)), _) => assert_eq!(end, status, "a task has two ends"),
            (None, "working" | "input_required") => {}
            (None, _) => task.end = Some((status.to_owned(), clock)),
        }
    }
}
