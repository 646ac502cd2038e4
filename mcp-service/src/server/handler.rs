//! What handlers of every kind share.

use std::{collections::HashMap, sync::Arc};

use mcp_proto::{Json, Method, Reply, types::Complete};

use super::Replying;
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
        Box::pin(cx.blocking(move |cx| function(cx, arguments)))
    }
}

/// Makes a handler of a function that takes some state first, such as a database pool. Each call
/// gets a clone of it. It serves as well for a hook, a filter, a completer and [`blocking`].
///
/// ```
/// use std::sync::{Arc, atomic::{AtomicU64, Ordering}};
///
/// use mcp_service::{Context, Error, Tool, with_state};
///
/// async fn count(visits: Arc<AtomicU64>, _: Context, (): ()) -> Result<String, Error> {
///     Ok(visits.fetch_add(1, Ordering::Relaxed).to_string())
/// }
///
/// let visits = Arc::new(AtomicU64::new(0));
/// let tool = Tool::new("count", with_state(&visits, count));
/// ```
///
/// State that is missing, or of another type, does not compile:
///
/// ```compile_fail
/// # use mcp_service::{Context, Error, Tool, with_state};
/// async fn greet(name: String, _: Context, (): ()) -> Result<String, Error> {
///     Ok(name)
/// }
///
/// let tool = Tool::new("greet", with_state(&7, greet));
/// ```
pub fn with_state<S, A, R, F>(
    state: &S,
    function: F,
) -> impl Fn(Context, A) -> R + Send + Sync + use<S, A, R, F>
where
    S: Clone + Send + Sync,
    F: Fn(S, Context, A) -> R + Send + Sync,
{
    let state = state.clone();
    move |cx, arguments| function(state.clone(), cx, arguments)
}

pub(super) type MethodHandler = Arc<dyn Fn(Context) -> Replying + Send + Sync>;

/// A standard method's result is fitted to the caller.
pub(super) fn erase<M, F, Fut>(handler: F) -> MethodHandler
where
    M: Method,
    F: Fn(Context, M) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<M::Result, Error>> + Send + 'static,
{
    Arc::new(move |cx| {
        let handling = cx.served().parse::<M>().map(|params| handler(cx.clone(), params));
        Box::pin(async move { Ok(Reply::parse(M::NAME, Json::new(&handling?.await?)?)?) })
    })
}

type Completer =
    Box<dyn Fn(Context, Complete) -> BoxFuture<'static, Result<Vec<String>, Error>> + Send + Sync>;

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
            Box::new(move |cx, request| Box::pin(handler(cx, request))),
        );
    }

    pub(super) async fn suggest(
        &self,
        cx: &Context,
        request: Complete,
    ) -> Result<Vec<String>, Error> {
        match self.0.get(&request.argument.name) {
            Some(completer) => completer(cx.clone(), request).await,
            None => Ok(Vec::new()),
        }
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

            pub(super) fn name_mut(&mut self) -> &mut String {
                &mut self.definition.name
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
