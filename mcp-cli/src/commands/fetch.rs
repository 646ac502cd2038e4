//! `read` and `prompt`.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    slice,
};

use mcp_tokio::types::{
    GetPrompt, GetPromptResult, ReadResource, ReadResourceResult, ResourceContents,
};

use crate::{
    exit::Failure,
    output::{Report, content},
    save::Save,
    session::Session,
};

pub(super) async fn read(session: &Session, uri: String) -> Result<Report, Failure> {
    let server =
        session.route(session.host.list_resources(), session.host.find_resource(&uri)).await?;
    let response = session.request(&server, &ReadResource::new(uri))?.await?;
    if session.options.json {
        return Ok(Report::json(response.json()));
    }

    let ReadResourceResult { contents, .. } = response.parse()?;
    if io::stdout().is_terminal() {
        let parts = contents.iter().map(content::resource);
        return Ok(Report::text(&parts.collect::<Vec<_>>().join("\n")));
    }
    // Like `cat`, so that a file can be saved.
    let parts = contents.iter().map(ResourceContents::bytes).collect::<Option<Vec<_>>>();
    let parts = parts.ok_or(Failure::server("the resource is neither text nor base64"))?;
    Ok(Report::bytes(parts.concat()))
}

pub(super) async fn prompt(
    session: &Session,
    name: String,
    pairs: Vec<(String, String)>,
    save: &Save,
) -> Result<Report, Failure> {
    let mut arguments = BTreeMap::new();
    for (key, value) in pairs {
        if arguments.insert(key.clone(), value).is_some() {
            return Err(Failure::usage(format!("the argument `{key}` is given twice")));
        }
    }
    save.make_folder()?;
    let server =
        session.route(session.host.list_prompts(), session.host.find_prompt(&name)).await?;
    let params = GetPrompt::new(name).arguments(arguments);
    let response = session.request(&server, &params)?.await?;
    let report = session.show(&response, |GetPromptResult { messages, .. }| {
        let each = messages.iter().map(|m| content::message(&m.role, slice::from_ref(&m.content)));
        Report::text(&each.collect::<Vec<_>>().join("\n\n"))
    })?;
    let saved = save.write(|| {
        let GetPromptResult { messages, .. } = response.parse()?;
        Ok(messages.into_iter().map(|message| message.content).collect())
    });
    Ok(match saved {
        Ok(()) => report,
        Err(failure) => report.failing(failure),
    })
}
