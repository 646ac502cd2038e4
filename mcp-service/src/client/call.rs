//! A call apart from the connection that will make it, and its response once it has been made.

use std::{collections::BTreeMap, future::poll_fn, sync::Arc, time::Duration};

use mcp_proto::{CallError, Method, Request, Response, TaskMode, types::*};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Client,
    callbacks::Answerer,
    calling::{InFlight, Update},
};
use crate::future::guard;

pub(super) type ProgressCallback = dyn Fn(Progress) + Send + Sync;
type TaskCallback = dyn Fn(&Task) + Send + Sync;

pub(crate) struct Call {
    pub(super) request: Request,
    /// That of `request`, if the caller gave one.
    pub(crate) timeout: Option<Duration>,
    /// The result, if the call need not be made.
    pub(super) known: Option<Response>,
    /// The tool that the result is of, if the session cannot know.
    pub(super) tool: Option<Arc<Tool>>,
    pub(super) on_progress: Option<Arc<ProgressCallback>>,
    pub(super) on_task: Option<Box<TaskCallback>>,
    pub(super) on_question: Option<Answerer>,
    pub(super) is_traced: bool,
}

impl Call {
    pub(crate) fn new(request: Request) -> Self {
        Self {
            request,
            timeout: None,
            known: None,
            tool: None,
            on_progress: None,
            on_task: None,
            on_question: None,
            is_traced: false,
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
        Self { request: self.request.task_mode(TaskMode::Detach), ..self }
    }

    /// Sends the call at once. Dropping the future cancels it.
    pub(crate) fn start(self, client: Client) -> impl Future<Output = Result<Done, CallError>> {
        let Self {
            mut request,
            timeout,
            known,
            tool,
            on_progress,
            on_task,
            on_question,
            is_traced,
        } = self;
        let rules = client.hub().peek(|calling| calling.tool_rules.clone());
        if let Some(rules) = &rules
            && request.method() == CallTool::NAME
        {
            request = rules.apply_to_call(request, timeout);
        }
        let list_rules = rules.filter(|_| request.method() == ListTools::NAME);
        if let Some(current) =
            client.0.connection.callbacks.trace_context.as_ref().filter(|_| !is_traced)
            && let Some(context) = guard("the source of trace contexts", &**current).flatten()
        {
            request = request.trace_context(context);
        }
        let progress = on_progress.as_ref().map(Arc::downgrade);
        let started = known
            .ok_or_else(|| InFlight::start(client.hub(), request, progress, on_question.is_some()));
        async move {
            let mut response = match started {
                Ok(known) => known,
                Err(call) => {
                    follow(
                        &client,
                        call,
                        on_progress.as_deref(),
                        on_task.as_deref(),
                        on_question.as_ref(),
                    )
                    .await?
                }
            };
            if let Some(rules) = list_rules {
                response = rules.apply_to_list(response)?;
            }
            Ok(Done { client, response, tool, on_progress, on_question })
        }
    }
}

async fn follow(
    client: &Client,
    mut call: InFlight,
    on_progress: Option<&ProgressCallback>,
    on_task: Option<&TaskCallback>,
    on_question: Option<&Answerer>,
) -> Result<Response, CallError> {
    loop {
        match (poll_fn(|cx| call.poll_update(cx)).await, on_progress, on_task) {
            (Some(Update::Done(result)), ..) => return result,
            (Some(Update::Progress(progress)), Some(callback), _) => {
                guard("a progress callback", || callback(progress));
            }
            (Some(Update::Task(task)), _, Some(callback)) => {
                guard("a task callback", || callback(&task));
            }
            (Some(Update::Question(input, asker, question)), ..) => {
                let (hub, callbacks) = (client.hub(), &client.0.connection.callbacks);
                hub.runtime.spawn(callbacks.answer(
                    Arc::downgrade(hub),
                    input,
                    asker,
                    *question,
                    on_question,
                ));
            }
            (Some(_), ..) => {}
            (None, ..) => return Err(CallError::Cancelled),
        }
    }
}

/// A call that has its response, which is yet to be read as the caller's type.
pub(crate) struct Done {
    pub(super) client: Client,
    pub(crate) response: Response,
    tool: Option<Arc<Tool>>,
    pub(super) on_progress: Option<Arc<ProgressCallback>>,
    pub(super) on_question: Option<Answerer>,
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
