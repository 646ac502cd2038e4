//! Hooks, and what each is given to go on with.

use std::{fmt, sync::Arc, vec};

use mcp_proto::{Call, Json, Reply};
use serde_json::Value;

use super::Replying;
use crate::{BoxFuture, Context, Error, item::Item};

/// The rest of a call, from a [hook](crate::ServerBuilder::around)'s point of view.
pub struct Next {
    cx: Context,
    item: Option<Item>,
    hooks: vec::IntoIter<Hook>,
    handler: Box<dyn FnOnce(Context) -> Replying + Send + Sync>,
}

impl Next {
    /// The request, with the arguments as the hooks so far have left them.
    pub fn call(&self) -> &Call {
        self.cx.served()
    }

    /// What is being used, if the hook is an item's or a module's. A server's own hooks run before
    /// that is looked up.
    pub fn item(&self) -> Option<&Item> {
        self.item.as_ref()
    }

    /// Sets an argument of a tool or a prompt, whatever the caller gave. It is then checked against
    /// the schema like any other. For a completer it is among the values that have been chosen, and
    /// so must be a string.
    #[must_use]
    pub fn with_argument(self, name: &str, value: impl Into<Value>) -> Self {
        let call = self.call().with_argument(name, Some(&Json::from(value.into())));
        Self { cx: self.cx.with_call(call), ..self }
    }

    /// Takes an argument away.
    #[must_use]
    pub fn without_argument(self, name: &str) -> Self {
        let call = self.call().with_argument(name, None);
        Self { cx: self.cx.with_call(call), ..self }
    }

    /// Passes a value to the inner hooks and the handler, who find it with [`Context::value`].
    #[must_use]
    pub fn with_value<T: Send + Sync + 'static>(self, value: T) -> Self {
        Self { cx: self.cx.with_value(value), ..self }
    }

    /// Runs the inner hooks and the handler.
    pub fn run(mut self) -> BoxFuture<'static, Result<Reply, Error>> {
        match self.hooks.next() {
            Some(Hook(hook)) => hook(self.cx.clone(), self),
            None => (self.handler)(self.cx),
        }
    }

    /// `hooks`, the first of them outermost, around `handler`.
    pub(super) fn new(
        cx: Context,
        item: Option<Item>,
        hooks: Vec<Hook>,
        handler: impl FnOnce(Context) -> Replying + Send + Sync + 'static,
    ) -> Self {
        Self { cx, item, hooks: hooks.into_iter(), handler: Box::new(handler) }
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("call", self.call()).finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(super) struct Hook(Arc<dyn Fn(Context, Next) -> Replying + Send + Sync>);

impl Hook {
    pub(super) fn new<F, Fut>(hook: F) -> Self
    where
        F: Fn(Context, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        Self(Arc::new(move |cx, next| Box::pin(hook(cx, next))))
    }
}

/// A hook that keeps some of the items that it is shown. Clones are equal.
#[derive(Clone)]
pub(super) struct Filter(Arc<dyn Fn(Context, Vec<Item>) -> Filtering + Send + Sync>);

type Filtering = BoxFuture<'static, Result<Vec<Item>, Error>>;

impl Filter {
    pub(super) fn new<F, Fut>(filter: F) -> Self
    where
        F: Fn(Context, Vec<Item>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Item>, Error>> + Send + 'static,
    {
        Self(Arc::new(move |cx, items| Box::pin(filter(cx, items))))
    }

    pub(super) fn keep(&self, cx: &Context, items: Vec<Item>) -> Filtering {
        (self.0)(cx.clone(), items)
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
