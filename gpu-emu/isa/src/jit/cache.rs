//! The compiled code of one routine, and the counts that say when to compile more.
//!
//! A mapping is never both writable and executable, and stays until the routine is dropped.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use memmap2::{Mmap, MmapMut};
use offlane_arch::WaveSize;
use parking_lot::Mutex;

use super::abi;
use super::access::{Accesses, Route};
use super::compiler::Compiler;
use super::liveness::{Live, Selected, live_at_ends};
use super::segment;
use crate::backend::{Compile, Host, Simd};
use crate::instrument::Marks;
use crate::ir::{Access, Space};
use crate::memory::{Base, Bus};
use crate::state::{Outcome, Wave};
use crate::step::{Step, detail};

/// Compiling an operation takes about as long as interpreting it this many times.
const HOT: u16 = 500;
/// Segments that have run this often are compiled along with a hot one.
const WARM: u16 = HOT / 16;

/// The steps of a routine, and what has been compiled from them.
pub(crate) struct Steps {
    list: Box<[Step]>,
    host: Host,
    wave_size: WaveSize,
    selected: Vec<Selected>,
    segments: Vec<Range<u32>>,
    is_observed: bool,
    /// The live registers at the end of each segment. They are computed when the first segment is
    /// compiled.
    live_at_ends: OnceLock<Vec<Live>>,
    /// For each step that begins a segment, how often it has been interpreted. `entries` has the
    /// address of its compiled code, or zero.
    runs: Box<[AtomicU16]>,
    entries: Box<[AtomicUsize]>,
    mappings: Mutex<Vec<Mmap>>,
    /// Whether the host has refused to map code, so that all the rest is interpreted.
    is_refused: AtomicBool,
}

impl Steps {
    /// Marks the first step of each segment. `is_target` says whether a branch can lead to a step.
    pub(crate) fn new(
        mut list: Vec<Step>,
        selected: Vec<Selected>,
        is_target: impl Fn(u32) -> bool,
        host: Host,
        wave_size: WaveSize,
        is_observed: bool,
    ) -> Self {
        let compiles = host.compile() != Compile::Never;
        let selected = if compiles { segment::complete(selected, &list) } else { Vec::new() };
        let segments = segment::divide(&selected, &list, is_target);
        for segment in &segments {
            list[selected[segment.start as usize].steps.start as usize].marks |= Marks::SEGMENT;
        }
        Self {
            runs: (0..=list.len()).map(|_| AtomicU16::new(0)).collect(),
            entries: (0..=list.len()).map(|_| AtomicUsize::new(0)).collect(),
            list: list.into(),
            host,
            wave_size,
            selected,
            segments,
            is_observed,
            live_at_ends: OnceLock::new(),
            mappings: Mutex::default(),
            is_refused: AtomicBool::new(false),
        }
    }

    /// Runs the compiled code, if there is any, for the segment that begins at the step `next`.
    /// Returns either a step that stopped the wave, with its outcome, or the step that the
    /// interpreter must run next.
    #[inline(always)]
    pub(crate) fn run_compiled(
        &self,
        next: usize,
        wave: &mut Wave,
        bus: &mut Bus<'_>,
        branches: &mut u32,
    ) -> (usize, Outcome) {
        let mut code = self.entries[next].load(Acquire);
        if code == 0 {
            code = self.count(next, wave, bus);
        }
        if code == 0 || wave.size() != self.wave_size {
            return (next, Ok(()));
        }
        // SAFETY: `compile` generated `code` from these steps, for this host and this wave size.
        // The code's mapping, and the entries that the code jumps through, live as long as `self`.
        let (next, outcome) = unsafe { abi::enter(code, &self.list, wave, bus, branches) };
        if self.list[next].marks & Marks::SEGMENT != 0 && self.entries[next].load(Relaxed) == 0 {
            self.count(next, wave, bus);
        }
        (next, outcome)
    }

