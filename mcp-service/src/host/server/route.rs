//! Takes a call to its server.

use std::{sync::Arc, time::Duration};

use mcp_proto::CallError;

use super::HostedServer;
use crate::{
    ItemKind, PendingCall,
    client::{Call, Done},
    host::{
        Host, HostError,
        fleet::{Fleet, Wait},
        member::Member,
        search::Search,
    },
    trace::server_span,
};

pub(in crate::host) enum Route {
    To(Arc<Member>),
    /// To the server that the prefix of `name` stood for when the call was built, if it lists `key`.
    Prefixed {
        member: Arc<Member>,
        kind: ItemKind,
        name: String,
        key: String,
    },
    Find {
        kind: ItemKind,
        name: String,
    },
}

impl Route {
    /// Also returns the name as its server knows it.
    pub(in crate::host) fn by_name(fleet: &Fleet, kind: ItemKind, name: &str) -> (Self, String) {
        match fleet.split_prefix(kind, name) {
            Some((member, key)) => {
                (Self::Prefixed { member, kind, name: name.into(), key: key.into() }, key.into())
            }
            None => (Self::Find { kind, name: name.into() }, name.into()),
        }
    }

    pub(in crate::host) fn call<T: 'static>(
        self,
        host: &Host,
        call: Call,
        read: fn(HostedServer, Done) -> Result<T, CallError>,
    ) -> PendingCall<T, HostError> {
        let host = host.clone();
        PendingCall::new(call, move |mut call| async move {
            let fleet = host.fleet();
            let mut wait = self.wait(fleet, call.timeout);
            let server = self.resolve(&host, wait).await?;
            if fleet.hooks.apply_to(&call) {
                // Nobody is asked about a call that cannot be sent, and asking uses up no time.
                server.connection(wait).await?;
                call = fleet.hooks.screen(&server.member, call).await?;
                wait = fleet.wait(call.timeout.unwrap_or(server.member.call_timeout));
            }
            let done = call.start(server.connection(wait).await?.client).await;
            let _span = server_span(server.name()).entered();
            done.and_then(|done| read(server.clone(), done)).map_err(|e| server.member.failed(e))
        })
    }

    /// A wait for `timeout`, or else for that of the server if it is known.
    pub(in crate::host) fn wait(&self, fleet: &Fleet, timeout: Option<Duration>) -> Wait {
        fleet.wait(timeout.unwrap_or(match self {
            Self::To(member) | Self::Prefixed { member, .. } => member.call_timeout,
            Self::Find { .. } => fleet.call_timeout,
        }))
    }

    pub(in crate::host) async fn resolve(
        self,
        host: &Host,
        wait: Wait,
    ) -> Result<HostedServer, HostError> {
        let fleet = host.fleet();
        match self {
            Self::To(member) => Ok(HostedServer::new(host, member)),
            Self::Prefixed { member, kind, name, key } => {
                let server = HostedServer::new(host, member);
                server.connection(wait).await?;
                let search = Search { fleet, kind, name: &key, wait };
                if !search.is_on(&server.member).await? {
                    return Err(HostError::NotFound { kind, name, failures: Vec::new() });
                }
                Ok(server)
            }
            Self::Find { kind, name } => {
                let owner = Search { fleet, kind, name: &name, wait }.among_all().await?;
                Ok(HostedServer::new(host, owner))
            }
        }
    }
}
