//! Tasks that move from one replica to another.

use super::*;

const ERAS: [Revision; 2] = [LEGACY, MODERN];

impl Cluster {
    /// Starts a resumable task on node 0.
    fn resumable(revision: Revision) -> (Self, Value, CallId) {
        let mut c = Self::of_replicas(revision, Faults::default());
        let mut rules = ToolRules::default();
        (rules.task_support, rules.resumable) = (Some(TaskSupport::Optional), true);
        let params = json!({ "task": {}, "arguments": { "a": 1 } });
        c.request(0, "task", "tools/call", &merged(work(), params));
        let call = c.event(0, pick::call).id();
        assert_eq!(c.nodes[0].session.start_tool(c.now, call, &rules), Ok(ToolStart::OnceStored));
        c.event(0, picker!(ServerEvent::TaskStored { .. } => ()));
        let id = json!({ "taskId": c.nodes[0].session.task_id(call) });
        (c, id, call)
    }

    /// What node `at` would do about a task that the other lists.
    fn verdict(&mut self, at: usize, id: &Value, has_tool: bool) -> Rescue {
        let (record, replicas) = (self.record(id), self.replicas.as_ref().unwrap());
        replicas[at].roster.rescue(self.now, replicas[1 - at].id, record, |_| has_tool)
    }

    /// Stores what a roster has decided, and tells both nodes.
    fn put(&mut self, record: &Record) {
        assert!(self.store.put(self.now.unix, Record::from_bytes(&record.to_bytes()).unwrap()));
        for events in &mut self.events {
            events.push_back((self.now.mono, StoreEvent::Changed(record.id(), record.revision())));
        }
    }

    #[track_caller]
    fn take_over(&mut self, at: usize, id: &Value) -> Call {
        let Rescue::Take(record) = self.verdict(at, id, true) else { panic!("it is not taken") };
        self.put(&record);
        assert!(self.nodes[at].session.resume(self.now, record));
        self.event(at, pick::call)
    }

    /// Has a node stall until its lease has lapsed.
    fn stall(&mut self, at: usize) {
        self.alive[at] = false;
        self.run(LEASE);
    }

    fn step(&mut self, at: usize, call: CallId, key: &str) {
        assert_eq!(
            self.nodes[at].session.store_step(self.now, call, key, &Json::default()),
            Ok(true)
        );
        self.event(at, picker!(ServerEvent::StepsStored { .. } => ()));
    }

    /// Answers the task's open question through node 1. Returns its key, if the era shows one.
    fn answer(&mut self, id: &Value) -> Option<String> {
        let task = self.poll(id, "input_required");
        let Some(questions) = task["inputRequests"].as_object() else {
            self.request(1, "wait", "tasks/result", id);
            let question = self.message(1, "method", "elicitation/create");
            self.nodes[1].reply(&question, yes_json());
            self.poll(id, "working");
            self.nodes[1].cancel("wait");
            return None;
        };
        let [key] = Vec::from_iter(questions.keys()).try_into().unwrap();
        let answers = json!({ "inputResponses": { key: yes_json() } });
        self.rpc(1, "tasks/update", &merged(id.clone(), answers));
        Some(key.clone())
    }
}

fn question(message: &str) -> Elicit {
    Elicit::form(message, Form::builder().required("sure", Field::boolean()).build().unwrap())
}

#[test]
fn a_task_goes_on_with_its_request_its_steps_and_its_answers() {
    cases(ERAS, |revision| {
        let (mut c, id, call) = Cluster::resumable(revision);
        c.step(0, call, "done");
        for _ in 0..2 {
            let ask = c.nodes[0].ask(call, confirm());
            c.answer(&id);
            c.event(0, pick::answered(ask)).unwrap();
        }
        assert_matches!(c.verdict(1, &id, true), Rescue::Needless);
        c.stall(0);
        assert_eq!(c.status(1, &id), "working");

        let resumed = c.take_over(1, &id);
        assert!(resumed.is_resumed() && resumed.client().capabilities.has(Capability::Sampling));
        assert_eq!(resumed.principal(), Some(&Principal::new("ada")));
        assert_eq!(value(&resumed.arguments().unwrap()), json!({ "a": 1 }));
        let (call, session) = (resumed.id(), &c.nodes[1].session);
        assert_eq!(json!({ "taskId": session.task_id(call) }), id);
        assert!(session.recall_step(call, "done").is_some());
        assert!(session.recall_step(call, "next").is_none());
        for _ in 0..2 {
            let ask = c.nodes[1].ask(call, confirm());
            assert_eq!(c.nodes[1].event(pick::answered(ask)), Ok(yes().into()));
        }

        // The third time is new, and so is its key.
        let ask = c.nodes[1].ask(call, confirm());
        assert!(c.answer(&id).is_none_or(|key| key == "input-3"));
        c.event(1, pick::answered(ask)).unwrap();
        c.nodes[1].respond(call, "ok");
        c.poll(&id, "completed");
        c.finish();
    });
}

