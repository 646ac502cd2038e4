//! Finds out that a server has gone or hangs, though its connection is still open.

use std::{future::pending, time::Duration};

use futures_lite::future::{or, poll_once};
use mcp_proto::{
    CallError, Request,
    types::{Discover, Ping},
};

use crate::{Client, client::Call, runtime::Runtime};

/// How often a server that is under suspicion is looked at.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Watchdog<'a> {
    pub(super) client: &'a Client,
    pub(super) runtime: &'a dyn Runtime,
    pub(super) max_silence: Duration,
}

impl Watchdog<'_> {
    /// Over HTTP no connection closes when the server goes, so a failed call prompts a probe.
    pub(super) async fn gone(&self) -> CallError {
        if !self.client.is_over_http() {
            return pending().await;
        }
        loop {
            self.client.call_broke().await;
            if let Some(error) = self.probe(None).await.err().filter(CallError::suggests_loss) {
                return error;
            }
        }
    }

    /// Only a call that was given up raises suspicion, so a server that answers is never probed.
    pub(super) async fn hung(&self) {
        if self.max_silence == Duration::MAX {
            return pending().await;
        }
        loop {
            self.client.call_given_up().await;
            let received = self.client.received();
            let is_alive = || self.client.received() != received || self.client.is_being_asked();
            // On a busy server, some other call's reply saves the probe.
            self.runtime.sleep(TICK.min(self.max_silence)).await;
            if is_alive() || self.answers(self.max_silence).await {
                continue;
            }
            if !self.revives(is_alive).await {
                return;
            }
            // The probes were given up too, which is no reason to begin again.
            poll_once(self.client.call_given_up()).await;
        }
    }

    /// Many servers answer nothing while a tool runs, so the calls that are under way now may take
    /// their time. Later ones do not count, or steady traffic would keep a hung server for ever.
    async fn revives(&self, is_alive: impl Fn() -> bool) -> bool {
        let calls = self.client.awaited_calls();
        let outwait = async {
            while !is_alive() && self.client.awaits_any(&calls) {
                self.runtime.sleep(TICK).await;
            }
            is_alive()
        };
        or(outwait, self.answers(Duration::MAX)).await
    }

    /// An error is an answer too.
    async fn answers(&self, timeout: Duration) -> bool {
        match self.probe(Some(timeout)).await {
            Err(CallError::Timeout(_)) => false,
            // So much is waiting for the server that the probe was not sent.
            Err(CallError::Limit(_)) if timeout == Duration::MAX => pending().await,
            Err(CallError::Limit(_)) => {
                self.runtime.sleep(timeout).await;
                false
            }
            _ => true,
        }
    }

    async fn probe(&self, timeout: Option<Duration>) -> Result<(), CallError> {
        let send = |request: Request| {
            let request = match timeout {
                Some(timeout) => request.timeout(timeout),
                None => request,
            };
            Call::new(request).start(self.client.clone())
        };
        match send(Request::new(&Ping::new())).await {
            Err(CallError::NotInRevision { .. }) => {
                send(Request::new(&Discover::new())).await.map(drop)
            }
            answer => answer.map(drop),
        }
    }
}