    /// Counts a run of the segment at `step`, and compiles it if it is hot. Returns the address of
    /// its code, or zero.
    #[inline(never)]
    fn count(&self, step: usize, wave: &Wave, bus: &Bus<'_>) -> usize {
        // Another thread's store may undo this increment, which only delays compilation.
        let runs = self.runs[step].load(Relaxed);
        if runs < HOT && self.host.compile() == Compile::WhenHot {
            self.runs[step].store(runs + 1, Relaxed);
        } else if !self.is_refused.load(Relaxed)
            && let Some(mut mappings) = self.mappings.try_lock()
            && self.entries[step].load(Relaxed) == 0
        {
            self.runs[step].store(HOT, Relaxed);
            match self.compile(wave, bus) {
                Ok(mapping) => mappings.push(mapping),
                Err(_) => self.is_refused.store(true, Relaxed),
            }
        }
        self.entries[step].load(Acquire)
    }

    /// Compiles all segments that are warm. The current state of `wave` and `bus` is used to
    /// predict which memory each access will use.
    #[cold]
    fn compile(&self, wave: &Wave, bus: &Bus<'_>) -> io::Result<Mmap> {
        let operations =
            |range: &Range<u32>| &self.selected[range.start as usize..range.end as usize];
        let start = |segment: &[Selected]| segment[0].steps.start as usize;
        let live_at_ends = self.live_at_ends.get_or_init(|| match self.host.compile() {
            _ if self.is_observed => vec![Live::ALL; self.segments.len()],
            // Tests read the registers of waves that have ended.
            Compile::Always => live_at_ends(&self.selected, &self.segments, &self.list, Live::ALL),
            _ => live_at_ends(&self.selected, &self.segments, &self.list, Live::default()),
        });
        let is_due = |&(segment, _): &(&[Selected], _)| {
            self.runs[start(segment)].load(Relaxed) >= WARM
                && self.entries[start(segment)].load(Relaxed) == 0
        };
        let due =
            Vec::from_iter(self.segments.iter().map(operations).zip(live_at_ends).filter(is_due));
        let is_evex = self.host.simd() == Simd::Avx512;
        let mut compiler = Compiler::new(
            is_evex,
            self.wave_size,
            &self.list,
            &self.entries,
            due.iter().map(|it| start(it.0)),
        );
        let labels = Vec::from_iter(due.iter().enumerate().map(|(index, &(segment, &live))| {
            let end = segment.last().map(|it| it.steps.end as usize);
            let falls_through = due.get(index + 1).map(|it| start(it.0)) == end;
            compiler.segment(
                segment,
                live,
                |access, step| self.route(access, step, wave, bus),
                falls_through,
            )
        }));
        let machine_code = compiler.finish();
        let mut mapping = MmapMut::map_anon(machine_code.bytes.len())?;
        mapping.copy_from_slice(&machine_code.bytes);
        let mapping = mapping.make_exec()?;
        for ((segment, _), label) in due.into_iter().zip(labels) {
            let code = mapping.as_ptr().expose_provenance() + machine_code.offset(label);
            self.entries[start(segment)].store(code, Release);
        }
        Ok(mapping)
    }

    /// Predicts the kind of memory that `access` uses. A wrong prediction costs only time, because
    /// compiled code then bails out to the interpreter.
    fn route(&self, access: &Access, step: &Step, wave: &Wave, bus: &Bus<'_>) -> Option<Route> {
        let spec = detail!(step, Access(spec) => spec);
        let hint = spec.hint;
        let route = match access.space {
            Space::Global => Route::Global { hint },
            Space::Flat if bus.has_hint(spec) || self.host.compile() == Compile::Always => {
                Route::Global { hint }
            }
            Space::Lds => Route::Lds,
            Space::Scratch | Space::Buffer { .. } if Base::seems_private(wave, spec) => {
                Route::Private
            }
            Space::Buffer { .. } => Route::Buffer { hint },
            _ => return None,
        };
        Accesses::can_take(route, access).then_some(route)
    }
}

impl std::ops::Deref for Steps {
    type Target = [Step];

    #[inline(always)]
    fn deref(&self) -> &[Step] {
        &self.list
    }
}
