//! Over HTTP, on a network that can stall, break and lead to another server.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Bytes, service::Service};
use hyper_util::service::TowerToHyperService;
use mcp_service::adapter::{self, HttpStack};
use mcp_tokio::{
    Error, HttpOptions, HttpService, HttpTarget, User, Web,
    http::{HeaderMap, Request, Response},
};
use tokio::{sync::watch, time::sleep};

use crate::{
    support::{Notes, Paused, settle},
    *,
};

#[derive(Clone)]
pub(crate) struct Network {
    service: Arc<Mutex<HttpService>>,
    requests: Notes<HeaderMap>,
    pub(crate) is_stalled: watch::Sender<bool>,
    cuts: watch::Sender<()>,
    /// How long the credentials of each request last.
    lifetime: Option<Duration>,
}

impl Network {
    pub(crate) fn new(server: &Server) -> Self {
        let (is_stalled, cuts) = Default::default();
        let service = Arc::new(Mutex::new(service(server)));
        Self { service, requests: Notes::new(), is_stalled, cuts, lifetime: None }
    }

    pub(crate) async fn connect(&self) -> Client {
        let network = self.clone();
        let web = Web::new(Paused::current(), move |_| Ok(network.clone()));
        adapter::connect_http(&client(), web, HttpTarget::new("http://localhost/mcp"))
            .await
            .unwrap()
    }

    /// Leads to another server from now on, and returns the last.
    fn switch(&self, server: &Server) -> HttpService {
        std::mem::replace(&mut self.service.lock().unwrap(), service(server))
    }

    /// The method of each request since the last look, with its `Mcp-Param-Room`.
    pub(crate) fn seen(&self) -> Vec<String> {
        let line = |headers: HeaderMap| {
            let values =
                ["mcp-method", "mcp-param-room"].into_iter().flat_map(|it| headers.get(it));
            Vec::from_iter(values.map(|value| value.to_str().unwrap())).join(" ")
        };
        self.requests.take().into_iter().map(line).collect()
    }
}

impl HttpStack for Network {
    type Body = UnsyncBoxBody<Bytes, Infallible>;

    async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Self::Body>, Error> {
        self.requests.push(request.headers().clone());
        request.headers_mut().insert("host", "localhost".parse()?);
        if let Some(lifetime) = self.lifetime {
            let now = adapter::Runtime::now(&*Paused::current());
            request.extensions_mut().insert(User::new("ada").with_expiry(now.unix + lifetime));
        }
        let service = TowerToHyperService::new(self.service.lock().unwrap().clone());
        let response = service.call(request.map(Full::<Bytes>::from)).await?;
        let (stalls, mut cuts) = (self.is_stalled.subscribe(), self.cuts.subscribe());
        Ok(response.map(|body| {
            let frames = stream::unfold((BodyStream::new(body), stalls), |mut state| async {
                state.1.wait_for(|is_stalled| !is_stalled).await.ok()?;
                Some((state.0.next().await?, state))
            });
            StreamBody::new(frames.take_until(async move { cuts.changed().await })).boxed_unsync()
        }))
    }
}

