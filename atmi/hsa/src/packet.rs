//! Building AQL packets. A packet is inert until a [`Queue`](crate::Queue) is given it.

use std::mem::transmute;

use crate::{Kernel, Signal, sys};

/// The shape of a dispatch. The last work-group of each dimension may be partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The work-items in each dimension.
    pub items: [u32; 3],
    /// The work-items of a work-group in each dimension.
    pub group: [u16; 3],
}

impl Grid {
    /// A grid of one dimension.
    pub fn linear(items: u32, group: u16) -> Self {
        Self { items: [items, 1, 1], group: [group, 1, 1] }
    }

    /// The number of dimensions, up to the last that is in use.
    pub fn dimensions(&self) -> u16 {
        (1..3).rfind(|&axis| self.items[axis] > 1 || self.group[axis] > 1).unwrap_or(0) as u16 + 1
    }
}

/// Whose writes a packet sees at its start, or who sees its writes at its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fence {
    /// No writes are guaranteed to be visible.
    None,
    /// The writes of the same agent.
    Agent,
    /// The writes of the host and of every agent.
    #[default]
    System,
}

/// One command for a queue. At first it has system fences, no signal and no barrier bit.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Packet(pub(crate) [u64; 8]);

impl Packet {
    /// The most signals that one barrier can wait for.
    pub const BARRIER_SIGNALS: usize = 5;

    /// Runs `kernel` with the arguments at `kernarg`, and with `dynamic_group_bytes` of group
    /// memory beyond what the kernel itself declares.
    #[inline]
    pub fn dispatch(kernel: &Kernel, grid: Grid, kernarg: u64, dynamic_group_bytes: u32) -> Self {
        Self::from(sys::hsa_kernel_dispatch_packet_t {
            header: sys::HSA_PACKET_TYPE_KERNEL_DISPATCH,
            setup: grid.dimensions(),
            workgroup_size_x: grid.group[0],
            workgroup_size_y: grid.group[1],
            workgroup_size_z: grid.group[2],
            grid_size_x: grid.items[0],
            grid_size_y: grid.items[1],
            grid_size_z: grid.items[2],
            private_segment_size: kernel.private_segment_size(),
            group_segment_size: kernel.group_segment_size().saturating_add(dynamic_group_bytes),
            kernel_object: kernel.object(),
            kernarg_address: kernarg as _,
            ..Default::default()
        })
        .fences(Fence::System, Fence::System)
    }

    /// Holds up the queue until each of `signals` has been zero.
    ///
    /// # Panics
    /// If there are more than [`Self::BARRIER_SIGNALS`].
    pub fn barrier_and<'a>(signals: impl IntoIterator<Item = &'a Signal>) -> Self {
        Self::barrier(sys::HSA_PACKET_TYPE_BARRIER_AND, signals)
    }

    /// Holds up the queue until one of `signals` is zero.
    ///
    /// # Panics
    /// If there are more than [`Self::BARRIER_SIGNALS`].
    pub fn barrier_or<'a>(signals: impl IntoIterator<Item = &'a Signal>) -> Self {
        Self::barrier(sys::HSA_PACKET_TYPE_BARRIER_OR, signals)
    }

    fn barrier<'a>(kind: u16, signals: impl IntoIterator<Item = &'a Signal>) -> Self {
        let mut words = [kind.into(), 0, 0, 0, 0, 0, 0, 0];
        for (position, signal) in signals.into_iter().enumerate() {
            assert!(position < Self::BARRIER_SIGNALS, "a barrier packet holds five signals");
            words[1 + position] = signal.raw().handle;
        }
        Self(words).fences(Fence::System, Fence::System)
    }

    /// Subtracts one from `signal` when the packet has finished.
    #[inline]
    pub fn completing(mut self, signal: &Signal) -> Self {
        self.0[7] = signal.raw().handle;
        self
    }

    /// Sets the barrier bit: the packet starts only when all before it in its queue have finished.
    #[inline]
    pub fn in_order(mut self) -> Self {
        self.0[0] |= 1 << sys::HSA_PACKET_HEADER_BARRIER;
        self
    }

    /// Sets the fences before and after it.
    #[inline]
    pub fn fences(mut self, acquire: Fence, release: Fence) -> Self {
        for (fence, shift) in [
            (acquire, sys::HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE),
            (release, sys::HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE),
        ] {
            self.0[0] = self.0[0] & !(0b11 << shift) | (fence as u64) << shift;
        }
        self
    }
}

/// Takes the header as it is.
impl From<sys::hsa_kernel_dispatch_packet_t> for Packet {
    #[inline]
    fn from(packet: sys::hsa_kernel_dispatch_packet_t) -> Self {
        // SAFETY: the structure has 64 bytes and no padding.
        Self(unsafe { transmute::<sys::hsa_kernel_dispatch_packet_t, [u64; 8]>(packet) })
    }
}

/// Any packet at all.
impl From<[u64; 8]> for Packet {
    fn from(words: [u64; 8]) -> Self {
        Self(words)
    }
}

#[test]
fn headers_are_those_that_hip_writes() {
    assert_eq!(Packet::barrier_and([]).in_order().0[0], 0x1503);
    let dispatch = Packet([sys::HSA_PACKET_TYPE_KERNEL_DISPATCH.into(); 8]).in_order();
    assert_eq!(dispatch.fences(Fence::Agent, Fence::Agent).0[0], 0x0b02);
    assert_eq!(dispatch.fences(Fence::System, Fence::Agent).0[0], 0x0d02);
}
