use crate::{
    collections::{IdMap, Shrink, Timers, digest},
    store::RecordId,
    wire::Wire,
};

/// The URL elicitations whose completion may be announced.
///
/// An id can be of any length, so its digest stands for it.
#[derive(Debug, Default)]
pub(crate) struct Elicitations {
    expiry: Timers<u64>,
    /// The tasks that asked, for those that a task did.
    tasks: IdMap<u64, RecordId>,
}

impl Elicitations {
    pub(crate) fn note(&mut self, wire: &Wire, id: &str, task: Option<RecordId>) {
        let (id, limits) = (digest(id), &wire.settings.limits);
        self.tasks.remove(&id);
        self.tasks.extend(task.map(|task| (id, task)));
        self.expiry.set(id, wire.now.after(limits.max_task_ttl));
        while let Some(old) = self.expiry.pop_excess(wire.now.mono, limits.max_questions) {
            self.tasks.remove(&old);
        }
    }

    /// If the elicitation had been noted, returns the task that it was noted with.
    pub(crate) fn forget(&mut self, id: &str) -> Option<Option<RecordId>> {
        let id = digest(id);
        self.expiry.clear(&id).then(|| self.tasks.remove(&id))
    }
}

impl Shrink for Elicitations {
    fn shrink(&mut self) {
        self.expiry.shrink();
        self.tasks.shrink();
    }
}
