//! Tasks that outlive their replica.

use std::collections::BTreeSet;

use mcp_tokio::{Error, Revision, User};

use super::*;

/// Replicas that come and go. Their tool has three steps of 10 seconds, and asks after the first.
struct Fleet {
    store: Cable,
    /// Each step as it begins: its task, its number, and its replica.
    steps: Notes<(String, u32, &'static str)>,
    /// The replica of each handler that has been dropped.
    stopped: Notes<&'static str>,
}

struct Replica {
    server: Server,
    cable: Cable,
    client: Client,
}

impl Fleet {
    fn new() -> Self {
        Self { store: Cable::new(), steps: Notes::new(), stopped: Notes::new() }
    }

    async fn start(&self, name: &'static str, revision: Revision) -> Replica {
        let (steps, stopped) = (self.steps.clone(), self.stopped.clone());
        let tool = Tool::new("work", move |cx: Context, ()| {
            let (steps, stopped) = (steps.clone(), stopped.on_drop(name));
            async move {
                let (_stopped, mut said) = (stopped, Vec::new());
                for number in 1..=3 {
                    let step = async {
                        steps.push((cx.task_id().unwrap_or_default(), number, name));
                        cx.sleep(10 * SECOND).await;
                        Ok::<_, Error>(name.to_owned())
                    };
                    said.push(cx.memo("step", step).await?);
                    if number == 1 {
                        cx.elicit::<Confirm>("Sure?").await?.accepted().ok_or("declined")?;
                    }
                }
                Ok(said.concat())
            }
        });
        self.start_with(server().tool(tool.resumable()), revision).await
    }

    async fn start_with(&self, server: ServerBuilder, revision: Revision) -> Replica {
        let cable = self.store.branch();
        let server = server.store(cable.clone()).build().unwrap();
        let client = link(confirming(revision), &server).await;
        sleep(SECOND).await;
        Replica { server, cable, client }
    }

    fn steps(&self) -> Vec<(u32, &'static str)> {
        self.steps.take().into_iter().map(|(_, number, replica)| (number, replica)).collect()
    }
}

impl Replica {
    async fn task(&self) -> String {
        self.client.call_tool_as_task("work", ()).await.unwrap().id().unwrap().into()
    }

    async fn result(&self, id: &str) -> String {
        self.client.get_task_result(id).await.unwrap().text()
    }

