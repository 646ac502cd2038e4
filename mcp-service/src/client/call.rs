//! A call apart from the connection that will make it, and its response once it has been made.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use mcp_proto::{CallError, Method, Request, Response, TaskMode, TraceContext, types::*};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Client,
    callbacks::{Answerer, Listener, ProgressCallback},
    calling::{InFlight, Own, Update},
};
use crate::{BoxFuture, future::guard, runtime::Runtime};

type TaskCallback = dyn Fn(&Task) + Send + Sync;

pub(crate) struct Call {
    pub(crate) request: Request,
    /// That of `request`, if the caller gave one.
    pub(crate) timeout: Option<Duration>,
    /// The result, if the call need not be made.
    pub(crate) known: Option<Response>,
    /// The tool that the result is of, if the session cannot know.
    pub(super) tool: Option<Arc<Tool>>,
    pub(super) callbacks: CallCallbacks,
    is_traced: bool,
    /// It gives a task's handle, whose calls are to stay in its trace.
    is_detached: bool,
}

#[derive(Default)]
pub(super) struct CallCallbacks {
    pub(super) on_progress: Option<Arc<ProgressCallback>>,
    pub(super) on_task: Option<Box<TaskCallback>>,
    pub(super) on_question: Option<Answerer>,
    pub(super) on_notification: Option<Listener>,
    is_relayed: bool,
}

impl Call {
    pub(crate) fn new(request: Request) -> Self {
        let callbacks = CallCallbacks { is_relayed: request.is_relayed(), ..Default::default() };
        Self {
            request,
            timeout: None,
            known: None,
            tool: None,
            callbacks,
            is_traced: false,
            is_detached: false,
        }
    }

    pub(crate) fn of<M: Method>(params: &M) -> Self {
        Self::new(Request::new(params))
    }

    pub(crate) fn list<M: Method + Default>() -> Self {
        Self::new(Request::new(&M::default()).all_pages())
    }

    pub(crate) fn tool(name: &str, arguments: &impl Serialize) -> Self {
        Self::new(Request::call_tool(name, arguments))
    }

    pub(crate) fn prompt(name: String, arguments: &[(&str, &str)]) -> Self {
        let arguments = arguments.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Self::of(&GetPrompt::new(name).arguments(arguments.collect::<BTreeMap<_, _>>()))
    }

    pub(crate) fn completion(reference: Reference, argument: &str, typed: &str) -> Self {
        Self::of(&Complete::new(reference, CompletionArgument::new(argument, typed)))
    }

    pub(crate) fn detached(self) -> Self {
        Self { request: self.request.task_mode(TaskMode::Detach), is_detached: true, ..self }
    }

    pub(super) fn traced(self, context: TraceContext) -> Self {
        Self { request: self.request.trace_context(context), is_traced: true, ..self }
    }

    /// Sends the call at once, for its caller to read its notifications.
    pub(super) fn open(self, client: &Client) -> InFlight {
        let request = prepare(client, self.request, self.timeout, self.is_traced);
        InFlight::start(client.hub(), request, None, Own { questions: false, notifications: true })
    }

    /// Sends the call at once. Dropping the future cancels it.
    pub(crate) fn start(self, client: Client) -> impl Future<Output = Result<Done, CallError>> {
        let Self { request, timeout, known, tool, callbacks, is_traced, is_detached } = self;
        let request = prepare(&client, request, timeout, is_traced);
        #[cfg(feature = "opentelemetry")]
        let (request, span) = match &client.0.connection.callbacks.spans {
            Some(spans) if known.is_none() => {
                let (traced, begun) = spans.call(client.server(), request, is_traced);
                (traced, Some(Box::new(begun)))
            }
            _ => (request, None),
        };
        let trace = if is_detached { request.trace().map(Box::new) } else { None };
        let lists_tools = request.method() == ListTools::NAME;
        let on_progress = callbacks.on_progress.as_ref().map(Arc::downgrade);
        let own = Own {
            questions: callbacks.on_question.is_some(),
            notifications: callbacks.on_notification.is_some(),
        };
        let started = known.ok_or_else(|| InFlight::start(client.hub(), request, on_progress, own));
        async move {
            let mut response = match started {
                Ok(known) => known,
                Err(call) => {
                    let (outcome, _request_id) = callbacks.follow(&client, call).await;
                    #[cfg(feature = "opentelemetry")]
                    if let Some(span) = span {
                        super::spans::end_call(&span, _request_id, &outcome);
                    }
                    outcome?
                }
            };
            if lists_tools && let Some(rules) = client.0.tool_rules.get() {
                response = rules.apply_to_list(response)?;
            }
            Ok(Done { client, response, tool, trace, callbacks })
        }
    }
}

