//! The benchmarks on an allocator that counts, which would distort their times.

#[global_allocator]
static ALLOCATOR: &stats_alloc::StatsAlloc<std::alloc::System> = &stats_alloc::INSTRUMENTED_SYSTEM;

fn main() -> bench_wire::Result {
    bench_micro::run()
}