    async fn stop(&self) {
        self.server.drain().await;
        self.cable.cut(true);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_moves_while_its_client_waits_and_nobody_is_asked_twice() {
    for (revision, is_clean) in [(LEGACY, true), (LEGACY, false), (MODERN, true), (MODERN, false)] {
        let (fleet, asked) = (Fleet::new(), Notes::new());
        let (a, b) = (fleet.start("a", revision).await, fleet.start("b", revision).await);
        let noting = asked.clone();
        let person = client(revision).on_form(move |_, _| {
            noting.push(());
            async { Ok(ElicitResult::accept(json!({ "confirm": true }))) }
        });
        let (person, id, start) = (link(person, &b.server).await, a.task().await, Instant::now());
        let stopping = async {
            sleep(12 * SECOND).await;
            if is_clean { a.stop().await } else { a.cable.cut(true) }
        };
        let (result, ()) = tokio::join!(person.get_task_result(&id), stopping);
        assert_eq!((&*result.unwrap().text(), asked.take().len()), ("abb", 1));
        assert_eq!(fleet.steps(), [(1, "a"), (2, "a"), (2, "b"), (3, "b")]);
        let gap = if is_clean { 6 * SECOND } else { LEASE };
        assert!(start.elapsed() < 32 * SECOND + gap, "{:?}", start.elapsed());

        // One that was only cut off comes back with the result of its step.
        a.cable.cut(false);
        sleep(LEASE).await;
        assert_eq!(fleet.steps(), []);
        assert_eq!(BTreeSet::from_iter(fleet.stopped.take()), BTreeSet::from(["a", "b"]));
        assert_eq!(b.result(&id).await, "abb");
    }
}

#[tokio::test(start_paused = true)]
async fn exactly_one_replica_takes_each_task_though_no_client_polls() {
    for is_clean in [true, false] {
        let fleet = Fleet::new();
        let a = fleet.start("a", MODERN).await;
        let others = [fleet.start("b", MODERN).await, fleet.start("c", MODERN).await];
        for _ in 0..200 {
            a.task().await;
        }
        fleet.steps.take();
        if is_clean {
            a.stop().await
        } else {
            a.cable.cut(true)
        }
        sleep(4 * LEASE).await;
        let steps = fleet.steps.take();
        let tasks = BTreeSet::from_iter(steps.iter().map(|it| &it.0));
        assert_eq!((steps.len(), tasks.len()), (200, 200));
        // Both hear of a handover at once, and race for each task.
        assert!(!is_clean || ["b", "c"].iter().all(|name| steps.iter().any(|it| it.2 == *name)));
        assert_eq!(others[0].result(&steps[0].0).await.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_survives_every_replica_being_down_and_any_number_of_restarts() {
    for is_clean in [true, false] {
        let fleet = Fleet::new();
        let mut replica = fleet.start("a", MODERN).await;
        let id = replica.task().await;
        sleep(11 * SECOND).await;
        for _ in 0..if is_clean { 6 } else { 2 } {
            if is_clean {
                replica.stop().await
            } else {
                replica.cable.cut(true)
            }
            sleep(4 * LEASE).await;
            replica = fleet.start("b", MODERN).await;
            sleep(if is_clean { SECOND } else { LEASE }).await;
        }
        assert_eq!(replica.result(&id).await, "abb");
        assert_eq!(fleet.steps(), [(1, "a"), (2, "b"), (3, "b")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_draining_takes_nothing_over() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.start("a", MODERN).await, fleet.start("b", MODERN).await);
    let ids = [a.task().await, b.task().await];
    tokio::join!(a.stop(), async {
        sleep(3 * SECOND).await;
        b.stop().await;
    });
    assert_eq!(fleet.steps(), [(1, "a"), (1, "b")]);
    let c = fleet.start("c", MODERN).await;
    for id in ids {
        assert_eq!(c.result(&id).await, "ccc");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_a_replica_with_its_tool_and_fails_if_there_is_none() {
    for has_successor in [true, false] {
        let fleet = Fleet::new();
        let a = fleet.start("a", MODERN).await;
        let other = fleet.start_with(mcp_tests::reference_server(), MODERN).await;
        let id = a.task().await;
        a.stop().await;
        sleep(LEASE / 2).await;
        if has_successor {
            let _b = fleet.start("b", MODERN).await;
            assert_eq!(other.result(&id).await, "bbb");
        } else {
            let failure = other.client.get_task_result(&id).await.unwrap_err();
            assert_has(failure, r#"no other can resume tool "work""#);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_takeover_whose_reply_was_lost_still_runs_once() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.start("a", MODERN).await, fleet.start("b", MODERN).await);
    let id = a.task().await;
    b.cable.set(State::Ambiguous);
    a.stop().await;
    sleep(5 * SECOND).await;
    b.cable.set(State::Sound);
    assert_eq!(b.result(&id).await, "bbb");
    assert_eq!(fleet.steps(), [(1, "a"), (1, "b"), (2, "b"), (3, "b")]);
}

#[tokio::test(start_paused = true)]
async fn hooks_run_again_and_a_step_s_failure_is_kept() {
    let (fleet, hooked) = (Fleet::new(), Notes::new());
    let server = |error: &'static str| {
        let tool = Tool::new("work", move |cx: Context, ()| async move {
            let outcome = cx.memo::<()>("step", async { Err(Error::public(error)) }).await;
            cx.sleep(LEASE).await;
            outcome
        });
        let hooked = hooked.clone();
        server().tool(tool.task_deferred().resumable()).around(move |cx, next| {
            if next.call().target().is_some() {
                hooked.push(cx.is_resumed());
            }
            next.run()
        })
    };
    let a = fleet.start_with(server("first"), MODERN).await;
    let b = fleet.start_with(server("second"), MODERN).await;
    let id = a.task().await;
    a.stop().await;
    assert_eq!(failure(b.client.get_task_result(&id).await), "first");
    assert_eq!(hooked.take(), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_no_task_just_runs() {
    let fleet = Fleet::new();
    let a = fleet.start("a", MODERN).await;
    assert_eq!(a.client.call_tool("work", ()).without_task().await.unwrap().text(), "aaa");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_moves_keeps_its_user_and_is_not_judged_again() {
    let ada = User::new("ada").with_scopes(["work"]).with_claim("team", "red");
    let tool = || {
        let work = |cx: Context, ()| async move {
            cx.sleep(60 * SECOND).await;
            let user = cx.user();
            Ok(format!(
                "{} {} {} {}",
                cx.is_resumed(),
                user.is("ada"),
                user.has_scope("work"),
                user.claims()["team"]
            ))
        };
        Tool::new("work", work).resumable().scope("work")
    };
    let fleet = Fleet::new();
    let a = fleet.start_with(server().tool(tool()), MODERN).await;
    let b = fleet.start_with(server().tool(tool().only_for(|_| false).scope("more")), MODERN).await;
    let task = link_as(ada.clone(), client(MODERN), &a.server)
        .await
        .call_tool_as_task("work", ())
        .await
        .unwrap();
    a.stop().await;
    let result =
        link_as(ada, client(MODERN), &b.server).await.get_task_result(task.id().unwrap()).await;
    assert_eq!(result.unwrap().text(), r#"true true true "red""#);
}
