use std::time::Instant;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region};

/// What the metered parts of a benchmark have cost in all.
#[derive(Default, serde::Serialize)]
pub struct Meter {
    pub calls: usize,
    us: f64,
    /// Reallocations count too.
    allocations: usize,
    /// The heap that was taken and not given back.
    bytes: isize,
}

impl Meter {
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (mut work, mut output) = (Some(work), None);
        let (heap, start) = (Region::new(&INSTRUMENTED_SYSTEM), Instant::now());
        metered(&mut || output = work.take().map(|work| work()));
        self.us += start.elapsed().as_secs_f64() * 1e6;
        let change = heap.change();
        self.allocations += change.allocations + change.reallocations;
        self.bytes += change.bytes_allocated as isize - change.bytes_deallocated as isize;
        output.expect("the work has run")
    }
}

/// The gate has callgrind count inside this function, which it finds by name.
#[inline(never)]
fn metered(work: &mut dyn FnMut()) {
    work();
    // A tail call would leave the function early.
    std::hint::black_box(());
}
