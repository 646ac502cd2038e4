//! Runs the application's callbacks, away from the connection so that none can stall it.

use std::{collections::HashMap, future::poll_fn, pin::pin, sync::Arc, task::Poll};

use futures_channel::mpsc;
use futures_lite::StreamExt;
use mcp_proto::{
    Answer, Notification, Peer, Question, RpcError, TraceContext,
    types::{ElicitMode, Progress},
};

use crate::{
    BoxFuture, Error,
    error::withhold,
    future::{catch, guard},
    runtime::Runtime,
    sync::{Flag, Shutdown},
};

const NOTIFICATION_BACKLOG: usize = 4096;

pub(super) type Answerer =
    Arc<dyn Fn(Asker, Question) -> BoxFuture<'static, Result<Answer, Error>> + Send + Sync>;
pub(super) type ProgressCallback = dyn Fn(Progress) + Send + Sync;
pub(super) type Listener = Arc<dyn Fn(&Notification) + Send + Sync>;
/// Returns whether it has taken a notification, which listeners then do not get. Unlike them it runs
/// under the session's lock, and so before any later result is given out.
pub(crate) type Tap = Arc<dyn Fn(&Notification) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Callbacks {
    pub(super) answerers: HashMap<Slot, Answerer>,
    pub(super) listeners: Vec<Listener>,
    pub(super) tap: Option<Tap>,
    /// What a host calls the server.
    pub(super) server_name: Option<Arc<str>>,
    pub(super) host: Option<Arc<Shutdown>>,
    pub(super) trace_context: Option<Arc<dyn Fn() -> Option<TraceContext> + Send + Sync>>,
    #[cfg(feature = "opentelemetry")]
    pub(super) spans: Option<super::spans::Spans>,
}

/// Which callback a question is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Form,
    Url,
    Sample,
    Roots,
    Other(String),
    /// Those that have no callback of their own.
    Any,
}

impl Callbacks {
    pub(super) fn has(&self, slot: &Slot) -> bool {
        self.answerers.contains_key(slot)
    }

    /// The callback that a question is for.
    pub(super) fn answerer(&self, question: &Question) -> Option<&Answerer> {
        let slot = match question {
            Question::Elicit(elicit) if matches!(elicit.mode, ElicitMode::Form(_)) => Slot::Form,
            Question::Elicit(_) => Slot::Url,
            Question::Sample(_) => Slot::Sample,
            Question::Roots => Slot::Roots,
            other => Slot::Other(other.method().to_owned()),
        };
        self.answerers.get(&slot).or(self.answerers.get(&Slot::Any))
    }

    /// Starts the task that runs the listeners, if there are any.
    pub(super) fn listen(&self, runtime: &dyn Runtime) -> Option<mpsc::Sender<Notification>> {
        let listeners = Some(self.listeners.clone()).filter(|listeners| !listeners.is_empty())?;
        let (sender, mut receiver) = mpsc::channel(NOTIFICATION_BACKLOG);
        runtime.spawn(Box::pin(async move {
            while let Some(notification) = receiver.next().await {
                for listener in &listeners {
                    guard("a notification listener", || listener(&notification));
                }
            }
        }));
        Some(sender)
    }
}

/// Runs a question's callback. Gives `None` if the question is withdrawn first.
pub(super) async fn run(
    answerer: Option<Answerer>,
    asker: Asker,
    question: Question,
) -> Option<Result<Answer, RpcError>> {
    let withdrawn = Some(asker.withdrawn.clone()).filter(|flag| !flag.is_set())?;
    let mut withdrawn = pin!(withdrawn.wait());
    let mut answering = pin!(async move {
        let answerer = answerer.ok_or_else(|| RpcError::method_not_found(question.method()))?;
        answerer(asker, question).await.map_err(Error::into_rpc)
    });
    let outcome = poll_fn(|cx| {
        // The callback is polled once after a withdrawal, so that it can see it.
        let withdrawn = withdrawn.as_mut().poll(cx);
        match catch(|| answering.as_mut().poll(cx)) {
            Ok(Poll::Pending) => withdrawn.map(|()| None),
            Ok(Poll::Ready(outcome)) => Poll::Ready(Some(outcome)),
            Err(panic) => {
                let message = withhold("client", "a callback panicked", &panic);
                Poll::Ready(Some(Err(RpcError::internal(message))))
            }
        }
    });
    outcome.await
}

/// The server that asks a callback a question.
#[derive(Clone, Debug)]
pub struct Asker {
    pub(super) server: Arc<Peer>,
    pub(super) name: Option<Arc<str>>,
    /// What a modern server calls the question.
    pub(crate) key: Option<String>,
    pub(super) withdrawn: Arc<Flag>,
}

impl Asker {
    /// Which server it is. Show the person who is asking.
    pub fn server(&self) -> &Peer {
        &self.server
    }

    /// The name that a [`Host`](crate::Host) knows the server by. Unlike the one in
    /// [`Self::server`], the server has no say in it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether an answer is no longer wanted.
    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.is_set()
    }

    /// Completes when an answer is no longer wanted. The callback's future is then polled one last
    /// time, and dropped.
    pub async fn withdrawn(&self) {
        self.withdrawn.wait().await;
    }
}
