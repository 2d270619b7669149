//! The `amd_queue_t` that a client's queue pointer points to. The runtime writes it, but never
//! trusts its contents.

use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::*;
use offlane_isa::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::slab::{Slab, Slot};
use crate::status::{Result, refuse};
use crate::topology::Agent;

pub(crate) const MAX_QUEUES: usize = 4096;
const WORDS: usize = size_of::<amd_queue_t>() / 8;

pub(crate) struct Headers(Slab<(), WORDS, MAX_QUEUES>);

#[derive(Clone, Copy)]
pub(crate) struct Header(Slot<(), WORDS>);

impl Headers {
    pub(crate) fn new() -> io::Result<Self> {
        Slab::new().map(Self)
    }

    pub(super) fn create(&'static self, public: hsa_queue_t, agent: &Agent) -> Result<Header> {
        let slot = self.0.take().ok_or_else(|| {
            let reason = format!("{MAX_QUEUES} queues exist, which is the limit; destroy some");
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })?;
        macro_rules! set {
            ($($($field:ident).+: $value:expr,)*) => {$({
                let offset = offset_of!(amd_queue_t, $($field).+);
                slot.word(offset).fetch_or(($value as u64) << (offset % 8 * 8), Relaxed);
            })*};
        }
        set! {
            hsa_queue.kind: public.kind,
            hsa_queue.features: public.features,
            hsa_queue.base_address: public.base_address,
            hsa_queue.doorbell_signal: public.doorbell_signal.handle,
            hsa_queue.size: public.size,
            hsa_queue.id: public.id,
            group_segment_aperture_base_hi: SHARED_APERTURE >> 32,
            private_segment_aperture_base_hi: PRIVATE_APERTURE >> 32,
            max_cu_id: agent.compute_units - 1,
            max_wave_id: agent.target.map_or(0, |it| it.limits.waves_per_cu - 1),
            read_dispatch_id_field_base_byte_offset: offset_of!(amd_queue_t, read_dispatch_id),
            queue_properties: AMD_QUEUE_PROPERTIES_IS_PTR64,
        }
        Ok(Header(slot))
    }

    /// Says whether it was live.
    pub(super) fn destroy(&self, header: Header) -> bool {
        self.0.give_back(header.0)
    }

    /// The header at `address`, even if its queue has been destroyed.
    #[inline]
    pub(crate) fn get(&'static self, address: u64) -> Option<Header> {
        self.0.get(address).map(Header)
    }

    pub(crate) fn holding(&'static self, address: u64) -> Option<Header> {
        self.0.holding(address).map(Header)
    }
}

impl Header {
    pub(crate) fn address(self) -> u64 {
        self.0.address()
    }

    pub(crate) fn range(self) -> Range<u64> {
        self.0.range()
    }

    pub(crate) fn is_live(self) -> bool {
        self.0.is_live()
    }

    pub(crate) fn write_index(self) -> &'static AtomicU64 {
        self.0.word(offset_of!(amd_queue_t, write_dispatch_id))
    }

    pub(crate) fn read_index(self) -> &'static AtomicU64 {
        self.0.word(offset_of!(amd_queue_t, read_dispatch_id))
    }

    /// Only sets the property's bit, since every packet is timed anyway.
    pub(crate) fn set_profiling(self, is_on: bool) {
        let offset = offset_of!(amd_queue_t, queue_properties);
        let bit = u64::from(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING) << (offset % 8 * 8);
        self.0.word(offset).update(
            Relaxed,
            Relaxed,
            |word| if is_on { word | bit } else { word & !bit },
        );
    }
}
