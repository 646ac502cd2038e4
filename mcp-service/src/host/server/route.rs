//! Takes a call to its server.

use mcp_proto::CallError;

use super::HostedServer;
use crate::{
    ItemKind, PendingCall,
    client::{Call, Done},
    host::{
        Host, HostError,
        fleet::{Fleet, Wait},
        search::Search,
    },
    trace::server_span,
};

pub(in crate::host) enum Route {
    To(usize),
    Find { kind: ItemKind, name: String },
}

impl Route {
    /// Also returns the name as its server knows it.
    pub(in crate::host) fn by_name(fleet: &Fleet, kind: ItemKind, name: &str) -> (Self, String) {
        let key = fleet.split_prefix(kind, name).map_or(name, |(_, key)| key);
        (Self::Find { kind, name: name.into() }, key.into())
    }

    pub(in crate::host) fn call<T: 'static>(
        self,
        host: &Host,
        call: Call,
        read: fn(HostedServer, Done) -> Result<T, CallError>,
    ) -> PendingCall<T, HostError> {
        let host = host.clone();
        PendingCall::new(call, move |call| async move {
            let wait = host.fleet().wait(call.timeout);
            let server = self.resolve(&host, wait).await?;
            let done = call.start(server.connection(wait).await?.client).await;
            let _span = server_span(server.name()).entered();
            done.and_then(|done| read(server.clone(), done)).map_err(|e| server.member().failed(e))
        })
    }

    pub(in crate::host) async fn resolve(
        self,
        host: &Host,
        wait: Wait,
    ) -> Result<HostedServer, HostError> {
        let (fleet, kind, name) = match self {
            Self::To(index) => return Ok(HostedServer::new(host, index)),
            Self::Find { kind, name } => (host.fleet(), kind, name),
        };
        let Some((index, key)) = fleet.split_prefix(kind, &name) else {
            let owner = Search { fleet, kind, name: &name, wait }.among_all().await?;
            return Ok(HostedServer::new(host, owner));
        };
        let server = HostedServer::new(host, index);
        server.connection(wait).await?;
        let is_listed = Search { fleet, kind, name: key, wait }.is_on(index).await?;
        is_listed.then_some(server).ok_or(HostError::NotFound { kind, name, failures: Vec::new() })
    }
}
