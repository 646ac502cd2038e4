//! A child leads a session, and so a process group.
//!
//! A group alone would be a background job on our terminal, which is stopped as soon as it reads
//! from that, as `ssh` and `sudo` do for a password. A new session has no terminal, so they fail at
//! once and say why.

use std::{ffi::c_int, io, os::unix::process::CommandExt, process::Command};

use super::Spawned;

pub(super) struct Launcher(Command);

impl Launcher {
    #[expect(unsafe_code, reason = "std cannot start a session")]
    pub(super) fn new(mut command: Command) -> Self {
        // SAFETY: these calls take no pointer, and are among those allowed between `fork` and `exec`.
        unsafe {
            let ours = libc::getpgrp();
            command.pre_exec(move || {
                // If the command asked for a group of its own, the child must leave that first.
                if libc::setsid() == -1 && (libc::setpgid(0, ours) == -1 || libc::setsid() == -1) {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            });
        }
        Self(command)
    }

    pub(super) fn spawn(&mut self) -> io::Result<Spawned> {
        let mut child = self.0.spawn()?;
        Ok(Spawned {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            group: Group(child.id().cast_signed()),
            wait: Box::new(move || child.wait()),
        })
    }
}

pub(super) struct Group(libc::pid_t);

impl Group {
    pub(super) fn terminate(&self) {
        self.signal(libc::SIGTERM);
    }

    pub(super) fn has_survivors(&self) -> bool {
        self.signal(0)
    }

    pub(super) fn kill(self) {
        self.signal(libc::SIGKILL);
    }

    #[expect(unsafe_code, reason = "std cannot signal a process group")]
    fn signal(&self, signal: c_int) -> bool {
        // SAFETY: the call takes no pointer.
        unsafe { libc::killpg(self.0, signal) == 0 }
    }
}
