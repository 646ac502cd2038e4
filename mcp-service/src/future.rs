//! Limits on futures and on the application's code: a time limit, and catching panics.

use std::{
    any::Any,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    task::Poll,
    time::Duration,
};

use futures_lite::future::or;

use crate::runtime::Runtime;

/// Gives `None` if `future` takes longer than `limit`. One that is ready at once starts no timer.
pub(crate) async fn within<T>(
    runtime: &dyn Runtime,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let timeout = async {
        runtime.sleep(limit).await;
        None
    };
    or(async { Some(future.await) }, timeout).await
}

/// Checks `is_done` now and then, for up to `limit`, and returns whether it came true. This is for
/// a shutdown, so that no request has to pay for announcing its end.
pub(crate) async fn eventually(
    runtime: &dyn Runtime,
    limit: Duration,
    is_done: impl Fn() -> bool,
) -> bool {
    let checking = async {
        while !is_done() {
            runtime.sleep(Duration::from_millis(20)).await;
        }
    };
    within(runtime, limit, checking).await.is_some()
}

/// Runs a few futures at once, and gives their outputs in order.
pub(crate) async fn join_all<F: Future>(futures: impl Iterator<Item = F>) -> Vec<F::Output> {
    let mut all = Vec::from_iter(futures.map(|future| (Box::pin(future), None)));
    poll_fn(|cx| {
        for (future, output) in all.iter_mut().filter(|(_, output)| output.is_none()) {
            if let Poll::Ready(ready) = future.as_mut().poll(cx) {
                *output = Some(ready);
            }
        }
        if all.iter().any(|(_, output)| output.is_none()) { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
    all.into_iter().filter_map(|(_, output)| output).collect()
}

/// Runs the application's code. A panic is logged, and harms nothing else.
pub(crate) fn guard<T>(what: &str, code: impl FnOnce() -> T) -> Option<T> {
    catch(code).inspect_err(|panic| log_panic(what, panic)).ok()
}

#[cold]
fn log_panic(what: &str, panic: &str) {
    _ = catch(|| tracing::error!("{what} panicked: {panic}"));
}

/// Runs the application's code, and fails with the message of its panic.
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|panic| panic_message(&*panic).to_owned())
}

/// As [`guard`], for a future.
pub(crate) async fn guarded<F: Future>(what: &str, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        guard(what, || future.as_mut().poll(cx)).map_or(Poll::Ready(None), |p| p.map(Some))
    })
    .await
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
