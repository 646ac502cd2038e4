//! `watch`.

use std::{future::pending, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use mcp_tokio::{CallError, Change, Client, HostedServer, Subscription, types::SubscriptionFilter};
use serde_json::json;

use crate::{
    exit::{Failure, Status},
    output::{Reader, Report, screen, text::one_line},
    session::Session,
};

const PING_INTERVAL: Duration = Duration::from_secs(5);

/// Goes on for as long as there is a server to watch, and someone who reads the output.
pub(super) async fn watch(session: &Session, uris: Vec<String>) -> Result<Status, Failure> {
    let host = &session.host;
    let mut owned = Vec::new();
    for uri in uris {
        owned.push((session.route(host.list_resources(), host.find_resource(&uri)).await?, uri));
    }
    let watch_one = |server: HostedServer| {
        let uris = owned.iter().filter(|(owner, _)| owner.index() == server.index());
        let filter = uris.fold(SubscriptionFilter::lists(), |all, (_, uri)| all.resource(uri));
        follow(session, server, filter)
    };

    let mut watches = session.enabled().map(watch_one).collect::<FuturesUnordered<_>>();
    while let Some(Err(failure)) = watches.next().await {
        if watches.is_empty() {
            return Err(failure);
        }
        failure.report(session.options.json);
    }
    Ok(Status::Success)
}

/// Prints one server's changes. It succeeds only when the reader has gone.
async fn follow(
    session: &Session,
    server: HostedServer,
    filter: SubscriptionFilter,
) -> Result<(), Failure> {
    let name = server.name();
    let failed = |error| Failure::call(name, error);
    let ended = |why: &str| Failure::server(format!("server {name:?} {why}")).at(name);

    // The host's own subscription would wait for a server that has gone to come back.
    let client = server.client().await?;
    let mut changes = client.subscribe(filter.clone()).await.map_err(failed)?;
    let honoured = Subscription::filter(&changes).changes().collect::<Vec<_>>();
    for change in filter.changes().filter(|change| !honoured.contains(change)) {
        if let Change::Resource(uri) = change {
            return Err(ended(&format!("will not announce updates of {uri:?}")));
        }
    }
    if honoured.is_empty() {
        return Err(ended("announces no changes to its lists, so there is nothing to watch"));
    }
    let subjects = honoured.iter().filter_map(subject).collect::<Vec<_>>();
    screen::note(one_line(&format!("{name}: watching {}", subjects.join(", "))));

    let mut lost = Box::pin(lost(&client));
    loop {
        let change = tokio::select! {
            change = changes.next() => change.ok_or_else(|| ended("ended the subscription"))?,
            error = &mut lost => return Err(ended("seems to have gone").because(failed(error))),
        };
        if let Some(line) = line(session, name, &change.map_err(failed)?)
            && line.write().await? == Reader::Gone
        {
            return Ok(());
        }
    }
}

/// A legacy subscription is no request, so over HTTP nothing ends it when the server goes.
async fn lost(client: &Client) -> CallError {
    if client.server().revision.is_modern() || !client.is_over_http() {
        return pending().await;
    }
    loop {
        tokio::time::sleep(PING_INTERVAL).await;
        match client.ping().await {
            Ok(()) => {}
            // A server that refuses pings is still there.
            Err(error @ CallError::Rpc(_)) if !error.suggests_loss() => {}
            Err(error) => return error,
        }
    }
}

fn line(session: &Session, server: &str, change: &Change) -> Option<Report> {
    let subject = subject(change)?;
    if session.options.json {
        return Some(Report::json(match change {
            Change::Resource(uri) => json!({ "server": server, "changed": "resource", "uri": uri }),
            _ => json!({ "server": server, "changed": subject }),
        }));
    }
    let prefix = if session.is_several { format!("{server}: ") } else { String::new() };
    Some(Report::text(&one_line(&format!("{prefix}{subject} changed"))))
}

fn subject(change: &Change) -> Option<&str> {
    match change {
        Change::Tools => Some("tools"),
        Change::Prompts => Some("prompts"),
        Change::Resources => Some("resources"),
        Change::Resource(uri) => Some(uri),
        _ => None,
    }
}
