//! Steps that must not run again when their call is replayed.

use std::{future::poll_fn, pin::pin};

use mcp_proto::{CallError, Json};
use serde::{Serialize, de::DeserializeOwned};

use super::Context;
use crate::{Error, server::Live};

impl Context {
    /// Runs a step of a [replayed](crate::Tool::replay) handler once, and gives its result again in
    /// later rounds. In any other call it just runs the step. Needs the `replay` feature.
    ///
    /// The result travels with the client, encrypted. An error is not kept. A key that is used
    /// several times, as in a loop, gives its results in order.
    ///
    /// ```
    /// # use mcp_service::{Context, Error};
    /// # async fn reserve_seat() -> Result<u32, Error> { Ok(7) }
    /// async fn book(cx: Context, (): ()) -> Result<String, Error> {
    ///     let seat = cx.memo("seat", reserve_seat()).await?;
    ///     let advice = cx.sample(format!("Is seat {seat} a good one?")).await?;
    ///     Ok(format!("Seat {seat}: {}", advice.text()))
    /// }
    /// ```
    pub async fn memo<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let Some(live) = self.as_live() else { return step.await };
        let call = live.call.id();
        let recalled = live.with(|session, _| {
            session.hold_round(call);
            session.is_open(call).then(|| session.recall(call, key))
        });
        let mut hold = Some(Hold(live));
        if let Some(value) = recalled.ok_or(CallError::Cancelled)? {
            return value
                .parse()
                .map_err(|e| format!("the memo {key:?} has changed its type: {e}").into());
        }

        let mut step = pin!(step);
        let value = poll_fn(|task| {
            let asked = live.staged_count();
            let polled = step.as_mut().poll(task);
            // A step that asks a question would otherwise wait for the round that waits for it.
            hold.take_if(|_| live.staged_count() > asked);
            polled
        })
        .await?;
        let json = Json::new(&value)?;
        live.with(|session, _| session.remember(call, key, &json));
        Ok(value)
    }

    pub(crate) fn replay(&self) {
        self.as_live()
            .inspect(|live| live.hub.peek(|serving| serving.session.replay(live.call.id())));
    }
}

struct Hold<'a>(&'a Live);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.with(|session, _| session.release_round(self.0.call.id()));
    }
}
