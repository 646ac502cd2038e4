//! What all parts of a gateway share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_proto::{
    ServerSession, User,
    extension::{Kind, Spec},
};

use crate::{
    ClientBuilder, Host, HostBuilder,
    runtime::SharedRuntime,
    server::WeakServer,
    sync::{Shutdown, lock},
};

pub(super) struct Settings {
    pub(super) options: Options,
    pub(super) runtime: SharedRuntime,
    pub(super) start_host: StartHost,
    pub(super) servers: Servers,
    pub(super) shutdown: Arc<Shutdown>,
}

type StartHost = Box<dyn Fn(HostBuilder) -> Host + Send + Sync>;

impl Settings {
    pub(super) fn new(options: Options, runtime: SharedRuntime, start_host: StartHost) -> Self {
        Self { options, runtime, start_host, servers: Servers::default(), shutdown: Arc::default() }
    }

    /// Those that the gateway knows.
    pub(super) fn extensions(&self) -> impl Iterator<Item = &'static Spec> {
        self.options.client.extensions().iter().copied()
    }

    /// Each kind of item that those have, with its extension and the method that lists it.
    pub(super) fn lists(
        &self,
    ) -> impl Iterator<Item = (&'static Kind, &'static Spec, &'static str)> {
        self.extensions().flat_map(|spec| {
            spec.rules().iter().filter_map(move |rule| Some((rule.listed()?, spec, rule.name())))
        })
    }

    /// The topic that the notification `method` announces, if it is one of theirs.
    pub(super) fn topic_of(&self, method: &str) -> Option<&'static str> {
        self.extensions()
            .flat_map(Spec::topics)
            .find(|(_, its)| *its == method)
            .map(|(topic, _)| topic)
    }
}

/// See the builder's methods.
pub(super) struct Options {
    pub(super) client: ClientBuilder,
    pub(super) max_connections: usize,
    pub(super) idle_timeout: Duration,
    pub(super) patience: Duration,
    pub(super) prefixes_names: bool,
    pub(super) shares_connections: bool,
}

/// The servers that the gateway is part of.
#[derive(Default)]
pub(super) struct Servers(Mutex<Vec<WeakServer>>);

impl Servers {
    pub(super) fn add(&self, server: WeakServer) {
        let mut all = lock(&self.0);
        all.retain(|server| server.upgrade().is_some());
        all.push(server);
    }

    /// Acts on the sessions of those users who are meant.
    pub(super) fn with_sessions(
        &self,
        is_meant: impl Fn(&User) -> bool,
        act: impl Fn(&mut ServerSession),
    ) {
        let all = lock(&self.0).clone();
        for server in all.iter().filter_map(WeakServer::upgrade) {
            server.with_sessions(&is_meant, &act);
        }
    }
}
