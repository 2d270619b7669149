//! The *bus*, through which a running wave accesses memory and its machine, and the cache of the
//! spans that the machine has returned.

#![allow(unsafe_code)]

use std::mem::offset_of;

use super::spec::AccessSpec;
use super::window::LiveSpan;
use crate::fault::FaultKind;
use crate::machine::{Counter, Machine, Span};
use crate::state::Stop;
use crate::sums::Sums;

const HINTS: usize = 1 << u8::BITS;
const RECENT: usize = 16;

/// The spans that a worker's machine has returned since the last `Worker::forget`, and the worker's
/// sums for counters.
pub(crate) struct SpanCache {
    /// The span that each access used last time. The index is the access's *hint*, a number that it
    /// gets at translation.
    hints: [Span; HINTS],
    recent: [Span; RECENT],
    oldest: usize,
    pub(crate) sums: Sums,
}

impl Default for SpanCache {
    fn default() -> Self {
        Self {
            hints: [Span::default(); _],
            recent: [Span::default(); _],
            oldest: 0,
            sums: Sums::default(),
        }
    }
}

/// The offset in bytes of a hint's span within `hints`.
pub(crate) fn hint_offset(hint: u8) -> usize {
    size_of::<Span>() * usize::from(hint)
}

pub(crate) struct Bus<'a> {
    spans: &'a mut SpanCache,
    machine: &'a mut dyn Machine,
    pub(crate) lds: LiveSpan<'a>,
    /// The private memory of all the group's waves. Kernels may use its addresses as global ones.
    pub(super) scratch: LiveSpan<'a>,
    /// This wave's part of `scratch`.
    pub(crate) private: LiveSpan<'a>,
    pub(crate) fault: Option<FaultKind>,
}

impl<'a> Bus<'a> {
    /// Where compiled code finds these spans.
    pub(crate) const LDS_OFFSET: usize = offset_of!(Self, lds.span);
    pub(crate) const PRIVATE_OFFSET: usize = offset_of!(Self, private.span);

    /// The cache must be that of the wave's worker.
    #[inline(always)]
    pub(crate) fn new(
        spans: &'a mut SpanCache,
        machine: &'a mut dyn Machine,
        [lds, scratch, private]: [LiveSpan<'a>; 3],
    ) -> Self {
        Self { spans, machine, lds, scratch, private, fault: None }
    }

    pub(crate) fn machine(&mut self) -> &mut dyn Machine {
        self.machine
    }

    #[inline(always)]
    pub(crate) fn count(&mut self, serial: u32, counter: &Counter, lanes: u32) {
        self.spans.sums.add(serial, counter, lanes, self.machine);
    }

    /// Where compiled code finds the sums.
    #[inline(always)]
    pub(crate) fn sums_address(&mut self) -> usize {
        self.spans.sums.entries.as_mut_ptr().expose_provenance()
    }

    #[cold]
    pub(crate) fn fail(&mut self, fault: FaultKind) -> Stop {
        self.fault = Some(fault);
        Stop::Fault
    }

    /// The memory that the access is likely to use, which may be empty.
    #[inline(always)]
    pub(super) fn hinted(&self, spec: &AccessSpec) -> LiveSpan<'a> {
        // SAFETY: the span is empty, or the machine returned it. The machine keeps it valid until
        // the cache is emptied, which cannot happen while the cache is borrowed for `'a`.
        unsafe { LiveSpan::new(self.spans.hints[usize::from(spec.hint)]) }
    }

    /// Whether the access has found global memory before.
    pub(crate) fn has_hint(&self, spec: &AccessSpec) -> bool {
        self.hinted(spec).size() != 0
    }

    /// Where compiled code finds the hinted spans.
    #[inline(always)]
    pub(crate) fn hints_address(&self) -> usize {
        self.spans.hints.as_ptr().expose_provenance()
    }

    /// The span that contains `address`, or an empty span if there is none.
    #[inline(always)]
    pub(super) fn around(&mut self, spec: &AccessSpec, address: u64) -> LiveSpan<'a> {
        let hint = usize::from(spec.hint);
        if !self.spans.hints[hint].contains(address) {
            if self.scratch.span().contains(address) {
                return self.scratch;
            }
            self.spans.hints[hint] = self.look_up(address);
        }
        self.hinted(spec)
    }

    #[cold]
    fn look_up(&mut self, address: u64) -> Span {
        let SpanCache { recent, oldest, .. } = &mut *self.spans;
        recent.iter().copied().find(|span| span.contains(address)).unwrap_or_else(|| {
            *oldest = (*oldest + 1) % RECENT;
            recent[*oldest] = self.machine.span(address).unwrap_or_default();
            recent[*oldest]
        })
    }

    /// Records the fault for an access that `memory`, the span found for its address, did not
    /// allow.
    #[cold]
    pub(super) fn memory_fault(
        &mut self,
        memory: LiveSpan<'_>,
        address: u64,
        size: u32,
        write: bool,
        lane: usize,
    ) -> Stop {
        let read_only = write && memory.span().contains(address) && !memory.span().writable;
        self.fail(FaultKind::Memory { address, size, write, read_only, lane: lane as u32 })
    }

    #[cold]
    pub(super) fn misaligned(&mut self, size: u32, (lane, address): (usize, u64)) -> Stop {
        let lds = self.lds.span();
        let address = if lds.contains(address) { address - lds.start } else { address };
        self.fail(FaultKind::Misaligned { address, size, lane: lane as u32 })
    }
}
