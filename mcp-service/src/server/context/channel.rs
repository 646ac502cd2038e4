use std::{collections::VecDeque, sync::Mutex};

use futures_channel::{mpsc, oneshot};
use futures_lite::StreamExt;
use mcp_proto::{Answer, Ask, CallError, Question, RpcError};

use crate::sync::lock;

const CAPACITY: usize = 1024;

/// A [`ClientRequester`](super::ClientRequester) whose questions come out of a channel, for testing
/// a handler without a server or a runtime.
///
/// Answers are checked against their questions, as a session would check them.
///
/// ```
/// use mcp_service::{ChannelClientRequester, Context, Error, Question, types::CreateMessageResult};
///
/// async fn haiku(cx: Context, topic: &str) -> Result<String, Error> {
///     Ok(cx.sample(format!("Write a haiku about {topic}")).await?.text())
/// }
///
/// # let test = async {
/// let (requester, mut questions) = ChannelClientRequester::new();
/// let cx = Context::detached(requester.script(CreateMessageResult::from("Snow on the gate")));
/// assert_eq!(haiku(cx, "winter").await.unwrap(), "Snow on the gate");
/// assert!(matches!(questions.next().await.unwrap().question(), Question::Sample(_)));
/// # };
/// # let mut task = std::task::Context::from_waker(std::task::Waker::noop());
/// # assert!(std::pin::pin!(test).poll(&mut task).is_ready());
/// ```
#[derive(Debug)]
pub struct ChannelClientRequester {
    questions: Mutex<mpsc::Sender<PendingQuestion>>,
    script: Mutex<VecDeque<Answer>>,
}

impl ChannelClientRequester {
    /// A requester, and where its questions come out.
    pub fn new() -> (Self, Questions) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self { questions: Mutex::new(sender), script: Mutex::default() }, Questions(receiver))
    }

    /// Queues the answer to the next question. The question still comes out of the channel, so that
    /// a test can look at it.
    #[must_use]
    pub fn script(self, answer: impl Into<Answer>) -> Self {
        lock(&self.script).push_back(answer.into());
        self
    }

    pub(super) async fn send(&self, Ask { question, .. }: Ask) -> Result<Answer, CallError> {
        let (reply, replied) = oneshot::channel();
        let _ =
            lock(&self.questions).try_send(PendingQuestion { question: question.clone(), reply });
        let scripted = lock(&self.script).pop_front();
        let answer = match scripted {
            Some(answer) => answer,
            None => replied
                .await
                .map_err(|_| CallError::Closed("the question was dropped unanswered".into()))?
                .map_err(CallError::Rpc)?,
        };
        question.read_answer(&answer.to_json())
    }
}

/// The questions of a [`ChannelClientRequester`].
#[derive(Debug)]
pub struct Questions(mpsc::Receiver<PendingQuestion>);

impl Questions {
    /// The next question, or `None` once the requester has been dropped.
    pub async fn next(&mut self) -> Option<PendingQuestion> {
        self.0.next().await
    }
}

/// A question that a handler under test waits on.
#[derive(Debug)]
pub struct PendingQuestion {
    question: Question,
    reply: oneshot::Sender<Result<Answer, RpcError>>,
}

impl PendingQuestion {
    /// What was asked.
    pub fn question(&self) -> &Question {
        &self.question
    }

    /// Answers it.
    pub fn answer(self, answer: impl Into<Answer>) {
        let _ = self.reply.send(Ok(answer.into()));
    }

    /// Refuses it, as a legacy client can.
    pub fn refuse(self, error: RpcError) {
        let _ = self.reply.send(Err(error));
    }
}
