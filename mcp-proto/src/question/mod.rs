//! What a server may ask a client, and what it gets back.

use std::time::Duration;

use self::rules::check_elicited;
use crate::{CallError, Json, Method, TraceContext, rpc::Quoted, types::*};

mod rules;
mod sampling;

/// What a server asks of a client.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Question {
    /// Ask the person.
    Elicit(Box<Elicit>),
    /// Ask the model.
    Sample(Box<CreateMessage>),
    /// List the roots.
    Roots,
    /// Any other request. Only legacy revisions can carry one.
    #[non_exhaustive]
    Other {
        /// The method's name.
        method: String,
        /// Its parameters.
        params: Json,
    },
}

impl Question {
    /// The question that a request stands for. Fails if `params` do not fit `method`.
    pub fn from_request(method: &str, params: &Json) -> Result<Self, CallError> {
        let parsed = match method {
            _ if !params.is_object() => Err(serde::de::Error::custom("they must be an object")),
            Elicit::NAME => params.parse().map(Self::Elicit),
            CreateMessage::NAME => params.parse().map(Self::Sample),
            ListRoots::NAME => Ok(Self::Roots),
            _ => Ok(Self::Other { method: method.to_owned(), params: params.clone() }),
        };
        parsed.map_err(|error| {
            CallError::InvalidRequest(format!("bad parameters for {}: {error}", Quoted(method)))
        })
    }

    /// Has a 2025-11-25 client run it as a task, to be kept for `ttl`.
    pub fn into_task(mut self, ttl: Option<Duration>) -> Result<Self, CallError> {
        let mut params = TaskParams::new();
        params.ttl = ttl.map(Millis::from);
        match &mut self {
            Self::Elicit(elicit) => elicit.task = Some(params),
            Self::Sample(request) => request.task = Some(params),
            _ => {
                return Err(CallError::InvalidRequest(
                    "only elicitation and sampling can be tasks".into(),
                ));
            }
        }
        Ok(self)
    }

    /// The request's method.
    pub fn method(&self) -> &str {
        match self {
            Self::Elicit(_) => Elicit::NAME,
            Self::Sample(_) => CreateMessage::NAME,
            Self::Roots => ListRoots::NAME,
            Self::Other { method, .. } => method,
        }
    }

    /// The request's parameters.
    pub fn params(&self) -> Json {
        match self {
            Self::Elicit(elicit) => Json::encode(elicit),
            Self::Sample(request) => Json::encode(request),
            Self::Roots => Json::default(),
            Self::Other { params, .. } => params.clone(),
        }
    }

    /// Reads a client's result, and checks that it answers this question.
    pub fn read_answer(&self, result: &Json) -> Result<Answer, CallError> {
        let malformed = |error: &dyn std::fmt::Display| CallError::malformed("the answer", error);
        let mut answer = self.parse_answer(result).map_err(|error| malformed(&error))?;
        if let (Self::Elicit(elicit), Answer::Elicit(result)) = (self, &mut answer) {
            check_elicited(elicit, result).map_err(|error| malformed(&error))?;
        }
        Ok(answer)
    }
}

impl From<Elicit> for Question {
    fn from(elicit: Elicit) -> Self {
        Self::Elicit(Box::new(elicit))
    }
}

impl From<CreateMessage> for Question {
    fn from(request: CreateMessage) -> Self {
        Self::Sample(Box::new(request))
    }
}

/// A [`Question`], and how to ask it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ask {
    /// The question.
    pub question: Question,
    /// The question's key in a modern round or task; a key used again gets a suffix.
    ///
    /// A client may answer a named question in its first request, without having been shown it.
    pub key: Option<String>,
    /// How long to wait. By default that is [`Limits::question_timeout`](crate::Limits), or in a
    /// task until the task expires.
    pub timeout: Option<Duration>,
    /// The W3C trace context to send with it.
    pub trace_context: Option<Box<TraceContext>>,
}

impl Ask {
    /// Asks with the defaults.
    pub fn new(question: impl Into<Question>) -> Self {
        Self { question: question.into(), key: None, timeout: None, trace_context: None }
    }

    /// Sets [`Ask::key`](#structfield.key).
    #[must_use]
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets [`Ask::timeout`](#structfield.timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

impl<Q: Into<Question>> From<Q> for Ask {
    fn from(question: Q) -> Self {
        Self::new(question)
    }
}

/// A client's answer to a [`Question`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// The person's. Content is present only for an accepted form, and then it fits the form.
    Elicit(ElicitResult),
    /// The model's.
    Sample(CreateMessageResult),
    /// The roots.
    Roots(ListRootsResult),
    /// The client runs the question as this task, as it was asked to.
    Task(Box<Task>),
    /// The result of any other request.
    Other(Json),
}

impl Answer {
    /// The answer as a result object.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Elicit(result) => Json::encode(result),
            Self::Sample(result) => Json::encode(result),
            Self::Roots(result) => Json::encode(result),
            Self::Task(task) => Json::object(|result| result.put("task", task)),
            Self::Other(result) => result.clone(),
        }
    }
}

impl From<ElicitResult> for Answer {
    fn from(result: ElicitResult) -> Self {
        Self::Elicit(result)
    }
}

impl From<CreateMessageResult> for Answer {
    fn from(result: CreateMessageResult) -> Self {
        Self::Sample(result)
    }
}

impl From<Vec<Root>> for Answer {
    fn from(roots: Vec<Root>) -> Self {
        Self::Roots(ListRootsResult::new(roots))
    }
}
