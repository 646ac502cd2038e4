//! Takes a call to its server.

use std::time::Duration;

use mcp_proto::CallError;

use super::{
    Host, HostError, HostedServer, ItemKind,
    fleet::{Fleet, SEPARATOR},
    search::Search,
};
use crate::{
    PendingCall,
    client::{Call, Done},
    trace::server_span,
};

pub(super) enum Route {
    To(usize),
    Find { kind: ItemKind, name: String },
}

impl Route {
    /// Also returns the name as its server knows it.
    pub(super) fn by_name(fleet: &Fleet, kind: ItemKind, name: &str) -> (Self, String) {
        let key = split_prefix(fleet, kind, name).map_or(name, |(_, key)| key);
        (Self::Find { kind, name: name.into() }, key.into())
    }

    pub(super) fn call<T: 'static>(
        self,
        host: &Host,
        call: Call,
        read: fn(HostedServer, Done) -> Result<T, CallError>,
    ) -> PendingCall<T, HostError> {
        let host = host.clone();
        PendingCall::new(call, move |call| async move {
            let wait = Wait::new(host.fleet(), call.timeout);
            let server = self.resolve(&host, wait).await?;
            let done = call.start(server.connection(wait).await?.client).await;
            let _span = server_span(server.name()).entered();
            done.and_then(|done| read(server.clone(), done)).map_err(|e| server.member().failed(e))
        })
    }

    pub(super) async fn resolve(self, host: &Host, wait: Wait) -> Result<HostedServer, HostError> {
        let (fleet, kind, name) = match self {
            Self::To(index) => return Ok(HostedServer::new(host, index)),
            Self::Find { kind, name } => (host.fleet(), kind, name),
        };
        let Some((index, key)) = split_prefix(fleet, kind, &name) else {
            let owner = Search { fleet, kind, name: &name, wait }.among_all().await?;
            return Ok(HostedServer::new(host, owner));
        };
        let server = HostedServer::new(host, index);
        server.connection(wait).await?;
        match (Search { fleet, kind, name: key, wait }).is_on(index).await? {
            true => Ok(server),
            false => Err(HostError::NotFound { kind, name, failures: Vec::new() }),
        }
    }
}

fn split_prefix<'a>(fleet: &Fleet, kind: ItemKind, name: &'a str) -> Option<(usize, &'a str)> {
    let (prefix, key) = name.split_once(SEPARATOR).filter(|_| kind.takes_prefix())?;
    Some((*fleet.by_prefix.get(prefix)?, key))
}

/// How long a caller waits for a server to be found and connected.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) timeout: Duration,
    pub(super) deadline: Duration,
}

impl Wait {
    pub(super) fn new(fleet: &Fleet, timeout: Option<Duration>) -> Self {
        let timeout = timeout.unwrap_or(fleet.call_timeout);
        Self { timeout, deadline: fleet.now().saturating_add(timeout) }
    }
}
