//! The async server and client, through their public API.
//!
//! Tests run on tokio's paused clock, where a sleep takes no time, unless they need a thread or a
//! process.

mod arguments;
mod audit;
mod budget;
mod calls;
mod catalog;
mod errors;
mod handlers;
mod hooks;
mod host;
mod limits;
mod modules;
#[cfg(unix)]
mod processes;
mod questions;
mod replay;
mod replicas;
mod requesters;
mod runtime;
mod schemas;
mod shapes;
mod support;
mod tasks;
mod users;
mod visibility;
