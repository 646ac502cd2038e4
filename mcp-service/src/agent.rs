//! Runs the calls that a model makes of [`Functions`], and words their failures for it.

use mcp_proto::{
    CallError, RpcError,
    types::{CallToolResult, Tool},
};
use serde_json::Value;

use crate::{
    Error, Exportable, FunctionCall, Functions, HostError, Hosted, error::withhold,
    future::join_all,
};

const NOT_RUN: &str = "the tool's server is not available, so the call was not run";

impl Functions<Hosted<Tool>> {
    /// Runs the calls in a model's response, and returns the messages to add to the conversation
    /// after the model's own. There are none if it called nothing.
    ///
    /// `response` is the body of the provider's response, or the model's message in it. Each call
    /// gets one result, in order, and a failure is a result that the model can read. Calls run one
    /// after another, but neighbours whose tools claim to be read-only run at once.
    ///
    /// Nobody is asked before a call is run. For that, use [`Self::answer_with`].
    pub async fn answer(&self, response: &Value) -> Vec<Value> {
        self.answer_with(response, async |call| call.run().await).await
    }
}

impl<T: Exportable> Functions<T> {
    /// Like [`Functions::answer`], but `run` makes each call.
    ///
    /// Of an [`Error`], the model reads a string or a public message. Of a [`CallError`] or a
    /// [`HostError`] it reads what is not private. Any other error goes to the log.
    ///
    /// ```
    /// # use mcp_service::{Client, Functions, serde_json::Value, types::Tool};
    /// # async fn step(client: Client, functions: Functions<Tool>, response: Value) -> Vec<Value> {
    /// functions
    ///     .answer_with(&response, async |call| match call.tool()?.name.as_str() {
    ///         "delete" => Err("the user does not allow deleting".into()),
    ///         name => Ok(client.call_tool(name, call.arguments()?).await?),
    ///     })
    ///     .await
    /// # }
    /// ```
    pub async fn answer_with<'a, F: Future<Output = Result<CallToolResult, Error>>>(
        &'a self,
        response: &'a Value,
        mut run: impl FnMut(FunctionCall<'a, T>) -> F,
    ) -> Vec<Value> {
        let calls = self.calls(response);
        let mut results = Vec::new();
        for batch in calls.chunk_by(FunctionCall::may_overlap) {
            let outcomes = join_all(batch.iter().cloned().map(&mut run)).await;
            results.extend(outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(failure)));
        }
        self.messages(&calls, &results)
    }
}

impl FunctionCall<'_, Hosted<Tool>> {
    /// Calls the tool on its server, as [`Functions::answer`] does.
    pub async fn run(&self) -> Result<CallToolResult, Error> {
        Ok(self.tool()?.call(self.arguments()?).task_if_required().await?)
    }
}

fn failure(error: Error) -> CallToolResult {
    let explained = error
        .public_message()
        .or_else(|| error.downcast_ref().map(explain_host))
        .or_else(|| error.downcast_ref().map(explain_call));
    CallToolResult::error(explained.unwrap_or_else(|| error.into_rpc().message))
}

fn explain_host(error: &HostError) -> String {
    match error {
        HostError::Call { error, .. } => explain_call(error),
        HostError::Unavailable { .. } => withhold("client", NOT_RUN, error),
        // It quotes the failures of the servers that could not be asked.
        HostError::NotFound { .. } => withhold("client", "no server has the tool now", error),
        _ => error.to_string(),
    }
}

/// What is known of a connection can quote an address, a key or a child's standard error, so it
/// goes to the log. The model learns whether it is safe to try again.
fn explain_call(error: &CallError) -> String {
    let what = match error {
        // A server that cannot be reached with an answer has run the tool as far as its question.
        CallError::Unreachable(_)
        | CallError::Closed(_)
        | CallError::Transport(_)
        | CallError::PeerMisbehaved(_) => {
            "the connection to the tool's server failed, and the call may have been run"
        }
        CallError::Timeout(_) => "the call timed out, and may have been run",
        CallError::Http { status, .. } => &format!("the tool's server gave HTTP status {status}"),
        CallError::Unauthorized(_) | CallError::SignInFailed(_) => {
            "the tool's server refused access; the user has to sign in"
        }
        _ => return RpcError::from(error.clone()).message,
    };
    withhold("client", what, error)
}
