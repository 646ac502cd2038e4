//! Looks after a server that runs as a child process.

use std::{
    fmt,
    process::ExitStatus,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_lite::{AsyncRead, AsyncReadExt, future::or};

use crate::{
    future::within,
    pump::{Pipe, Reader},
    runtime::{BoxFuture, SharedRuntime},
    sync::{Flag, lock},
};

/// How long a child gets to exit after its input is closed, and again after it is asked to.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the last output and the exit status of a child that is going.
pub(crate) const LAST_OUTPUT_GRACE: Duration = Duration::from_millis(250);
const SURVIVOR_POLL: Duration = Duration::from_millis(20);
const TAIL_BYTES: usize = 1024;

/// A server that runs as a child process.
pub struct Child {
    pub(crate) pipe: Pipe,
    pub(crate) stderr: Reader,
    pub(crate) process: Box<dyn Process>,
}

impl Child {
    /// Takes a process that has just been spawned, with the pipes to its standard streams.
    pub fn new(
        pipe: Pipe,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        process: impl Process,
    ) -> Self {
        Self { pipe, stderr: Box::new(stderr), process: Box::new(process) }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").finish_non_exhaustive()
    }
}

/// A child process and all that it has started. Dropping it must kill them.
pub trait Process: Send + 'static {
    /// Waits for the child itself to exit, and gives its status if that can be had. The future may
    /// be dropped, and this called again afterwards.
    fn wait(&mut self) -> BoxFuture<'_, Option<ExitStatus>>;

    /// Asks them all to exit.
    fn terminate(&mut self);

    /// Whether any is left, after they were asked to exit and the child itself has done so.
    fn has_survivors(&self) -> bool;

    /// Kills them all.
    fn kill(&mut self);
}

pub(crate) struct RunningChild {
    process: Box<dyn Process>,
    stderr: Arc<Stderr>,
    runtime: SharedRuntime,
}

#[derive(Default)]
pub(crate) struct Stderr {
    tail: Mutex<Vec<u8>>,
    ended: Flag,
}

impl RunningChild {
    pub(crate) fn new(process: Box<dyn Process>, reader: Reader, runtime: SharedRuntime) -> Self {
        let stderr = Arc::new(Stderr::default());
        let drained = stderr.clone();
        runtime.spawn(Box::pin(async move {
            or(drained.ended.wait(), drained.drain(reader)).await;
            drained.ended.set();
        }));
        Self { process, stderr, runtime }
    }

    pub(crate) fn stderr(&self) -> Arc<Stderr> {
        self.stderr.clone()
    }

    pub(crate) async fn exited(&mut self) {
        self.process.wait().await;
    }

    /// Why the connection has ended, with what the child last wrote.
    pub(crate) async fn cause(&mut self) -> String {
        let what = match within(&*self.runtime, LAST_OUTPUT_GRACE, self.process.wait()).await {
            Some(Some(status)) => format!("the server exited ({status})"),
            Some(None) => "the server exited".into(),
            None => "the server closed its standard input or output".into(),
        };
        within(&*self.runtime, LAST_OUTPUT_GRACE, self.stderr.ended.wait()).await;
        match self.stderr.tail() {
            Some(tail) => format!("{what} after writing {tail:?}"),
            None => what,
        }
    }

    /// Ends the child and all that it has started, even if the child has exited. The caller must have
    /// closed its input.
    pub(crate) async fn stop(mut self) {
        within(&*self.runtime, EXIT_GRACE, self.process.wait()).await;
        self.process.terminate();
        within(&*self.runtime, EXIT_GRACE, async {
            // The child may be a wrapper, such as `npx`, that exits before the server does.
            self.process.wait().await;
            while self.process.has_survivors() {
                self.runtime.sleep(SURVIVOR_POLL).await;
            }
        })
        .await;
        self.process.kill();
        within(&*self.runtime, EXIT_GRACE, self.process.wait()).await;
    }
}

impl Drop for RunningChild {
    fn drop(&mut self) {
        self.stderr.ended.set();
    }
}

impl Stderr {
    /// The last that the child wrote, if anything.
    pub(crate) fn tail(&self) -> Option<String> {
        let tail = String::from_utf8_lossy(&lock(&self.tail)).trim().to_owned();
        (!tail.is_empty()).then_some(tail)
    }

    /// Logs the child's standard error and keeps its end. Unless it is read, the child would stall.
    async fn drain(&self, mut reader: Reader) {
        let mut buffer = vec![0; 8192];
        while let Ok(read @ 1..) = reader.read(&mut buffer).await {
            for line in String::from_utf8_lossy(&buffer[..read]).lines() {
                tracing::info!(?line, "the server wrote to standard error");
            }
            let mut tail = lock(&self.tail);
            tail.extend_from_slice(&buffer[..read]);
            let excess = tail.len().saturating_sub(TAIL_BYTES);
            tail.drain(..excess);
        }
    }
}
