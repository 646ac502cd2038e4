//! The store's contract on real servers. `tests/replicas/run` starts them, and says where they are.

use std::{
    env, fs,
    time::{Duration, SystemTime},
};

use mcp_tokio::{
    Error, Principal,
    redis::RedisStore,
    store::{Record, Store, check},
};
use serde_json::json;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/replicas/run"))
}

fn on_each_runtime(store: impl Fn() -> Result<RedisStore, Error>) -> Result<(), Error> {
    let store = || Ok::<_, Error>(store()?.prefix("contract{}"));
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio.block_on(async { check(&store()?, &store()?, tokio::time::sleep).await })?;
    smol::block_on(async { check(&store()?, &store()?, smol::Timer::after).await })
}

#[test]
#[ignore = "needs Redis"]
fn one_server_keeps_the_contract() -> Result<(), Error> {
    on_each_runtime(|| Ok(RedisStore::new(variable("MCP_REDIS"))?))
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_task_stays_in_its_owner_s_list_when_its_expiry_is_put_off() -> Result<(), Error> {
    let store = RedisStore::new(variable("MCP_REDIS"))?.prefix("contract{}");
    let now = SystemTime::UNIX_EPOCH.elapsed()?;
    let owner = Principal::new(now.as_nanos().to_string());
    // The store adds 30 seconds, so the first revision has one left.
    for (revision, expires) in
        [(1, now - Duration::from_secs(29)), (2, now + Duration::from_secs(60))]
    {
        let record = json!({
            "format": 2, "id": format!("{:032x}", now.as_nanos()), "revision": revision,
            "owner": owner, "protocol": "2025-11-25", "is_task": true, "questions": [],
            "created": 0, "updated": 0, "expires": expires.as_millis(),
        });
        assert!(store.put(&Record::from_bytes(record.to_string().as_bytes())?).await?);
    }
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(store.list(&owner, None, 10).await?.len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs a Redis Cluster"]
fn a_cluster_keeps_the_contract() -> Result<(), Error> {
    on_each_runtime(|| Ok(RedisStore::cluster(variable("MCP_REDIS_CLUSTER").split(','))?))
}

#[test]
#[ignore = "needs Redis with TLS"]
fn a_server_with_tls_keeps_the_contract_and_must_be_trusted() -> Result<(), Error> {
    let pem = |name| fs::read(format!("{}/{name}.pem", variable("MCP_REDIS_CERTIFICATES")));
    let untrusting = || {
        Ok::<_, Error>(
            RedisStore::new(variable("MCP_REDIS_TLS"))?
                .client_certificate(pem("client")?, pem("client-key")?)?,
        )
    };
    on_each_runtime(|| Ok(untrusting()?.root_certificates(pem("root")?)?))?;
    let refusal = on_each_runtime(untrusting).unwrap_err().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
    Ok(())
}

#[test]
fn a_mistake_is_named_without_the_password() {
    let url = "redis://user:hunter2@127.0.0.1";
    let mistakes = [
        (RedisStore::new(url.replace("redis", "http")), "must look like"),
        (RedisStore::cluster([""; 0]), "must look like"),
        (RedisStore::new(url).unwrap().root_certificates("x"), "rediss://"),
        (
            RedisStore::new(url.replace("redis", "rediss")).unwrap().client_certificate("x", "y"),
            "not valid",
        ),
    ];
    for (outcome, cause) in mistakes {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
    assert!(!format!("{:?}", RedisStore::new(url)).contains("hunter2"));
}
