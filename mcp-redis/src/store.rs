//! Records as hashes, and each owner's ids as sorted sets.
//!
//! Every script touches keys of one slot only, so all of it is valid on a cluster.

use std::{
    fmt::{self, Write},
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, future::try_join_all};
use mcp_service::{
    BoxFuture, BuildError, Error, Principal,
    store::{Messages, Read, Record, RecordId, Store},
};
use redis::{ClientTlsConfig, Value, cmd};

use crate::connection::Redis;

/// Replicas' clocks differ, and a record must not go before the slowest thinks it should.
const MARGIN: Duration = Duration::from_secs(30);

/// Keys: the record. Arguments: the most bytes to give. Returns its bytes, or else how many they are.
const GET: &str = "
local size = redis.call('HSTRLEN', KEYS[1], 'record')
return size > tonumber(ARGV[1]) and size or redis.call('HGET', KEYS[1], 'record')";

/// Keys: the record. Arguments: its revision, its bytes, its time to live, its expiry. Returns 0 for
/// a conflict, and [`MOVED`] if the expiry may have changed. It may be sent again if its reply is lost.
const PUT: &str = "
local stored = redis.call('HMGET', KEYS[1], 'revision', 'expires')
if tonumber(stored[1] or 0) + 1 ~= tonumber(ARGV[1]) then
  return redis.call('HGET', KEYS[1], 'record') == ARGV[2] and 2 or 0
end
redis.call('HSET', KEYS[1], 'revision', ARGV[1], 'record', ARGV[2], 'expires', ARGV[4])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return stored[2] == ARGV[4] and 1 or 2";
const MOVED: u8 = 2;

/// Keys: the owner's ids by name, and by expiry. Arguments: an id, its time to live, the time.
const INDEX: &str = "
redis.call('ZADD', KEYS[1], 0, ARGV[1])
redis.call('ZADD', KEYS[2], ARGV[2] + ARGV[3], ARGV[1])
for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[3], 'LIMIT', 0, 100)) do
  redis.call('ZREM', KEYS[1], id)
  redis.call('ZREM', KEYS[2], id)
end
for _, key in ipairs(KEYS) do
  if redis.call('PTTL', key) < tonumber(ARGV[2]) then redis.call('PEXPIRE', key, ARGV[2]) end
end";

/// A [`Store`] on Redis or Valkey, alone or as a cluster.
///
/// It connects when it is first used, and again whenever it has to. While Redis is away its
/// operations fail at once.
#[must_use]
pub struct RedisStore {
    redis: Redis,
    prefix: String,
}

impl RedisStore {
    /// One server, at a URL such as `redis://user:password@host:6379/0`, or `rediss://` for TLS.
    pub fn new(url: impl AsRef<str>) -> Result<Self, BuildError> {
        Ok(Self { redis: Redis::new([url], false)?, prefix: "mcp".into() })
    }

    /// A cluster, by the URLs of some of its nodes.
    pub fn cluster(urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, BuildError> {
        Ok(Self { redis: Redis::new(urls, true)?, prefix: "mcp".into() })
    }

    /// Starts every key and the channel's name with this, instead of `mcp`. Servers that are not
    /// replicas of each other need prefixes of their own.
    pub fn prefix(self, prefix: &str) -> Self {
        // A cluster reads what is in braces as the name of a slot.
        Self { prefix: prefix.replace('{', "%7B").replace('}', "%7D"), ..self }
    }

    /// Trusts the certificates in `pem`, instead of the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Result<Self, BuildError> {
        self.redis.edit_tls(|tls| tls.root_cert = Some(pem.into()))?;
        Ok(self)
    }

