//! Starts and stops the HTTP exchanges that a client's transport asks for.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use futures_lite::future::or;
use http::Request;
use mcp_proto::{
    ClientSession, Now,
    http::{Action, ExchangeId, Transport},
};

use super::{Calling, Job};
use crate::{BoxFuture, hub::Hub, sync::Flag};

pub(in crate::client) struct Exchanges {
    pub(in crate::client) transport: Transport,
    /// What stops each exchange.
    pub(in crate::client) running: BTreeMap<ExchangeId, Arc<Flag>>,
    start: Box<Start>,
    finished: Arc<Flag>,
}

type Start = dyn Fn(Weak<Hub<Calling>>, ExchangeId, Request<Vec<u8>>, Arc<Flag>) -> BoxFuture<'static, ()>
    + Send;

impl Exchanges {
    /// `run` carries out one exchange. `finished` is set once the transport has nothing left to do.
    pub(in crate::client) fn new<Fut: Future<Output = ()> + Send + 'static>(
        transport: Transport,
        finished: Arc<Flag>,
        run: impl Fn(Weak<Hub<Calling>>, ExchangeId, Request<Vec<u8>>) -> Fut + Send + 'static,
    ) -> Self {
        let start: Box<Start> = Box::new(move |hub, id, request, aborted| {
            let exchange = run(hub, id, request);
            Box::pin(async move { or(aborted.wait(), exchange).await })
        });
        Self { transport, running: BTreeMap::new(), start, finished }
    }

    pub(super) fn drain(
        &mut self,
        hub: &Arc<Hub<Calling>>,
        session: &mut ClientSession,
        now: Now,
        jobs: &mut Vec<Job>,
    ) {
        while let Some(action) = self.transport.poll_action(session, now) {
            match action {
                Action::Send(id, request) => {
                    let aborted = self.running.entry(id).or_default().clone();
                    jobs.push(Job::Spawn((self.start)(Arc::downgrade(hub), id, *request, aborted)));
                }
                Action::Abort(id) => jobs.extend(self.running.remove(&id).map(Job::Raise)),
                _ => {}
            }
        }
        if self.transport.is_finished() {
            jobs.push(Job::Raise(self.finished.clone()));
        }
    }
}
