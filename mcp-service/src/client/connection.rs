//! A connection from its handshake to its end, on any transport.

use std::{future::pending, sync::Arc};

use futures_lite::future::or;
use mcp_proto::{CallError, ClientConfig, ClientSession, Request, types::Listen};

use super::{
    Client, ClientBuilder,
    callbacks::Callbacks,
    calling::{Calling, Signals},
};
use crate::{hub::Hub, runtime::SharedRuntime};

/// Keeps a connection open.
pub(super) struct Owner {
    pub(super) hub: Arc<Hub<Calling>>,
    pub(super) signals: Arc<Signals>,
    pub(super) callbacks: Arc<Callbacks>,
}

impl Owner {
    pub(super) fn new(
        builder: &ClientBuilder,
        config: ClientConfig,
        runtime: SharedRuntime,
        set_up: impl FnOnce(&mut Calling),
    ) -> Self {
        let (signals, callbacks) = (Arc::<Signals>::default(), Arc::new(builder.callbacks.clone()));
        let session = ClientSession::new(runtime.now(), config);
        let calling =
            Calling::new(session, callbacks.clone(), callbacks.listen(&*runtime), signals.clone());
        let hub = Hub::new(calling, runtime);
        // This also starts the handshake's timer.
        hub.with(|calling, _| set_up(calling));
        Self { hub, signals, callbacks }
    }

    /// Spawns the transport. Even if its runtime drops it, the session is closed and nothing hangs.
    pub(super) fn drive(&self, transport: impl Future<Output = ()> + Send + 'static) {
        struct Finish(Arc<Hub<Calling>>, Arc<Signals>);

        impl Drop for Finish {
            fn drop(&mut self) {
                self.0.with(|calling, now| calling.session.close(now, "the runtime has shut down"));
                self.1.finished.set();
            }
        }

        let finish = Finish(self.hub.clone(), self.signals.clone());
        let host = self.callbacks.host.clone().map(|host| (host.guard(), host));
        self.hub.runtime.spawn(Box::pin(async move {
            let finish = finish;
            let close_with_host = async {
                if let Some((_, host)) = &host {
                    host.begun().await;
                    finish
                        .0
                        .with(|calling, now| calling.session.close(now, "the host has ended it"));
                }
                pending().await
            };
            or(close_with_host, transport).await;
        }));
    }

    /// Waits for the handshake to end.
    pub(super) async fn ready(self, builder: &ClientBuilder) -> Result<Client, CallError> {
        self.signals.settled.wait().await;
        let server = self.hub.with(|Calling { session, server, closed_by, .. }, now| {
            // A host subscribes by itself.
            let wants_changes =
                !self.callbacks.listeners.is_empty() && self.callbacks.host.is_none();
            if wants_changes && server.is_some() {
                session.request(now, Request::new(&Listen::new(session.announced())));
            }
            server.clone().ok_or_else(|| closed_by.clone().unwrap_or(CallError::Cancelled))
        })?;
        #[cfg(feature = "opentelemetry")]
        if let Some(spans) = self.callbacks.spans.clone() {
            let timing = spans.time_session(server.clone(), self.signals.closed.clone());
            self.hub.runtime.spawn(Box::pin(timing));
        }
        Ok(Client::new(self, server, builder.strict_output))
    }

    pub(super) fn close(&self) {
        self.hub.with(|calling, now| calling.session.close(now, "the client was closed"));
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}
