//! Looks after a server that runs as a child process.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_io::AsyncRead;

use crate::{
    adapter::{Process, Reader, SharedRuntime, Signal},
    future::{race, within},
    sync::{Flag, lock},
};

/// How long a child gets to exit after its input is closed, and again after it is asked to.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to wait for the last output and the exit status of a child that is going.
pub(crate) const LAST_WORDS: Duration = Duration::from_millis(250);
const SURVIVOR_POLL: Duration = Duration::from_millis(20);
const TAIL_BYTES: usize = 1024;

pub(crate) struct Supervisor {
    group: Group,
    stderr: Arc<Stderr>,
    runtime: SharedRuntime,
}

#[derive(Default)]
struct Stderr {
    tail: Mutex<Vec<u8>>,
    ended: Flag,
}

impl Supervisor {
    pub(crate) fn new(group: Group, reader: Reader, runtime: SharedRuntime) -> Self {
        let stderr = Arc::new(Stderr::default());
        let drained = stderr.clone();
        runtime.spawn(Box::pin(async move {
            race(drained.ended.wait(), drained.drain(reader)).await;
            drained.ended.set();
        }));
        Self { group, stderr, runtime }
    }

    pub(crate) async fn exited(&mut self) {
        let _ = self.group.leader.wait().await;
    }

    /// How the child ended and what it last wrote, if it has ended.
    pub(crate) async fn obituary(&mut self) -> Option<String> {
        let status = within(&*self.runtime, LAST_WORDS, self.group.leader.wait()).await?.ok()?;
        within(&*self.runtime, LAST_WORDS, self.stderr.ended.wait()).await;
        let tail = lock(&self.stderr.tail);
        Some(match String::from_utf8_lossy(&tail).trim() {
            "" => format!("the server exited ({status})"),
            tail => format!("the server exited ({status}) after writing {tail:?}"),
        })
    }

    /// The child's input must be closed already. Whatever it started ends too, even if it exits first.
    pub(crate) async fn stop(mut self) {
        within(&*self.runtime, EXIT_GRACE, self.group.leader.wait()).await;
        self.group.signal(Signal::Terminate);
        within(&*self.runtime, EXIT_GRACE, async {
            // The child may be a wrapper, such as `npx`, that exits before the server does.
            let _ = self.group.leader.wait().await;
            while self.group.signal(Signal::Probe) {
                self.runtime.sleep(SURVIVOR_POLL).await;
            }
        })
        .await;
        self.group.kill();
        within(&*self.runtime, EXIT_GRACE, self.group.leader.wait()).await;
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stderr.ended.set();
    }
}

/// A child and whatever it has started. Dropping it kills them all.
pub(crate) struct Group {
    leader: Box<dyn Process>,
    /// `None` once it has been killed, since the number may then be given to another.
    id: Option<i32>,
}

impl Group {
    pub(crate) fn new(id: Option<u32>, leader: Box<dyn Process>) -> Self {
        Self { leader, id: id.and_then(|id| id.try_into().ok()).filter(|id| *id > 1) }
    }

    fn signal(&self, signal: Signal) -> bool {
        self.id.is_some_and(|id| self.leader.signal_group(id, signal))
    }

    fn kill(&mut self) {
        self.signal(Signal::Kill);
        self.id = None;
        self.leader.kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Stderr {
    /// A child whose standard error fills up would stall.
    async fn drain(&self, mut reader: Reader) {
        let mut buffer = vec![0; 8192];
        while let Ok(read @ 1..) =
            poll_fn(|cx| Pin::new(&mut reader).poll_read(cx, &mut buffer)).await
        {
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
