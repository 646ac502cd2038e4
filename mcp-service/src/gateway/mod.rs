//! Other servers, offered as part of ours.
//!
//! `route` finds a call's `Upstream`. That lends the call a `Connection` from its `Pool`, and
//! `relay` makes the call there.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use mcp_proto::{Capability, Notification, Reply, Target, http::Mirrors};

pub use self::builder::GatewayBuilder;
use self::{
    settings::Settings, subscriptions::Subscriptions, upstream::Upstream, upstreams::Upstreams,
};
use crate::{
    BoxFuture, ClientBuilder, Context, Error, Host, HostBuilder, ServerBuilder,
    item::{Definition, Item, ItemKind},
    runtime::Runtime,
    server::{Fallback, WeakServer, not_found},
    sync::lock,
};

mod builder;
mod calls;
mod connection;
mod cutoff;
mod downstream;
mod failure;
mod hints;
mod lists;
mod pool;
mod relay;
mod roots;
mod route;
mod settings;
mod subscriptions;
mod upstream;
mod upstreams;

/// Offers what other servers have, to clients of any revision, with their questions and tasks.
///
/// A runtime crate's `start_gateway` makes one, and [`ServerBuilder::gateway`] serves it. Each user
/// gets connections of its own, which open when they are first needed and end when idle. With
/// several servers, tools and prompts are named `server__name`.
///
/// Clones share the connections. They close when the last clone has gone, and every server that has
/// it; [`Gateway::close`] waits for that.
///
/// ```
/// # fn run(gateway: mcp_service::Gateway) -> Result<(), mcp_service::BuildError> {
/// let server = mcp_service::Server::builder("office", "1.0").gateway(&gateway).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

/// The gateway's own tasks hold its parts, but not this.
struct Shared {
    settings: Arc<Settings>,
    upstreams: Arc<Mutex<Arc<Upstreams>>>,
    subscriptions: Arc<Subscriptions>,
    /// The file that its configured servers are from.
    #[cfg(feature = "config")]
    config: Mutex<Option<crate::HostConfig>>,
}

impl Gateway {
    /// Starts a gateway whose connections are all made from `client`: its name and its options.
    /// Its [extensions](ClientBuilder::extension) are those whose items and rules the gateway knows.
    /// Its callbacks for questions are not used, since those go to the gateway's own clients.
    pub fn builder(client: ClientBuilder) -> GatewayBuilder {
        GatewayBuilder::new(client)
    }

    /// Takes a new version of the [configuration](GatewayBuilder::config), and tells clients. Needs
    /// the `config` feature. [`HostConfig::reload`](crate::HostConfig::reload) gives one.
    ///
    /// Only the servers whose entries have changed are added, removed or restarted, and their names
    /// are returned. Calls under way finish on their old connections. If one of those entries cannot
    /// be used, this fails and nothing changes.
    #[cfg(feature = "config")]
    pub fn reconfigure(&self, new: crate::HostConfig) -> Result<Vec<String>, crate::ConfigError> {
        let mut old = lock(&self.0.config);
        let is_changed = |name: &&str| !old.as_ref().is_some_and(|old| old.agrees_on(name, &new));
        let removed = old.iter().flat_map(|old| old.names());
        let removed = removed.filter(|name| new.names().all(|kept| kept != *name));
        let changed =
            Vec::from_iter(new.names().filter(is_changed).chain(removed).map(String::from));
        changed.iter().try_for_each(|name| new.check(name))?;

        let sources = new.clone().into_sources().filter(|(name, _)| changed.contains(name));
        let edited = Arc::new(self.0.upstreams().edited(&changed, sources, &self.0.settings));
        let replaced = std::mem::replace(&mut *lock(&self.0.upstreams), edited);
        *old = Some(new);
        drop(old);

        changed.iter().filter_map(|name| replaced.named(name)).for_each(|it| it.retire());
        if !changed.is_empty() {
            self.0.settings.servers.with_sessions(|_| true, |session| session.publish_lists());
        }
        Ok(changed)
    }

