//! Starts servers, when the host starts and while it runs.

use std::{collections::HashMap, sync::Arc, time::Duration};

use mcp_proto::{CallError, Notification};

use super::{
    fleet::Fleet,
    member::{Link, Member, Profile},
    origin::Origin,
    source::{Connect, Endpoint, Source},
    supervisor::Supervisor,
};
use crate::{BoxFuture, Client, ClientBuilder};

pub(super) struct Launcher {
    pub(super) options: Options,
    pub(super) reach: Arc<Reach>,
}

/// Connects to a server of a configuration file.
type Reach =
    dyn Fn(ClientBuilder, Endpoint) -> BoxFuture<'static, Result<Client, CallError>> + Send + Sync;

/// What a host's builder says of its servers, present and future.
#[derive(Clone)]
pub(super) struct Options {
    pub(super) client: ClientBuilder,
    pub(super) configurers: Vec<Arc<Configurer>>,
    pub(super) listeners: Vec<Arc<Listener>>,
    pub(super) prefixes_names: bool,
    pub(super) reconnects: bool,
    pub(super) max_silence: Duration,
    pub(super) max_silence_of: HashMap<String, Duration>,
}

type Configurer = dyn Fn(&str, ClientBuilder) -> ClientBuilder + Send + Sync;
type Listener = dyn Fn(&str, &Notification) + Send + Sync;

/// A server that is to be started.
#[derive(Clone)]
pub(super) struct Plan {
    pub(super) name: Arc<str>,
    pub(super) source: Source,
    pub(super) origin: Origin,
}

impl Launcher {
    /// Servers that start together get prefixes that do not depend on their order.
    pub(super) fn launch_all(&self, fleet: &Arc<Fleet>, plans: Vec<Plan>) {
        let mut prefixes = self.prefixes(&plans);
        for (place, plan) in plans.into_iter().enumerate() {
            self.start(fleet, plan, prefixes.remove(&place));
        }
    }

    pub(super) fn launch(&self, fleet: &Arc<Fleet>, plan: Plan) -> Arc<Member> {
        let prefix = self.prefixes(std::slice::from_ref(&plan)).remove(&0);
        self.start(fleet, plan, prefix)
    }

    /// Brings the servers that came from the file of `config` in line with it.
    #[cfg(feature = "config")]
    pub(super) fn apply(&self, fleet: &Arc<Fleet>, config: crate::HostConfig) {
        let mut plans = Plan::all_of(config.clone());
        for member in fleet.members() {
            let Some(earlier) = member.origin.version_of(&config) else { continue };
            if earlier.agrees_on(&member.name, &config) {
                plans.retain(|plan| plan.name != member.name);
            } else if !plans.iter().any(|plan| plan.name == member.name) {
                fleet.remove(&member);
            }
        }
        self.launch_all(fleet, plans);
    }

    fn start(&self, fleet: &Arc<Fleet>, plan: Plan, prefix: Option<String>) -> Arc<Member> {
        let (Plan { name, source, origin }, options) = (plan, &self.options);
        let (client, connect) = (options.client_for(&name), self.connector(source));
        let max_silence = *options.max_silence_of.get(&*name).unwrap_or(&options.max_silence);
        let link = match connect {
            Some(_) => Link::Connecting { since: fleet.now() },
            None => Link::Disabled,
        };
        // The guard comes first, so that a close which finds the server also waits for it.
        let (_guard, call_timeout) = (fleet.shutdown.guard(), client.call_timeout());
        let (member, replaced) = fleet.add(Profile { name, prefix, call_timeout, origin, link });
        let Some(connect) = connect else {
            // Whatever takes its place in turn must wait for the process that it has replaced.
            let disabled = member.clone();
            fleet.runtime.spawn(Box::pin(async move {
                if let Some(replaced) = replaced {
                    replaced.gone.wait().await;
                }
                disabled.gone.set();
            }));
            return member;
        };
        let supervisor = Supervisor {
            fleet: fleet.clone(),
            member: member.clone(),
            client,
            connect,
            reconnects: options.reconnects,
            max_silence,
            current: None,
            attempts: 0,
            _guard,
        };
        fleet.runtime.spawn(Box::pin(supervisor.run(replaced)));
        member
    }

    /// By the plan's place.
    fn prefixes(&self, plans: &[Plan]) -> HashMap<usize, String> {
        if !self.options.prefixes_names {
            return HashMap::new();
        }
        Fleet::prefixes_for(&Vec::from_iter(plans.iter().map(|plan| &*plan.name)))
    }

    fn connector(&self, source: Source) -> Option<Connect> {
        let reach = self.reach.clone();
        match source {
            Source::Code(connect) => Some(connect),
            Source::Configured(server) => Some(Arc::new(move |client| {
                let (server, reach) = (server(), reach.clone());
                Box::pin(async move { server?.connect(client, &*reach).await })
            })),
            Source::Disabled => None,
        }
    }
}

impl Options {
    fn client_for(&self, name: &Arc<str>) -> ClientBuilder {
        let mut client = self.client.clone();
        for configure in &self.configurers {
            client = configure(name, client);
        }
        for listener in &self.listeners {
            let (name, listener) = (name.clone(), listener.clone());
            client = client.on_notification(move |notification| listener(&name, notification));
        }
        client
    }
}

impl Plan {
    pub(super) fn new(name: &str, source: Source) -> Self {
        Self { name: name.into(), source, origin: Origin::Code }
    }

    #[cfg(feature = "config")]
    pub(super) fn all_of(config: crate::HostConfig) -> Vec<Self> {
        let origin = Origin::Config(Arc::new(config.clone()));
        let plan = |(name, source): (String, _)| Self {
            origin: origin.clone(),
            ..Self::new(&name, source)
        };
        config.into_sources().map(plan).collect()
    }
}
