use std::{io, sync::Arc, task::Context};

use async_signal::{Signal, Signals};
use mcp_service::{HttpOptions, HttpService, Server, adapter};
use smol::{
    Async,
    net::{AsyncToSocketAddrs, TcpListener},
    stream::StreamExt,
};
use smol_hyper::rt::FuturesIo;

use crate::Spawner;

#[cfg(unix)]
const STOP_SIGNALS: &[Signal] = &[Signal::Int, Signal::Term];
#[cfg(not(unix))]
const STOP_SIGNALS: &[Signal] = &[Signal::Int];

/// Serves Streamable HTTP at `/mcp` until Ctrl-C or `SIGTERM`, and then shuts down gracefully.
///
/// It takes those signals over for the life of the process, and accepts only a loopback `Host`. For
/// anything else see [`serve_http_with`]. Needs the `http-server` feature.
pub async fn serve_http(server: Server, address: impl AsyncToSocketAddrs) -> io::Result<()> {
    Spawner::global().serve_http(server, address).await
}

/// Completes at Ctrl-C or `SIGTERM`. It takes those signals over for the life of the process.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut signals = Signals::new(STOP_SIGNALS)?;
    Ok(async move { drop(signals.next().await) })
}

/// A server as a tower service, to mount in hyper or to give to [`serve_http_with`].
pub fn http_service(server: Server, options: HttpOptions) -> HttpService {
    Spawner::global().http_service(server, options)
}

/// Serves `service` at `/mcp`, on the executor that it was made for, until `shutdown` completes.
/// Work under way then finishes as [`HttpService::shut_down`] describes.
pub async fn serve_http_with(
    service: HttpService,
    listener: TcpListener,
    shutdown: impl Future<Output = ()>,
) {
    let listener = Arc::<Async<std::net::TcpListener>>::from(listener);
    let accept = move |cx: &mut Context<'_>| {
        loop {
            match listener.get_ref().accept() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::task::ready!(listener.poll_readable(cx))?
                }
                accepted => {
                    let (socket, peer) = accepted?;
                    let _ = socket.set_nodelay(true);
                    return Ok((FuturesIo::new(Async::new(socket)?), Some(peer.ip()))).into();
                }
            }
        }
    };
    adapter::serve_http(service, accept, mcp_service_os::free_descriptors(), shutdown).await;
}

impl Spawner {
    /// [`serve_http`] on this executor.
    pub async fn serve_http(
        &self,
        server: Server,
        address: impl AsyncToSocketAddrs,
    ) -> io::Result<()> {
        let (listener, stop) = (TcpListener::bind(address).await?, stop_signal()?);
        serve_http_with(self.http_service(server, HttpOptions::new()), listener, stop).await;
        Ok(())
    }

    /// [`http_service`] on this executor.
    pub fn http_service(&self, server: Server, options: HttpOptions) -> HttpService {
        HttpService::new(server, self.runtime(), options)
    }
}
