//! The `teams` construct in a kernel, with as many teams and threads as its clauses ask for.
//!
//! libomp has no more threads in a league than the machine has CPUs, and drops the other teams. So an image's
//! calls are [bound](crate::bindings) to these functions instead. A few *leaders* take the teams in turn.
//! Each is an initial thread to libomp, which still supplies the threads inside a team.

#![allow(unsafe_code)]

pub(crate) mod distribute;
mod leaders;
mod league;
pub(crate) mod membership;

use std::cell::Cell;
use std::ffi::c_int;

use self::league::League;
use self::membership::Team;
use crate::fatal::guard;
use crate::libomp::{Libomp, Location, Lock, Reduction};
use crate::source::Site;

thread_local! {
    /// What the clauses of this thread's next construct say, with zero for none: teams, and threads.
    static CLAUSES: Cell<(c_int, c_int)> = const { Cell::new((0, 0)) };
}

pub(crate) extern "C" fn push_num_teams(_: Location, _: c_int, teams: c_int, threads: c_int) {
    CLAUSES.set((teams, threads));
}

/// For `num_teams(least:most)`.
pub(crate) extern "C" fn push_bounds(_: Location, _: c_int, _: c_int, most: c_int, threads: c_int) {
    CLAUSES.set((most, threads));
}

/// `__kmpc_fork_teams`, which is variadic. It gives [`fork`] the words in registers and those on the stack.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn fork_teams() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push r9",
        "push r8",
        "push rcx",
        ".cfi_def_cfa_offset 32",
        "mov rcx, rsp",
        "lea r8, [rsp + 32]",
        "call {fork}",
        "add rsp, 24",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        fork = sym fork,
    )
}

/// # Safety
/// `body` is the compiler's function of one team, and `first` and `rest` hold its `count` arguments.
unsafe extern "C" fn fork(
    _: Location,
    count: u32,
    body: usize,
    first: &[u64; 3],
    rest: *const u64,
) {
    guard(Site::default(), || {
        let (first, more) = (first.iter(), (count as usize).saturating_sub(first.len()));
        // SAFETY: passed on to the caller.
        unsafe {
            let arguments = first.chain(std::slice::from_raw_parts(rest, more));
            let arguments = arguments.copied().take(count as usize).collect();
            League::run(Libomp::of_kernel(), body, arguments, CLAUSES.take());
        }
        Ok(())
    });
}

pub(crate) extern "C" fn team_num() -> c_int {
    Team::current().map_or(0, |team| team.number as c_int)
}

pub(crate) extern "C" fn num_teams() -> c_int {
    Team::current().map_or(1, |team| team.count as c_int)
}

/// Whether a reduction on this thread is among teams. libomp would take it for one among a single thread.
fn is_among_teams(libomp: &Libomp) -> bool {
    !libomp.is_in_parallel_region() && Team::current().is_some()
}

/// `__kmpc_reduce` if it `WAITS`, and otherwise its form with `nowait`.
pub(crate) unsafe extern "C" fn reduce<const WAITS: bool>(
    location: Location,
    thread: c_int,
    count: c_int,
    size: usize,
    data: usize,
    combiner: usize,
    lock: Lock,
) -> c_int {
    /// Has the caller combine its values with the originals, and then end the reduction.
    const COMBINE: c_int = 1;
    let libomp = Libomp::of_kernel();
    let Reduction { begin, .. } = libomp.reduction(WAITS);
    // SAFETY: the compiler made the arguments for libomp, and the lock is one for `critical`.
    unsafe {
        if !is_among_teams(libomp) {
            return begin(location, thread, count, size, data, combiner, lock);
        }
        (libomp.critical)(location, thread, lock);
    }
    COMBINE
}

pub(crate) unsafe extern "C" fn end_reduce<const WAITS: bool>(
    location: Location,
    thread: c_int,
    lock: Lock,
) {
    let libomp = Libomp::of_kernel();
    let end =
        if is_among_teams(libomp) { libomp.end_critical } else { libomp.reduction(WAITS).end };
    // SAFETY: it ends what `reduce` began.
    unsafe { end(location, thread, lock) }
}
