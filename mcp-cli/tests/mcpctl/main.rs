//! Runs `mcpctl` as a user does, against a server in this process.

mod accounts;
mod calls;
mod errors;
mod files;
mod listings;
mod serve;
mod skills;
mod support;
mod targets;
#[cfg(unix)]
mod terminal;
mod watch;
