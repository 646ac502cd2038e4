//! Renews this replica's lease, and shows the roster those of the others.

use std::sync::Weak;

use mcp_proto::store::{Lease, Note, Record};

use super::{Notice, RETRY_PAUSE, Replica, own_note::OwnNote};
use crate::{Error, future::within, runtime::SharedRuntime, server::Shared, sync::lock};

pub(super) async fn keep(replica: &Replica, server: &Weak<Shared>, runtime: &SharedRuntime) {
    let mut keeper = Keeper { replica, note: OwnNote::new(replica.id.lease()), announced: None };
    loop {
        let renewal = keeper.renew(server, runtime);
        let pause = if replica.attempt(runtime, renewal).await.is_ok() {
            replica.renewed.ring();
            lock(&replica.roster).interval()
        } else {
            lock(&replica.roster).handle_failure();
            RETRY_PAUSE
        };
        within(&**runtime, pause, replica.renew_now.wait()).await;
    }
}

struct Keeper<'a> {
    replica: &'a Replica,
    note: OwnNote,
    /// The lease as the others were last told to read it.
    announced: Option<Lease>,
}

impl Keeper<'_> {
    async fn renew(&mut self, server: &Weak<Shared>, runtime: &SharedRuntime) -> Result<(), Error> {
        let (replica, store, began) = (self.replica, &*self.replica.store, runtime.now());
        let (tools, handovers) = (replica.resumable_tools(server), replica.drain.handovers());
        let lease = lock(&replica.roster).lease(tools, handovers);
        if self.note.write(store, began.unix, Note::Lease(lease.clone())).await? {
            replica.tasks.write_again();
            replica.catch_up.ring();
        }

        let stored = store.load(&[Note::MEMBERS]).await?.pop();
        let members = match stored.as_ref().and_then(Record::note) {
            Some(Note::Members(members)) => &members[..],
            _ => &[],
        };
        let ids = lock(&replica.roster).handle_members(members);
        let leases = store.load(&ids).await?;
        // Sessions must look at the records of one that has died. It may also have left a write
        // unannounced.
        if lock(&replica.roster).handle_leases(began.mono, runtime.now(), &leases) {
            replica.catch_up.ring();
        }

        let revised = lock(&replica.roster).revise_members(members);
        let is_fresh = |it: &Record| it.expires_at() > began.unix + Note::TTL / 2;
        if revised != members || !stored.as_ref().is_some_and(is_fresh) {
            self.announced.take_if(|_| !members.contains(&replica.id));
            let revision = stored.as_ref().map_or(0, Record::revision);
            let next = Record::of_note(Note::MEMBERS, revision, began.unix, Note::Members(revised));
            if !store.put(&next).await? && !members.contains(&replica.id) {
                replica.renew_now.ring();
                return Ok(());
            }
        }
        if self.announced.replace(lease.clone()) != Some(lease) {
            replica.announce(&Notice::Lease);
            replica.drain.note_announced(handovers);
        }
        Ok(())
    }
}
