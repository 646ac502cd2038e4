//! Ctrl-C while a task is being made.
//!
//! Dropping a call cancels it. But in 2025-11-25 only `tasks/cancel` stops a task, and that needs
//! the id in the server's reply, so a call that asks for a task must live until the reply has come.

use std::{cell::Cell, time::Duration};

use tokio::sync::watch;

use crate::{
    exit::{Failure, Status},
    output::screen,
};

/// How long Ctrl-C waits for a task's id.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Interrupt {
    awaits_task_id: watch::Sender<bool>,
    is_pending: Cell<bool>,
}

impl Interrupt {
    /// Holds Ctrl-C back until the function that this returns is called.
    pub(crate) fn hold(&self, awaits_task_id: bool) -> impl Fn() + Clone + Send + Sync + use<> {
        let awaits = self.awaits_task_id.clone();
        awaits.send_replace(awaits_task_id);
        move || _ = awaits.send_replace(false)
    }

    /// Whether Ctrl-C is being held back.
    pub(crate) fn is_pending(&self) -> bool {
        self.is_pending.get()
    }

    /// Lets `work` go on until dropping it will cancel it.
    pub(crate) async fn wait(
        &self,
        work: impl Future<Output = Result<Status, Failure>>,
    ) -> Result<(), Failure> {
        if !*self.awaits_task_id.borrow() {
            return Ok(());
        }
        self.is_pending.set(true);
        screen::note("mcpctl: waiting for the task's id, to cancel it");
        let mut awaits = self.awaits_task_id.subscribe();
        tokio::select! {
            outcome = work => return outcome.map(drop),
            _ = awaits.wait_for(|awaits| !awaits) => {}
            () = tokio::time::sleep(GRACE) => screen::note("mcpctl: the task may still be running"),
        }
        Ok(())
    }
}
