//! The few combinators that this crate needs.

use std::{
    any::Any,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::Thread,
    time::Duration,
};

use crate::adapter::Runtime;

/// A boxed future that can move between threads.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The output of whichever finishes first, preferring `a`.
pub(crate) async fn race<T>(a: impl Future<Output = T>, b: impl Future<Output = T>) -> T {
    let (mut a, mut b) = (pin!(a), pin!(b));
    poll_fn(|cx| match a.as_mut().poll(cx) {
        Poll::Pending => b.as_mut().poll(cx),
        ready => ready,
    })
    .await
}

pub(crate) async fn within<T>(
    runtime: &dyn Runtime,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let timeout = async {
        runtime.sleep(limit).await;
        None
    };
    race(async { Some(future.await) }, timeout).await
}

/// Runs the application's code. A panic is logged, and harms nothing else.
pub(crate) fn guard<T>(what: &str, code: impl FnOnce() -> T) -> Option<T> {
    catch(code).inspect_err(|panic| _ = catch(|| tracing::error!("{what} panicked: {panic}"))).ok()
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

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
