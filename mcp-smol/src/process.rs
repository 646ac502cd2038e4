use std::{io, process::Command};

use mcp_service::{
    BoxFuture, CallError, Client, ClientBuilder,
    adapter::{self, Child, Process},
};
use smol::process::{ExitStatus, Stdio};

use crate::Spawner;

/// Starts a server as a child process, and connects to it.
///
/// `command` gives the program, its arguments, its environment and its directory. The child's
/// standard error goes to `tracing`, and its last lines into the error if the child dies. When the
/// client closes, the child's input is closed; two seconds later its process group gets `SIGTERM`,
/// and two seconds after that `SIGKILL`. An executor that never shuts down, as the global one does
/// not, drops nothing at exit: call [`Client::close`] before returning from `main`.
pub async fn connect_child(client: ClientBuilder, command: Command) -> Result<Client, CallError> {
    Spawner::global().connect_child(client, command).await
}

impl Spawner {
    /// [`connect_child`] on this executor.
    pub async fn connect_child(
        &self,
        client: ClientBuilder,
        command: Command,
    ) -> Result<Client, CallError> {
        adapter::connect_child(&client, self.runtime(), command, spawner).await
    }
}

fn spawner(command: Command) -> impl FnMut() -> io::Result<Child> {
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
            _ => Err(rustix::io::Errno::INVAL),
        };
        Pid::from_raw(group).is_some_and(|group| send(group).is_ok())
    }
}
