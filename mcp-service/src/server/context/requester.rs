use std::future::ready;

use mcp_proto::{Answer, Ask, CallError, Json, Question, types::*};

use super::asking::{read_elicit_result, read_sampled};
use crate::{BoxFuture, server::Live};

/// What carries a [`Context`](super::Context)'s questions to a client.
///
/// A server has its own. To test a handler, use a [`ChannelClientRequester`](super::ChannelClientRequester)
/// or implement this, and pass it to [`Context::detached`](super::Context::detached).
pub trait ClientRequester: Send + Sync {
    /// Asks the client's model.
    fn sample(
        &self,
        request: CreateMessage,
    ) -> BoxFuture<'_, Result<CreateMessageResult, CallError>>;

    /// Asks the person.
    fn elicit(&self, request: Elicit) -> BoxFuture<'_, Result<ElicitResult, CallError>>;

    /// Sends any other request: for roots, for tasks that the client runs, or a custom one.
    fn request(&self, method: &str, params: Json) -> BoxFuture<'_, Result<Json, CallError>> {
        let _ = params;
        let why =
            format!("this `ClientRequester` does not implement `request`, which {method:?} needs");
        Box::pin(ready(Err(CallError::InvalidRequest(why))))
    }

    /// Asks a question with its key and timeout. By default it goes to one of the other methods
    /// without them, and the answer is checked as a session would check it.
    fn ask(&self, ask: Ask) -> BoxFuture<'_, Result<Answer, CallError>> {
        Box::pin(async move {
            let answer = match ask.question.clone() {
                Question::Elicit(request) => Answer::from(self.elicit(*request).await?).to_json(),
                Question::Sample(request) => Answer::from(self.sample(*request).await?).to_json(),
                other => self.request(other.method(), other.params()).await?,
            };
            ask.question.read_answer(&answer)
        })
    }
}

/// Implements every method of the trait through one function that takes an `Ask`.
macro_rules! requester {
    ($type:ty, $ask:path) => {
        impl ClientRequester for $type {
            fn sample(
                &self,
                request: CreateMessage,
            ) -> BoxFuture<'_, Result<CreateMessageResult, CallError>> {
                Box::pin(async { read_sampled($ask(self, request.into()).await?) })
            }

            fn elicit(&self, request: Elicit) -> BoxFuture<'_, Result<ElicitResult, CallError>> {
                Box::pin(async { read_elicit_result($ask(self, request.into()).await?) })
            }

            fn request(
                &self,
                method: &str,
                params: Json,
            ) -> BoxFuture<'_, Result<Json, CallError>> {
                let question = Question::from_request(method, &params);
                Box::pin(async { Ok($ask(self, question?.into()).await?.to_json()) })
            }

            fn ask(&self, ask: Ask) -> BoxFuture<'_, Result<Answer, CallError>> {
                Box::pin($ask(self, ask))
            }
        }
    };
}

async fn ask_caller(live: &Live, ask: Ask) -> Result<Answer, CallError> {
    live.disclosure.allow(super::memo::check_outside_step())?;
    live.ask(ask).await
}

requester!(Live, ask_caller);
requester!(super::ChannelClientRequester, super::ChannelClientRequester::send);
