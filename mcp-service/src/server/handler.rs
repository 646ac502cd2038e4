//! What handlers of every kind share.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use futures_channel::oneshot;
use mcp_proto::{CallError, types::Complete};

use crate::{BoxFuture, Context, Error};

/// Makes a handler of a synchronous function, which will run on the runtime's blocking pool.
///
/// A thread cannot be stopped from outside, so long work should look at [`Context::is_cancelled`].
/// To ask a question, use [`Asking::wait`](crate::Asking::wait).
///
/// ```
/// use mcp_service::{Tool, blocking};
///
/// let tool = Tool::new("motd", blocking(|_, ()| Ok(std::fs::read_to_string("/etc/motd")?)));
/// ```
pub fn blocking<A, R>(
    function: impl Fn(Context, A) -> Result<R, Error> + Send + Sync + 'static,
) -> impl Fn(Context, A) -> BoxFuture<'static, Result<R, Error>> + Send + Sync + 'static
where
    A: Send + 'static,
    R: Send + 'static,
{
    let function = Arc::new(function);
    move |cx, arguments| {
        let function = function.clone();
        Box::pin(async move {
            let Some(runtime) = cx.runtime() else { return function(cx, arguments) };
            let (sender, receiver) = oneshot::channel();
            let span = tracing::Span::current();
            runtime.spawn_blocking(Box::new(move || {
                if !sender.is_canceled() {
                    let run = || span.in_scope(|| function(cx, arguments));
                    let _ = sender.send(catch_unwind(AssertUnwindSafe(run)));
                }
            }));
            receiver
                .await
                .map_err(|_| CallError::Cancelled)?
                .unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

type Completer =
    Arc<dyn Fn(Context, Complete) -> BoxFuture<'static, Result<Vec<String>, Error>> + Send + Sync>;

/// What suggests values for each argument of a prompt or a template.
#[derive(Default)]
pub(super) struct Completers(HashMap<String, Completer>);

impl Completers {
    pub(super) fn insert<F, Fut>(&mut self, argument: &str, handler: F)
    where
        F: Fn(Context, Complete) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>, Error>> + Send + 'static,
    {
        self.0.insert(
            argument.to_owned(),
            Arc::new(move |cx, request| Box::pin(handler(cx, request))),
        );
    }

    pub(super) fn get(&self, argument: &str) -> Option<Completer> {
        self.0.get(argument).cloned()
    }

    pub(super) fn capability(&self) -> Option<mcp_proto::Capability> {
        (!self.0.is_empty()).then_some(mcp_proto::Capability::Completions)
    }
}

/// Gives a handler's wrapper the setters that all definitions have, and `Debug`.
macro_rules! described {
    ($wrapper:ident, $definition:ty) => {
        impl $wrapper {
            /// Sets a name for people.
            pub fn title(self, title: impl Into<String>) -> Self {
                self.define(|definition| definition.title(title))
            }

            /// Says what it is for. A model chooses by this.
            pub fn description(self, description: impl Into<String>) -> Self {
                self.define(|definition| definition.description(description))
            }

            /// Edits the definition that clients are shown, such as its icons or annotations.
            pub fn define(mut self, edit: impl FnOnce($definition) -> $definition) -> Self {
                self.definition = edit(self.definition);
                self
            }

            pub(super) fn definition(&self) -> &$definition {
                &self.definition
            }
        }

        impl std::fmt::Debug for $wrapper {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.definition.fmt(f)
            }
        }
    };
}

pub(super) use described;
