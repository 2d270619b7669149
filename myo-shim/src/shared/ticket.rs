//! Sending handles that are inside other values, such as a kernel's `Result`, which go through
//! serde.
//!
//! Safe code can give serde any bytes, so the bytes cannot be trusted to stand for a reference
//! count. Instead the reference is kept in a table in the heap. The bytes are a *ticket*, which can
//! be exchanged for that reference once, and only as the right type.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offload_engine::raw::Owner;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Counts;
use crate::variables::fingerprint;
use crate::{Error, Heap, Result, Shareable, Shared};

const TICKETS: usize = 65_536;

#[repr(C, align(64))]
pub(crate) struct Tickets {
    next: AtomicUsize,
    /// The address of each loan, or zero.
    loans: [AtomicUsize; TICKETS],
}

impl<T: Shareable> Shared<T> {
    fn deposit(&self) -> Result<(usize, usize)> {
        let (heap, loan, _exposed) = (Heap::get()?, self.lend()?, self.arena.expose());
        self.counts().fingerprint.store(fingerprint::<T>(), Relaxed);
        let Tickets { next, loans } = &heap.0.header.tickets;
        let mut places = (0..TICKETS).map(|_| next.fetch_add(1, Relaxed) % TICKETS);
        let place =
            places.find(|&it| loans[it].compare_exchange(0, loan, Release, Relaxed).is_ok());
        place.map(|place| (place, loan)).ok_or_else(|| {
            // SAFETY: the table did not take the loan.
            drop(unsafe { Self::from_loan(heap, loan) });
            Error::limit("serialised handles that nobody has read", TICKETS)
        })
    }

    fn redeem((place, loan): (usize, usize)) -> Result<Self> {
        let (heap, refused) = (Heap::get()?, || Error::Foreign(loan));
        let arena = heap.arena_of(std::ptr::without_provenance::<u8>(loan)).ok_or_else(refused)?;
        let place = heap.0.header.tickets.loans.get(place).ok_or_else(refused)?;
        place.compare_exchange(loan, 0, Acquire, Relaxed).map_err(|_| refused())?;
        let _exposed = arena.expose();
        // SAFETY: the loan is ours, and keeps its cell alive. Every cell starts with its counts,
        // which say whether it is of this type. If not, the loan leaks.
        unsafe {
            let counts = &*std::ptr::with_exposed_provenance::<Counts>(loan);
            if counts.fingerprint.load(Relaxed) != fingerprint::<T>() {
                return Err(refused());
            }
            Self::from_loan(heap, loan)
        }
    }
}

/// What is written stands for one more handle, and can be read once, by any process with the heap.
impl<T: Shareable> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.deposit().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: Shareable> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Owner::check_shared_heap().map_err(de::Error::custom)?;
        Self::redeem(Deserialize::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
