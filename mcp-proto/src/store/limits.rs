/// Bounds on a server's records that are tighter than its [`Budget`](super::Budget).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLimits {
    /// How many tasks, parked calls and results there may be. At the limit a new one takes the
    /// place of a result that has been fetched, or is refused. By default only the budget counts.
    pub max_records: usize,
    /// How many bytes they may hold before the same happens. By default only the budget counts.
    pub max_bytes: usize,
    /// How many bytes of parked calls' results stay in memory once they have been fetched, for
    /// retries that are repeated: 8 MiB.
    pub max_cache_bytes: usize,
    /// Whether a task's result may be dropped for room even if nobody has fetched it. That loses
    /// work, so it is off by default.
    pub evict_finished_tasks: bool,
}

impl Default for MemoryLimits {
    fn default() -> Self {
        Self {
            max_records: usize::MAX,
            max_bytes: usize::MAX,
            max_cache_bytes: 8 << 20,
            evict_finished_tasks: false,
        }
    }
}
