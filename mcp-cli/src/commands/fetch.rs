//! `read` and `prompt`.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    slice,
};

use mcp_tokio::types::{
    GetPrompt, GetPromptResult, ReadResource, ReadResourceResult, ResourceContents,
};

use super::{Session, request};
use crate::{
    exit::Failure,
    output::{Report, content},
};

impl Session {
    pub(super) async fn read(&self, uri: String) -> Result<Report, Failure> {
        let server = self.route(self.host.list_resources(), self.host.find_resource(&uri)).await?;
        let response = request(&server, &ReadResource::new(uri))?.await?;
        if self.json {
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
        &self,
        name: String,
        pairs: Vec<(String, String)>,
    ) -> Result<Report, Failure> {
        let mut arguments = BTreeMap::new();
        for (key, value) in pairs {
            if arguments.insert(key.clone(), value).is_some() {
                return Err(Failure::usage(format!("the argument `{key}` is given twice")));
            }
        }
        let server = self.route(self.host.list_prompts(), self.host.find_prompt(&name)).await?;
        let params = GetPrompt::new(name).arguments(arguments);
        self.show(&request(&server, &params)?.await?, |GetPromptResult { messages, .. }| {
            let each =
                messages.iter().map(|m| content::message(&m.role, slice::from_ref(&m.content)));
            Report::text(&each.collect::<Vec<_>>().join("\n\n"))
        })
    }
}