fn service(server: &Server) -> HttpService {
    HttpService::new(server.clone(), Paused::current(), HttpOptions::new())
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_is_resumed_without_loss() {
    let (feed, server) = world();
    let network = Network::new(&server);
    let mut subscription = hall(&network.connect().await, &Delivery::Push).await.unwrap();
    post(&feed, [1]);
    assert_eq!(next(&mut subscription).await, "1");
    network.seen();
    network.cuts.send_replace(());
    post(&feed, [2, 3]);
    assert_eq!(drain(&mut subscription).await, ["2", "3"]);
    assert_eq!(network.seen(), ["events/stream hall"]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_is_given_up_after_three_heartbeats() {
    let (feed, server) = world();
    let network = Network::new(&server);
    let client = network.connect().await;
    let mut subscription = hall(&client, &Delivery::Push).heartbeat(10 * SECOND).await.unwrap();
    network.is_stalled.send_replace(true);
    network.seen();
    // The frame that was already being waited for is the last to get through.
    post(&feed, [1]);
    assert_eq!(next(&mut subscription).await, "1");
    post(&feed, [2]);
    for (wait, requests) in [(29, 0), (3, 1)] {
        timeout(wait * SECOND, subscription.next()).await.unwrap_err();
        assert_eq!(network.seen().len(), requests);
    }
    network.is_stalled.send_replace(false);
    assert_eq!(drain(&mut subscription).await, ["2"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_a_gap() {
    for mode in &MODES {
        let ((old_feed, old), (feed, server)) = (world(), world());
        let network = Network::new(&old);
        let mut subscription = hall(&network.connect().await, mode).await.unwrap();
        post(&old_feed, ["before"]);
        assert_eq!(next(&mut subscription).await, "before");

        post(&feed, ["missed", "missed too"]);
        network.switch(&server).begin_shutdown();
        assert_eq!(next(&mut subscription).await, "gap");
        post(&feed, ["after"]);
        assert_eq!(drain(&mut subscription).await, ["after"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_opened_again_when_its_credentials_expire() {
    let (feed, server) = world();
    let network = Network { lifetime: Some(100 * SECOND), ..Network::new(&server) };
    let mut subscription = hall(&network.connect().await, &Delivery::Push).await.unwrap();
    network.seen();
    sleep(101 * SECOND).await;
    post(&feed, ["later"]);
    assert_eq!(drain(&mut subscription).await, ["later"]);
    assert_eq!(network.seen(), ["events/stream hall"]);
}

#[tokio::test(start_paused = true)]
async fn a_header_that_is_newly_wanted_is_found_by_listing_again() {
    #[derive(Clone, Deserialize, JsonSchema)]
    struct Unmarked {}

    for (mode, method) in MODES.iter().zip(["events/poll", "events/stream"]) {
        let feed = Feed::new();
        let server = serving(EventType::<Unmarked, _>::emitted(NAME, &feed).build().unwrap());
        let network = Network::new(&server);
        let mut subscription = hall(&network.connect().await, mode).await.unwrap();
        network.seen();
        server.add_item(posted(&feed).build().unwrap()).unwrap();
        post(&feed, ["marked"]);
        assert_eq!(next(&mut subscription).await, "marked");
        assert_eq!(network.seen(), [method, "events/list", &format!("{method} hall")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_holds_little_and_then_learns_of_its_gap() {
    const COUNT: usize = 10_000;
    let feed = Feed::with_capacity(100, 1 << 20);
    let server = serving(posted(&feed).build().unwrap());
    let network = Network::new(&server);
    let mut subscription = hall(&network.connect().await, &Delivery::Push).await.unwrap();
    let idle = server.usage().held.total();
    network.is_stalled.send_replace(true);
    network.seen();

    // Twenty megabytes, slowly enough for a reader to keep up.
    for n in 0..COUNT {
        post(&feed, [format!("{n:<2000}")]);
        settle().await;
    }
    let held = server.usage().held.total() - idle;
    assert!((1..256 << 10).contains(&held), "{held}");

    network.is_stalled.send_replace(false);
    let items = drain(&mut subscription).await;
    let items = Vec::from_iter(items.iter().map(|item| item.trim().parse().ok()));
    let gap = items.iter().position(Option::is_none).unwrap();
    let expected = (0..gap).map(Some).chain([None]).chain((COUNT - 100..COUNT).map(Some));
    assert_eq!(items, Vec::from_iter(expected));
    assert!(network.seen().is_empty());

    drop(subscription);
    settle().await;
    assert!(server.usage().held.total() < idle);
}

#[tokio::test(start_paused = true)]
async fn what_waits_for_a_stalled_client_is_in_the_budget() {
    // It waits as the next message, behind that one, or behind a heartbeat.
    for (small, pause) in [(0, 0), (1, 0), (0, 40)] {
        let (feed, server) = world();
        let network = Network::new(&server);
        let mut subscription = hall(&network.connect().await, &Delivery::Push).await.unwrap();
        network.is_stalled.send_replace(true);
        for _ in 0..2 {
            post(&feed, ["x".repeat(20_000)]);
            settle().await;
        }
        let before = server.usage().held.total();
        sleep(pause * SECOND).await;
        post(&feed, std::iter::repeat_n("y".into(), small).chain(["z".repeat(60_000)]));
        sleep(2 * SECOND).await;
        let held = server.usage().held.total() - before;
        assert!((60_000..70_000).contains(&held), "{small} {pause} {held}");

        network.is_stalled.send_replace(false);
        assert_eq!(drain(&mut subscription).await.len(), 3 + small);
        assert!(server.usage().held.total() < before);
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_streams_leave_room_for_the_other_calls_of_their_user() {
    let feed = Feed::new();
    let server = server().budget(16 << 20).item(posted(&feed).build().unwrap()).build().unwrap();
    let network = Network::new(&server);
    let (client, mut subscriptions) = (network.connect().await, Vec::new());
    for _ in 0..300 {
        subscriptions.push(hall(&client, &Delivery::Push).await.unwrap());
    }
    network.is_stalled.send_replace(true);
    for _ in 0..4 {
        post(&feed, ["x".repeat(60_000)]);
        sleep(2 * SECOND).await;
    }
    assert!(server.usage().refused.total() > 0);
    hall(&Network::new(&server).connect().await, &Delivery::Poll).await.unwrap();

    // Those that were refused come back, and have lost nothing.
    let mut last = subscriptions.pop().unwrap();
    drop(subscriptions);
    network.is_stalled.send_replace(false);
    let items = drain(&mut last).await;
    assert_eq!(Vec::from_iter(items.iter().map(String::len)), [60_000; 4]);
}
