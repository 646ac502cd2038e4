//! What every user has: tools for their own notes, and each note as a resource.

use std::time::Duration;

use mcp_tokio::{
    Change, Context, Elicited, Error, Module, RateLimit, ResourceTemplate, RpcError, Structured,
    Tool, blocking,
    types::{LogLevel, Progress},
    with_state,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{WRITE, account, database::Database};

pub(crate) fn module(db: &Database) -> Module {
    let list = Tool::new("list", blocking(with_state(db, list))).description("List your notes");

    let save = Tool::new("save", blocking(with_state(db, save)))
        .description("Save notes, replacing any of the same title")
        .scope(WRITE);

    let delete = Tool::new("delete", with_state(db, delete))
        .description("Delete a note, after asking")
        .scope(WRITE)
        .timeout(Duration::from_secs(5));

    let read = blocking(with_state(db, read));
    let note = ResourceTemplate::new("notes://{owner}/{title}", "note", read)
        .mime_type("text/plain")
        .each_only_for(|user, Address { owner, .. }| user.is(&owner));

    Module::new("notes")
        .around(with_state(db, account::load))
        .rate_limit(RateLimit::per_minute(60))
        .tool(list)
        .tool(save)
        .tool(delete)
        .resource_template(note)
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    notes: Vec<Link>,
}

#[derive(Serialize, JsonSchema)]
struct Link {
    /// The resource that has the note's text.
    uri: String,
    title: String,
}

fn list(db: Database, cx: Context, (): ()) -> Result<Structured<Listing>, Error> {
    let account = account::of(&cx)?;
    let link = |title: String| Link { uri: uri(&account.name, &title), title };
    Ok(Structured(Listing { notes: db.titles(account)?.into_iter().map(link).collect() }))
}

#[derive(Deserialize, JsonSchema)]
struct Save {
    #[schemars(length(max = 100))]
    notes: Vec<Note>,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    #[schemars(length(min = 1, max = 100))]
    title: String,
    #[schemars(length(max = 100_000))]
    text: String,
}

fn save(db: Database, cx: Context, Save { notes }: Save) -> Result<String, Error> {
    let account = account::of(&cx)?;
    for (done, Note { title, text }) in (1..).zip(&notes) {
        // Cancelling a call cannot stop its thread.
        if cx.is_cancelled() {
            return Err("cancelled".into());
        }
        db.save(account, title, text)?;
        cx.publish(&Change::Resource(uri(&account.name, title)));
        cx.progress(Progress::new(done).total(notes.len() as f64));
    }
    Ok("Saved".into())
}

#[derive(Deserialize, JsonSchema)]
struct Delete {
    title: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    confirm: bool,
}

async fn delete(db: Database, cx: Context, Delete { title }: Delete) -> Result<String, Error> {
    let answer = cx.elicit(format!("Delete {title:?}?")).await?;
    let Elicited::Accept(Confirm { confirm: true }) = answer else { return Ok("Kept".into()) };

    // All of this runs on the thread, so that subscribers are told even if the call times out.
    cx.blocking(move |cx| {
        let account = account::of(&cx)?;
        if !db.delete(account, &title)? {
            return Err(format!("there is no note {title:?}").into());
        }
        cx.publish(&Change::Resource(uri(&account.name, &title)));
        cx.log(LogLevel::Notice, format!("deleted {title:?}"));
        Ok("Deleted".into())
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
struct Address {
    owner: String,
    title: String,
}

fn read(db: Database, cx: Context, Address { owner, title }: Address) -> Result<String, Error> {
    let text = db.text(account::of(&cx)?, &title)?;
    Ok(text.ok_or_else(|| RpcError::resource_not_found(&uri(&owner, &title)))?)
}

fn uri(owner: &str, title: &str) -> String {
    // Either may hold a slash, which must not be taken for the template's.
    let [owner, title] = [owner, title].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
    format!("notes://{owner}/{title}")
}