    /// How many connections to its servers are open.
    pub fn connections(&self) -> usize {
        self.0.upstreams().all().map(|(_, upstream)| upstream.connections().len()).sum()
    }

    /// Ends every call, closes every connection, and waits for child processes to go.
    pub async fn close(&self) {
        self.0.settings.shutdown.begin();
        self.0.settings.shutdown.completed().await;
    }
}

impl ServerBuilder {
    /// Offers what the gateway's servers have, after the server's own items. The server's hooks,
    /// filters, timeout and rate limit hold for those too.
    ///
    /// It declares tools, prompts, resources, completions, tasks, and the extensions of the gateway's
    /// client. To declare less or more, follow it with [`Self::capabilities`].
    pub fn gateway(self, gateway: &Gateway) -> Self {
        use Capability::*;
        let all = [Tools, Prompts, Resources, Completions, Tasks];
        let server = all.into_iter().fold(self.fallback(gateway.0.clone()), Self::capability);
        gateway.0.settings.extensions().fold(server, Self::pass_extension)
    }
}

/// Starts a gateway. Each of its connections is a host of one server, which `start_host` starts.
pub fn start_gateway(
    builder: GatewayBuilder,
    runtime: Arc<dyn Runtime>,
    start_host: impl Fn(HostBuilder) -> Host + Send + Sync + 'static,
) -> Gateway {
    let settings = Arc::new(Settings::new(builder.options, runtime, Box::new(start_host)));
    let upstreams = Upstreams::default().edited(&[], builder.servers, &settings);
    Gateway(Arc::new(Shared {
        settings,
        upstreams: Arc::new(Mutex::new(upstreams.into())),
        subscriptions: Arc::default(),
        #[cfg(feature = "config")]
        config: Mutex::new(builder.config),
    }))
}

impl Shared {
    fn upstreams(&self) -> Arc<Upstreams> {
        lock(&self.upstreams).clone()
    }

    async fn subscribe(&self, cx: &Context, upstream: Arc<Upstream>) -> Result<Reply, Error> {
        let (name, upstreams) = (upstream.name.clone(), self.upstreams.clone());
        let latest = move || lock(&upstreams).named(&name).cloned();
        self.subscriptions.open(cx, &upstream, latest).await
    }
}

impl Fallback for Shared {
    fn mounted(&self, server: WeakServer) {
        self.settings.servers.add(server);
    }

    fn list(
        self: Arc<Self>,
        cx: Context,
        kind: ItemKind,
    ) -> BoxFuture<'static, Result<Vec<Definition>, Error>> {
        Box::pin(async move { lists::of_all(&self.upstreams(), &cx, kind).await })
    }

    fn item(self: Arc<Self>, cx: Context, named: Item) -> BoxFuture<'static, Result<Item, Error>> {
        Box::pin(async move { route::item(&self.upstreams(), &cx, named).await })
    }

    fn handle(self: Arc<Self>, cx: Context) -> BoxFuture<'static, Result<Reply, Error>> {
        Box::pin(async move {
            match route::find(&self.upstreams(), &cx).await? {
                None => not_found(cx.served()),
                Some(route) if cx.is_subscribing() => {
                    Box::pin(self.subscribe(&cx, route.upstream)).await
                }
                Some(route) => relay::call(&cx, &route).await,
            }
        })
    }

    fn mirrors(&self, target: &Target<'_>) -> Option<Arc<Mirrors>> {
        let (upstreams, (kind, name)) = (self.upstreams(), ItemKind::of(target));
        if !kind.takes_prefix() {
            return upstreams.all().find_map(|(_, upstream)| upstream.hints.mirrors(kind, name));
        }
        let (upstream, name) = upstreams.by_prefix(name)?;
        upstream.hints.mirrors(kind, name)
    }

    fn hear(&self, session: usize, notification: &Notification) {
        for (_, upstream) in self.upstreams().all() {
            upstream.connections().iter().for_each(|it| it.hear(session, notification));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.settings.shutdown.begin();
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.upstreams().all().map(|(_, it)| &it.name)).finish()
    }
}
