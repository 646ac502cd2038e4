//! The benchmarks on the system's allocator, for their times.

fn main() -> bench_wire::Result {
    bench_micro::run()
}
