//! Work that blocks its thread.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use futures_channel::oneshot;
use mcp_proto::CallError;

use super::Context;
use crate::Error;

impl Context {
    /// Runs `work` on the runtime's blocking pool, within the current span. For a handler that does
    /// nothing else there is [`blocking`](crate::blocking).
    ///
    /// Once it has started it runs to its end, even if the call is [cancelled](Self::is_cancelled).
    pub fn blocking<R, F>(&self, work: F) -> impl Future<Output = Result<R, Error>> + use<R, F>
    where
        R: Send + 'static,
        F: FnOnce(Self) -> Result<R, Error> + Send + 'static,
    {
        let cx = self.clone();
        async move {
            let Some(runtime) = cx.runtime() else { return work(cx) };
            let (sender, receiver) = oneshot::channel();
            let span = tracing::Span::current();
            #[cfg(feature = "opentelemetry")]
            let context = opentelemetry::Context::current();
            runtime.spawn_blocking(Box::new(move || {
                #[cfg(feature = "opentelemetry")]
                let _attached = context.attach();
                if !sender.is_canceled() {
                    let _ =
                        sender.send(catch_unwind(AssertUnwindSafe(|| span.in_scope(|| work(cx)))));
                }
            }));
            let outcome = receiver.await.map_err(|_| CallError::Cancelled)?;
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        }
    }
}
