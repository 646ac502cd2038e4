//! Opens a client's connection, drives it, and takes it down.

use std::{future::pending, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{
    CallError, ClientConfig, ClientSession, Request, Session, StreamId,
    types::{Listen, SubscriptionFilter},
};

use super::{
    Client, ClientBuilder, Handle, callbacks::Callbacks, calling::Calling, output::OutputChecks,
};
use crate::{
    future::within,
    hub::Hub,
    process::{Child, LAST_WORDS, Supervisor},
    pump::{Pipe, Pump, Stop},
    runtime::{Runtime, SharedRuntime},
    sync::Flag,
};

/// How long a closed session gets to send its last cancellations.
pub(crate) const FLUSH_GRACE: Duration = Duration::from_secs(1);

/// Connects to the server at the other end of `pipe`.
pub async fn connect(
    builder: &ClientBuilder,
    runtime: Arc<dyn Runtime>,
    pipe: Pipe,
) -> Result<Client, CallError> {
    let owner = Owner::new(builder, builder.config(), builder.runtime(runtime), |_| {});
    owner.drive(drive(owner.hub.clone(), owner.signals.clone(), pipe, None));
    owner.ready(builder).await.map_err(|failure| failure.error)
}

/// Starts a child with `spawn`, and connects to it.
///
/// `spawn` is called a second time if the first child exits on being asked for its era.
pub async fn connect_child(
    builder: &ClientBuilder,
    runtime: Arc<dyn Runtime>,
    mut spawn: impl FnMut() -> Result<Child, CallError>,
) -> Result<Client, CallError> {
    let (runtime, mut config) = (builder.runtime(runtime), builder.config());
    loop {
        let Child { pipe, stderr, process } = spawn()?;
        let child = Supervisor::new(process, stderr, runtime.clone());
        let stderr = child.stderr();
        let owner = Owner::new(builder, config, runtime.clone(), |_| {});
        owner.drive(drive(owner.hub.clone(), owner.signals.clone(), pipe, Some(child)));
        match owner.ready(builder).await {
            Ok(client) => return Ok(client),
            Err(Failure { fallback: Some(legacy), .. }) => config = *legacy,
            Err(Failure { error, .. }) => return Err(with_tail(error, stderr.tail())),
        }
    }
}

/// A child that waits for a sign-in, or serves HTTP instead, says so only on standard error.
fn with_tail(error: CallError, tail: Option<String>) -> CallError {
    match (error, tail) {
        (CallError::Timeout(limit), Some(tail)) => CallError::Closed(format!(
            "the server gave no reply within {limit:?}, after writing {tail:?}"
        )),
        (error, _) => error,
    }
}

/// Keeps a connection open.
pub(crate) struct Owner {
    pub(crate) hub: Arc<Hub<Calling>>,
    pub(crate) signals: Arc<Signals>,
    pub(super) callbacks: Arc<Callbacks>,
}

#[derive(Default)]
pub(crate) struct Signals {
    /// The handshake has ended, well or badly.
    pub(super) settled: Arc<Flag>,
    /// The session has ended.
    pub(crate) closed: Arc<Flag>,
    /// So has the transport.
    pub(super) finished: Flag,
}

pub(crate) struct Failure {
    pub(crate) error: CallError,
    fallback: Option<Box<ClientConfig>>,
}

impl Owner {
    pub(crate) fn new(
        builder: &ClientBuilder,
        config: ClientConfig,
        runtime: SharedRuntime,
        set_up: impl FnOnce(&mut Calling),
    ) -> Self {
        let (signals, callbacks) = (Arc::<Signals>::default(), Arc::new(builder.callbacks.clone()));
        let session = ClientSession::new(runtime.now(), config);
        let calling =
            Calling::new(session, callbacks.clone(), callbacks.listen(&*runtime), signals.clone());
        let hub = Hub::new(calling, runtime);
        // This also starts the handshake's timer.
        hub.with(|calling, _| set_up(calling));
        Self { hub, signals, callbacks }
    }

    /// Spawns the transport. Even if its runtime drops it, the session is closed and nothing hangs.
    pub(crate) fn drive(&self, transport: impl Future<Output = ()> + Send + 'static) {
        struct Finish(Arc<Hub<Calling>>, Arc<Signals>);

        impl Drop for Finish {
            fn drop(&mut self) {
                self.0.with(|calling, now| calling.session.close(now, "the runtime has shut down"));
                self.1.finished.set();
            }
        }

        let finish = Finish(self.hub.clone(), self.signals.clone());
        let host = self.callbacks.host.clone().map(|host| (host.guard(), host));
        self.hub.runtime.spawn(Box::pin(async move {
            let finish = finish;
            let close_with_host = async {
                if let Some((_, host)) = &host {
                    host.begun().await;
                    finish.0.with(|calling, now| calling.session.close(now, "the host was closed"));
                }
                pending().await
            };
            or(close_with_host, transport).await;
        }));
    }

    pub(crate) async fn ready(self, builder: &ClientBuilder) -> Result<Client, Failure> {
        self.signals.settled.wait().await;
        let server = self.hub.with(|calling, now| {
            let Some(server) = calling.server.clone() else {
                let error = calling.closed_by.clone().unwrap_or(CallError::Cancelled);
                return Err(Failure { error, fallback: calling.session.fallback().map(Box::new) });
            };
            if !self.callbacks.listeners.is_empty() && self.callbacks.host.is_none() {
                calling
                    .session
                    .request(now, Request::new(&Listen::new(SubscriptionFilter::lists())));
            }
            Ok(server)
        })?;
        let outputs = OutputChecks::new(builder.strict_output);
        Ok(Client(Arc::new(Handle { connection: self, server, outputs })))
    }

    pub(super) fn close(&self) {
        self.hub.with(|calling, now| calling.session.close(now, "the client was closed"));
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}

async fn drive(
    hub: Arc<Hub<Calling>>,
    signals: Arc<Signals>,
    pipe: Pipe,
    mut child: Option<Supervisor>,
) {
    let runtime = &*hub.runtime;
    let mut pump = Pump::new(hub.clone(), pipe);
    // What a child has started can hold its pipes open after it has gone.
    let ended = or(signals.closed.wait(), async {
        match &mut child {
            Some(child) => child.exited().await,
            None => pending().await,
        }
    });
    let stop = or(async { Some(pump.run().await) }, async {
        ended.await;
        None
    })
    .await;

    if !signals.closed.is_set() {
        if !matches!(stop, Some(Stop::InputEnded(_))) {
            // Replies may be waiting in the pipe.
            within(runtime, LAST_WORDS, pump.run()).await;
        }
        let cause = match &mut child {
            Some(child) => Some(child.cause().await),
            None => None,
        };
        hub.with(|calling, now| match (cause, stop) {
            (Some(cause), _) => calling.session.close(now, cause),
            (None, Some(Stop::InputEnded(Err(error)) | Stop::OutputFailed(error))) => {
                calling.session.close(now, error.to_string());
            }
            (None, _) => calling.session.handle_stream_closed(now, StreamId::MAIN),
        });
    }

    within(runtime, FLUSH_GRACE, async {
        while !matches!(pump.run().await, Stop::Drained) {}
        pump.close_output().await;
    })
    .await;
    drop(pump);
    if let Some(child) = child {
        child.stop().await;
    }
}
