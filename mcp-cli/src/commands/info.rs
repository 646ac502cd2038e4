//! `info`.

use mcp_tokio::{HostedServer, Peer};
use serde_json::{Value, json};

use crate::{
    exit::Failure,
    output::{Report, table::table},
    session::Session,
};

pub(super) async fn info(session: &Session) -> Result<Report, Failure> {
    let peer = async |server: &HostedServer| Ok(server.client().await?.server().clone());
    let (peers, status) = session.on_each(peer).await?;
    let peers = peers.iter().map(|(server, peer)| (server.name(), peer));
    let report = match session.options.json {
        true => {
            let all = peers.map(|(name, peer)| as_json(name, peer)).collect::<Value>();
            Report::json(if session.is_several { &all } else { &all[0] })
        }
        false => {
            let all = peers.map(|(name, peer)| as_text(name, peer));
            Report::text(&all.collect::<Vec<_>>().join("\n\n"))
        }
    };
    Ok(report.status(status))
}

/// In the words of `initialize`, whatever the era.
fn as_json(server: &str, peer: &Peer) -> Value {
    json!({
        "server": server,
        "serverInfo": peer.info,
        "protocolVersion": peer.revision,
        "capabilities": peer.capabilities,
        "instructions": peer.instructions,
    })
}

fn as_text(server: &str, peer: &Peer) -> String {
    let info = peer.info.as_ref();
    let capabilities = peer.capabilities.as_object().iter().map(|(name, parts)| {
        let parts = parts.as_object().into_iter().flatten().filter(|(_, on)| **on != false);
        match parts.map(|(part, _)| &**part).collect::<Vec<_>>().join(" ") {
            parts if parts.is_empty() => name.clone(),
            parts => format!("{name} ({parts})"),
        }
    });
    let facts = [
        ("Server", Some(server.to_owned())),
        ("Name", info.map(|info| format!("{} {}", info.name, info.version))),
        ("Title", info.and_then(|info| info.title.clone())),
        ("Description", info.and_then(|info| info.description.clone())),
        ("Website", info.and_then(|info| info.website_url.clone())),
        ("Protocol", Some(peer.revision.to_string())),
    ];
    let facts = facts.into_iter().filter_map(|(label, fact)| Some(vec![label.into(), fact?]));
    let instructions = peer.instructions.iter().flat_map(|text| text.lines().map(String::from));
    let rows = facts
        .chain(labelled("Capabilities", capabilities))
        .chain(labelled("Instructions", instructions));
    table(&rows.collect::<Vec<_>>(), None)
}

/// A row for each line, with the label on the first.
fn labelled(
    mut label: &str,
    lines: impl Iterator<Item = String>,
) -> impl Iterator<Item = Vec<String>> {
    lines.map(move |line| vec![std::mem::take(&mut label).into(), line])
}
