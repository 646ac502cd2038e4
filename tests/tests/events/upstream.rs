//! Events that are read from elsewhere by cursor.

use std::{io, sync::Arc};

use mcp_tokio::{
    Error,
    events::{Page, errors},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use crate::{
    support::{Log, Wire, assert_has, link},
    *,
};

#[derive(Default)]
struct Table {
    rows: Vec<String>,
    failure: Option<fn() -> Error>,
    delay: Duration,
    reads: usize,
}

/// A server whose reads and checks share the table's one lock.
fn world() -> (Arc<Mutex<Table>>, Server) {
    let table = Arc::new(Mutex::new(Table::default()));
    let (for_read, for_check) = (table.clone(), table.clone());
    let rows = EventType::upstream(NAME, move |_, Room { room }, query| {
        let table = for_read.clone();
        async move {
            let mut table = table.lock().await;
            table.reads += 1;
            sleep(table.delay).await;
            table.failure.map_or(Ok(()), |failure| Err(failure()))?;
            let end = table.rows.len();
            let start = match query.cursor.map(|cursor| cursor.parse()) {
                Some(Ok(start)) if start <= end => start,
                Some(_) => return Ok(Page::after_gap(end.to_string())),
                None => end,
            };
            let mut page = Page::at(start.to_string());
            for (index, text) in table.rows.iter().enumerate().skip(start).take(query.max_events) {
                page.push((index + 1).to_string(), message(&room, text))?;
            }
            Ok(page.has_more(start + query.max_events < end))
        }
    });
    let rows = rows.allows(move |_, _| {
        let table = for_check.clone();
        async move { Ok(table.lock().await.rows.len() < 1000) }
    });
    (table, serving(rows.build().unwrap()))
}

#[tokio::test(start_paused = true)]
async fn an_upstream_is_read_at_intervals_and_a_backlog_at_once() {
    for mode in &MODES {
        let (table, server) = world();
        table.lock().await.rows.push("early".into());
        let mut subscription = hall(&link(client(), &server).await, mode).await.unwrap();
        let (started, texts) = (Instant::now(), Vec::from_iter((0..250).map(|n| n.to_string())));
        table.lock().await.rows.extend(texts.clone());
        for text in texts {
            assert_eq!(next(&mut subscription).await, text);
        }
        assert_eq!((started.elapsed(), table.lock().await.reads), (5 * SECOND, 4));
        assert_eq!(subscription.cursor(), Some("251"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_the_upstream_refuses_is_a_gap() {
    for mode in &MODES {
        let client = link(client(), &world().1).await;
        let mut subscription = hall(&client, mode).after(Some("9".into())).await.unwrap();
        assert_eq!(drain(&mut subscription).await, ["gap"]);
        assert_eq!(subscription.cursor(), Some("0"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_loses_nothing_and_its_cause_stays_in_the_log() {
    for mode in &MODES {
        let (log, wire, (table, server)) = (Log::start(), Wire::new(), world());
        let mut subscription = hall(&wire.link(client(), &server).await, mode).await.unwrap();
        table.lock().await.failure = Some(|| io::Error::other("password").into());
        table.lock().await.rows.push("held".into());
        assert!(drain(&mut subscription).await.is_empty());
        table.lock().await.failure = None;
        assert_eq!(drain(&mut subscription).await, ["held"]);

        let sent = json!(wire.messages.take()).to_string();
        assert!(sent.contains("see reference") && !sent.contains("password"));
        assert_eq!(sent.contains("notifications/events/error"), *mode == Delivery::Push);
        assert_has(log.take(), "password");

        table.lock().await.failure = Some(|| errors::forbidden().into());
        assert_eq!(drain(&mut subscription).await, ["-32024", "end"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_read_goes_on_while_access_is_checked() {
    let (wire, (table, server)) = (Wire::new(), world());
    let mut subscription =
        hall(&wire.link(client(), &server).await, &Delivery::Push).await.unwrap();
    table.lock().await.delay = 40 * SECOND;
    table.lock().await.rows.push("slow".into());
    assert_eq!(next(&mut subscription).await, "slow");
    assert_eq!(wire.sent("events/stream").len(), 1);
}
