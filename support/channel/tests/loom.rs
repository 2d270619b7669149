//! Every interleaving of the shipped ring, doorbell and waiter. A lost wake-up shows as a deadlock.
//!
//! Run with `RUSTFLAGS="--cfg loom"`, as `cargo xtask test` does.

#![cfg(loom)]

use std::sync::Arc;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};
use loom::thread;
use offlane_channel::atomic::{AtomicU32, AtomicU64, Ordering};
use offlane_channel::{Consumer, Doorbell, Producer, RING_HEADER_WORDS, Waiter, Wakeup};

/// A doorbell with a model of the futex: comparing and sleeping are one step.
#[derive(Default)]
struct Bell {
    doorbell: Doorbell,
    queue: Mutex<()>,
    woken: Condvar,
}

impl Wakeup for Bell {
    fn sleep(&self, word: &AtomicU32, expected: u32, _: Option<Duration>) {
        let queue = self.queue.lock().unwrap();
        if word.load(Ordering::Relaxed) == expected {
            drop(self.woken.wait(queue));
        }
    }

    fn wake(&self, _: &AtomicU32) {
        let _queue = self.queue.lock().unwrap();
        self.woken.notify_all();
    }
}

impl Bell {
    fn wait(&self, mut ready: impl FnMut() -> bool) {
        Waiter::default().wait(&self.doorbell, self, None, || ready().then_some(())).unwrap();
    }

    fn ring(&self) {
        self.doorbell.ring(self);
    }
}

fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(test);
}

/// Sends `records` through a ring of `data_words`, with each side sleeping when it cannot go on.
fn pass_through(data_words: usize, records: Vec<Vec<u64>>) {
    model(3, move || {
        let memory: Arc<[AtomicU64]> =
            (0..RING_HEADER_WORDS + data_words).map(|_| AtomicU64::new(0)).collect();
        let mut producer = Producer::new(memory.clone()).unwrap();
        let mut consumer = Consumer::new(memory).unwrap();
        let (filled, emptied) = (Arc::new(Bell::default()), Arc::new(Bell::default()));
        let sender = thread::spawn({
            let (records, filled, emptied) = (records.clone(), filled.clone(), emptied.clone());
            move || {
                for record in records {
                    emptied.wait(|| producer.push([&record]).unwrap());
                    filled.ring();
                }
            }
        });
        for expected in &records {
            let mut record = Vec::new();
            filled.wait(|| consumer.pop(&mut record).unwrap());
            emptied.ring();
            assert_eq!(&record, expected);
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_slot_is_not_overwritten_while_it_is_read() {
    pass_through(8, vec![vec![1, 2], vec![3, 4], vec![5]]);
}

#[test]
fn old_payload_that_looks_like_a_header_is_not_delivered() {
    // The eighth word lands where the third record starts, and bears that record's stamp.
    pass_through(16, vec![vec![0, 0, 0, 0, 0, 0, 0, 4 << 24], vec![7], vec![8]]);
}

#[test]
fn two_sleepers_with_different_conditions_both_wake() {
    model(3, || {
        let shared = Arc::new((Bell::default(), AtomicU64::new(0)));
        let sleepers = [1, 2].map(|target| {
            let shared = shared.clone();
            thread::spawn(move || shared.0.wait(|| shared.1.load(Ordering::Acquire) >= target))
        });
        let [first, second] = sleepers;
        for (count, sleeper) in [(1, first), (2, second)] {
            shared.1.store(count, Ordering::Release);
            shared.0.ring();
            sleeper.join().unwrap();
        }
    });
}

#[test]
fn ringing_regardless_reaches_a_thread_on_its_way_to_sleep() {
    model(5, || {
        let shared = Arc::new((Bell::default(), AtomicU64::new(0)));
        let sleeper = thread::spawn({
            let shared = shared.clone();
            move || shared.0.wait(|| shared.1.load(Ordering::Acquire) == 1)
        });
        shared.1.store(1, Ordering::Release);
        shared.0.doorbell.ring_regardless(&shared.0);
        sleeper.join().unwrap();
    });
}
