//! The calls that are open on a connection, and whom a message that names none of them is for.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use futures_lite::future::or;
use mcp_proto::{Answer, CallError, Notification, Question, RpcError};

use super::{
    downstream::{Downstream, Session},
    failure,
};
use crate::{
    Context, Error,
    runtime::SharedRuntime,
    sync::{Condition, Updates, lock},
};

/// How long a server may go on with a call that was given up, on a connection that clients share.
const AFTERMATH: Duration = Duration::from_secs(60);

pub(super) struct Calls {
    table: Mutex<Table>,
    /// Notified when a question ends.
    answered: Condition,
    runtime: SharedRuntime,
}

#[derive(Default)]
struct Table {
    open: BTreeMap<u64, Entry>,
    next: u64,
    aftermath: Aftermath,
}

/// The calls that have been given up lately.
#[derive(Default)]
struct Aftermath {
    until: Duration,
    /// Set only if they were all this session's.
    session: Option<Session>,
}

struct Entry {
    cx: Context,
    session: Option<Session>,
    can_be_asked: bool,
    notifications: Arc<Updates<Notification>>,
    questions: usize,
    /// Since when it has had any.
    asking_since: Duration,
    /// How many of those may have been meant for another call.
    guessed: usize,
}

/// A call that is open, until this is dropped.
pub(super) struct OpenCall {
    calls: Arc<Calls>,
    number: u64,
    notifications: Arc<Updates<Notification>>,
}

impl Calls {
    pub(super) fn new(runtime: SharedRuntime) -> Arc<Self> {
        Arc::new(Self { table: Mutex::default(), answered: Condition::default(), runtime })
    }

    pub(super) fn open(self: &Arc<Self>, cx: &Context, downstream: &Downstream) -> OpenCall {
        let notifications = Arc::new(Updates::new());
        let entry = Entry {
            cx: cx.clone(),
            session: downstream.session.clone(),
            can_be_asked: downstream.takes.can_be_asked(),
            notifications: notifications.clone(),
            questions: 0,
            asking_since: Duration::ZERO,
            guessed: 0,
        };
        let mut table = lock(&self.table);
        table.next += 1;
        let number = table.next;
        table.open.insert(number, entry);
        OpenCall { calls: self.clone(), number, notifications }
    }

    /// Queues a notification for the one client that it can be for. Returns whether there was one.
    pub(super) fn take(&self, notification: &Notification) -> bool {
        let table = lock(&self.table);
        let newest = table.of_sole_client(self.runtime.elapsed()).next_back();
        newest
            .inspect(|(_, it)| it.notifications.push(notification.clone(), |_, _| false))
            .is_some()
    }

    /// Asks the one client that a question can be for. `None` if it has no call to carry that.
    pub(super) async fn ask(&self, question: Question) -> Option<Result<Answer, CallError>> {
        loop {
            let asking = self.choose_carrier(&question)?;
            match asking.ask(question.clone(), None).await {
                // The call that it is meant for may still be open.
                Err(CallError::Cancelled) if asking.is_guessed && asking.cx.is_cancelled() => {}
                answer => return Some(answer),
            }
        }
    }

    /// Since when all its calls have been waiting for answers, if they are. A task may wait long.
    pub(super) fn asking_since(&self) -> Option<Duration> {
        let table = lock(&self.table);
        let asking = |it: &Entry| (it.questions > 0).then(|| (it.asking_since, it.cx.clone()));
        let calls = table.open.values().map(asking).collect::<Option<Vec<_>>>();
        drop(table);
        let calls = calls.filter(|calls| calls.iter().all(|(_, cx)| cx.task_id().is_none()))?;
        calls.into_iter().map(|(since, _)| since).max()
    }

    /// All calls are the same client's, so any will do. A task's questions wait until it is polled,
    /// and a newer call is likelier to have a result that must then be held back.
    fn choose_carrier(&self, question: &Question) -> Option<Asking<'_>> {
        let table = lock(&self.table);
        let is_guessed = table.open.len() > 1 || *question == Question::Roots;
        let calls = table.of_sole_client(self.runtime.elapsed()).filter(|(_, it)| it.can_be_asked);
        let calls =
            Vec::from_iter(calls.map(|(number, it)| (*number, it.cx.clone(), it.questions)));
        drop(table);

