//! Debug mode, in which an arena can be accessed only while this process has acquired it.
//!
//! Every chunk starts out inaccessible. An arena's chunks are accessible while a guard or the
//! allocator *exposes* them, or between C's acquire and release. A fault in an arena is explained
//! on standard error, and then passed to the previous handler, so a device still gives its crash
//! report.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offlane_os::signal::Chain;

use crate::memory::{Map, PROTECTED_ARENAS};
use crate::{Arena, Heap};

/// In an arena's count of exposures, the bit which says that C has acquired it. The other bits are
/// the count.
const ACQUIRED: u32 = 1 << 31;

/// Keeps an arena accessible. Outside debug mode it does nothing.
pub(crate) struct Exposure(Option<Arena>);

impl Arena {
    #[inline]
    pub(crate) fn expose(self) -> Exposure {
        Exposure(self.change_exposures(|count| count + 1).then_some(self))
    }

    /// C's acquire and release, which do not nest.
    #[inline]
    pub(crate) fn set_acquired(self, acquired: bool) {
        self.change_exposures(|count| if acquired { count | ACQUIRED } else { count & !ACQUIRED });
    }

    /// Allows access at any time, in every process.
    pub(crate) fn exempt(self) {
        self.0.exempt.store(true, Relaxed);
    }

    /// Returns `false` outside debug mode, where there is nothing to change.
    #[inline]
    fn change_exposures(self, change: impl Fn(u32) -> u32) -> bool {
        let protected = Heap::mapped().filter(|heap| heap.0.plan.protected && !heap.is_forked());
        protected.map(|Heap(map)| self.reprotect(map, &change)).is_some()
    }

    #[cold]
    fn reprotect(self, map: &Map, change: &dyn Fn(u32) -> u32) {
        // The executable and its images share this lock, so it must be a plain word in the heap's
        // mapping.
        while map.local.exposing.swap(true, Acquire) {
            std::thread::yield_now();
        }
        let exposures = &map.local.exposures[self.index()];
        let (before, after) = (exposures.load(Relaxed), change(exposures.load(Relaxed)));
        exposures.store(after, Relaxed);
        if (before == 0) != (after == 0) {
            map.set_accessible(self.chunk_range(map), after != 0 || self.0.exempt.load(Relaxed));
        }
        map.local.exposing.store(false, Release);
    }
}

impl Drop for Exposure {
    #[inline]
    fn drop(&mut self) {
        if let Some(arena) = self.0 {
            arena.change_exposures(|count| count - 1);
        }
    }
}

static FAULTS: Chain = Chain::new(libc::SIGSEGV, on_fault);

impl Heap {
    /// In debug mode, installs the handler that explains a fault in the heap.
    pub(crate) fn report_faults(self) {
        if self.0.plan.protected {
            FAULTS.install();
        }
    }
}

extern "C" fn on_fault(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the field is an integer, and means nothing to us unless it is in the heap.
    let address = unsafe { info.si_addr() }.addr();
    if let Some(heap @ Heap(map)) = Heap::mapped()
        && let Some(chunk) = map.chunk_of(address)
    {
        let arena = heap.arena_at(chunk / (map.chunks.len() / PROTECTED_ARENAS));
        if arena.0.exempt.load(Relaxed) {
            return map.set_accessible(arena.chunk_range(map), true);
        }
        report(arena, address, is_write(context));
    }
    FAULTS.pass_on(info, context);
}

/// Reads x86-64's page fault code.
fn is_write(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
}

fn report(arena: Arena, address: usize, write: bool) {
    let mut line = std::io::Cursor::new([0; 192]);
    let _ = writeln!(
        line,
        "offlane: process {} {} {address:#x} in arena {} outside acquire and release; acquire it first",
        std::process::id(),
        if write { "wrote" } else { "read" },
        arena.id()
    );
    let _ = rustix::io::write(std::io::stderr(), &line.get_ref()[..line.position() as usize]);
}
