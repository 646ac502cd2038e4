//! Liveness and readiness.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use mcp_tokio::{HttpOptions, HttpService, http::Request, http_service};

use crate::{connections::Listener, support::*};

/// Liveness and readiness, from a router of one's own.
async fn statuses(service: &HttpService) -> [u16; 2] {
    let router = axum::Router::new()
        .route_service("/up", service.liveness())
        .route_service("/ready", service.readiness());
    let get = async |path| {
        let request = Request::get(path).body(String::new()).unwrap();
        TowerToHyperService::new(router.clone()).call(request).await.unwrap().status().as_u16()
    };
    [get("/up").await, get("/ready").await]
}

#[tokio::test(start_paused = true)]
async fn readiness_follows_the_application_s_check_and_fails_once_the_server_drains() {
    let (server, is_warm) = (reference(), Arc::new(AtomicBool::new(false)));
    let check = is_warm.clone();
    let service =
        http_service(server.clone(), HttpOptions::new().ready_when(move || check.load(SeqCst)));
    assert_eq!(statuses(&service).await, [200, 503]);
    is_warm.store(true, SeqCst);
    assert_eq!(statuses(&service).await, [200, 200]);
    server.drain().await;
    assert_eq!(statuses(&service).await, [200, 503]);
}

#[tokio::test(start_paused = true)]
async fn the_listener_is_alive_but_not_ready_while_it_finishes_its_work() {
    let mut listener = Listener::serving(http_service(reference(), HttpOptions::new()));
    let mut working = listener.connect(1).await;
    for path in ["/livez", "/readyz"] {
        assert_has(listener.connect(2).await.get(path).await, "200 OK");
    }
    working
        .request(
            "tools/call",
            serde_json::json!({ "name": "sleep", "arguments": { "ms": 4000 }, "task": {} }),
        )
        .await;
    listener.stop().await;
    assert_has(listener.connect(2).await.get("/livez").await, "200 OK");
    assert_has(listener.connect(2).await.get("/readyz").await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_is_full_is_still_alive() {
    let server = mcp_tests::reference_server().budget(1).build().unwrap();
    let listener = Listener::serving(http_service(server, HttpOptions::new()));
    assert_has(listener.connect(1).await.get("/livez").await, "200 OK");
    assert_has(listener.connect(1).await.get("/readyz").await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_replica_is_not_ready_from_the_moment_that_it_stops_listening() {
    let mut listener =
        Listener::serving(http_service(reference(), HttpOptions::new().replica("a")));
    let mut balancer = listener.connect(1).await;
    assert_has(balancer.get("/readyz").await, "200 OK");
    listener.stop().await;
    assert!(!listener.is_listening());
    assert_has(balancer.get("/readyz").await, "503");
}
