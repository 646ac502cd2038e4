//! Through a gateway, whose server is on a pipe.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use mcp_tokio::{CallError, Gateway, Item};
use tokio::{task::JoinSet, time::sleep};

use crate::{http::Network, *};

/// What the gateway connects to. Each connection stands for a process.
#[derive(Clone, Default)]
struct Behind {
    server: Arc<Mutex<Option<Server>>>,
    processes: Arc<Mutex<JoinSet<std::io::Result<()>>>>,
}

impl Behind {
    /// Kills what runs. Without a server, nothing starts until the next restart.
    fn restart(&self, server: Option<Server>) {
        *self.server.lock().unwrap() = server;
        self.processes.lock().unwrap().abort_all();
    }

    async fn connect(self, client: ClientBuilder) -> Result<Client, CallError> {
        let server = self.server.lock().unwrap().clone();
        let server = server.ok_or(CallError::Unreachable("it is down".into()))?;
        let (ours, theirs) = tokio::io::duplex(4096);
        self.processes.lock().unwrap().spawn(mcp_tokio::serve(server, theirs));
        mcp_tokio::connect(client, ours).await
    }
}

/// The first of `count` servers behind a gateway, and the way to that gateway.
fn front(front: ServerBuilder, first: Server, count: usize) -> (Behind, Network) {
    let all = Vec::from_iter((0..count).map(|_| Behind::default()));
    let mut gateway = Gateway::builder(Client::builder("gateway", "1").extension(&events::SPEC));
    for (index, behind) in all.iter().cloned().enumerate() {
        behind.restart(Some(server().build().unwrap()));
        gateway = gateway.server(&format!("s{index}"), move |it| behind.clone().connect(it));
    }
    all[0].restart(Some(first));
    let server = front.gateway(&mcp_tokio::start_gateway(gateway));
    (all[0].clone(), Network::new(&server.build().unwrap()))
}

#[tokio::test(start_paused = true)]
async fn a_server_that_restarts_is_a_gap() {
    for (mode, count) in MODES.iter().flat_map(|mode| [(mode, 1), (mode, 2)]) {
        let ((old_feed, old), (feed, server)) = (world(), world());
        let (behind, network) = front(support::server(), old, count);
        let mut subscription = hall(&network.connect().await, mode).await.unwrap();
        post(&old_feed, ["before"]);
        assert_eq!(next(&mut subscription).await, "before");

        behind.restart(None);
        assert!(drain(&mut subscription).await.is_empty(), "{mode:?} {count}");
        behind.restart(Some(server));
        assert_eq!(next(&mut subscription).await, "gap");
        post(&feed, ["after"]);
        assert_eq!(drain(&mut subscription).await, ["after"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stalls_loses_nothing_that_the_feed_still_has() {
    let (feed, server) = world();
    let network = front(support::server(), server, 1).1;
    let mut subscription = hall(&network.connect().await, &Delivery::Push).await.unwrap();
    network.is_stalled.send_replace(true);
    network.seen();
    post(&feed, (0..300).map(|n| format!("{n:<10000}")));
    sleep(10 * SECOND).await;
    network.is_stalled.send_replace(false);
    for n in 0..300 {
        assert_eq!(next(&mut subscription).await.trim(), n.to_string());
    }
    assert!(!network.seen().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_filter_of_the_gateway_ends_a_subscription_that_is_open() {
    for mode in &MODES {
        let ((feed, server), is_hidden) = (world(), Arc::new(AtomicBool::new(false)));
        let hides = is_hidden.clone();
        let filtering = support::server().filter(move |_, items: Vec<Item>| {
            std::future::ready(Ok(if hides.load(SeqCst) { Vec::new() } else { items }))
        });
        let network = front(filtering, server, 1).1;
        let mut subscription = hall(&network.connect().await, mode).await.unwrap();
        assert!(drain(&mut subscription).await.is_empty());
        is_hidden.store(true, SeqCst);
        sleep(31 * SECOND).await;
        post(&feed, ["secret"]);
        assert_eq!(drain(&mut subscription).await, ["-32023", "end"]);
    }
}
