//! Passes on the notifications of an extension's call or a custom one. They may be all that the call
//! is for, so it ends before one is skipped.

use std::{sync::OnceLock, time::Duration};

use futures_lite::future::or;
use mcp_proto::{CallError, Notification, Response, RpcError, extension::Rule};

use super::failure;
use crate::{Context, sync::Flag};

#[derive(Default)]
pub(super) struct Cutoff {
    cause: OnceLock<RpcError>,
    is_cut: Flag,
}

impl Cutoff {
    pub(super) fn pass_on(&self, cx: &Context, notification: &Notification) {
        // A later one must not hide the gap.
        if self.is_cut.is_set() {
            return;
        }
        // Only its notifications show that a method which we do not know is a stream.
        if notification.is_of_stream() && cx.user().expiry().is_some_and(|at| at <= cx.now().unix) {
            return self.cut(RpcError::busy(
                "the stream's credentials have expired; open it again",
                Duration::ZERO,
            ));
        }
        match cx.relay(notification) {
            Err(CallError::Limit(_) | CallError::Rpc(_)) => self.cut(too_fast(cx)),
            relayed => failure::note_dropped(relayed),
        }
    }

    /// Runs the call until it is cut off. That is the outer error.
    pub(super) async fn follow(
        &self,
        cx: &Context,
        calling: impl Future<Output = Result<Response, CallError>>,
    ) -> Result<Result<Response, CallError>, RpcError> {
        let cut = async {
            self.is_cut.wait().await;
            Err(CallError::Cancelled)
        };
        match (or(calling, cut).await, self.cause.get()) {
            (_, Some(cause)) => Err(cause.clone()),
            (Err(CallError::Limit("max_unread_bytes")), _) => Err(too_fast(cx)),
            (outcome, None) => Ok(outcome),
        }
    }

    fn cut(&self, cause: RpcError) {
        self.cause.get_or_init(|| cause);
        self.is_cut.set();
    }
}

/// A stream can be opened again, where another call may have had its effects.
fn too_fast(cx: &Context) -> RpcError {
    let why = "the call was cancelled, since its notifications came faster than they were read";
    if cx.served().extension_rule().is_some_and(Rule::is_stream) {
        return RpcError::busy(why, Duration::ZERO);
    }
    RpcError::internal(why)
}