        let calls = calls.into_iter().filter(|(_, cx, _)| !cx.is_cancelled());
        let (number, cx, _) =
            calls.min_by_key(|(_, cx, count)| (cx.task_id().is_some(), *count))?;
        Some(Asking::new(self, number, cx, is_guessed))
    }

    fn edit(&self, number: u64, edit: impl FnOnce(&mut Entry)) {
        lock(&self.table).open.get_mut(&number).map(edit);
    }
}

impl Table {
    /// The open calls, if no other client can have caused what the server now sends.
    fn of_sole_client(&self, now: Duration) -> impl DoubleEndedIterator<Item = (&u64, &Entry)> {
        let given_up = (now < self.aftermath.until).then_some(&self.aftermath.session);
        let mut clients = self.open.values().map(|it| &it.session).chain(given_up);
        let first = clients.next();
        let is_sole = clients.all(|other| other.is_some() && Some(other) == first);
        is_sole.then(|| self.open.iter()).into_iter().flatten()
    }
}

impl OpenCall {
    /// A callback for the questions that name this call.
    pub(super) fn asker(&self, cx: &Context) -> Asker {
        Asker { calls: self.calls.clone(), number: self.number, cx: cx.clone() }
    }

    /// Runs `call`, and passes on the notifications that come for it meanwhile.
    pub(super) async fn follow<T>(&self, cx: &Context, call: impl Future<Output = T>) -> T {
        let pass_on = |waker: &std::task::Context<'_>| {
            while let Poll::Ready(notification) = self.notifications.poll(waker) {
                failure::note_dropped(cx.relay(&notification));
            }
        };
        let meanwhile = poll_fn(|waker| {
            pass_on(waker);
            Poll::Pending
        });
        let outcome = or(meanwhile, call).await;
        pass_on(&std::task::Context::from_waker(std::task::Waker::noop()));
        outcome
    }

    /// Waits for the questions that it may be carrying for others, which its end would withdraw.
    pub(super) async fn await_guessed(&self) {
        let is_done =
            || lock(&self.calls.table).open.get(&self.number).is_none_or(|it| it.guessed == 0);
        self.calls.answered.until(|| is_done().then_some(())).await;
    }

    /// The server has not answered the call, and may still ask or log for it.
    pub(super) fn give_up(&self) {
        let (now, mut table) = (self.calls.runtime.elapsed(), lock(&self.calls.table));
        let session = table.open.get(&self.number).and_then(|entry| entry.session.clone());
        let is_alone = table.aftermath.until <= now || table.aftermath.session == session;
        table.aftermath =
            Aftermath { until: now + AFTERMATH, session: session.filter(|_| is_alone) };
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        // Its context may be the last, and must not be dropped under the lock.
        let _entry = lock(&self.calls.table).open.remove(&self.number);
    }
}

/// Asks the client of one call.
#[derive(Clone)]
pub(super) struct Asker {
    calls: Arc<Calls>,
    number: u64,
    cx: Context,
}

impl Asker {
    pub(super) async fn ask(
        self,
        question: Question,
        key: Option<String>,
    ) -> Result<Answer, Error> {
        let answer = Asking::new(&self.calls, self.number, self.cx, false).ask(question, key).await;
        Ok(answer.map_err(RpcError::from)?)
    }
}

/// A question that counts as open on a call, until this is dropped.
struct Asking<'a> {
    calls: &'a Calls,
    number: u64,
    cx: Context,
    is_guessed: bool,
}

impl<'a> Asking<'a> {
    fn new(calls: &'a Calls, number: u64, cx: Context, is_guessed: bool) -> Self {
        calls.edit(number, |entry| {
            if entry.questions == 0 {
                entry.asking_since = calls.runtime.elapsed();
            }
            entry.questions += 1;
            entry.guessed += usize::from(is_guessed);
        });
        Self { calls, number, cx, is_guessed }
    }

    async fn ask(&self, question: Question, key: Option<String>) -> Result<Answer, CallError> {
        key.into_iter().fold(self.cx.ask(question.relayed()), |asking, key| asking.key(key)).await
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.calls.edit(self.number, |entry| {
            entry.questions -= 1;
            entry.guessed -= usize::from(self.is_guessed);
        });
        self.calls.answered.notify_all();
    }
}
