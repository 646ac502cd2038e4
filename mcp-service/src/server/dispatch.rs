//! Takes a call to its handler.

use std::future::ready;

use mcp_proto::{Call, Method, Reply, RpcError, types::*};

use super::{Replying, Server};
use crate::{Context, Error};

impl Server {
    pub(super) fn dispatch(&self, call: &Call, cx: Context) -> Result<Replying, Error> {
        if let Some(handler) = self.0.methods.get(call.method()) {
            return Ok(handler(cx));
        }

        // Each lookup ends before its handler starts, since a handler may edit the catalog.
        let target = call.target().unwrap_or_default();
        match call.method() {
            CallTool::NAME => {
                let tool = self.catalog().tools.get(&target);
                tool.ok_or_else(|| RpcError::tool_not_found(&target))?.call(cx)
            }
            GetPrompt::NAME => {
                let prompt = self.catalog().prompts.get(&target);
                prompt.ok_or_else(|| RpcError::prompt_not_found(&target))?.get(cx)
            }
            ReadResource::NAME => self.read(cx, &target),
            Complete::NAME => self.complete(cx, call.parse()?),
            _ => Ok(Box::pin(ready(Ok(self.list(call)?)))),
        }
    }

    fn read(&self, cx: Context, uri: &str) -> Result<Replying, Error> {
        let resource = self.catalog().resources.get(uri);
        if let Some(resource) = resource {
            return Ok(resource.read(cx));
        }
        let found = self.catalog().templates.iter().find_map(|template| {
            Some((template.clone(), template.matcher.as_ref().ok()?.matches(uri)?))
        });
        let (template, variables) = found.ok_or_else(|| RpcError::resource_not_found(uri))?;
        template.read(cx, uri, variables)
    }

    fn complete(&self, cx: Context, request: Complete) -> Result<Replying, Error> {
        let argument = &request.argument.name;
        let completer = match (&request.reference.name, &request.reference.uri) {
            (_, Some(uri)) => match self.catalog().templates.get(uri) {
                Some(template) => template.completers.get(argument),
                None => None,
            },
            (Some(name), None) => {
                let prompt = self.catalog().prompts.get(name);
                prompt.ok_or_else(|| RpcError::prompt_not_found(name))?.completers.get(argument)
            }
            (None, None) => {
                return Err(RpcError::invalid_params("`ref` needs a `name` or a `uri`").into());
            }
        };
        let completing = completer.map(|completer| completer(cx, request));
        Ok(Box::pin(async move {
            let values = match completing {
                Some(completing) => completing.await?,
                None => Vec::new(),
            };
            Ok(CompleteResult::new(Completion::new(values)).into())
        }))
    }

    fn list(&self, call: &Call) -> Result<Reply, RpcError> {
        macro_rules! page {
            ($params:ty, $shelf:ident, $result:ty) => {{
                let cursor = call.parse::<$params>()?.cursor;
                let (items, next) =
                    self.catalog()
                        .$shelf
                        .page(cursor.as_deref(), self.0.page_size, |item| &item.definition)?;
                let mut page = <$result>::new(items);
                page.next_cursor = next;
                Ok(page.into())
            }};
        }

        match call.method() {
            ListTools::NAME => page!(ListTools, tools, ListToolsResult),
            ListPrompts::NAME => page!(ListPrompts, prompts, ListPromptsResult),
            ListResources::NAME => page!(ListResources, resources, ListResourcesResult),
            ListResourceTemplates::NAME => {
                page!(ListResourceTemplates, templates, ListResourceTemplatesResult)
            }
            other => Err(RpcError::method_not_found(other)),
        }
    }
}
