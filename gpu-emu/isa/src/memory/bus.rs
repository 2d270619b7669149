//! All that a running wave can reach, and the cache of the spans that the machine has given.

#![allow(unsafe_code)]

use super::window::Live;
use crate::step::{Step, Stop};
use crate::{FaultKind, Machine, Span};

const HINTS: usize = 64;
const RECENT: usize = 16;

/// A machine, with the spans that it has given since it was last told to forget.
pub(crate) struct Cached<M: ?Sized> {
    /// The last span of each instruction, by the low bits of its address.
    hints: [Span; HINTS],
    recent: [Span; RECENT],
    oldest: usize,
    pub(crate) machine: M,
}

impl<M: Machine> Cached<M> {
    pub(crate) fn new(machine: M) -> Self {
        Self { hints: [Span::default(); _], recent: [Span::default(); _], oldest: 0, machine }
    }

    pub(crate) fn forget(&mut self) {
        (self.hints, self.recent) = ([Span::default(); _], [Span::default(); _]);
    }
}

pub(crate) struct Bus<'a> {
    outside: &'a mut Cached<dyn Machine + 'a>,
    pub(super) lds: Live<'a>,
    /// The private memory of all the group's waves. Kernels may use its addresses as global ones.
    scratch: Live<'a>,
    /// The bytes of it that each wave has.
    block_size: u64,
    pub(crate) fault: Option<FaultKind>,
}

impl<'a> Bus<'a> {
    pub(crate) fn new(
        outside: &'a mut Cached<dyn Machine + 'a>,
        lds: &'a mut [u8],
        scratch: &'a mut [u8],
        block_size: u64,
    ) -> Self {
        Self {
            outside,
            lds: Live::of_bytes(lds),
            scratch: Live::of_bytes(scratch),
            block_size,
            fault: None,
        }
    }

    pub(crate) fn machine(&mut self) -> &mut (dyn Machine + 'a) {
        &mut self.outside.machine
    }

    #[cold]
    pub(crate) fn fail(&mut self, fault: FaultKind) -> Stop {
        self.fault = Some(fault);
        Stop::Fault
    }

    /// The group's LDS and private memory.
    pub(crate) fn own_spans(&self) -> (Span, Span) {
        (self.lds.span(), self.scratch.span())
    }

    pub(crate) fn copy_block(&self, wave: u32) -> Vec<u8> {
        let mut bytes = vec![0; self.block_size as usize];
        self.block(wave).read(self.block_start(wave), &mut bytes);
        bytes
    }

    pub(crate) fn block_start(&self, wave: u32) -> u64 {
        self.block(wave).span().start
    }

    /// The private memory of the wave with this number.
    pub(super) fn block(&self, wave: u32) -> Live<'a> {
        self.scratch.part(u64::from(wave) * self.block_size, self.block_size)
    }

    /// The memory that the step's instruction is likely to use, which may be empty.
    #[inline(always)]
    pub(super) fn hinted(&self, step: &Step) -> Live<'a> {
        // SAFETY: the machine gave this span, or it is empty. It holds until the cache is emptied,
        // which cannot happen while the cache is borrowed for `'a`.
        unsafe { Live::new(self.outside.hints[step.address as usize / 4 % HINTS]) }
    }

    /// The memory around `address`, which is empty if there is none.
    #[inline(always)]
    pub(super) fn around(&mut self, step: &Step, address: u64) -> Live<'a> {
        let hint = step.address as usize / 4 % HINTS;
        if !self.outside.hints[hint].contains(address) {
            if self.scratch.span().contains(address) {
                return self.scratch;
            }
            self.outside.hints[hint] = self.look_up(address);
        }
        self.hinted(step)
    }

    #[cold]
    fn look_up(&mut self, address: u64) -> Span {
        let Cached { recent, oldest, machine, .. } = &mut *self.outside;
        recent.iter().copied().find(|span| span.contains(address)).unwrap_or_else(|| {
            *oldest = (*oldest + 1) % RECENT;
            recent[*oldest] = machine.span(address).unwrap_or_default();
            recent[*oldest]
        })
    }

    /// The fault for an access that `memory`, which is around its address, did not allow.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        memory: Live<'_>,
        address: u64,
        size: u32,
        write: bool,
        lane: usize,
    ) -> Stop {
        let read_only = write && memory.span().contains(address) && !memory.span().writable;
        self.fail(FaultKind::Memory { address, size, write, read_only, lane: lane as u32 })
    }
}
