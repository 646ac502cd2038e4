//! A client for a server's own tests.

use std::{
    collections::VecDeque,
    fmt,
    future::ready,
    ops::Deref,
    sync::{Arc, Mutex},
};

use mcp_proto::{
    Answer, CallError, Capability, Notification, Question, Revision,
    types::{CallToolResult, LogLevel, LogMessage, Progress},
};
use serde::Serialize;

use super::{Client, ClientBuilder, PendingCall};
use crate::sync::lock;

/// A [`Client`] that answers from a script, and keeps what the server has said. A runtime crate's
/// `test_client` connects one to a server, as a given user.
///
/// All that the server sent before a call's result is there once that result is. The latest 65,536
/// of each kind are kept.
#[derive(Clone)]
pub struct TestClient {
    client: Client,
    script: Arc<Mutex<VecDeque<Answer>>>,
    questions: Seen<Question>,
    progress: Seen<Progress>,
    notifications: Seen<Notification>,
}

/// Makes a [`TestClient`] of the client that `connect` gives.
pub async fn test_client<Fut: Future<Output = Result<Client, CallError>>>(
    revision: Revision,
    connect: impl FnOnce(ClientBuilder) -> Fut,
) -> Result<TestClient, CallError> {
    let script = Arc::<Mutex<VecDeque<Answer>>>::default();
    let (questions, notifications) = (Seen::default(), Seen::default());
    let (answers, asked) = (script.clone(), questions.clone());
    let mut builder = Client::builder("test-client", "0").revisions(revision).sampling_tools();
    builder = builder.on_question(move |_, question: Question| {
        let answer = lock(&answers).pop_front();
        let answer =
            answer.ok_or_else(|| format!("no answer to `{}` was scripted", question.method()));
        asked.push(question);
        ready(answer.map_err(Into::into))
    });
    let seen = notifications.clone();
    builder.callbacks.tap = Some(Arc::new(move |notification| {
        seen.push(notification.clone());
        false
    }));

    let client = connect(builder).await?;
    if client.server().capabilities.has(Capability::Logging) {
        client.set_log_level(LogLevel::Debug).await?;
    }
    Ok(TestClient { client, script, questions, progress: Seen::default(), notifications })
}

impl TestClient {
    /// Queues the answer to the next question. One that finds the script empty fails.
    pub fn script(&self, answer: impl Into<Answer>) -> &Self {
        lock(&self.script).push_back(answer.into());
        self
    }

    /// As [`Client::call_tool`], but it asks for [progress](Self::progress). So a modern server
    /// makes it a task only if the tool requires that, or with [`PendingCall::with_task`].
    pub fn call_tool(
        &self,
        name: impl AsRef<str>,
        arguments: impl Serialize,
    ) -> PendingCall<CallToolResult> {
        let progress = self.progress.clone();
        self.client.call_tool(name, arguments).on_progress(move |report| progress.push(report))
    }

    /// The questions that the server has asked.
    pub fn questions(&self) -> Vec<Question> {
        self.questions.all()
    }

    /// The progress that tools have reported.
    pub fn progress(&self) -> Vec<Progress> {
        self.progress.all()
    }

    /// The log messages that the server has sent, of every level.
    pub fn logs(&self) -> Vec<LogMessage> {
        self.notifications().iter().filter_map(Notification::parse).collect()
    }

    /// Its notifications, but for progress. A modern server announces changes only to a
    /// [subscription](Client::subscribe).
    pub fn notifications(&self) -> Vec<Notification> {
        self.notifications.all()
    }
}

impl Deref for TestClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl fmt::Debug for TestClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestClient").field("client", &self.client).finish_non_exhaustive()
    }
}

/// The latest things that a [`TestClient`] has been sent. Clones share them.
#[derive(Clone)]
struct Seen<T>(Arc<Mutex<VecDeque<T>>>);

impl<T: Clone> Seen<T> {
    const CAPACITY: usize = 65_536;

    fn push(&self, thing: T) {
        let mut all = lock(&self.0);
        if all.len() == Self::CAPACITY {
            all.pop_front();
        }
        all.push_back(thing);
    }

    fn all(&self) -> Vec<T> {
        lock(&self.0).iter().cloned().collect()
    }
}

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
