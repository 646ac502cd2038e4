//! One connection that all commands share, made anew when it has failed.
//!
//! A cluster's connection is the redis crate's, which mends itself. For one server the crate has
//! `ConnectionManager`, but that reconnects only when the socket has closed. It keeps a connection
//! that has gone silent, and one to a primary that a failover has made read-only. And after an attempt
//! to connect that fails with anything but an I/O error, such as a refused password, it makes no other.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::lock::Mutex;
use mcp_service::{BuildError, Error};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue,
    IntoConnectionInfo, RedisError, RedisResult, TlsCertificates,
    aio::{MultiplexedConnection, PubSubStream},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    io::tcp::TcpSettings,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(4);
/// For this long after a failure to connect, commands get the same error without trying again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Redis {
    nodes: Vec<ConnectionInfo>,
    is_cluster: bool,
    tls: Option<TlsCertificates>,
    link: Mutex<Link>,
    subscriptions: AtomicUsize,
}

/// The current connection, and what is known of its health.
#[derive(Default)]
struct Link {
    connection: Option<Connection>,
    /// Counts connections, so that a late failure of one does not cost its successor.
    number: u64,
    failure: Option<(Instant, RedisError)>,
    /// Since when it has owed a reply and given none. If callers keep giving up before
    /// [`RESPONSE_TIMEOUT`], no command ever times out, so only this shows the silence.
    silent_since: Option<Instant>,
}

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Redis {
    pub(crate) fn new(
        urls: impl IntoIterator<Item: AsRef<str>>,
        is_cluster: bool,
    ) -> Result<Self, BuildError> {
        // rustls panics if a program enables both of its providers and chooses neither.
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let nodes = urls.into_iter().map(|url| url.as_ref().trim().into_connection_info().ok());
        let nodes =
            nodes.map(|node| Some(node?.set_tcp_settings(tcp()))).collect::<Option<Vec<_>>>();
        // The URL is left out of the message, since it may hold a password.
        let nodes = nodes.filter(|nodes| !nodes.is_empty());
        let nodes = nodes.ok_or(BuildError::new(
            "Redis's URL must look like redis://host:6379 or rediss://host:6379",
        ))?;
        let (link, subscriptions) = Default::default();
        Ok(Self { nodes, is_cluster, tls: None, link, subscriptions })
    }

    pub(crate) fn edit_tls(
        &mut self,
        edit: impl FnOnce(&mut TlsCertificates),
    ) -> Result<(), BuildError> {
        if !self.nodes.iter().all(|node| matches!(node.addr(), ConnectionAddr::TcpTls { .. })) {
            return Err(BuildError::new("certificates need a URL that starts with rediss://"));
        }
        edit(self.tls.get_or_insert(TlsCertificates { client_tls: None, root_cert: None }));
        self.client(0)
            .map(drop)
            .map_err(|error| BuildError::new(format!("a certificate is not valid: {error}")))
    }

    pub(crate) fn database(&self) -> i64 {
        self.nodes[0].redis_settings().db()
    }

    /// Every command of ours is harmless twice, so one that meets a dead connection tries a new one.
    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        match self.query_once(command).await {
            Err(Failure::Stale(_)) => self.query_once(command).await,
            outcome => outcome,
        }
        .map_err(|(Failure::Stale(error) | Failure::Final(error))| described(&error))
    }

    /// On a cluster any node hears all that is published, so each attempt takes the next.
    pub(crate) async fn subscribe(&self, channel: &str) -> Result<PubSubStream, Error> {
        let subscribing = async {
            let node = self.subscriptions.fetch_add(1, Relaxed) % self.nodes.len();
            let mut connection = self.client(node)?.get_async_pubsub().await?;
            connection.subscribe(channel).await?;
            Ok(connection.into_on_message())
        };
        subscribing.await.map_err(|error| described(&error))
    }

    async fn query_once<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Failure> {
        let (number, connection) = self.connection().await.map_err(Failure::Final)?;
        let error = match connection {
            // It mends itself, node by node.
            Connection::Cluster(mut it) => {
                return command.query_async(&mut it).await.map_err(Failure::Final);
            }
            Connection::Single(mut it) => match command.query_async(&mut it).await {
                Ok(value) => {
                    self.link.lock().await.silent_since = None;
                    return Ok(value);
                }
                Err(error) => error,
            },
        };
        // After a failover, the same name leads to the new primary.
        if !(error.is_io_error()
            || error.is_unrecoverable_error()
            || error.code() == Some("READONLY"))
        {
            return Err(Failure::Final(error));
        }
        let mut link = self.link.lock().await;
        if link.number == number {
            link.connection = None;
        }
        Err(if error.is_timeout() { Failure::Final(error) } else { Failure::Stale(error) })
    }

    async fn connection(&self) -> RedisResult<(u64, Connection)> {
        let mut link = self.link.lock().await;
        let silence = link.silent_since.get_or_insert_with(Instant::now).elapsed();
        if silence > RESPONSE_TIMEOUT && !self.is_cluster {
            (link.connection, link.silent_since) = (None, None);
        }
        match (&link.connection, &link.failure) {
            (Some(connection), _) => return Ok((link.number, connection.clone())),
            (None, Some((at, error))) if at.elapsed() < RETRY_PAUSE => return Err(error.clone()),
            (None, _) => link.number += 1,
        }
        let connected = Box::pin(self.connect()).await;
        link.silent_since = None;
        link.failure = connected.as_ref().err().map(|error| (Instant::now(), error.clone()));
        Ok((link.number, link.connection.insert(connected?).clone()))
    }

    async fn connect(&self) -> RedisResult<Connection> {
        if !self.is_cluster {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(CONNECT_TIMEOUT))
                .set_response_timeout(Some(RESPONSE_TIMEOUT));
            let connection =
                self.client(0)?.get_multiplexed_async_connection_with_config(&config).await?;
            return Ok(Connection::Single(connection));
        }
        let mut builder = ClusterClient::builder(self.nodes.clone())
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(RESPONSE_TIMEOUT)
            .tcp_settings(tcp())
            .retries(3)
            .min_retry_wait(10)
            .max_retry_wait(100);
        if let Some(tls) = &self.tls {
            builder = builder.certs(tls.clone());
        }
        Ok(Connection::Cluster(builder.build()?.get_async_connection().await?))
    }

    fn client(&self, node: usize) -> RedisResult<Client> {
        match self.tls.clone() {
            Some(tls) => Client::build_with_tls(self.nodes[node].clone(), tls),
            None => Client::open(self.nodes[node].clone()),
        }
    }
}

enum Failure {
    /// The connection was at fault, and has been dropped.
    Stale(RedisError),
    Final(RedisError),
}

fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn described(error: &RedisError) -> Error {
    if error.is_io_error() {
        return format!("Redis cannot be reached ({error}); try again later").into();
    }
    format!("Redis: {error}").into()
}
