//! The ring's own cost, with both ends on one thread so that no cache line moves.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;

use criterion::Criterion;
use offlane_channel::{Consumer, Producer, RING_HEADER_WORDS};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let memory: Vec<_> = (0..RING_HEADER_WORDS + 4096).map(|_| AtomicU64::new(0)).collect();
    let mut producer = Producer::new(&memory).expect("a power of two");
    let mut consumer = Consumer::new(&memory).expect("a power of two");
    for words in [7, 127] {
        let (sent, mut received) = (vec![1; words], Vec::new());
        criterion.bench_function(&format!("ring/push and pop {words} words"), |bencher| {
            bencher.iter(|| (producer.push([black_box(&sent)]), consumer.pop(&mut received)));
        });
    }
    criterion.final_summary();
}