#[test]
fn an_open_question_keeps_its_key_and_can_be_answered_at_any_moment() {
    for moment in ["with no home", "before it is asked again", "afterwards"] {
        cases(ERAS, |revision| {
            let (mut c, id, call) = Cluster::resumable(revision);
            c.nodes[0].ask(call, confirm());
            let shown = c.poll(&id, "input_required")["inputRequests"].take();
            let answer_if = |c: &mut Cluster, now| {
                if now == moment {
                    assert_eq!(c.poll(&id, "input_required")["inputRequests"], shown);
                    c.answer(&id);
                }
            };
            c.stall(0);
            answer_if(&mut c, "with no home");
            let call = c.take_over(1, &id).id();
            answer_if(&mut c, "before it is asked again");
            let ask = c.nodes[1].ask(call, confirm());
            answer_if(&mut c, "afterwards");
            assert_eq!(c.event(1, pick::answered(ask)), Ok(yes().into()), "{moment}");
        });
    }
}

#[test]
fn a_question_that_differs_replaces_the_old_one_and_one_that_timed_out_does_so_again() {
    let (mut c, id, call) = Cluster::resumable(MODERN);
    let hasty = || Ask::new(question("Quick?")).timeout(secs(1));
    let ask = c.nodes[0].ask(call, hasty());
    c.event(0, pick::answered(ask)).unwrap_err();
    c.nodes[0].ask(call, question("At noon?"));
    c.run(secs(1));
    c.stall(0);

    let call = c.take_over(1, &id).id();
    let ask = c.nodes[1].ask(call, hasty());
    assert_eq!(c.nodes[1].event(pick::answered(ask)), Err(CallError::Timeout(secs(1))));
    let ask = c.nodes[1].ask(call, question("At one?"));
    c.run(secs(1));
    assert_ne!(c.answer(&id).unwrap(), "input-2");
    c.event(1, pick::answered(ask)).unwrap();
}

#[test]
fn a_step_waits_for_the_store_and_steps_have_a_bound() {
    let (mut c, _, call) = Cluster::resumable(MODERN);
    c.faults.down = true;
    assert_eq!(c.nodes[0].session.store_step(c.now, call, "a", &Json::default()), Ok(true));
    c.run(2 * LEASE);
    assert_matches!(&c.nodes[0].events()[..], []);
    c.faults.down = false;
    c.event(0, picker!(ServerEvent::StepsStored { .. } => ()));

    let key = "b".repeat(Limits::default().max_message_size);
    let refusal = c.nodes[0].session.store_step(c.now, call, &key, &Json::default());
    assert_eq!(refusal, Err(CallError::Limit("max_message_size")));
}

#[test]
fn a_former_home_cannot_write_and_its_handler_is_stopped() {
    cases(["respond", "step", "ask", "shut down", "nothing"], |act| {
        let (mut c, id, old) = Cluster::resumable(MODERN);
        c.stall(0);
        let new = c.take_over(1, &id).id();
        let before = c.record(&id).revision();

        (c.alive[0], c.nodes[0].now) = (true, c.now);
        match act {
            "respond" => c.nodes[0].respond(old, "stale"),
            "step" => _ = c.nodes[0].session.store_step(c.now, old, "a", &Json::default()),
            "ask" => _ = c.nodes[0].ask(old, confirm()),
            "shut down" => c.nodes[0].session.shut_down(c.now),
            _ => {}
        }
        if act != "respond" {
            let reason = if act == "shut down" { EndReason::Closed } else { EndReason::Moved };
            assert_eq!(c.event(0, pick::ended(old)), reason);
        }
        c.run(secs(1));
        assert_eq!(c.record(&id).revision(), before);
        c.nodes[1].respond(new, "ok");
        assert_has(&c.poll(&id, "completed")["result"], text_result("ok"));
        c.finish();
    });
}

#[test]
fn deaths_are_capped_and_handovers_are_not() {
    let (mut c, id, mut call) = Cluster::resumable(MODERN);
    for at in [0, 1].repeat(5) {
        c.nodes[at].session.abandon(c.now, call);
        c.run(secs(1));
        call = c.take_over(1 - at, &id).id();
    }
    for at in [0, 1, 0] {
        c.stall(at);
        c.take_over(1 - at, &id);
        c.alive[at] = true;
        c.run(LEASE / 2);
    }
    c.stall(1);
    let Rescue::Fail(record) = c.verdict(0, &id, true) else { panic!("it does not fail") };
    c.put(&record);
    let task = c.rpc(0, "tasks/get", &id)["result"].take();
    assert_eq!(task["statusMessage"], "4 servers have died while they ran this");
}

#[test]
fn a_task_can_be_cancelled_while_it_has_no_home() {
    let (mut c, id, _) = Cluster::resumable(LEGACY);
    c.nodes[0].session.shut_down(c.now);
    c.run(secs(1));
    assert_eq!(c.status(1, &id), "working");
    assert_eq!(c.rpc(1, "tasks/cancel", &id)["result"]["status"], "cancelled");
    assert_matches!(c.verdict(1, &id, true), Rescue::Needless);
}
