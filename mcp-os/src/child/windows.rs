//! A child is in a job from before its first instruction. Windows ends the job if this process dies.

use std::{any::Any, fs::File, io, process::Command};

use process_wrap::std::{
    ChildWrapper, CommandWrap, CreationFlags, JobObject, JobObjectChild, JobObjectHandle,
    KillOnDrop,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::Spawned;

pub(super) struct Launcher(CommandWrap);

impl Launcher {
    pub(super) fn new(command: Command) -> Self {
        // On our console a prompt can be answered, and a new group does not get our Ctrl-C.
        // If we have none, Windows would open a window for the child.
        let has_console = File::open("CONIN$").is_ok();
        let flags = if has_console { CREATE_NEW_PROCESS_GROUP } else { CREATE_NO_WINDOW };
        let mut command = CommandWrap::from(command);
        command.wrap(CreationFlags(flags)).wrap(KillOnDrop).wrap(JobObject);
        Self(command)
    }

    pub(super) fn spawn(&mut self) -> io::Result<Spawned> {
        let child: Box<dyn Any> = self.0.spawn()?;
        let mut child =
            child.downcast::<JobObjectChild>().map_err(|_| io::Error::other("it is in no job"))?;
        Ok(Spawned {
            stdin: child.stdin().take(),
            stdout: child.stdout().take(),
            stderr: child.stderr().take(),
            group: Group(child.job_handle().clone()),
            // The job's own `wait` would also wait for what the child has started.
            wait: Box::new(move || child.inner_mut().wait()),
        })
    }
}

pub(super) struct Group(JobObjectHandle);

impl Group {
    /// Windows has no gentler way.
    pub(super) fn terminate(&self) {
        let _ = self.0.terminate(1);
    }

    /// None can outlast [`Self::terminate`].
    pub(super) fn has_survivors(&self) -> bool {
        false
    }

    pub(super) fn kill(self) {
        self.terminate();
    }
}