    /// Shows Redis this certificate, with its private key. Both are PEM.
    pub fn client_certificate(
        mut self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Result<Self, BuildError> {
        let ours = ClientTlsConfig { client_cert: certificate.into(), client_key: key.into() };
        self.redis.edit_tls(|tls| tls.client_tls = Some(ours))?;
        Ok(self)
    }

    /// Each record may have its share of `max_bytes`.
    async fn read(&self, ids: &[RecordId], max_bytes: usize) -> Result<Read, Error> {
        let each = (max_bytes / ids.len().max(1)).min(1 << 45);
        let get = async |id: &RecordId| {
            let key = self.record_key(*id);
            self.redis.query::<Value>(cmd("EVAL").arg(GET).arg(1).arg(key).arg(each)).await
        };
        let (mut records, mut unread) = (Vec::new(), 0);
        for found in try_join_all(ids.iter().map(get)).await? {
            match found {
                Value::BulkString(bytes) => records.push(Record::from_bytes(&bytes)?),
                Value::Int(bytes) => unread += usize::try_from(bytes)?,
                _ => {}
            }
        }
        Ok(if unread > 0 {
            Read::TooLarge(unread + records.len() * each)
        } else {
            Read::Records(records)
        })
    }

    /// Has the record's owner, if it is listed for one, keep its id for `ttl` milliseconds.
    async fn index(&self, record: &Record, ttl: u64, now: Duration) -> Result<(), Error> {
        let Some(owner) = record.listed_for() else { return Ok(()) };
        let keys = ["id", "expiry"].map(|order| self.index_key(owner, order));
        let arguments = (record.id().to_string(), ttl, millis(now));
        self.redis.query(cmd("EVAL").arg(INDEX).arg(2).arg(&keys).arg(arguments)).await
    }

    fn record_key(&self, id: RecordId) -> String {
        format!("{}:record:{id}", self.prefix)
    }

    fn index_key(&self, owner: &Principal, order: &str) -> String {
        let mut key = format!("{}:owner:{{-", self.prefix);
        owner.as_str().bytes().for_each(|byte| _ = write!(key, "{byte:02x}"));
        format!("{key}}}:{order}")
    }

    /// Unlike keys, channels are not kept apart by database.
    fn channel(&self) -> String {
        format!("{}:notices:{}", self.prefix, self.redis.database())
    }
}

impl Store for RedisStore {
    fn load<'a>(&'a self, ids: &'a [RecordId]) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async { whole(self.read(ids, usize::MAX).await?) })
    }

    fn try_load<'a>(
        &'a self,
        ids: &'a [RecordId],
        max_bytes: usize,
    ) -> BoxFuture<'a, Result<Read, Error>> {
        Box::pin(self.read(ids, max_bytes))
    }

    fn put<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async {
            // Redis is told a duration, so that its own clock does not matter.
            let now = SystemTime::UNIX_EPOCH.elapsed()?;
            let ttl = millis(record.expires_at().saturating_add(MARGIN).saturating_sub(now));
            // First, since an id without a record is harmless, and the reverse is not.
            if record.revision() == 1 && ttl > 0 {
                self.index(record, ttl, now).await?;
            }
            let key = self.record_key(record.id());
            let arguments =
                (record.revision(), record.to_bytes(), ttl, millis(record.expires_at()));
            let reply: u8 =
                self.redis.query(cmd("EVAL").arg(PUT).arg(1).arg(key).arg(arguments)).await?;
            // Afterwards, since a put that meets a conflict must not cut the id's time short. A task
            // that runs has hours to spare, so its id outlasts a failure here.
            if record.revision() > 1 && reply == MOVED {
                self.index(record, ttl, now).await?;
            }
            Ok(reply > 0)
        })
    }

    fn list<'a>(
        &'a self,
        owner: &'a Principal,
        after: Option<RecordId>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async move { whole(self.try_list(owner, after, limit, usize::MAX).await?) })
    }

    fn try_list<'a>(
        &'a self,
        owner: &'a Principal,
        mut after: Option<RecordId>,
        limit: usize,
        max_bytes: usize,
    ) -> BoxFuture<'a, Result<Read, Error>> {
        Box::pin(async move {
            let (key, mut records) = (self.index_key(owner, "id"), Vec::new());
            while records.len() < limit {
                let range =
                    (after.map_or("-".into(), |id| format!("({id}")), "+", "LIMIT", 0, limit);
                let ids: Vec<String> =
                    self.redis.query(cmd("ZRANGEBYLEX").arg(&key).arg(range)).await?;
                let ids = ids.iter().map(|id| id.parse()).collect::<Result<Vec<_>, _>>()?;
                match self.read(&ids, max_bytes).await? {
                    Read::Records(found) => records.extend(found),
                    too_large => return Ok(too_large),
                }
                after = ids.last().copied();
                if ids.len() < limit {
                    break;
                }
            }
            records.truncate(limit);
            Ok(Read::Records(records))
        })
    }

    fn publish<'a>(&'a self, message: &'a [u8]) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(
            async move { self.redis.query(cmd("PUBLISH").arg(self.channel()).arg(message)).await },
        )
    }

    fn subscribe(&self) -> BoxFuture<'_, Result<Messages, Error>> {
        Box::pin(async {
            let messages = self.redis.subscribe(&self.channel()).await?;
            Ok(Box::pin(messages.map(|message| message.get_payload_bytes().to_vec())) as Messages)
        })
    }
}

fn whole(read: Read) -> Result<Vec<Record>, Error> {
    match read {
        Read::Records(records) => Ok(records),
        Read::TooLarge(bytes) => Err(format!("records of {bytes} bytes cannot be read").into()),
    }
}

/// At most what Lua's numbers hold exactly.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(1 << 45) as u64
}

/// The URL may hold a password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}
