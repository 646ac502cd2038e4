//! One call, made of the server that it is for.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use mcp_proto::{
    Answer, Attribution, CallError, Capability, Reply, Request, Response, RpcError, ToolRules,
    extension::Rule,
    is_standard_method,
    types::{ElicitAction, Task, TaskSupport},
};

use super::{
    calls::OpenCall,
    cutoff::Cutoff,
    downstream::Downstream,
    failure, lists,
    route::Route,
    upstream::{Lease, Upstream, Use},
};
use crate::{
    Client, Context, Error, PendingCall,
    future::within,
    item::{Definition, ItemKind},
    server::not_found,
};

/// How long a result waits for a question that its call carries for another, if its caller's clock
/// runs meanwhile. The question is then asked again, with a call that is still open.
const MAX_HOLD: Duration = Duration::from_secs(30);

/// Dropping the future cancels the call upstream.
pub(super) async fn call(cx: &Context, route: &Route) -> Result<Reply, Error> {
    let Route { upstream, call } = route;
    let mut caller = upstream.caller_of(cx)?;
    if call.wants_task() {
        Box::pin(become_task(cx, route)).await?;
    }
    let mut request = Request::relay(call);
    if let Some(kind) = call.extension_rule().filter(|it| it.is_in_headers()).and_then(Rule::used) {
        request = Box::pin(with_input_schema(request, cx, route, ItemKind::Extension(kind))).await;
    }
    let lease = loop {
        if lacks_roots(upstream, &caller) {
            caller.roots = Some(cx.roots().await.unwrap_or_default());
        }
        let lease = upstream.lease(&caller, Use::Call).await?;
        // The server may have first asked for roots while this waited for its turn.
        if !lacks_roots(upstream, &caller) {
            break lease;
        }
    };
    let open = lease.calls.open(cx, &caller);
    let reached = lease.client().await;
    let (client, attribution) = reached.map_err(|it| failure::unavailable(&upstream.name, &it))?;
    if attribution == Attribution::Results {
        lease.introduce(&client, &caller, &open).await;
    }

    if !upstream.settings.options.client.has_timeout() {
        // The caller keeps the time, unless the configuration has a timeout for this server.
        request = request.timeout(Duration::MAX);
    }
    if let Some(level) = caller.takes.log_level()
        && client.server().capabilities.has(Capability::Logging)
    {
        request = request.log_level(level);
    }
    let mut unanswered = Unanswered(Some((&lease, &open)));
    let cutoff = (!is_standard_method(call.method())).then(Arc::<Cutoff>::default);
    let calling = with_callbacks(&client, request, cx, &open, &lease, cutoff.clone()).into_future();
    let outcome = match &cutoff {
        Some(cutoff) => Box::pin(open.follow(cx, cutoff.follow(cx, calling))).await?,
        None => open.follow(cx, calling).await,
    };
    if !outcome.as_ref().is_err_and(CallError::may_leave_work) {
        unanswered.0 = None;
    }
    let hold = if caller.takes.waits_while_asked() { MAX_HOLD } else { Duration::MAX };
    within(&*upstream.settings.runtime, hold, open.await_guessed()).await;
    drop(unanswered);
    drop((open, lease));

    match outcome {
        Ok(response) => {
            upstream.hints.note_links(&caller.user, response.json());
            Ok(response.to_reply(call.method()))
        }
        Err(
            CallError::MissingCapability(_)
            | CallError::MissingExtension { .. }
            | CallError::NotInRevision { .. },
        ) => not_found(cx.served()),
        Err(CallError::Rpc(error)) => Err(Box::pin(pass_on_urls(cx, &caller, error)).await),
        Err(error) => Err(failure::of_call(&upstream.name, error)),
    }
}

/// Whether the caller must say what its roots are before it can be given a connection.
fn lacks_roots(upstream: &Upstream, caller: &Downstream) -> bool {
    upstream.hints.asks_for_roots.load(Relaxed)
        && caller.roots.is_none()
        && !caller.announces_roots()
        && caller.takes.can_be_asked()
        // On a shared connection, one that has none must not get the last caller's.
        && (caller.takes.has_roots() || caller.user.is_none())
}

fn with_callbacks(
    client: &Client,
    request: Request,
    cx: &Context,
    open: &OpenCall,
    lease: &Lease,
    cutoff: Option<Arc<Cutoff>>,
) -> PendingCall<Response> {
    let (asker, for_tasks, for_notifications) = (open.asker(cx), cx.clone(), cx.clone());
    let has_room = lease.has_room_for_task();
    let call = client
        .pass_on(request)
        .on_question(move |server, question| asker.clone().ask(question, server.key))
        .on_task(move |task| mirror_task(&for_tasks, task, has_room))
        .on_notification(move |notification| match &cutoff {
            Some(cutoff) => cutoff.pass_on(&for_notifications, notification),
            None => failure::note_dropped(for_notifications.relay(notification)),
        });
    if !cx.served().wants_progress() {
        return call;
    }
    let cx = cx.clone();
    call.on_progress(move |progress| cx.progress(progress))
}

/// The server's item says which of the call's arguments an HTTP request must repeat in headers.
async fn with_input_schema(
    request: Request,
    cx: &Context,
    route: &Route,
    kind: ItemKind,
) -> Request {
    let name = route.call.target().unwrap_or_default();
    let items = lists::of(&route.upstream, cx, kind).await.unwrap_or_default();
    let item = items.iter().find(|it| it.item().name() == name);
    item.and_then(Definition::input_schema)
        .iter()
        .fold(request, |request, it| request.input_schema(it))
}

/// A 2025-11-25 caller that asks for a task is given one before the server is called.
async fn become_task(cx: &Context, Route { upstream, call }: &Route) -> Result<(), Error> {
    let name = call.target().unwrap_or_default();
    let tools = lists::of(upstream, cx, ItemKind::Tool).await.unwrap_or_default();
    let support = tools.iter().find_map(|definition| match definition {
        Definition::Tool(tool) if tool.name == name => Some(tool.task_support().clone()),
        _ => None,
    });
    let mut rules = ToolRules::default();
    rules.task_support = support.or(Some(TaskSupport::Optional));
    if let Some(stored) = cx.as_live().map_or(Ok(None), |live| live.start_tool(&rules))? {
        stored.await.map_err(|_| CallError::Cancelled)?;
    }
    Ok(())
}

/// A caller that cannot follow a task, or for which there is no room, goes on waiting for its result.
fn mirror_task(cx: &Context, task: &Task, has_room: bool) {
    if has_room {
        _ = cx.start_task();
    }
    if let Some(message) = &task.status_message {
        cx.set_task_message(message);
    }
}

/// An error that wants URLs visited becomes questions, for a caller whose revision has no such error.
/// The call is not made again, since consent does not say when the person is done.
async fn pass_on_urls(cx: &Context, caller: &Downstream, error: RpcError) -> Error {
    let urls = caller.takes.urls_to_ask(&error);
    if urls.is_empty() {
        return error.into();
    }
    for url in urls {
        match cx.ask(url).await {
            Ok(Answer::Elicit(answer)) if answer.action == ElicitAction::Accept => {}
            _ => return error.into(),
        }
    }
    format!("{}; call again once the person is done at the URL", error.message).into()
}

/// Notes that the server may still be at work on a call, unless this is emptied first.
struct Unanswered<'a>(Option<(&'a Lease, &'a OpenCall)>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some((lease, call)) = self.0 {
            call.give_up();
            lease.give_up();
        }
    }
}
