use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::StreamExt;
use mcp_service::adapter::Runtime;
use mcp_tokio::{
    BoxFuture, Error, Principal,
    proto::store::MemoryStore,
    store::{LocalStore, MemoryLimits, Messages, Record, RecordId, Store},
};
use tokio::sync::watch;

use crate::support::*;

/// One replica's way to a store on the paused clock.
#[derive(Clone)]
pub(super) struct Cable {
    pub(super) records: Arc<Mutex<MemoryStore<()>>>,
    channel: LocalStore,
    /// The ids that all replicas have loaded or put.
    pub(super) touched: Notes<RecordId>,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Sound,
    Cut,
    /// Operations wait, and fail only by timing out.
    Silent,
    /// What is published is lost, and nothing says so.
    Mute,
    /// Puts of tasks and parked calls take effect, and are reported as failed.
    Ambiguous,
    /// They fail, and take no effect.
    Full,
}

impl Cable {
    pub(super) fn new() -> Self {
        let records = Arc::new(Mutex::new(MemoryStore::new(MemoryLimits::default())));
        Self {
            records,
            channel: LocalStore::new(),
            touched: Notes::new(),
            state: Default::default(),
        }
    }

    /// Another way to the same store.
    pub(super) fn branch(&self) -> Self {
        Self { state: Default::default(), ..self.clone() }
    }

    pub(super) fn cut(&self, is_cut: bool) {
        self.set(if is_cut { State::Cut } else { State::Sound });
    }

    pub(super) fn set(&self, state: State) {
        self.state.send_replace(state);
    }

    async fn reach(&self) -> Result<(State, Duration), Error> {
        settle().await;
        match *self.state.subscribe().wait_for(|state| *state != State::Silent).await? {
            State::Cut => Err("the cable is cut".into()),
            state => Ok((state, Paused::current().now().unix)),
        }
    }
}

impl Store for Cable {
    fn load<'a>(&'a self, ids: &'a [RecordId]) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async {
            let (_, now) = self.reach().await?;
            ids.iter().for_each(|id| self.touched.push(*id));
            Ok(self.records.lock().unwrap().load(now, ids))
        })
    }

    fn put<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async {
            let (state, now) = self.reach().await?;
            if state == State::Full && record.note().is_none() {
                return Err("it is full".into());
            }
            self.touched.push(record.id());
            let is_stored =
                self.records.lock().unwrap().put(now, Record::from_bytes(&record.to_bytes())?);
            if state == State::Ambiguous && record.note().is_none() {
                return Err("the reply was lost".into());
            }
            Ok(is_stored)
        })
    }

    fn list<'a>(
        &'a self,
        owner: &'a Principal,
        after: Option<RecordId>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<Record>, Error>> {
        Box::pin(async move {
            let (_, now) = self.reach().await?;
            Ok(self.records.lock().unwrap().list(now, owner, after, limit))
        })
    }

    fn publish<'a>(&'a self, message: &'a [u8]) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let (state, _) = self.reach().await?;
            if state == State::Mute { Ok(()) } else { self.channel.publish(message).await }
        })
    }

    fn subscribe(&self) -> BoxFuture<'_, Result<Messages, Error>> {
        Box::pin(async {
            self.reach().await?;
            let mut state = self.state.subscribe();
            let cut = async move { _ = state.wait_for(|state| *state == State::Cut).await };
            Ok(Box::pin(self.channel.subscribe().await?.take_until(cut)) as Messages)
        })
    }
}
