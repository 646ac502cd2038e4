use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::Stream;
use mcp_proto::{
    CallError,
    types::{Progress, Task},
};

use super::PendingCall;
use crate::{BoxFuture, sync::Updates};

/// A call's progress, and then its result. Dropping it cancels the call.
#[must_use = "a call is made only when its stream is polled"]
pub struct CallStream<T, E = CallError> {
    reports: Arc<Updates<Report>>,
    call: Option<BoxFuture<'static, Result<T, E>>>,
    result: Option<Box<Result<T, E>>>,
}

/// An item of a [`CallStream`].
#[derive(Debug)]
#[non_exhaustive]
pub enum CallEvent<T, E = CallError> {
    /// The call has come further.
    Progress(Box<Progress>),
    /// It has become a task, or that task's status has changed.
    Task(Box<Task>),
    /// It has ended. This is always the last item.
    Done(Result<T, E>),
}

enum Report {
    Progress(Box<Progress>),
    Task(Box<Task>),
}

impl<T, E> PendingCall<T, E> {
    /// Makes the call as a stream: its progress and its task's status, and then its result. This
    /// takes the place of [`Self::on_progress`] and [`Self::on_task`].
    pub fn stream(self) -> CallStream<T, E> {
        let reports = Arc::new(Updates::new());
        let (progress, tasks) = (reports.clone(), reports.clone());
        let call = self
            .on_progress(move |it| progress.push(Report::Progress(Box::new(it)), |_, _| false))
            .on_task(move |task| tasks.push(Report::Task(Box::new(task.clone())), |_, _| false));
        CallStream { reports, call: Some(call.into_future()), result: None }
    }
}

impl<T, E> CallStream<T, E> {
    /// The next item.
    pub async fn next(&mut self) -> Option<CallEvent<T, E>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<T, E> Stream for CallStream<T, E> {
    type Item = CallEvent<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match self.call.as_mut().map(|call| call.as_mut().poll(cx)) {
            Some(Poll::Ready(result)) => (self.call, self.result) = (None, Some(Box::new(result))),
            None if self.result.is_none() => return Poll::Ready(None),
            _ => {}
        }
        Poll::Ready(Some(match self.reports.poll(cx) {
            Poll::Ready(Report::Progress(progress)) => CallEvent::Progress(progress),
            Poll::Ready(Report::Task(task)) => CallEvent::Task(task),
            Poll::Pending => match self.result.take() {
                Some(result) => CallEvent::Done(*result),
                None => return Poll::Pending,
            },
        }))
    }
}

impl<T, E> fmt::Debug for CallStream<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallStream").finish_non_exhaustive()
    }
}
