//! Starts a server as a child process.

use std::{
    io,
    process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::Arc,
    thread,
};

use futures_channel::oneshot;
use futures_io::{AsyncRead, AsyncWrite};
use mcp_service::{
    BoxFuture, CallError, Client, ClientBuilder,
    adapter::{self, Child, Pipe, Process, Runtime},
};

use self::{
    platform::{Group, Launcher},
    program::Program,
};
use crate::Stream;

#[cfg(any(windows, test))]
mod lookup;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod program;

/// Starts `command` in a session of its own, or on Windows a job, and connects to it.
pub async fn connect_child<R, W>(
    builder: &ClientBuilder,
    runtime: Arc<dyn Runtime>,
    mut command: Command,
    reader: impl Fn(Stream) -> io::Result<R>,
    writer: impl Fn(Stream) -> io::Result<W>,
) -> Result<Client, CallError>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let program = Program::of(&mut command);
    #[cfg(windows)]
    let mut command = lookup::resolve(command, &program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut launcher = Launcher::new(command);
    let mut start = move || {
        let Spawned { stdin, stdout, stderr, wait, group } = launcher.spawn()?;
        let process = Running::new(group, wait)?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (stdin, stdout, stderr) else {
            return Err(io::Error::other("its standard streams are not piped"));
        };
        let pipe = Pipe::new(reader(Stream::pipe(stdout)?)?, writer(Stream::pipe(stdin)?)?);
        Ok(Child::new(pipe, reader(Stream::pipe(stderr)?)?, process))
    };
    let spawn = move || start().map_err(|error| CallError::Closed(program.explain(&error)));
    adapter::connect_child(builder, runtime, spawn).await
}

struct Spawned {
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    wait: Wait,
    group: Group,
}

/// Blocks until the child itself has exited.
type Wait = Box<dyn FnOnce() -> io::Result<ExitStatus> + Send>;

struct Running {
    /// `None` once it has been killed, since its number may then be given to another.
    group: Option<Group>,
    /// `None` once it has given the status.
    exit: Option<oneshot::Receiver<io::Result<ExitStatus>>>,
    status: Option<ExitStatus>,
}

impl Running {
    fn new(group: Group, wait: Wait) -> io::Result<Self> {
        let (sender, receiver) = oneshot::channel();
        let running = Self { group: Some(group), exit: Some(receiver), status: None };
        // A runtime's pool of blocking threads is bounded, and tokio cannot shut down while one waits.
        thread::Builder::new().name("mcp-child".into()).spawn(|| _ = sender.send(wait()))?;
        Ok(running)
    }
}

impl Process for Running {
    fn wait(&mut self) -> BoxFuture<'_, Option<ExitStatus>> {
        Box::pin(async {
            if let Some(exit) = &mut self.exit {
                self.status = exit.await.ok().and_then(Result::ok);
                self.exit = None;
            }
            self.status
        })
    }

    fn terminate(&mut self) {
        if let Some(group) = &self.group {
            group.terminate();
        }
    }

    fn has_survivors(&self) -> bool {
        self.group.as_ref().is_some_and(Group::has_survivors)
    }

    fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            group.kill();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
