//! Processes that have no valid address in common with their host or with each other.
//!
//! In such a process, a pointer that is used on the wrong side faults. The host reserves a *window*
//! of addresses for each process, and the device reserves everything outside that window. What
//! remains is what the device had mapped at its start: its executable, its C library and its stack.
//! Those lie at random addresses, which the host then reserves too. If the host already uses one of
//! them, it starts another process.

use std::io::ErrorKind::AlreadyExists;
use std::ops::Range;

use rustix::process::{Resource, getrlimit};

use crate::memory::{Reservation, stack_top};
use crate::wire::control::{Request, Response};
use crate::{DeviceAddress, Engine, Process, Program, Result};

/// Where the windows lie: above the libraries in the layouts that grow upwards, and below
/// executables and AddressSanitizer's heap.
const WINDOWS: Range<usize> = 0x2c00_0000_0000..0x4f00_0000_0000;

/// The size of a window, unless there are too many engines for that.
const WINDOW_BYTES: usize = 1 << 40;

const ATTEMPTS: usize = 16;

/// The host's stack is taken to use no more than this, even if it may.
const USUAL_STACK: usize = 256 << 20;
const LARGEST_STACK: usize = 64 << 30;

/// The addresses that belong to a process, if it was started apart.
#[derive(Debug, Default)]
pub(super) struct OwnAddresses {
    window: Range<usize>,
    reservations: Vec<Reservation>,
}

impl Program {
    /// See [`ProgramExt::spawn_apart`](crate::raw::ProgramExt::spawn_apart).
    pub(crate) fn spawn_apart(mut self, engine: Engine) -> Result<Process> {
        self.is_apart = true;
        let is_wrapped = !offlane_settings::device_wrapper()?.is_empty();
        let mut own_addresses = OwnAddresses::new(Engine::count()?);
        let mut last_clashes = Vec::new();
        for attempts_left in (0..ATTEMPTS).rev() {
            let mut process = self.spawn(engine)?;
            let request = Request::Confine(own_addresses.window.clone());
            let Response::Confined { outside } = process.link.request(request, None)? else {
                return Err(process.link.kill_as_corrupt());
            };
            let (reservations, clashes) = reserve_free(outside);
            // A range that clashes twice is not at a random address, so another attempt would not
            // help.
            let is_permanent = is_wrapped || clashes.iter().any(|it| last_clashes.contains(it));
            if !clashes.is_empty() && !is_permanent && attempts_left > 0 {
                last_clashes = clashes;
                process.kill()?;
                continue;
            }
            if !clashes.is_empty() && !is_wrapped {
                offlane_report::tell(
                    "some of the host's addresses are valid on the device, which can hide bugs; \
                     a sanitizer in both does that, and so does kernel.randomize_va_space=0",
                );
            }
            own_addresses.reservations.extend(reservations);
            process.own_addresses = own_addresses;
            return Ok(process);
        }
        unreachable!("the last attempt is always kept")
    }
}

impl Process {
    /// See [`ProcessExt::owns`](crate::raw::ProcessExt::owns).
    pub(crate) fn owns(&self, address: DeviceAddress) -> bool {
        let OwnAddresses { window, reservations } = &self.own_addresses;
        let address = address.get() as usize;
        window.contains(&address) || reservations.iter().any(|it| it.range().contains(&address))
    }

    /// Where the process maps its memory. In the host, half as much again is free above it.
    pub(crate) fn window(&self) -> Range<usize> {
        self.own_addresses.window.clone()
    }
}

impl OwnAddresses {
    fn new(engines: usize) -> Self {
        let size = WINDOW_BYTES / engines.div_ceil(16).next_power_of_two();
        let reserved = WINDOWS
            .step_by(size + size / 2)
            .map(|start| Reservation::at(&(start..start + size)))
            .find(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == AlreadyExists))
            .unwrap_or_else(|| Reservation::anywhere(size));
        let window = reserved.as_ref().map_or_else(|_| unreserved_window(size), Reservation::range);
        Self { window, reservations: reserved.into_iter().collect() }
    }
}

/// Reserves those of `ranges` that are free, and returns the others beside them.
fn reserve_free(ranges: Vec<Range<usize>>) -> (Vec<Reservation>, Vec<Range<usize>>) {
    let limit = getrlimit(Resource::Stack).current.map_or(usize::MAX, |limit| limit as usize);
    let in_stack = |range: &Range<usize>, depth: usize| {
        range.start < stack_top() && range.end > stack_top().saturating_sub(limit.min(depth))
    };
    let (mut reservations, mut clashes) = (Vec::new(), Vec::new());
    for range in ranges {
        // A reservation there would stop the host's stack from growing.
        if in_stack(&range, LARGEST_STACK) {
            clashes.extend(in_stack(&range, USUAL_STACK).then_some(range));
            continue;
        }
        match Reservation::at(&range) {
            Ok(reservation) => reservations.push(reservation),
            Err(error) => clashes.extend((error.kind() == AlreadyExists).then_some(range)),
        }
    }
    (reservations, clashes)
}

/// A window that no other process of this host has, where the system maps nothing unless asked to.
fn unreserved_window(size: usize) -> Range<usize> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let start = WINDOWS.start + TAKEN.fetch_add(size + size / 2, Relaxed) % WINDOWS.len();
    start..start + size
}
