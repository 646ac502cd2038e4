//! Takes a call to its handler: through the server's hooks, and then its item's rules, filters,
//! limits and hooks.

use std::{collections::HashMap, future::ready, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{
    AuditEntry, Call, Method, Notification, Reply, RpcError, Target, extension::Spec, types::*,
};

#[cfg(feature = "rate-limit")]
use super::rate_limit::Limiter;
use super::{
    Live, Replying,
    catalog::{Catalog, Found},
    entry::{Entry, Offer},
    fallback::Fallback,
    handler::MethodHandler,
    hook::{Hook, Next},
    listing,
    policy::Policy,
};
use crate::{
    Context, Error,
    item::{Item, ItemKind},
};

/// All of the application's code that a server runs.
#[derive(Default)]
pub(super) struct Handlers {
    pub(super) catalog: Catalog,
    pub(super) methods: HashMap<&'static str, MethodHandler>,
    pub(super) fallback: Option<Arc<dyn Fallback>>,
    pub(super) hooks: Vec<Hook>,
    pub(super) listeners: Vec<Listener<Notification>>,
    pub(super) auditors: Vec<Listener<AuditEntry>>,
    pub(super) page_size: Option<usize>,
}

const DEFAULT_PAGE_SIZE: usize = 1000;

type Listener<T> = Box<dyn Fn(&T) + Send + Sync>;

impl Handlers {
    pub(super) fn handle(&self, live: &Arc<Live>) -> Replying {
        let (call, cx) = (&live.call, Context::live(live.clone()));
        if self.hooks.is_empty() { self.dispatch(call, cx) } else { self.run_hooks(live, cx) }
    }

    /// Whether a list may be made by the application's own code, which may look at who asks.
    pub(super) fn may_make_lists(&self, extensions: &[&Spec]) -> bool {
        let mut rules = extensions.iter().flat_map(|spec| spec.rules());
        !self.hooks.is_empty()
            || self.fallback.is_some()
            || self.methods.keys().any(|it| listing::kind_of(it).is_some())
            || rules.any(|rule| rule.listed().is_some() && self.methods.contains_key(rule.name()))
    }

    pub(super) fn page_size(&self) -> usize {
        self.page_size.unwrap_or(DEFAULT_PAGE_SIZE)
    }

    /// Fails as a call of the item would before its hooks and its handler.
    pub(super) async fn check_access(
        &self,
        cx: &Context,
        kind: ItemKind,
        name: &str,
    ) -> Result<(), Error> {
        match self.catalog.find_key(kind, name).filter(|found| found.is_for(cx.user())) {
            Some(Found { entry, .. }) if is_kept(&entry.item, &entry.policy, cx).await? => {
                Ok(check_scopes(&entry.policy, cx.served())?)
            }
            _ => Err(kind.not_found(name).into()),
        }
    }

    /// A hook may answer by itself, as a cache does, and must not get round an item's rules or scopes.
    #[inline(never)]
    fn run_hooks(&self, Live { call, server, .. }: &Live, cx: Context) -> Replying {
        match call.item().filter(|_| !call.is_resumed()).and_then(|it| self.catalog.find(&it)) {
            Some(found) if !found.is_for(call.user()) => return self.hide(cx),
            Some(found) if let Err(error) = check_scopes(&found.entry.policy, call) => {
                return Box::pin(ready(Err(error.into())));
            }
            _ => {}
        }
        let server = server.clone();
        let dispatch = move |cx: Context| server.0.handlers.dispatch(&cx.served().clone(), cx);
        Next::new(cx, None, self.hooks.clone(), dispatch).run()
    }

    /// The hooks run as they would for what does not exist, and may refuse the call in their own
    /// words. But they cannot answer it.
    fn hide(&self, cx: Context) -> Replying {
        let missing = |cx: Context| Box::pin(ready(not_found(cx.served()))) as Replying;
        let hooks = Next::new(cx.clone(), None, self.hooks.clone(), missing).run();
        Box::pin(async move {
            let reply = hooks.await?;
            let is_refusal = reply.as_tool_result().is_some_and(CallToolResult::failed);
            if is_refusal { Ok(reply) } else { not_found(cx.served()) }
        })
    }

    fn dispatch(&self, call: &Call, cx: Context) -> Replying {
        let method = self.methods.get(call.method());
        let Some(found) = call.item().and_then(|target| self.catalog.find(&target)) else {
            return match method {
                Some(handler) => handler(cx),
                None => self.list_or_fall_back(call, cx),
            };
        };
        // A task that has moved here was let in where it began, and is not judged again.
        if !found.is_for(call.user()) && !call.is_resumed() {
            Box::pin(ready(not_found(call)))
        } else if method.is_none() && found.entry.policy.is_direct() {
            start(found, cx)
        } else {
            // A method that has been taken over runs in place of the item's handler.
            let (entry, method) = (found.entry.clone(), method.cloned());
            let handler = |cx| match method {
                Some(handler) => handler(cx),
                None => start(found, cx),
            };
            Box::pin(async move { follow_policy(&entry.item, &entry.policy, cx, handler).await })
        }
    }

    fn list_or_fall_back(&self, call: &Call, cx: Context) -> Replying {
        let listed = || Some(ItemKind::Extension(call.extension_rule()?.listed()?));
        match (listing::kind_of(call.method()).or_else(listed), &self.fallback, cx.server()) {
            (Some(kind), _, Some(server)) => {
                let (server, size) = (server.clone(), self.page_size());
                Box::pin(async move { listing::page(&server, &cx, kind, size).await })
            }
            (None, Some(fallback), Some(server)) if !server.0.policy.is_direct() => {
                Box::pin(fall_back(fallback.clone(), server.0.policy.clone(), cx))
            }
            (None, Some(fallback), _) => fallback.clone().handle(cx),
            _ => Box::pin(ready(not_found(call))),
        }
    }
}

/// The reply for what does not exist, and so for what is hidden.
pub(crate) fn not_found(call: &Call) -> Result<Reply, Error> {
    Err(Error::from(match call.item() {
        Some(Target::Template(_)) => return Ok(CompleteResult::new(Completion::new([])).into()),
        Some(target) => {
            let (kind, name) = ItemKind::of(&target);
            kind.not_found(name)
        }
        None if call.method() == Complete::NAME => {
            call.parse::<Complete>()?;
            RpcError::invalid_params("`ref` needs a `name` or a `uri`")
        }
        None => RpcError::method_not_found(call.method()),
    }))
}

fn check_scopes(policy: &Policy, call: &Call) -> Result<(), RpcError> {
    policy.missing_scope(call.user()).map(RpcError::missing_scope).map_or(Ok(()), Err)
}

/// What the server says of all its items holds for a gateway's too.
async fn fall_back(
    fallback: Arc<dyn Fallback>,
    policy: Policy,
    cx: Context,
) -> Result<Reply, Error> {
    let Some(target) = cx.served().item() else { return fallback.handle(cx).await };
    let (kind, name) = ItemKind::of(&target);
    let mut item = Item::new(kind, name, None);
    if !policy.filters.is_empty() {
        item = fallback.clone().item(cx.clone(), item).await?;
    }
    let policy = policy.for_kind(kind);
    let call = follow_policy(&item, &policy, cx.clone(), |cx| fallback.handle(cx));
    if policy.filters.is_empty() || !cx.served().extension_rule().is_some_and(|it| it.is_stream()) {
        return call.await;
    }
    Box::pin(or(call, until_hidden(&item, &policy, &cx))).await
}

/// A stream's handler checks its caller's access from time to time, but behind a gateway it cannot
/// see the gateway's filters.
async fn until_hidden(item: &Item, policy: &Policy, cx: &Context) -> Result<Reply, Error> {
    loop {
        cx.sleep(Duration::from_secs(30)).await;
        if !is_kept(item, policy, cx).await? {
            return not_found(cx.served());
        }
    }
}

async fn follow_policy(
    item: &Item,
    policy: &Policy,
    cx: Context,
    handler: impl FnOnce(Context) -> Replying + Send + Sync + 'static,
) -> Result<Reply, Error> {
    let call = cx.served();
    if !call.is_resumed() {
        if !is_kept(item, policy, &cx).await? {
            return not_found(call);
        }
        check_scopes(policy, call)?;
        #[cfg(feature = "rate-limit")]
        if let Some(live) = cx.as_live().filter(|_| !policy.limiters.is_empty()) {
            Limiter::check_all(
                &policy.limiters,
                &live.hub.runtime,
                live.caller(),
                call.is_replayed(),
            )?;
        }
    }

    let next = Next::new(cx.clone(), Some(item.clone()), policy.hooks.clone(), handler);
    let Some((limit, live)) = policy.timeout.zip(cx.as_live()) else { return next.run().await };
    let stopwatch = live.start_stopwatch();
    or(next.run(), async {
        stopwatch.reaches(limit).await;
        Ok(timed_out(limit).into())
    })
    .await
}

/// Whether every filter keeps the item.
async fn is_kept(item: &Item, policy: &Policy, cx: &Context) -> Result<bool, Error> {
    for filter in &policy.filters {
        let kept = filter.keep(cx, vec![item.clone()]).await?;
        if !kept.iter().any(|kept| kept.address() == item.address()) {
            return Ok(false);
        }
    }
    Ok(true)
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
        (Offer::Extension(item), _) => Ok(item.handle(cx)),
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
        Offer::Tool(_) | Offer::Resource(_) | Offer::Extension(_) => Vec::new(),
    };
    Ok(CompleteResult::new(Completion::new(values)).into())
}
