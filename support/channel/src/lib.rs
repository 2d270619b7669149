//! Rings and waiting over memory that two processes share.
//!
//! A [`Producer`] and a [`Consumer`] pass records through words that the caller supplies. Neither
//! blocks. To block, a thread gives a [`Waiter`] its condition and a [`Doorbell`], and the peer
//! rings that bell after it makes the condition true. How a sleeper is woken is a [`Wakeup`].
//! A [`ByteProducer`] and a [`ByteConsumer`] make a stream of bytes out of the same records.
//!
//! The peer may write anything at any time. So shared memory is reached only through atomics and
//! raw copies, cursors stay private, and a value that cannot be true is reported as [`Corrupt`].
//!
//! ```
//! use offlane_channel::{Consumer, Producer, RING_HEADER_WORDS, atomic::AtomicU64};
//!
//! let memory = Vec::from_iter((0..RING_HEADER_WORDS + 64).map(|_| AtomicU64::new(0)));
//! let mut producer = Producer::new(&memory).expect("a power of two");
//! let (mut consumer, mut record) = (Consumer::new(&memory).expect("the same"), Vec::new());
//! assert!(producer.push([&[1, 2, 3]])? && consumer.pop(&mut record)?);
//! assert_eq!(record, [1, 2, 3]);
//! # Ok::<(), offlane_channel::Corrupt>(())
//! ```

mod doorbell;
mod fork;
#[cfg(not(loom))]
mod futex;
#[cfg(not(loom))]
mod memory;
mod ring;
mod waiter;
mod x86_64;

pub use doorbell::{Doorbell, Wakeup};
pub use fork::fork_count;
pub use ring::{Consumer, Corrupt, Producer, RING_HEADER_WORDS, footprint};
pub use waiter::Waiter;
pub use x86_64::{CACHE_LINE, PAGE};
#[cfg(not(loom))]
pub use {
    futex::Futex,
    memory::{Atomics, SharedMemory, SharedWords, check_file_size, memory_file},
    ring::bytes::{ByteConsumer, ByteProducer},
};

/// The atomics that the algorithms use. Loom swaps in its own, so it checks the shipped code.
pub mod atomic {
    #[cfg(loom)]
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
    #[cfg(not(loom))]
    pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
}
