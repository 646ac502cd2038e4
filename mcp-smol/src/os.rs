//! Standard streams and child processes.

use std::{io, process::Command};

use mcp_service::{
    BoxFuture,
    adapter::{self, Child, Pipe, Process},
};
use smol::{
    Unblock,
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ExitStatus, Stdio},
};

pub(crate) fn stdio() -> io::Result<Pipe> {
    adapter::stdio(
        |file| match file {
            #[cfg(unix)]
            Some(file) => smol::Async::new_nonblocking(file).map(AsyncReadExt::boxed_reader),
            _ => Ok(Unblock::new(io::stdin()).boxed_reader()),
        },
        |file| match file {
            #[cfg(unix)]
            Some(file) => smol::Async::new_nonblocking(file).map(AsyncWriteExt::boxed_writer),
            _ => Ok(Unblock::new(io::stdout()).boxed_writer()),
        },
    )
}

pub(crate) fn spawner(command: Command) -> impl FnMut() -> io::Result<Child> {
    let mut command = smol::process::Command::from(command);
    move || {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Child::new(
            Some(child.id()),
            child.stdin.take(),
            child.stdout.take(),
            child.stderr.take(),
            Leader(child),
        )
    }
}

struct Leader(smol::process::Child);

impl Process for Leader {
    fn wait(&mut self) -> BoxFuture<'_, io::Result<ExitStatus>> {
        Box::pin(self.0.status())
    }

    fn kill(&mut self) {
        let _ = self.0.kill();
    }

    #[cfg(unix)]
    fn signal_group(&self, group: i32, signal: adapter::Signal) -> bool {
        use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

        let send = |group| match signal {
            adapter::Signal::Probe => test_kill_process_group(group),
            adapter::Signal::Terminate => kill_process_group(group, Signal::TERM),
            adapter::Signal::Kill => kill_process_group(group, Signal::KILL),
        };
        Pid::from_raw(group).is_some_and(|group| send(group).is_ok())
    }
}
