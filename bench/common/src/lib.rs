//! What the measured programs share, so that they differ only in their SDK.

use std::net::{Ipv4Addr, TcpListener};

use tokio::{runtime::Builder, task::JoinSet};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A server for `load` to measure.
#[derive(clap::Parser)]
pub struct ServerOptions {
    /// Run on tokio's default pool, instead of on one thread
    #[arg(long)]
    pub pool: bool,
    /// Serve HTTP on a loopback port, which is printed, instead of stdio
    #[arg(long)]
    http: bool,
}

impl ServerOptions {
    /// `None` means stdio.
    pub fn listener(&self) -> Result<Option<TcpListener>> {
        if !self.http {
            return Ok(None);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        println!("{}", listener.local_addr()?.port());
        Ok(Some(listener))
    }
}

/// A client for `load` to measure. It calls `echo` on its standard streams until it is killed.
#[derive(clap::Parser)]
pub struct ClientOptions {
    /// Speak 2026-07-28, instead of 2025-11-25
    #[arg(long)]
    pub modern: bool,
}

/// Runs `main` as `#[tokio::main]` would.
pub fn block_on(pool: bool, main: impl Future<Output = Result>) -> Result {
    let mut builder =
        if pool { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    builder.enable_all().build()?.block_on(main)
}

/// Keeps 64 calls in flight until one fails. `echo` says whether it got its text back.
pub async fn keep_calling<F>(echo: impl Fn(String) -> F + Clone + Send + 'static) -> Result
where
    F: Future<Output = Result<bool>> + Send,
{
    let mut callers = JoinSet::new();
    for first in 0..64_u64 {
        let echo = echo.clone();
        callers.spawn(async move {
            let mut stamp = first;
            while echo(format!("{stamp}{}", "abcdefgh".repeat(7))).await? {
                stamp += 64;
            }
            Err("a result was wrong".into())
        });
    }
    callers.join_next().await.expect("there are callers")?
}
