//! How a host reaches each of its servers.

use std::{process::Command, sync::Arc, time::Duration};

use mcp_proto::{CallError, Revision};

use crate::{
    BoxFuture, Client, ClientBuilder,
    client::{ToolFilter, ToolRules},
};

pub(super) type Connect =
    Arc<dyn Fn(ClientBuilder) -> BoxFuture<'static, Result<Client, CallError>> + Send + Sync>;

#[derive(Clone)]
#[cfg_attr(not(feature = "config"), expect(dead_code))]
pub(crate) enum Source {
    Code(Connect),
    Configured(Arc<dyn Fn() -> Result<Configured, CallError> + Send + Sync>),
    Disabled,
}

impl Source {
    pub(crate) fn code<F, Fut>(connect: F) -> Self
    where
        F: Fn(ClientBuilder) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Client, CallError>> + Send + 'static,
    {
        Self::Code(Arc::new(move |client| Box::pin(connect(client))))
    }
}

/// What a configuration file says of a server.
pub(crate) struct Configured {
    pub(super) endpoint: Endpoint,
    pub(super) filter: Option<Box<dyn ToolFilter>>,
    pub(super) timeout: Option<Duration>,
    pub(super) revision: Option<Revision>,
}

impl Configured {
    pub(super) async fn connect<Fut: Future<Output = Result<Client, CallError>>>(
        self,
        mut builder: ClientBuilder,
        connect: impl FnOnce(ClientBuilder, Endpoint) -> Fut,
    ) -> Result<Client, CallError> {
        let timeout = self.timeout.filter(|_| !builder.has_timeout());
        // A shorter timeout holds only for tool calls: it would cut off a server that is slow to start.
        if let Some(longer) = timeout.filter(|timeout| *timeout >= builder.call_timeout()) {
            builder = builder.timeout(longer);
        }
        if let Some(revision) = self.revision.filter(|revision| builder.may_speak(*revision)) {
            builder = builder.revisions(revision);
        }
        let client = connect(builder, self.endpoint).await?;
        client.restrict(ToolRules::new(self.filter, timeout));
        Ok(client)
    }
}

/// Where a configured server is.
#[derive(Debug)]
#[non_exhaustive]
pub enum Endpoint {
    /// In a child process.
    Child(Box<Command>),
    /// At a URL.
    #[cfg(feature = "http")]
    Http(Box<crate::HttpTarget>),
}

impl Endpoint {
    /// The error of a program that lacks the feature to reach it.
    #[doc(hidden)]
    pub fn unreachable(&self) -> CallError {
        match self {
            Self::Child(_) => CallError::InvalidRequest(
                "a server with a command needs the feature `process`".into(),
            ),
            #[cfg(feature = "http")]
            Self::Http(_) => CallError::InvalidRequest(
                "a server at a URL needs the feature `http-client`".into(),
            ),
        }
    }
}
