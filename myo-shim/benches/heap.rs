//! The shared heap's own operations, within one process.

#![allow(missing_docs, unsafe_code)]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use myo_shim::{Box, HashMap, Heap, Mutex, Shared};

fn heap(criterion: &mut Criterion) {
    // SAFETY: there are no devices.
    let arena = unsafe { Heap::open() }.unwrap().default_arena();
    criterion.bench_function("box and drop", |bencher| {
        bencher.iter(|| Box::new_in(black_box([0_u64; 8]), arena).unwrap());
    });

    let counter = Shared::new_in(Mutex::new(0_u64), arena).unwrap();
    criterion.bench_function("read guard", |bencher| bencher.iter(|| counter.read().unwrap()));
    criterion.bench_function("write guard", |bencher| bencher.iter(|| counter.write().unwrap()));
    let mutex = counter.read().unwrap();
    criterion.bench_function("mutex", |bencher| bencher.iter(|| *mutex.lock().unwrap() += 1));

    criterion.bench_function("map of 10,000", |bencher| {
        bencher.iter(|| {
            let mut map = HashMap::new_in(arena);
            (0..10_000_u64).try_for_each(|key| map.insert(key, key).map(drop)).unwrap();
            map
        });
    });
}

criterion_group!(benches, heap);
criterion_main!(benches);
