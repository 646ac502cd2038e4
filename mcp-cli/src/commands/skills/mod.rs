//! `skills`: lists them, and shows or saves one.

use std::path::Path;

use console::Term;
use indicatif::HumanBytes;
use mcp_tokio::{
    HostedServer, Json,
    skills::{self, Listing, RemoteSkill, Skill, SkillClient, SkillError},
};
use serde_json::json;

use super::list::attributed;
use crate::{
    exit::{Failure, Status},
    output::{Report, screen, table::table, text::one_line},
    session::Session,
};

mod names;
mod save;

pub(super) async fn list(session: &Session) -> Result<Report, Failure> {
    let (listings, status) = session.on_each(async |server| listing(session, server).await).await?;
    let mut all = Vec::new();
    for (server, listing) in listings.iter().filter_map(|(it, list)| Some((it, list.as_ref()?))) {
        for invalid in &listing.invalid {
            screen::note(format!("{}: left out {invalid}", server.name()));
        }
        all.extend(listing.skills.iter().map(|skill| (server, skill.entry())));
    }
    for (server, _) in listings.iter().filter(|(_, listing)| listing.is_none()) {
        screen::note(format!("{}: not asked, since it does not declare skills", server.name()));
    }
    if session.options.json {
        let all = all.iter().map(|(server, skill)| attributed(session, server, skill.json()));
        return Ok(Report::json(Json::new(&Vec::from_iter(all))?).status(status));
    }

    let row = |cells: [&str; 5]| {
        Vec::from_iter(cells.into_iter().skip((!session.is_several).into()).map(String::from))
    };
    let mut rows = vec![row(["SERVER", "NAME", "URI", "FILES", "DESCRIPTION"])];
    for (server, skill) in all {
        let files = skill.files().map_or("dynamic".into(), |files| files.len().to_string());
        rows.push(row([server.name(), skill.name(), skill.uri(), &files, skill.description()]));
    }
    let width = Term::stdout().size_checked().map(|(_, columns)| columns.into());
    Ok(Report::text(&table(&rows, width)).status(status))
}

pub(super) async fn show(session: &Session, name: &str) -> Result<Report, Failure> {
    let (server, skill) = find(session, name).await?;
    if session.options.json {
        return Ok(Report::json(attributed(session, &server, skill.entry().json())));
    }
    let loaded = skill.load().await.map_err(|error| failure(server.name(), error))?;
    let (id, files) = (one_line(&skill.id().to_string()), manifest(skill.entry()));
    let text = reveal(loaded.document().text().trim_start_matches('\u{feff}'));
    Ok(Report::text(&format!("Skill {id}\n\n{files}\n\n{text}")))
}

pub(super) async fn save(session: &Session, name: &str, under: &Path) -> Result<Report, Failure> {
    let (server, skill) = find(session, name).await?;
    let label = session.unique_name.as_deref().unwrap_or(server.name());
    let (path, id) = (save::save(&skill, label, under).await?, skill.id());
    let path = path.to_string_lossy();
    if session.options.json {
        return Ok(Report::json(json!({ "server": id.server, "uri": id.uri, "path": path })));
    }
    Ok(Report::text(&path))
}

fn manifest(skill: &Skill) -> String {
    let Some(files) = skill.files() else {
        return "It is dynamic: its files are not listed, and cannot be verified.".into();
    };
    let rows = files.iter().map(|it| vec![it.path.clone(), HumanBytes(it.size).to_string()]);
    table(&Vec::from_iter(rows), None)
}

/// Spells out Unicode's tags and supplementary variation selectors. A terminal draws nothing for
/// them, but a model can read instructions in them.
fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{e0000}'..='\u{e01ef}' => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

/// The one skill that has this name or URI. It never chooses between two.
async fn find(session: &Session, name: &str) -> Result<(HostedServer, RemoteSkill), Failure> {
    // No name has a slash.
    if let Some(server) = session.sole().filter(|_| name.contains('/')) {
        let skill = client(session, &server).get(name).await;
        return Ok((server.clone(), skill.map_err(|error| failure(server.name(), error))?));
    }

    let (listings, status) = session.on_each(async |server| listing(session, server).await).await?;
    let (mut found, mut invalid) = (Vec::new(), None);
    let end = format!("/{name}/{}", skills::SKILL_MD);
    let is_named = |uri: &str| uri == name || (!name.contains('/') && uri.ends_with(&end));
    for (server, listing) in listings.into_iter().filter_map(|(it, list)| Some((it, list?))) {
        if let Some(error) = listing.invalid.into_iter().find(|it| is_named(&it.place)) {
            invalid = Some(failure(server.name(), error.into()));
        }
        let is_it = |it: &RemoteSkill| it.entry().name() == name || it.entry().uri() == name;
        found.extend(listing.skills.into_iter().filter(is_it).map(|it| (server.clone(), it)));
    }
    if found.len() > 1 {
        let cause = format!("several skills are {name:?}; choose one by its URI, or with --server");
        let ids = found.iter().map(|(_, skill)| skill.id());
        return Err(ids.fold(Failure::usage(cause), Failure::line));
    }
    match (found.pop(), invalid) {
        (Some(found), None) => Ok(found),
        // The one that was meant may be the broken one.
        (Some(_), Some(invalid)) => Err(invalid.line("for another of that name, give its URI")),
        (None, Some(invalid)) => Err(invalid),
        (None, None) => {
            // The name may be right, and its server down.
            let status = if status == Status::Success { Status::Usage } else { status };
            let hint = "for one that is not listed, give its URI and one server";
            Err(Failure::new(status, format!("no server lists the skill {name:?}; {hint}")))
        }
    }
}

/// Gives nothing if the server does not declare the extension.
async fn listing(
    session: &Session,
    server: &HostedServer,
) -> Result<Option<Listing<RemoteSkill>>, Failure> {
    if server.client().await?.extension(&skills::SPEC).is_err() {
        return Ok(None);
    }
    client(session, server).list().await.map(Some).map_err(|error| failure(server.name(), error))
}

fn client(session: &Session, server: &HostedServer) -> SkillClient {
    let client = SkillClient::from(server.clone());
    session.options.meta.iter().fold(client, |it, (key, value)| it.meta(key, value.clone()))
}

fn failure(server: &str, error: SkillError) -> Failure {
    match error {
        SkillError::Call(error) => Failure::call(server, error),
        SkillError::Host(error) => error.into(),
        _ => Failure::server(format!("server {server:?}: {error}")).at(server),
    }
}
