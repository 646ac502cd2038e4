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

use super::downstream::{Downstream, Session};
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
    /// Whose calls have been given up lately, and until when that counts. `None` is anyone's.
    given_up: Option<(Option<Session>, Duration)>,
}

struct Entry {
    cx: Context,
    session: Option<Session>,
    can_be_asked: bool,
    notifications: Arc<Updates<Notification>>,
    /// How many questions it carries, and since when it has had any.
    asking: (usize, Duration),
    /// How many of those may have been meant for another call.
    borrowed: usize,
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
            asking: (0, Duration::ZERO),
            borrowed: 0,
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
            match asking.ask(question.clone()).await {
                // The call that it is meant for may still be open.
                Err(CallError::Cancelled) if asking.is_borrowed && asking.cx.is_cancelled() => {}
                answer => return Some(answer),
            }
        }
    }

    /// Since when all its calls have been waiting for answers, if they are. A task may wait long.
    pub(super) fn asking_since(&self) -> Option<Duration> {
        let open =
            Vec::from_iter(lock(&self.table).open.values().map(|it| (it.cx.clone(), it.asking)));
        let since = |(cx, (count, since)): &(Context, _)| {
            (*count > 0 && cx.task_id().is_none()).then_some(*since)
        };
        open.iter().map(since).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// All calls are the same client's, so any will do. A task's questions wait until it is polled,
    /// and a newer call is likelier to have a result that must then be held back.
    fn choose_carrier(&self, question: &Question) -> Option<Asking<'_>> {
        let table = lock(&self.table);
        let is_borrowed = table.open.len() > 1 || *question == Question::Roots;
        let calls = table.of_sole_client(self.runtime.elapsed()).filter(|(_, it)| it.can_be_asked);
        let calls = Vec::from_iter(calls.map(|(number, it)| (*number, it.cx.clone(), it.asking.0)));
        drop(table);

        let calls = calls.into_iter().filter(|(_, cx, _)| !cx.is_cancelled());
        let (number, cx, _) =
            calls.min_by_key(|(_, cx, count)| (cx.task_id().is_some(), *count))?;
        Some(Asking::new(self, number, cx, is_borrowed))
    }

    fn edit(&self, number: u64, edit: impl FnOnce(&mut Entry)) {
        lock(&self.table).open.get_mut(&number).map(edit);
    }
}

impl Table {
    /// The open calls, if no other client can have caused what the server now sends.
    fn of_sole_client(&self, now: Duration) -> impl DoubleEndedIterator<Item = (&u64, &Entry)> {
        let given_up = self.given_up.as_ref().filter(|(_, until)| now < *until);
        let mut clients = self.open.values().map(|it| &it.session).chain(given_up.map(|it| &it.0));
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
                cx.relay(&notification);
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

    /// Waits for the questions that it carries for others, which its end would withdraw.
    pub(super) async fn await_borrowed(&self) {
        let is_done =
            || lock(&self.calls.table).open.get(&self.number).is_none_or(|it| it.borrowed == 0);
        if !is_done() {
            self.calls.answered.until(|| is_done().then_some(())).await;
        }
    }

    /// The server has not answered the call, and may still ask or log for it.
    pub(super) fn give_up(&self) {
        let (now, mut table) = (self.calls.runtime.elapsed(), lock(&self.calls.table));
        let session = table.open.get(&self.number).and_then(|entry| entry.session.clone());
        let earlier = table.given_up.take().filter(|(_, until)| now < *until);
        let session = session.filter(|it| earlier.is_none_or(|(of, _)| of.as_ref() == Some(it)));
        table.given_up = Some((session, now + AFTERMATH));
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
    pub(super) async fn ask(self, question: Question) -> Result<Answer, Error> {
        let answer = Asking::new(&self.calls, self.number, self.cx, false).ask(question).await;
        Ok(answer.map_err(RpcError::from)?)
    }
}

/// A question that counts as open on a call, until this is dropped.
struct Asking<'a> {
    calls: &'a Calls,
    number: u64,
    cx: Context,
    is_borrowed: bool,
}

impl<'a> Asking<'a> {
    fn new(calls: &'a Calls, number: u64, cx: Context, is_borrowed: bool) -> Self {
        calls.edit(number, |Entry { asking: (count, since), borrowed, .. }| {
            if *count == 0 {
                *since = calls.runtime.elapsed();
            }
            *count += 1;
            *borrowed += usize::from(is_borrowed);
        });
        Self { calls, number, cx, is_borrowed }
    }

    async fn ask(&self, question: Question) -> Result<Answer, CallError> {
        self.cx.ask(question.relayed()).await
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.calls.edit(self.number, |entry| {
            entry.asking.0 -= 1;
            entry.borrowed -= usize::from(self.is_borrowed);
        });
        self.calls.answered.notify_all();
    }
}
