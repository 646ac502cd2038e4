//! Takes a call to its handler: through the server's hooks, and then its item's rules, filters,
//! limits and hooks.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{AuditEntry, Call, Method, Notification, Reply, RpcError, Target, types::*};

use super::{
    Live, Replying,
    catalog::{Catalog, Found},
    entry::{Entry, Offer},
    hook::{Hook, Next},
    listing,
};
use crate::{Context, Error};

/// All of the application's code that a server runs.
#[derive(Default)]
pub(super) struct Handlers {
    pub(super) catalog: Catalog,
    pub(super) methods: HashMap<&'static str, MethodHandler>,
    pub(super) hooks: Vec<Hook>,
    pub(super) listeners: Vec<Listener<Notification>>,
    pub(super) auditors: Vec<Listener<AuditEntry>>,
    pub(super) page_size: Option<usize>,
}

const DEFAULT_PAGE_SIZE: usize = 1000;

pub(super) type MethodHandler = Box<dyn Fn(Context) -> Replying + Send + Sync>;
type Listener<T> = Box<dyn Fn(&T) + Send + Sync>;

impl Handlers {
    pub(super) fn handle(&self, live: &Arc<Live>) -> Replying {
        let cx = Context::live(live.clone());
        let call = &live.call;
        if self.hooks.is_empty() && !self.methods.contains_key(call.method()) {
            return self.dispatch(call, cx);
        }

        // A hook or a method's handler may answer by itself, as a cache does, and must not get round
        // an item's rules or its scopes.
        let found =
            call.item().filter(|_| !call.is_resumed()).and_then(|it| self.catalog.find(&it));
        match found {
            Some(found) if !found.is_for(call.user()) => return self.hide(cx),
            Some(found) if let Err(error) = check_scopes(&found.entry, call) => {
                return Box::pin(ready(Err(error.into())));
            }
            _ => {}
        }
        let server = live.server.clone();
        let handler = move |cx: Context| {
            let (handlers, call) = (&server.0.handlers, cx.served().clone());
            match handlers.methods.get(call.method()) {
                Some(handler) => handler(cx),
                None => handlers.dispatch(&call, cx),
            }
        };
        Next::new(cx, None, self.hooks.clone(), handler).run()
    }

    /// Whether a list may be made by the application's own code, which may look at who asks.
    pub(super) fn may_make_lists(&self) -> bool {
        !self.hooks.is_empty() || self.methods.keys().any(|it| listing::kind_of(it).is_some())
    }

    /// The hooks run as they would for what does not exist, and may refuse the call in their own
    /// words. But they cannot answer it.
    fn hide(&self, cx: Context) -> Replying {
        let missing = |cx: Context| Box::pin(ready(not_found(cx.served()))) as Replying;
        let hooks = Next::new(cx.clone(), None, self.hooks.clone(), missing).run();
        Box::pin(async move { hooks.await.and_then(|_| not_found(cx.served())) })
    }

    fn dispatch(&self, call: &Call, cx: Context) -> Replying {
        let Some(target) = call.item() else { return self.list(call, cx) };
        // A task that has moved here was let in where it began, and is not judged again.
        match self.catalog.find(&target).filter(|it| it.is_for(call.user()) || call.is_resumed()) {
            Some(found) if found.entry.policy.is_direct() => start(found, cx),
            Some(found) => Box::pin(follow_policy(found, cx)),
            None => Box::pin(ready(not_found(call))),
        }
    }

    fn list(&self, call: &Call, cx: Context) -> Replying {
        let (Some(kind), Some(server)) = (listing::kind_of(call.method()), cx.server().cloned())
        else {
            return Box::pin(ready(not_found(call)));
        };
        let size = self.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        Box::pin(async move { listing::page(&server.0.handlers.catalog, &cx, kind, size).await })
    }
}

/// The reply for what does not exist, and so for what is hidden.
fn not_found(call: &Call) -> Result<Reply, Error> {
    Err(Error::from(match call.item() {
        Some(Target::Tool(name)) => RpcError::tool_not_found(&name),
        Some(Target::Prompt(name)) => RpcError::prompt_not_found(&name),
        Some(Target::Resource(uri)) => RpcError::resource_not_found(&uri),
        Some(Target::Template(_)) => return Ok(CompleteResult::new(Completion::new([])).into()),
        None if call.method() == Complete::NAME => {
            call.parse::<Complete>()?;
            RpcError::invalid_params("`ref` needs a `name` or a `uri`")
        }
        None => RpcError::method_not_found(call.method()),
    }))
}

fn check_scopes(entry: &Entry, call: &Call) -> Result<(), RpcError> {
    entry.policy.missing_scope(call.user()).map(RpcError::missing_scope).map_or(Ok(()), Err)
}

async fn follow_policy(found: Found, cx: Context) -> Result<Reply, Error> {
    let (entry, call) = (found.entry.clone(), cx.served());
    let Entry { item, policy, .. } = &*entry;
    if !call.is_resumed() {
        for filter in &policy.filters {
            let kept = filter.keep(&cx, vec![item.clone()]).await?;
            if !kept.iter().any(|kept| kept.address() == item.address()) {
                return not_found(call);
            }
        }
        check_scopes(&entry, call)?;
        #[cfg(feature = "rate-limit")]
        if let Some(live) = cx.as_live() {
            for limiter in &policy.limiters {
                limiter.check(&live.hub.runtime, &live.caller(), call.is_replayed())?;
            }
        }
    }

    let next =
        Next::new(cx.clone(), Some(item.clone()), policy.hooks.clone(), |cx| start(found, cx));
    let Some((limit, live)) = policy.timeout.zip(cx.as_live()) else { return next.run().await };
    let stopwatch = live.start_stopwatch();
    or(next.run(), async {
        stopwatch.reaches(limit).await;
        Ok(timed_out(limit).into())
    })
    .await
}

fn timed_out(limit: Duration) -> CallToolResult {
    CallToolResult::error(format!(
        "the tool did not finish within {limit:?}, and was stopped; some of its work may have been done"
    ))
}

#[inline]
fn start(Found { entry, variables }: Found, cx: Context) -> Replying {
    let started = match (&entry.offer, variables) {
        (Offer::Tool(tool), _) => tool.call(cx),
        (Offer::Prompt(prompt), _) if cx.served().method() == GetPrompt::NAME => prompt.get(cx),
        (Offer::Resource(resource), _) => Ok(resource.read(cx)),
        (Offer::Template(template), Some(variables)) => template.read(cx, variables),
        (Offer::Prompt(_) | Offer::Template(_), _) => Ok(Box::pin(complete(entry, cx)) as Replying),
    };
    started.unwrap_or_else(|error| Box::pin(ready(Err(error))))
}

async fn complete(entry: Arc<Entry>, cx: Context) -> Result<Reply, Error> {
    let request = cx.served().parse()?;
    let values = match &entry.offer {
        Offer::Prompt(prompt) => prompt.completers.suggest(&cx, request).await?,
        Offer::Template(template) => template.suggest(&cx, request).await?,
        Offer::Tool(_) | Offer::Resource(_) => Vec::new(),
    };
    Ok(CompleteResult::new(Completion::new(values)).into())
}
