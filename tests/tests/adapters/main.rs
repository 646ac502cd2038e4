//! One suite for every runtime, with clients and servers crossed between them.
//!
//! The tests' own futures run on none of those runtimes: a `Client` can be awaited anywhere.

#![cfg(unix)]

mod failures;
mod gateway;
mod host;
mod runners;
mod secure;
mod stdio;
mod transports;
