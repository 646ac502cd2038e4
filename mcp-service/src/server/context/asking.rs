use std::time::Duration;

use futures_lite::future::block_on;
use mcp_proto::{Answer, Ask, CallError, Method, Question, types::*};
use serde::de::DeserializeOwned;

use super::Context;
use crate::{BoxFuture, schema::respell_integers};

type Read<T> = fn(Answer) -> Result<T, CallError>;

/// A question that is asked when awaited, and withdrawn if the future is then dropped.
///
/// `join!` takes it as it is. For a list of futures, use `.into_future()`.
#[derive(Debug)]
#[must_use = "a question is asked only when awaited"]
pub struct Asking<T> {
    cx: Context,
    ask: Result<Ask, CallError>,
    read: Read<T>,
}

impl<T> Asking<T> {
    pub(super) fn new(cx: &Context, question: Result<Question, CallError>, read: Read<T>) -> Self {
        Self { cx: cx.clone(), ask: cx.disclose(question).map(Ask::new), read }
    }

    /// Names the question on the modern wire. A client may then send its answer with its first
    /// request, without having seen the question.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { ask: self.ask.map(|ask| ask.key(key)), ..self }
    }

    /// Sets how long to wait before failing with [`CallError::Timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { ask: self.ask.map(|ask| ask.timeout(timeout)), ..self }
    }

    /// Blocks the thread until the answer comes. Only for a [`blocking`](crate::blocking) handler.
    pub fn wait(self) -> Result<T, CallError> {
        block_on(self.run())
    }

    /// Has a 2025-11-25 client run the question as a task, to be kept for `ttl`. The wait for its
    /// result lasts as long, unless [`Self::timeout`] says otherwise.
    pub async fn into_task(self, ttl: Option<Duration>) -> Result<ClientTask<T>, CallError> {
        let Self { cx, ask, read } = self;
        let Ask { question, timeout, .. } = ask?;
        let as_task = cx.disclose(question.clone().into_task(ttl))?;
        let created = cx.requester().request(as_task.method(), as_task.params()).await?;
        match cx.disclose(as_task.read_answer(&created))? {
            Answer::Task(task) => Ok(ClientTask {
                cx,
                timeout: timeout.or(task.ttl.map(Duration::from)),
                task: *task,
                question,
                read,
            }),
            _ => {
                let how = "it answered directly when asked for a task";
                cx.disclose(Err(CallError::PeerMisbehaved(how.into())))
            }
        }
    }

    async fn run(self) -> Result<T, CallError> {
        let answer = self.cx.requester().ask(self.ask?).await?;
        self.cx.disclose((self.read)(answer))
    }

    fn edit(mut self, edit: impl FnOnce(&mut Question)) -> Self {
        if let Ok(ask) = &mut self.ask {
            edit(&mut ask.question);
        }
        self
    }
}

impl Asking<Elicited<()>> {
    /// Names the elicitation, for [`Server::complete_elicitation`](crate::Server).
    pub fn id(self, elicitation_id: impl Into<String>) -> Self {
        self.edit(|question| {
            if let Question::Elicit(elicit) = question {
                **elicit = elicit.clone().id(elicitation_id);
            }
        })
    }
}

impl Asking<CreateMessageResult> {
    /// Sets the most tokens to generate.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        self.edit(|question| {
            if let Question::Sample(request) = question {
                request.max_tokens = max_tokens;
            }
        })
    }
}

impl<T: 'static> IntoFuture for Asking<T> {
    type Output = Result<T, CallError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// What a person did with a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Elicited<T> {
    /// Submitted the form, or consented to the URL.
    Accept(T),
    /// Said no.
    Decline,
    /// Dismissed it without choosing.
    Cancel,
}

impl<T> Elicited<T> {
    /// What was submitted, if anything was.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accept(value) => Some(value),
            Self::Decline | Self::Cancel => None,
        }
    }
}

/// A question that the client runs as a task. Dropping this leaves the task running.
#[derive(Debug)]
pub struct ClientTask<T> {
    cx: Context,
    task: Task,
    question: Question,
    timeout: Option<Duration>,
    read: Read<T>,
}

impl<T> ClientTask<T> {
    /// The task's id, for [`Context::get_task_info`] and [`Context::cancel_task`].
    pub fn id(&self) -> &str {
        &self.task.task_id
    }

    /// The task as it was created.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Waits for the answer, and checks it against the question.
    pub async fn result(&self) -> Result<T, CallError> {
        let result = self.cx.ask_about_task(GetTaskResult::NAME, self.id(), self.timeout).await?;
        self.cx.disclose(self.question.read_answer(&result).and_then(self.read))
    }
}

pub(super) fn read_elicited<T: DeserializeOwned>(answer: Answer) -> Result<Elicited<T>, CallError> {
    let ElicitResult { action, content, .. } = read_elicit_result(answer)?;
    Ok(match action {
        ElicitAction::Accept => {
            let content = content.unwrap_or_default();
            let respelt = |_| serde_json::from_str(&respell_integers(&content.to_string()));
            Elicited::Accept(T::deserialize(&content).or_else(respelt).map_err(malformed)?)
        }
        ElicitAction::Decline => Elicited::Decline,
        ElicitAction::Cancel => Elicited::Cancel,
    })
}

pub(super) fn read_elicit_result(answer: Answer) -> Result<ElicitResult, CallError> {
    match answer {
        Answer::Elicit(result) => Ok(result),
        _ => Err(malformed("it is not a person's answer")),
    }
}

pub(super) fn read_sampled(answer: Answer) -> Result<CreateMessageResult, CallError> {
    match answer {
        Answer::Sample(result) => Ok(result),
        _ => Err(malformed("it is not a model's message")),
    }
}

pub(super) fn read_roots(answer: Answer) -> Result<Vec<Root>, CallError> {
    match answer {
        Answer::Roots(result) => Ok(result.roots),
        _ => Err(malformed("it is not a list of roots")),
    }
}

pub(super) fn malformed(why: impl std::fmt::Display) -> CallError {
    CallError::PeerMisbehaved(format!("the answer is malformed: {why}"))
}
