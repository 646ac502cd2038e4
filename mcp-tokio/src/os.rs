//! Standard streams and child processes.

use std::{
    fs::File,
    io,
    process::{Command, ExitStatus, Stdio},
};

use mcp_service::{
    BoxFuture,
    adapter::{self, Child, Pipe, Process},
};
use tokio::io::{AsyncRead, AsyncWrite};
#[cfg(unix)]
use tokio::net::unix::pipe;

use crate::compat::Compat;

pub(crate) fn stdio() -> io::Result<Pipe> {
    adapter::stdio(|file| reader(file).map(Compat), |file| writer(file).map(Compat))
}

fn reader(file: Option<File>) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match file {
        #[cfg(unix)]
        Some(file) => Box::new(pipe::Receiver::from_file_unchecked(file)?),
        _ => Box::new(tokio::io::stdin()),
    })
}

fn writer(file: Option<File>) -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match file {
        #[cfg(unix)]
        Some(file) => Box::new(pipe::Sender::from_file_unchecked(file)?),
        _ => Box::new(tokio::io::stdout()),
    })
}

pub(crate) fn spawner(command: Command) -> impl FnMut() -> io::Result<Child> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    move || {
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().map(Compat);
        let (stdin, stderr) = (child.stdin.take().map(Compat), child.stderr.take().map(Compat));
        Child::new(child.id(), stdin, stdout, stderr, Leader(child))
    }
}

struct Leader(tokio::process::Child);

impl Process for Leader {
    fn wait(&mut self) -> BoxFuture<'_, io::Result<ExitStatus>> {
        Box::pin(self.0.wait())
    }

    fn kill(&mut self) {
        let _ = self.0.start_kill();
    }

    #[cfg(unix)]
    #[expect(unsafe_code, reason = "std cannot signal a process group")]
    fn signal_group(&self, group: i32, signal: adapter::Signal) -> bool {
        let number = match signal {
            adapter::Signal::Probe => 0,
            adapter::Signal::Terminate => libc::SIGTERM,
            adapter::Signal::Kill => libc::SIGKILL,
        };
        // SAFETY: the call takes no pointer.
        unsafe { libc::killpg(group, number) == 0 }
    }
}
