//! The process under test, and what the kernel knows about it.

use std::{
    io::BufReader,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Duration,
};

use bench_wire::Result;
use nix::{time::clock_getcpuclockid, unistd::Pid};

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn start(
        command: &[String],
        more: &[&str],
    ) -> Result<(Self, ChildStdin, BufReader<ChildStdout>)> {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .args(more)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("piped");
        Ok((Self(child), input, BufReader::with_capacity(1 << 16, output)))
    }

    /// The time that all its threads have used, in the kernel too. /proc counts only in 10 ms.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.0.id().try_into()?))?.now()?.into())
    }

    /// Its resident memory in bytes. Unlike `status`, this file is exact.
    pub fn resident(&self) -> Result<u64> {
        let sums = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.0.id()))?;
        let kib = sums.split_whitespace().skip_while(|&word| word != "Rss:").nth(1);
        Ok(kib.ok_or("the process is gone")?.parse::<u64>()? * 1024)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
