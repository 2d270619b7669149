//! What a value that stays on the device costs there.

use criterion::Criterion;
use target_main::raw::state;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    criterion.bench_function("state/keep and release", |bencher| {
        bencher.iter(|| state::release(state::keep(1_u64)))
    });
    let key = state::keep(1_u64);
    criterion.bench_function("state/borrow", |bencher| {
        bencher.iter(|| state::borrow::<u64>(key).map(|value| *value))
    });
    criterion.final_summary();
}
