//! A connection over a pipe, or to a child process.

use std::{future::pending, sync::Arc, time::Duration};

use futures_lite::future::or;
use mcp_proto::{CallError, Session, StreamId};

use super::{
    Client, ClientBuilder,
    calling::{Calling, Signals},
    connection::Owner,
};
use crate::{
    future::within,
    hub::Hub,
    process::{Child, LAST_OUTPUT_GRACE, RunningChild},
    pump::{Pipe, Pump, Stop},
    runtime::Runtime,
};

/// How long a closed session gets to send its last cancellations.
const FLUSH_GRACE: Duration = Duration::from_secs(1);

/// Connects to the server at the other end of `pipe`.
pub async fn connect(
    builder: &ClientBuilder,
    runtime: Arc<dyn Runtime>,
    pipe: Pipe,
) -> Result<Client, CallError> {
    let owner = Owner::new(builder, builder.config(), builder.runtime(runtime), |_| {});
    owner.drive(drive(owner.hub.clone(), owner.signals.clone(), pipe, None));
    owner.ready(builder).await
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
        let child = RunningChild::new(process, stderr, runtime.clone());
        let stderr = child.stderr();
        let owner = Owner::new(builder, config, runtime.clone(), |_| {});
        owner.drive(drive(owner.hub.clone(), owner.signals.clone(), pipe, Some(child)));
        let hub = owner.hub.clone();
        let error = match owner.ready(builder).await {
            Ok(client) => return Ok(client),
            Err(error) => error,
        };
        let fallback = hub.peek(|calling| calling.session.fallback());
        config = fallback.ok_or_else(|| with_tail(error, stderr.tail()))?;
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

async fn drive(
    hub: Arc<Hub<Calling>>,
    signals: Arc<Signals>,
    pipe: Pipe,
    mut child: Option<RunningChild>,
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
            within(runtime, LAST_OUTPUT_GRACE, pump.run()).await;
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
