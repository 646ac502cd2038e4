//! Steps that must not run again when their call is replayed or resumed.

use std::{cell::Cell, future::poll_fn, pin::pin};

use mcp_proto::{CallError, Json};
use serde::{Serialize, de::DeserializeOwned};

use super::Context;
use crate::{Error, server::Live, sync::lock};

thread_local!(static IS_IN_STEP: Cell<bool> = const { Cell::new(false) });

impl Context {
    /// Runs a step once, and gives its result again whenever the handler runs again: in a
    /// [resumable](crate::Tool::resumable) task, or in a later round of a call that is replayed. In
    /// any other call it just runs the step.
    ///
    /// A task stores the result before this returns. A replayed call's travels with the client,
    /// encrypted. Of an error, only its text and whether the caller may read it are kept. A key that
    /// is used several times, as in a loop, gives its results in order. So steps that run at once,
    /// as under `join_all`, need keys of their own, such as `format!("upload {name}")`: their order may
    /// differ the next time. A step cannot ask, since a round would have to end in the middle of it.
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
        // A step within a step is covered by the outer one.
        let Some(live) = self.as_live().filter(|_| !IS_IN_STEP.get()) else { return step.await };
        let earlier = *lock(&live.memos).entry(key.into()).and_modify(|n| *n += 1).or_default();
        let numbered = format!("{earlier} {key}");
        // An error that the caller may read has this key beside it. A step's key starts with a digit.
        let mark = format!("public {numbered}");
        let journal = Journal::open(live);
        if let Some(outcome) = journal.recall(&numbered)? {
            let is_public = journal.recall(&mark)?.is_some();
            let changed =
                |error| Error::private(format!("the memo {key:?} has changed its type: {error}"));
            let outcome = outcome.parse::<Result<T, String>>().map_err(changed)?;
            return outcome.map_err(if is_public { Error::public } else { Error::private });
        }

        let mut step = pin!(step);
        let outcome = poll_fn(|task| {
            let _inside = InStep::enter();
            step.as_mut().poll(task)
        })
        .await;
        // A failure is remembered too. Otherwise a later run could succeed, and take another path.
        let public = outcome.as_ref().err().and_then(|it| live.disclosure.message(&live.call, it));
        let text = |error: &Error| public.clone().unwrap_or_else(|| error.to_string());
        let json = Json::new(&outcome.as_ref().map_err(text))?;
        if public.is_some() {
            journal.remember(&mark, &Json::default()).await?;
        }
        journal.remember(&numbered, &json).await?;
        outcome
    }
}

/// This applies even to a call that runs only once, so that a handler works alike for all callers.
pub(super) fn check_outside_step() -> Result<(), CallError> {
    let why = "a question cannot be asked inside `memo`; ask before it or after it";
    if IS_IN_STEP.get() { Err(CallError::InvalidRequest(why.into())) } else { Ok(()) }
}

struct InStep;

impl InStep {
    fn enter() -> Self {
        IS_IN_STEP.set(true);
        Self
    }
}

impl Drop for InStep {
    fn drop(&mut self) {
        IS_IN_STEP.set(false);
    }
}

/// Where a call keeps its steps. While one is open, a replayed call's round waits for its step.
struct Journal<'a>(&'a Live);

impl<'a> Journal<'a> {
    fn open(live: &'a Live) -> Self {
        #[cfg(feature = "replay")]
        live.with(|session, _| session.hold_round(live.call.id()));
        Self(live)
    }

    /// Fails if the call has ended, since it then recalls nothing, and the step would run again.
    fn recall(&self, key: &str) -> Result<Option<Json>, CallError> {
        let call = self.0.call.id();
        self.0.with(|session, _| {
            let result = session.recall_step(call, key);
            #[cfg(feature = "replay")]
            let result = result.or_else(|| session.recall(call, key));
            session.is_open(call).then_some(result).ok_or(CallError::Cancelled)
        })
    }

    async fn remember(&self, key: &str, result: &Json) -> Result<(), CallError> {
        #[cfg(feature = "replay")]
        self.0.with(|session, _| session.remember(self.0.call.id(), key, result));
        self.0.store_step(key, result).await
    }
}

#[cfg(feature = "replay")]
impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.0.with(|session, _| session.release_round(self.0.call.id()));
    }
}
