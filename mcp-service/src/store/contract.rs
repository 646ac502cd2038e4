//! What every [`Store`] must do.

use std::{future::poll_fn, task::Poll, time::Duration};

use futures_lite::{StreamExt, future::or};
use mcp_proto::Principal;
use serde_json::json;

use super::{Read, Record, RecordId, Store, local::now};
use crate::{BoxFuture, Error, random::random_id};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long the records that it leaves behind live.
const TTL: Duration = Duration::from_secs(120);

/// Tests a store, through two handles to it such as two replicas would have. The error names the
/// first rule that it breaks. `sleep` is the runtime's, and only keeps this from hanging.
///
/// ```
/// use mcp_service::{Error, store::{LocalStore, check}};
///
/// async fn test() -> Result<(), Error> {
///     let store = LocalStore::new();
///     check(&store, &store.clone(), |_| std::future::pending::<()>()).await
/// }
/// ```
pub async fn check<F: Future>(
    one: &dyn Store,
    other: &dyn Store,
    sleep: impl Fn(Duration) -> F,
) -> Result<(), Error> {
    let rules: [(_, BoxFuture<'_, _>); 6] = [
        ("keeping records", Box::pin(keeps_records(one, other))),
        ("comparing revisions", Box::pin(compares_revisions(one, other))),
        ("racing writers", Box::pin(has_one_winner(one, other))),
        ("expiry", Box::pin(expires_records(one, other))),
        ("listing", Box::pin(lists_by_owner(one, other))),
        ("messages", Box::pin(passes_messages(one, other))),
    ];
    for (rule, checking) in rules {
        let timeout = async {
            sleep(PATIENCE).await;
            Err(format!("it took over {PATIENCE:?}").into())
        };
        or(checking, timeout).await.map_err(|error| format!("{rule}: {error}"))?;
    }
    Ok(())
}

async fn keeps_records(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    let (small, missing) = (Sample::new()?.text("\0\r\n\"é🦀"), Sample::new()?);
    let large = Sample::new()?.text(&"x".repeat(2 << 20));
    let records = [large.at(1)?, small.at(1)?];
    for record in &records {
        demand(one.put(record).await?, "a new record must be stored")?;
    }
    let loaded = other.load(&[large.id, missing.id, small.id]).await?;
    demand(same(&loaded, &records), "those that exist must be loaded whole, and in order")?;
    let is_right = match other.try_load(&[large.id, small.id], 1 << 20).await? {
        Read::Records(loaded) => same(&loaded, &records),
        Read::TooLarge(bytes) => (2 << 20..4 << 20).contains(&bytes),
    };
    demand(is_right, "`try_load` must give the records, or about their size")?;
    demand(other.load(&[]).await?.is_empty(), "no ids must give no records")
}

async fn compares_revisions(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    let sample = Sample::new()?;
    demand(!one.put(&sample.at(2)?).await?, "a record that is missing must not be updated")?;
    for revision in 1..=11 {
        demand(one.put(&sample.at(revision)?).await?, "the next revision must be stored")?;
        for wrong in [1, revision, revision + 2] {
            let record = sample.clone().text("wrong").at(wrong)?;
            demand(!other.put(&record).await?, "any revision but the next must be refused")?;
        }
        let loaded = other.load(&[sample.id]).await?;
        demand(
            same(&loaded, &[sample.at(revision)?]),
            "a load must give the last that was stored",
        )?;
    }
    Ok(())
}

async fn has_one_winner(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    let sample = Sample::new()?;
    for revision in 1..=20 {
        let rivals = (0..16).map(|n| sample.clone().text(&n.to_string()).at(revision));
        let rivals = rivals.collect::<Result<Vec<_>, _>>()?;
        let stores = [one, other].into_iter().cycle();
        let mut puts = Vec::from_iter(rivals.iter().zip(stores).map(|(it, to)| (it, to.put(it))));
        let mut winners = Vec::new();
        poll_fn(|cx| {
            puts.retain_mut(|(record, put)| {
                let Poll::Ready(stored) = put.as_mut().poll(cx) else { return true };
                winners.extend(stored.map(|won| won.then(|| record.clone())).transpose());
                false
            });
            if puts.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        let winners = winners.into_iter().collect::<Result<Vec<_>, _>>()?;
        let loaded = one.load(&[sample.id]).await?;
        demand(winners.len() == 1 && same(&loaded, &winners), "exactly one must win, and be kept")?;
    }
    Ok(())
}

async fn expires_records(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    let sample = Sample::new()?;
    one.put(&sample.at(1)?).await?;
    one.put(&sample.clone().expired().at(2)?).await?;
    demand(other.load(&[sample.id]).await?.is_empty(), "each put must set the record's expiry")
}

async fn lists_by_owner(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    // A name may hold any character, and may begin with another's name.
    let owner = Principal::new(format!("}}{{*:% é\n{}", random_id()));
    let stranger = Principal::new(format!("{owner}:"));
    let mut expected = Vec::new();
    for n in 0..40 {
        let sample = Sample::new()?;
        let sample = match n % 4 {
            0 => sample.owner(&stranger),
            1 => sample.owner(&owner).expired(),
            2 => Sample { protocol: "2026-07-28", ..sample.owner(&owner) },
            _ => sample.owner(&owner),
        };
        one.put(&sample.at(1)?).await?;
        one.put(&sample.at(2)?).await?;
        expected.extend((n % 4 == 3).then_some(sample.at(2)?));
    }
    expected.sort_by_key(Record::id);

    let mut after = None;
    for page in expected.chunks(3).chain([&[][..]]) {
        let listed = other.list(&owner, after, 3).await?;
        demand(same(&listed, page), "pages must be full, in order of id, and only the owner's")?;
        after = page.last().map(Record::id);
    }
    Ok(())
}

async fn passes_messages(one: &dyn Store, other: &dyn Store) -> Result<(), Error> {
    let subscriptions = [one.subscribe().await?, other.subscribe().await?];
    let mark = random_id().into_bytes();
    let messages =
        Vec::from_iter((0..=u8::MAX).step_by(15).map(|byte| [&mark[..], &[byte]].concat()));
    for message in &messages {
        one.publish(message).await?;
    }
    for mut subscription in subscriptions {
        let mut heard = Vec::new();
        while heard.len() < messages.len() {
            let message = subscription.next().await.ok_or("a subscription ended")?;
            heard.extend(Some(message).filter(|message| message.starts_with(&mark)));
        }
        demand(heard == messages, "every subscriber must hear each one, whole and in order")?;
    }
    Ok(())
}

fn demand(is_met: bool, rule: &str) -> Result<(), Error> {
    if is_met { Ok(()) } else { Err(rule.into()) }
}

fn same(these: &[Record], those: &[Record]) -> bool {
    these.iter().map(Record::to_bytes).eq(those.iter().map(Record::to_bytes))
}

#[derive(Clone)]
struct Sample {
    id: RecordId,
    owner: Option<Principal>,
    protocol: &'static str,
    text: String,
    expires: Duration,
}

impl Sample {
    fn new() -> Result<Self, Error> {
        let (id, text) = (random_id().parse()?, String::new());
        Ok(Self { id, owner: None, protocol: "2025-11-25", text, expires: now() + TTL })
    }

    fn text(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    fn owner(self, owner: &Principal) -> Self {
        Self { owner: Some(owner.clone()), ..self }
    }

    fn expired(self) -> Self {
        Self { expires: now().saturating_sub(TTL), ..self }
    }

    fn at(&self, revision: u64) -> Result<Record, Error> {
        let record = json!({
            "format": 1, "id": self.id, "revision": revision, "owner": self.owner,
            "protocol": self.protocol, "is_task": true, "questions": [], "message": self.text,
            "created": 0, "updated": 0, "expires": self.expires.as_millis(),
        });
        Ok(Record::from_bytes(record.to_string().as_bytes())?)
    }
}
