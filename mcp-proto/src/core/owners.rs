//! Finds who a cancellation, or the end of a stream, is for.

use super::{Address, ByStream, CallId, Core, WaiterId};
use crate::{
    RequestId,
    collections::{Map, Shrink},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Waiter(WaiterId),
    Call(CallId),
}

#[derive(Debug, Default)]
pub(super) struct Owners {
    /// If an id is used twice at once, it stands for the later request.
    pub(super) by_id: Map<RequestId, Owner>,
    pub(super) by_stream: ByStream<Owner>,
    /// Most calls end before anyone looks for one, so they are filed only then. Some here have ended.
    unfiled: Vec<CallId>,
}

impl Owners {
    pub(super) fn add_call(&mut self, call: CallId) {
        self.unfiled.push(call);
    }

    pub(super) fn file(&mut self, Address { id, stream, .. }: &Address, owner: Owner) {
        self.by_id.insert(id.clone(), owner);
        self.by_stream.insert(*stream, owner);
    }

    pub(super) fn forget(&mut self, Address { id, stream, .. }: &Address, owner: Owner) {
        self.by_stream.remove(*stream, &owner);
        if let Some(other) = self.by_id.remove(id).filter(|other| *other != owner) {
            self.by_id.insert(id.clone(), other);
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.by_stream.is_empty() && self.unfiled.is_empty()
    }
}

impl Shrink for Owners {
    fn shrink(&mut self) {
        self.by_id.shrink();
        self.by_stream.shrink();
        self.unfiled.shrink_to_fit();
    }
}

impl Core {
    /// The index, with every call in it.
    pub(super) fn owners(&mut self) -> &mut Owners {
        for call in std::mem::take(&mut self.owners.unfiled) {
            let Some(running) = self.calls.get_mut(call.0) else { continue };
            running.is_filed = true;
            self.owners.file(&running.request.address, Owner::Call(call));
        }
        &mut self.owners
    }

    /// For a call that has left the table of calls.
    pub(super) fn forget_call(&mut self, call: CallId, filed_at: Option<&Address>) {
        filed_at.into_iter().for_each(|address| self.owners.forget(address, Owner::Call(call)));
        match self.calls.len() {
            0 => self.owners.unfiled.clear(),
            open if self.owners.unfiled.len() > 2 * open + 1024 => {
                self.owners.unfiled.retain(|call| self.calls.get(call.0).is_some());
            }
            _ => {}
        }
    }
}
