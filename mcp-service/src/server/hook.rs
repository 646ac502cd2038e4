use std::{fmt, future::ready, sync::Arc};

use mcp_proto::{Call, Reply};

use super::{Live, Replying};
use crate::{Context, Error};

/// The rest of a call, from a [hook](crate::ServerBuilder::around)'s point of view.
pub struct Next {
    live: Arc<Live>,
    hook: usize,
}

impl Next {
    /// The request.
    pub fn call(&self) -> &Call {
        &self.live.call
    }

    /// Runs the inner hooks and the handler.
    pub fn run(self) -> crate::BoxFuture<'static, Result<Reply, Error>> {
        Self::enter(&self.live, self.hook)
    }

    pub(super) fn enter(live: &Arc<Live>, hook: usize) -> Replying {
        let (Live { server, call, .. }, cx) = (&**live, Context::live(live.clone()));
        match server.0.hooks.get(hook) {
            Some(outer) => outer(cx, Self { live: live.clone(), hook: hook + 1 }),
            None => server.dispatch(call, cx).unwrap_or_else(|error| Box::pin(ready(Err(error)))),
        }
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("call", self.call()).finish_non_exhaustive()
    }
}
