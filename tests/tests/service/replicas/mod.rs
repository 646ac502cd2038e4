//! Several servers over one store that can fail.

use std::time::Duration;

use mcp_service::adapter::Runtime;
use mcp_tokio::{
    CallError, Change, Client, Context, Server, ServerBuilder, Tool,
    proto::store::{MemoryStore, Note},
    store::{LocalStore, MemoryLimits, Record, check},
    types::{ElicitResult, SubscriptionFilter, TaskStatus},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::cable::{Cable, State};
use crate::support::*;

mod cable;
mod resumable;

const LEASE: Duration = Duration::from_secs(15);

struct Farm {
    cables: [Cable; 3],
    servers: [Server; 3],
    started: Notes<()>,
}

impl Farm {
    fn new() -> Self {
        Self::with(|server| server)
    }

    fn with(edit: fn(ServerBuilder) -> ServerBuilder) -> Self {
        let (store, started) = (Cable::new(), Notes::new());
        let cables = [(); 3].map(|()| store.branch());
        let servers = cables.clone().map(|cable| {
            let started = started.clone();
            let tool = Tool::new("ask", move |cx: Context, ()| {
                started.push(());
                async move { Ok(format!("{:?}", cx.elicit::<Confirm>("Sure?").await?.accepted())) }
            });
            edit(mcp_tests::reference_server().tool(tool.task_optional()).store(cable))
                .build()
                .unwrap()
        });
        Self { cables, servers, started }
    }

    async fn start_task(&self, revision: mcp_tokio::Revision) -> (String, Client) {
        let first = link(confirming(revision), &self.servers[0]).await;
        let task = first.call_tool_as_task("ask", ()).await.unwrap();
        sleep(SECOND).await;
        (task.id().unwrap().into(), link(confirming(revision), &self.servers[1]).await)
    }
}

const CONFIRMED: &str = "Some(Confirm { confirm: true })";

#[tokio::test]
async fn the_store_in_memory_keeps_the_contract() {
    let store = LocalStore::new();
    check(&store, &store.clone(), sleep).await.unwrap();
}

#[tokio::test]
async fn the_contract_names_what_a_store_gets_wrong() {
    let error = check(&LocalStore::new(), &LocalStore::new(), sleep).await.unwrap_err();
    assert_has(error, "keeping records: those that exist must be loaded");
}

#[tokio::test(start_paused = true)]
async fn any_replica_answers_awaits_reads_and_cancels_a_task() {
    for revision in ERAS {
        let farm = Farm::new();
        let third = link(client(revision), &farm.servers[2]).await;
        let (id, second) = farm.start_task(revision).await;
        let start = Instant::now();
        assert_eq!(second.get_task_result(&id).await.unwrap().text(), CONFIRMED);
        assert!(start.elapsed() < 2 * SECOND, "a notice was lost");
        assert_eq!(third.get_task(&id).await.unwrap().status, TaskStatus::Completed);
        assert_eq!(farm.started.take().len(), 1);

        let (id, second) = farm.start_task(revision).await;
        third.cancel_task(&id).await.unwrap();
        assert_eq!(second.get_task_result(&id).await.err(), Some(CallError::TaskCancelled(id)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_replica_s_task_fails_within_the_lease() {
    for revision in ERAS {
        let farm = Farm::new();
        let (id, second) = farm.start_task(revision).await;
        sleep(10 * LEASE).await;
        assert_eq!(second.get_task(&id).await.unwrap().status, TaskStatus::InputRequired);
        farm.cables[0].cut(true);
        sleep(LEASE).await;
        let task = second.get_task(&id).await.unwrap();
        assert_eq!(task.status, TaskStatus::Failed);
        assert_has(task.status_message.unwrap(), "the server that ran this has stopped");

        let patient = link(client(revision), &farm.servers[2]).await;
        let task = patient.call_tool_as_task("sleep", json!({ "ms": 600_000 })).await.unwrap();
        farm.cables[2].cut(true);
        let start = Instant::now();
        assert_has(second.get_task_result(task.id().unwrap()).await.unwrap_err(), "has stopped");
        assert!(start.elapsed() < LEASE + SECOND, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_longer_than_the_lease_fails_new_calls_and_no_old_ones() {
    for revision in ERAS {
        let farm = Farm::new();
        let (id, second) = farm.start_task(revision).await;
        farm.cables.iter().for_each(|cable| cable.cut(true));
        sleep(4 * LEASE).await;

        let start = Instant::now();
        let log = Log::start();
        let refusal = second.call_tool_as_task("ask", ()).await.unwrap_err().to_string();
        assert!(!refusal.contains("cable"), "{refusal}");
        let reference = &refusal.split_once("reference ").unwrap().1[..16];
        assert_has(log.take(), &format!("the cable is cut reference={reference}"));
        assert_eq!(second.call_tool("echo", json!({ "text": "a" })).await.unwrap().text(), "a");
        assert!(start.elapsed() < SECOND);
        assert_eq!(farm.started.take().len(), 1, "a handler ran though its task was refused");

        farm.cables.iter().for_each(|cable| cable.cut(false));
        assert_eq!(second.get_task_result(&id).await.unwrap().text(), CONFIRMED);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_fails_nothing_though_the_reader_is_back_first() {
    for pause in [LEASE / 2, LEASE, 10 * LEASE] {
        let farm = Farm::new();
        let (id, second) = farm.start_task(MODERN).await;
        farm.cables.iter().for_each(|cable| cable.set(State::Silent));
        sleep(pause).await;
        farm.cables[1].set(State::Sound);
        for elapsed in 0..30 {
            if elapsed == 3 {
                farm.cables[0].set(State::Sound);
            }
            assert_eq!(second.get_task(&id).await.unwrap().status, TaskStatus::InputRequired);
            sleep(SECOND).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_task_is_neither_read_nor_written() {
    let farm = Farm::new();
    let (id, _) = farm.start_task(MODERN).await;
    farm.cables[0].touched.take();
    sleep(4 * LEASE).await;
    assert!(!farm.cables[0].touched.take().contains(&id.parse().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn an_answer_whose_notice_was_lost_or_never_sent_reaches_its_handler() {
    for state in [State::Mute, State::Ambiguous] {
        let farm = Farm::new();
        let (id, second) = farm.start_task(MODERN).await;
        sleep(LEASE).await;
        farm.cables[1].set(state);
        let start = Instant::now();
        let mending = async {
            sleep(SECOND).await;
            farm.cables[1].set(State::Sound);
        };
        let (result, ()) = tokio::join!(second.get_task_result(&id), mending);
        assert_eq!(result.unwrap().text(), CONFIRMED);
        assert!(start.elapsed() < LEASE / 2, "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_was_stored_though_its_caller_was_refused_is_deleted() {
    let farm = Farm::new();
    let first = link(client(LEGACY), &farm.servers[0]).await;
    sleep(SECOND).await;
    let count = || {
        let records = &mut farm.cables[0].records.lock().unwrap();
        records.load(Paused::current().now().unix, &[]);
        records.len()
    };
    let before = count();
    farm.cables[0].set(State::Ambiguous);
    first.call_tool_as_task("ask", ()).await.unwrap_err();
    farm.cables[0].set(State::Sound);
    sleep(LEASE).await;
    assert_eq!((count(), farm.started.take().len()), (before, 0));
}

#[tokio::test(start_paused = true)]
async fn a_put_that_fails_on_another_replica_does_a_new_task_no_harm() {
    let farm = Farm::new();
    let first = link(client(MODERN), &farm.servers[0]).await;
    let second = link(client(MODERN), &farm.servers[1]).await;
    let task = first.call_tool_as_task("sleep", json!({ "ms": 300_000 })).await.unwrap();
    farm.cables[1].set(State::Full);
    second.cancel_task(task.id().unwrap()).await.unwrap_err();
    farm.cables[1].set(State::Sound);
    assert_eq!(task.result().await.unwrap().text(), "slept");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_gone_is_struck_off_and_one_that_returns_joins_again() {
    let farm = Farm::new();
    let _task = farm.start_task(MODERN).await;
    let members = || {
        let now = Paused::current().now().unix;
        let list = farm.cables[0].records.lock().unwrap().load(now, &[Note::MEMBERS]);
        let Some(Note::Members(members)) = list[0].note() else { panic!("no list") };
        members.len()
    };
    for (is_cut, count) in [(false, 2), (true, 1), (false, 2)] {
        farm.cables[0].cut(is_cut);
        sleep(2 * LEASE).await;
        assert_eq!(members(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_comes_during_an_outage_is_stored_after_it() {
    let farm = Farm::new();
    let first = link(client(MODERN), &farm.servers[0]).await;
    let task = first.call_tool_as_task("sleep", json!({ "ms": 1000 })).await.unwrap();
    first.close().await;
    farm.cables[0].cut(true);
    sleep(5 * SECOND).await;
    farm.cables[0].cut(false);
    let second = link(client(MODERN), &farm.servers[1]).await;
    assert_eq!(second.get_task_result(task.id().unwrap()).await.unwrap().text(), "slept");
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_record_went_back_in_time_fails() {
    let farm = Farm::new();
    let (id, second) = farm.start_task(MODERN).await;
    let records = &farm.cables[0].records;
    let now = Paused::current().now().unix;
    let stored = records.lock().unwrap().load(now, &[id.parse().unwrap()])[0].to_bytes();
    let mut first = serde_json::from_slice::<serde_json::Value>(&stored).unwrap();
    (first["revision"], first["questions"]) = (json!(1), json!([]));
    let mut restored = MemoryStore::new(MemoryLimits::default());
    assert!(restored.put(now, Record::from_bytes(first.to_string().as_bytes()).unwrap()));
    *records.lock().unwrap() = restored;
    assert_has(second.get_task_result(&id).await.unwrap_err(), "the store has lost part of this");
}

#[tokio::test(start_paused = true)]
async fn draining_lets_tasks_finish_and_fails_the_rest_at_once() {
    let farm = Farm::new();
    let (late, second) = farm.start_task(MODERN).await;
    let (prompt, _) = farm.start_task(MODERN).await;
    let start = Instant::now();
    let (_, result) = tokio::join!(farm.servers[0].drain(), second.get_task_result(&prompt));
    assert_eq!((result.unwrap().text().as_str(), start.elapsed().as_secs()), (CONFIRMED, 5));
    farm.cables[0].cut(true);
    assert_has(second.get_task_result(&late).await.unwrap_err(), "the server shut down");

    let start = Instant::now();
    farm.servers[1].drain().await;
    assert!(start.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn changes_reach_every_replica_s_subscribers_and_are_assumed_after_an_outage() {
    for revision in ERAS {
        let farm = Farm::new();
        let _first = link(client(revision), &farm.servers[0]).await;
        let second = link(client(revision), &farm.servers[1]).await;
        let mut changes = second.subscribe(SubscriptionFilter::lists()).await.unwrap();
        sleep(SECOND).await;
        farm.servers[0].publish(&Change::Prompts);
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Prompts);

        farm.cables[1].cut(true);
        sleep(SECOND).await;
        farm.servers[0].publish(&Change::Tools);
        sleep(SECOND).await;
        farm.cables[1].cut(false);
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_holds_only_so_many_unfinished_calls() {
    let farm = Farm::with(|server| {
        let mut limits = MemoryLimits::default();
        limits.max_records = 1;
        server.store_limits(limits)
    });
    let slow = client(MODERN).on_form(|_, _| async {
        sleep(SECOND).await;
        Ok(ElicitResult::decline())
    });
    let client = link(slow, &farm.servers[0]).await;
    let call = || client.call_tool("ask", ()).without_task();
    for _ in 0..2 {
        let (first, second) = tokio::join!(call(), call());
        assert_eq!(first.unwrap().text(), "None");
        assert_has(second.unwrap_err(), "`max_records`");
    }
}
