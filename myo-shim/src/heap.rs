//! The heap as one process sees it, and the two ways to get it: creating it, and joining it.
//!
//! A process maps the heap once. Any further module in the process, such as an image with its own
//! copy of this crate, *adopts* that mapping.

#![allow(unsafe_code)]

use std::fmt;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::memory::{self, CHUNK, Map, Plan, Reservation};
use crate::{Error, Ownership, Result, devices};

static MAP: OnceLock<&'static Map> = OnceLock::new();

/// The one heap that the host and all its devices have at the same address.
#[derive(Clone, Copy)]
pub struct Heap(pub(crate) &'static Map);

impl Heap {
    /// Creates the heap, unless it exists, and gives it to every device: those that are running,
    /// and those that start or restart later.
    ///
    /// It reserves as much address space as the machine has memory, or `OFFLANE_MYO_HEAP`. A page
    /// costs memory once it is touched. In a kernel, this is the same as [`get`](Self::get).
    ///
    /// # Safety
    /// Every device of this process becomes trusted, as a thread is. The host follows pointers that
    /// devices wrote, unchecked. So a device may be killed or crash at any instant, but it must not
    /// write to the heap except as Rust's rules allow, as a wild pointer in C code might. Every
    /// image must be built by the host's compiler, from the same definitions of the shared types.
    ///
    /// A shared type is known only by its name and layout. So a kernel's declaration, a request for
    /// a [variable](Self::variable) or a deserialised handle must not mean another such type.
    pub unsafe fn open() -> Result<Self> {
        static OPENING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = OPENING.lock();
        if Self::mapped().is_some() || offload_engine::device_index().is_some() {
            return Self::get();
        }
        let heap = Self::create(devices::all_have_room_for)?;
        offload_engine::coi::raw::observe_long_waits(crate::arena::look_for_deadlock);
        devices::share_with_all().map(|()| heap)
    }

    /// The heap, if the host has [opened](Self::open) it. This is how a kernel gets it.
    #[inline]
    pub fn get() -> Result<Self> {
        let heap = Self::mapped().ok_or_else(|| Error::NotOpen)?;
        heap.me().map(|_| heap)
    }

    /// The most bytes that it can hold.
    pub fn capacity(self) -> usize {
        self.0.chunks.len() * CHUNK
    }

    /// Like `get`, except that a forked child has it too.
    #[inline]
    pub(crate) fn mapped() -> Option<Self> {
        MAP.get().copied().map(Self)
    }

    /// Makes the heap at the first address that is free here and that the devices `accept`.
    pub(crate) fn create(accept: impl FnMut(&Plan) -> bool) -> Result<Self> {
        let (reservation, file) = memory::negotiate(accept)?;
        Self::enter(reservation, file.into(), |heap| heap.arena(Ownership::Ours).map(drop))
    }

    /// Maps the host's heap in this process.
    pub(crate) fn join(plan: Plan, file: OwnedFd) -> Result<Self> {
        let heap = Self::enter(Reservation::new(plan)?, file, |_| Ok(()))?;
        heap.recover_default_arena().map(|()| heap)
    }

    /// Other threads see the heap only once this process is a member, and `prepare` has run.
    fn enter(
        reservation: Reservation,
        file: OwnedFd,
        prepare: fn(Self) -> Result<()>,
    ) -> Result<Self> {
        let heap = Self(Box::leak(Box::new(reservation.fill(file.as_fd())?)));
        heap.add_member(file).and_then(|()| prepare(heap))?;
        heap.report_faults();
        Ok(Self(MAP.get_or_init(|| heap.0)))
    }

    /// Gives this module the heap.
    ///
    /// # Safety
    /// Some module of this process has created or joined the heap with this `plan`.
    pub(crate) unsafe fn adopt(plan: Plan) -> Result<Self> {
        // SAFETY: the caller's promise.
        let map = unsafe { Map::of(plan) }?;
        Ok(Self(MAP.get_or_init(|| Box::leak(Box::new(map)))))
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Heap({:#x?})", self.0.data..self.0.data + self.capacity())
    }
}
