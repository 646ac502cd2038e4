//! Has sessions read the records that they watch, when a notice may have been lost.

use std::time::Duration;

use super::{RETRY_PAUSE, Replica};
use crate::{future::within, runtime::SharedRuntime, sync::lock};

/// It is also done this often, in case of a loss that has left no sign.
const INTERVAL: Duration = Duration::from_secs(10 * 60);
const BATCH: usize = 32;
const PAUSE: Duration = Duration::from_millis(10);
/// A batch goes ahead after this many pauses, however busy the store is.
const MAX_PAUSES: usize = 10;

pub(super) async fn run(replica: &Replica, runtime: &SharedRuntime) {
    loop {
        within(&**runtime, INTERVAL, replica.catch_up.wait()).await;
        let mut watched = Vec::from_iter(lock(&replica.watchers).ids());
        // A request is waiting on each of those that run elsewhere.
        watched.sort_by_cached_key(|id| lock(&replica.homes).contains(*id));
        for batch in watched.chunks(BATCH) {
            while !lock(&replica.roster).is_in_touch() {
                runtime.sleep(RETRY_PAUSE).await;
            }
            batch.iter().for_each(|id| replica.tell_watchers(*id, u64::MAX));
            for _ in 0..MAX_PAUSES {
                runtime.sleep(PAUSE).await;
                if !replica.gate.is_busy() {
                    break;
                }
            }
        }
    }
}