/// Holds a request to the client's rules for tools, and adds the current trace context.
#[inline]
fn prepare(
    client: &Client,
    mut request: Request,
    timeout: Option<Duration>,
    is_traced: bool,
) -> Request {
    if let Some(rules) = client.0.tool_rules.get()
        && request.method() == CallTool::NAME
    {
        request = rules.apply_to_call(request, timeout);
    }
    if !is_traced
        && let Some(current) = &client.0.connection.callbacks.trace_context
        && let Some(context) = guard("the source of trace contexts", &**current).flatten()
    {
        request = request.trace_context(context);
    }
    request
}

impl CallCallbacks {
    /// Gives each of the call's updates to its callback, until the call ends. Also returns the id of
    /// its first request.
    async fn follow(
        &self,
        client: &Client,
        mut call: InFlight,
    ) -> (Result<Response, CallError>, Option<i64>) {
        let mut round = Round { runtime: &*client.hub().runtime, answering: Vec::new() };
        while let Some(update) = poll_fn(|cx| round.poll_beside(cx, &mut call)).await {
            match (update, &self.on_progress, &self.on_task) {
                (Update::Done(result, request_id), ..) => return (result, request_id),
                (Update::Progress(progress), Some(callback), _) => {
                    guard("a progress callback", || callback(progress));
                }
                (Update::Task(task), _, Some(callback)) => {
                    guard("a task callback", || callback(&task));
                }
                (Update::Notification(notification), ..) => {
                    if let Some(callback) = &self.on_notification {
                        guard("a notification callback", || callback(&notification));
                    }
                }
                (Update::Question(asked), ..) => {
                    let (hub, callbacks) = (client.hub(), &client.0.connection.callbacks);
                    let answering = asked.answer(hub, callbacks, self.on_question.as_ref());
                    if self.is_relayed {
                        round.answering.push(answering);
                    } else {
                        hub.runtime.spawn(answering);
                    }
                }
                _ => {}
            }
        }
        (Err(CallError::Cancelled), None)
    }
}

/// A relayed call's questions. They are polled as part of the handler that made the call, so that
/// those which came in one round go to its caller in one.
struct Round<'a> {
    runtime: &'a dyn Runtime,
    answering: Vec<BoxFuture<'static, ()>>,
}

impl Round<'_> {
    fn poll_beside(&mut self, cx: &mut Context<'_>, call: &mut InFlight) -> Poll<Option<Update>> {
        self.answering.retain_mut(|answering| answering.as_mut().poll(cx).is_pending());
        call.poll_update(cx)
    }
}

/// A legacy task's question outlives the wait for its result, and is still owed a reply.
impl Drop for Round<'_> {
    fn drop(&mut self) {
        self.answering.drain(..).for_each(|answering| self.runtime.spawn(answering));
    }
}

/// A call that has its response, which is yet to be read as the caller's type.
pub(crate) struct Done {
    pub(super) client: Client,
    pub(crate) response: Response,
    tool: Option<Arc<Tool>>,
    pub(super) trace: Option<Box<TraceContext>>,
    pub(super) callbacks: CallCallbacks,
}

impl Done {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        self.checked()?.parse()
    }

    pub(crate) fn completion(&self) -> Result<Completion, CallError> {
        Ok(self.parse::<CompleteResult>()?.completion)
    }

    pub(crate) fn tool_result(&self) -> Result<CallToolResult, CallError> {
        let result = self.response.parse()?;
        self.client.0.outputs.apply(self.tool.as_ref().or(self.response.tool()), &result)?;
        Ok(result)
    }

    /// The response, once it has been held to its tool's output schema, if there is one.
    pub(crate) fn checked(&self) -> Result<&Response, CallError> {
        let has_schema = self.response.tool().is_some_and(|tool| tool.output_schema.is_some());
        if has_schema && self.response.task().is_none() {
            self.tool_result()?;
        }
        Ok(&self.response)
    }
}
