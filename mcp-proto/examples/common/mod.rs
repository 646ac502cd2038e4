//! What a session leaves to its driver: clocks, entropy and pipes.

use std::{
    io::{self, ErrorKind, Read, Write},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use mcp_proto::{ClientSession, Entropy, Now, Session, StreamId};

pub(crate) fn now() -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { mono: START.elapsed(), unix: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
}

pub(crate) fn entropy() -> Entropy {
    Entropy::new(|bytes| getrandom::fill(bytes).expect("the system has no random bytes"))
}

/// Something that another thread has for the session.
pub(crate) type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Lets a session wait for its peer, other threads and its timers at once.
pub(crate) struct Inbox<S> {
    pub(crate) sender: SyncSender<Job<S>>,
    jobs: Receiver<Job<S>>,
}

impl<S: Session + 'static> Inbox<S> {
    /// Reads `pipe` on a thread, which stays only a few chunks ahead of the session.
    pub(crate) fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let (sender, jobs) = mpsc::sync_channel::<Job<S>>(4);
        let inbox = Self { sender: sender.clone(), jobs };
        thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            loop {
                let bytes = match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => break,
                    Ok(length) => buffer[..length].to_vec(),
                };
                sender.send(Box::new(move |session| session.handle_bytes(now(), &bytes)))?;
            }
            sender.send(Box::new(|session| session.handle_stream_closed(now(), StreamId::MAIN)))
        });
        inbox
    }

    /// Blocks until there is input or a timer is due, and tells the session.
    pub(crate) fn wait(&self, session: &mut S) {
        let deadline = session.poll_timeout().unwrap_or(Duration::MAX);
        if let Ok(job) = self.jobs.recv_timeout(deadline.saturating_sub(now().mono)) {
            job(session);
        }
        session.handle_timeout(now());
    }

    /// Never blocks, and takes a bounded amount of input however fast the peer writes.
    pub(crate) fn poll(&self, session: &mut S) {
        self.jobs.try_iter().take(16).for_each(|job| job(session));
        session.handle_timeout(now());
    }
}

/// A server in a child process. Dropping it waits for it to exit, and kills it if it does not.
pub(crate) struct Server {
    pub(crate) inbox: Inbox<ClientSession>,
    outbox: Option<Sender<Vec<u8>>>,
    child: Child,
}

impl Server {
    /// Starts the command that this program's arguments make up.
    pub(crate) fn start() -> io::Result<Self> {
        let mut words = std::env::args_os().skip(1);
        let program = words.next().ok_or_else(|| io::Error::other("name a server's command"))?;
        let mut command = Command::new(program);
        let mut child = command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("piped");

        // A client that blocked on a write would stop reading, and both pipes could fill.
        let (outbox, chunks) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || chunks.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
        Ok(Self { inbox: Inbox::new(stdout), outbox: Some(outbox), child })
    }

    /// Sends what the client has to say, without blocking.
    pub(crate) fn transmit(&self, client: &mut ClientSession) {
        let mut bytes = Vec::new();
        client.poll_transmit(StreamId::MAIN, &mut bytes);
        if !bytes.is_empty() && self.outbox.as_ref().is_some_and(|to| to.send(bytes).is_err()) {
            client.close(now(), "the server's input closed");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes the server's input, which asks it to exit.
        self.outbox = None;
        let patience = Instant::now() + Duration::from_secs(2);
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < patience {
            thread::sleep(Duration::from_millis(10));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
