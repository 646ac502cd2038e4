//! Several servers over one store that can fail.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::StreamExt;
use mcp_service::adapter::Runtime;
use mcp_tokio::{
    BoxFuture, CallError, Change, Client, Context, Error, Principal, Server, ServerBuilder, Tool,
    proto::store::MemoryStore,
    store::{LocalStore, MemoryLimits, Messages, Record, RecordId, Store, check},
    types::{ElicitResult, SubscriptionFilter, TaskStatus},
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::support::*;

const LEASE: Duration = Duration::from_secs(15);

/// One replica's way to a store on the paused clock.
#[derive(Clone)]
struct Cable {
    records: Arc<Mutex<MemoryStore<()>>>,
    channel: LocalStore,
    is_cut: watch::Sender<bool>,
}

impl Cable {
    fn three() -> [Self; 3] {
        let records = Arc::new(Mutex::new(MemoryStore::new(MemoryLimits::default())));
        let channel = LocalStore::new();
        [(); 3].map(|()| Self {
            records: records.clone(),
            channel: channel.clone(),
            is_cut: Default::default(),
        })
    }

    fn cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }

    async fn reach(&self) -> Result<Duration, Error> {
        settle().await;
        if *self.is_cut.borrow() {
            Err("the cable is cut".into())
        } else {
            Ok(Paused::current().now().unix)
        }
    }
}

impl Store for Cable {
    fn load<'a>(&'a self, ids: &'a [RecordId]) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async {
            self.reach().await.map(|now| self.records.lock().unwrap().load(now, ids))
        })
    }

    fn put<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async {
            let now = self.reach().await?;
            Ok(self.records.lock().unwrap().put(now, record.clone()))
        })
    }

    fn list<'a>(
        &'a self,
        _: &'a Principal,
        _: Option<RecordId>,
        _: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async { Err("it keeps no lists".into()) })
    }

    fn publish<'a>(&'a self, message: &'a [u8]) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { self.reach().await.map(|_| self.channel.publish(message))?.await })
    }

    fn subscribe(&self) -> BoxFuture<'_, Result<Messages, Error>> {
        Box::pin(async {
            self.reach().await?;
            let mut is_cut = self.is_cut.subscribe();
            let cut = async move { _ = is_cut.wait_for(|is_cut| *is_cut).await };
            Ok(Box::pin(self.channel.subscribe().await?.take_until(cut)) as Messages)
        })
    }
}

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
        let (cables, started) = (Cable::three(), Notes::new());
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
