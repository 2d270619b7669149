//! The ring of AQL packets. A packet is copied out of the ring before it is validated or used.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hsa_sys::*;

use crate::memory::{Memory, Pages, Role};
use crate::signal::Condition;
use crate::status::Result;

const WORDS: usize = 8;
const EMPTY: u64 = HSA_PACKET_TYPE_INVALID as u64;

pub(super) struct Ring {
    pages: Arc<Pages>,
    /// In packets, and a power of two.
    pub(super) size: u64,
}

pub(super) struct Packet([u64; WORDS]);

/// What a packet asks for.
pub(super) enum Request {
    Dispatch(hsa_kernel_dispatch_packet_t),
    /// Wait until all, or any, of the signals with these handles have met the condition. A handle
    /// of zero means no signal.
    Barrier {
        signals: [u64; 5],
        needs_all: bool,
        mask: i64,
        condition: Condition,
    },
}

impl Ring {
    pub(super) fn new(memory: &Memory, size: u32) -> Result<Self> {
        let bytes = u64::from(size) * 8 * WORDS as u64;
        let ring = Self { pages: Arc::new(memory.pages(bytes)?), size: size.into() };
        (0..ring.size).for_each(|index| ring.slot(index)[0].store(EMPTY, Relaxed));
        memory.publish(&ring.pages, ring.pages.range(), bytes, Role::Ring);
        Ok(ring)
    }

    pub(super) fn address(&self, index: u64) -> u64 {
        self.slot(index).as_ptr().expose_provenance() as u64
    }

    fn slot(&self, index: u64) -> &[AtomicU64; WORDS] {
        &self.pages.words().as_chunks().0[(index & (self.size - 1)) as usize]
    }

    /// `None` until its producer has written the header.
    pub(super) fn read(&self, index: u64) -> Option<Packet> {
        let slot = self.slot(index);
        let first = slot[0].load(Acquire);
        // Some producers clear a slot before they fill it.
        let is_ready = first & 0xff != EMPTY && first as u32 != 0;
        is_ready.then(|| {
            Packet(std::array::from_fn(|at| if at == 0 { first } else { slot[at].load(Relaxed) }))
        })
    }

    pub(super) fn clear(&self, index: u64) {
        let first = &self.slot(index)[0];
        first.store(first.load(Relaxed) & !0xffff | EMPTY, Release);
    }
}

/// Reads a field, by the layout of the given kind of packet.
macro_rules! field {
    ($packet:expr, $layout:ty, $($field:ident).+) => {{
        let offset = offset_of!($layout, $($field).+);
        ($packet.0[offset / 8] >> (offset % 8 * 8)) as _
    }};
}

impl Packet {
    /// Whether it must wait for all earlier packets of its queue.
    pub(super) fn has_barrier_bit(&self) -> bool {
        self.0[0] >> HSA_PACKET_HEADER_BARRIER & 1 == 1
    }

    /// The handle of its completion signal, which all kinds have in the same place.
    pub(super) fn completion(&self) -> u64 {
        field!(self, hsa_barrier_and_packet_t, completion_signal)
    }

    pub(super) fn request(&self) -> std::result::Result<Request, String> {
        type Value = hsa_amd_barrier_value_packet_t;
        let format: u8 = field!(self, Value, header.amd_format);
        match self.0[0] as hsa_packet_type_t & 0xff {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Ok(Request::Dispatch(self.dispatch())),
            kind @ (HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR) => {
                Ok(Request::Barrier {
                    signals: std::array::from_fn(|index| self.0[1 + index]),
                    needs_all: kind == HSA_PACKET_TYPE_BARRIER_AND,
                    mask: -1,
                    condition: Condition { relation: HSA_SIGNAL_CONDITION_EQ, operand: 0 },
                })
            }
            HSA_PACKET_TYPE_VENDOR_SPECIFIC if format == HSA_AMD_PACKET_TYPE_BARRIER_VALUE => {
                let relation = field!(self, Value, cond);
                Ok(Request::Barrier {
                    signals: [field!(self, Value, signal), 0, 0, 0, 0],
                    needs_all: true,
                    mask: field!(self, Value, mask),
                    condition: Condition::new(relation, field!(self, Value, value))
                        .map_err(|_| format!("{relation} is no condition"))?,
                })
            }
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => {
                Err(format!("AMD's format {format} is not supported"))
            }
            HSA_PACKET_TYPE_AGENT_DISPATCH => Err("an agent dispatch needs a soft queue".into()),
            kind => Err(format!("{kind} is no type of packet")),
        }
    }

    fn dispatch(&self) -> hsa_kernel_dispatch_packet_t {
        macro_rules! copy {
            ($($field:ident)*) => {
                hsa_kernel_dispatch_packet_t {
                    $($field: field!(self, hsa_kernel_dispatch_packet_t, $field),)*
                    ..Default::default()
                }
            };
        }
        copy!(setup workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z
            private_segment_size group_segment_size kernel_object kernarg_address)
    }
}
