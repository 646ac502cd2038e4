//! Child processes.

use std::{
    io,
    process::{Command, ExitStatus, Stdio},
};

use mcp_service::{
    BoxFuture, CallError, Client, ClientBuilder,
    adapter::{self, Child, Process},
};

use crate::{compat::Compat, runtime::Tokio};

/// Starts a server as a child process, and connects to it.
///
/// `command` gives the program, its arguments, its environment and its directory. The child's
/// standard error goes to `tracing`, and its last lines into the error if the child dies. When the
/// client closes, the child's input is closed; two seconds later its process group gets `SIGTERM`,
/// and two seconds after that `SIGKILL`. Needs the `process` feature.
pub async fn connect_child(client: ClientBuilder, command: Command) -> Result<Client, CallError> {
    adapter::connect_child(&client, Tokio::current(), command, spawner).await
}

fn spawner(command: Command) -> impl FnMut() -> io::Result<Child> {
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
            _ => return false,
        };
        // SAFETY: the call takes no pointer.
        unsafe { libc::killpg(group, number) == 0 }
    }
}
