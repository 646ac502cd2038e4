//! Takes a call through the hooks to its handler.

use std::{
    collections::HashMap,
    fmt,
    future::ready,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use mcp_proto::{Call, Method, Notification, Reply, RpcError, types::*};

use super::{Live, Replying, catalog::Catalog};
use crate::{BoxFuture, Context, Error};

/// The rest of a call, from a [hook](crate::ServerBuilder::around)'s point of view.
pub struct Next {
    live: Arc<Live>,
    hook: usize,
}

impl Next {
    /// The request.
    pub fn call(&self) -> &Call {
        &self.live.call
    }

    /// Runs the inner hooks and the handler.
    pub fn run(self) -> BoxFuture<'static, Result<Reply, Error>> {
        self.live.server.0.handlers.handle(&self.live, self.hook)
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("call", self.call()).finish_non_exhaustive()
    }
}

/// All of the application's code that a server runs.
#[derive(Default)]
pub(super) struct Handlers {
    catalog: RwLock<Catalog>,
    pub(super) methods: HashMap<&'static str, MethodHandler>,
    pub(super) hooks: Vec<Hook>,
    pub(super) listeners: Vec<Listener>,
    pub(super) page_size: Option<usize>,
}

const DEFAULT_PAGE_SIZE: usize = 1000;

pub(super) type MethodHandler = Box<dyn Fn(Context) -> Replying + Send + Sync>;
type Hook = Box<dyn Fn(Context, Next) -> Replying + Send + Sync>;
type Listener = Box<dyn Fn(&Notification) + Send + Sync>;

impl Handlers {
    pub(super) fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn catalog_mut(&self) -> RwLockWriteGuard<'_, Catalog> {
        self.catalog.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the hook with this index, or after the last one the call's handler.
    pub(super) fn handle(&self, live: &Arc<Live>, hook: usize) -> Replying {
        let cx = Context::live(live.clone());
        match self.hooks.get(hook) {
            Some(outer) => outer(cx, Next { live: live.clone(), hook: hook + 1 }),
            None => {
                self.dispatch(&live.call, cx).unwrap_or_else(|error| Box::pin(ready(Err(error))))
            }
        }
    }

    fn dispatch(&self, call: &Call, cx: Context) -> Result<Replying, Error> {
        if let Some(handler) = self.methods.get(call.method()) {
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
        let found =
            self.catalog().templates.iter().find_map(|it| Some((it.clone(), it.matches(uri)?)));
        let (template, variables) = found.ok_or_else(|| RpcError::resource_not_found(uri))?;
        template.read(cx, uri, variables)
    }

    fn complete(&self, cx: Context, request: Complete) -> Result<Replying, Error> {
        let argument = &request.argument.name;
        let completer = match (&request.reference.name, &request.reference.uri) {
            (_, Some(uri)) => {
                self.catalog().templates.get(uri).and_then(|it| it.completers.get(argument))
            }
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
        let size = self.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        macro_rules! page {
            ($params:ty, $shelf:ident, $result:ty) => {{
                let cursor = call.parse::<$params>()?.cursor;
                let (items, next) = self.catalog().$shelf.page(cursor.as_deref(), size)?;
                let definitions = items.iter().map(|item| item.definition().clone());
                let mut page = <$result>::new(Vec::from_iter(definitions));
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
