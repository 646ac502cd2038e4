//! A server as a child process, in a process group of its own.

use std::{
    io,
    process::{ExitStatus, Stdio},
};

use mcp_service::{
    BoxFuture,
    adapter::{Child, Pipe, Process},
};
use tokio::process::Command;

use crate::compat::Compat;

pub(crate) fn prepare(command: std::process::Command) -> Command {
    let mut command = Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(unix)]
    command.process_group(0);
    command
}

pub(crate) fn spawn(command: &mut Command) -> io::Result<Child> {
    let mut child = command.spawn().map_err(|error| {
        let (program, directory) =
            (command.as_std().get_program(), command.as_std().get_current_dir());
        let place = directory.map(|directory| format!(" in {directory:?}")).unwrap_or_default();
        io::Error::new(error.kind(), format!("cannot start {program:?}{place}: {error}"))
    })?;
    let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
    let ((stdout, stdin), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let group = Group { id: child.id(), leader: child };
    Ok(Child::new(Pipe::new(Compat(stdout), Compat(stdin)), Compat(stderr), group))
}

struct Group {
    leader: tokio::process::Child,
    /// `None` once it has been killed, since the number may then be given to another.
    id: Option<u32>,
}

impl Process for Group {
    fn wait(&mut self) -> BoxFuture<'_, io::Result<ExitStatus>> {
        Box::pin(self.leader.wait())
    }

    fn has_survivors(&self) -> bool {
        #[cfg(unix)]
        return signal(self.id, 0);
        #[cfg(not(unix))]
        false
    }

    fn terminate(&mut self) {
        #[cfg(unix)]
        signal(self.id, libc::SIGTERM);
    }

    fn kill(&mut self) {
        #[cfg(unix)]
        signal(self.id, libc::SIGKILL);
        self.id = None;
        let _ = self.leader.start_kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Returns whether the group had any process to get the signal.
#[cfg(unix)]
#[expect(unsafe_code, reason = "std cannot signal a process group")]
fn signal(group: Option<u32>, signal: libc::c_int) -> bool {
    let group = group.and_then(|group| libc::pid_t::try_from(group).ok());
    // SAFETY: the call takes no pointer.
    group.is_some_and(|group| unsafe { libc::killpg(group, signal) } == 0)
}
