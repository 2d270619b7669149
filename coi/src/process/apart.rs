//! Processes that have no address in common with their host, or with each other.
//!
//! The host reserves a window for each, and the device reserves all that lies outside it. That
//! leaves what the system had mapped before the device could: its executable, C library and stack.
//! Those are at random addresses, which the host reserves too. If one is taken, it starts another.

use std::io::ErrorKind::AlreadyExists;
use std::ops::Range;

use rustix::process::{Resource, getrlimit};

use crate::memory::{Reservation, stack_top};
use crate::wire::control::{Request, Response};
use crate::{DeviceAddress, Engine, Process, Program, Result};

/// Above the libraries of either layout that grows from below, and under executables and the heap
/// of AddressSanitizer.
const WINDOWS: Range<usize> = 0x2c00_0000_0000..0x4f00_0000_0000;

/// The size of a window, unless there are too many engines for that.
const WINDOW_BYTES: usize = 1 << 40;

const ATTEMPTS: usize = 16;

/// The host's stack is taken to use no more than this, even if it may.
const USUAL_STACK: usize = 256 << 20;
const LARGEST_STACK: usize = 64 << 30;

/// The addresses that belong to a process, if it was started apart.
#[derive(Debug, Default)]
pub(super) struct Territory {
    window: Range<usize>,
    outside: Vec<Range<usize>>,
    reservations: Vec<Reservation>,
}

impl Program {
    /// Like [`spawn`](Self::spawn), for a process in which none of the host's addresses is valid,
    /// and none of whose own is valid in the host.
    ///
    /// Under `ulimit -v` that is left to chance, which nearly always has the same result.
    #[doc(hidden)]
    pub fn spawn_apart(mut self, engine: Engine) -> Result<Process> {
        self.randomised = true;
        let is_wrapped = !offlane_settings::device_wrapper()?.is_empty();
        let mut territory = Territory::new(Engine::count()?);
        for attempts_left in (0..ATTEMPTS).rev() {
            let mut process = self.spawn(engine)?;
            let request = Request::Confine(territory.window.clone());
            let Response::Confined { outside } = process.link.request(request, None)? else {
                return Err(process.link.condemn());
            };
            let is_hopeless = attempts_left == 0 || is_wrapped || outside == territory.outside;
            match (territory.annex(outside, is_hopeless), is_hopeless) {
                (false, false) => {
                    process.kill()?;
                    continue;
                }
                (false, true) if !is_wrapped => offlane_report::tell(
                    "some of the host's addresses are valid on the device, which can hide bugs; \
                     is kernel.randomize_va_space zero?",
                ),
                _ => {}
            }
            process.territory = territory;
            return Ok(process);
        }
        unreachable!("the last attempt is always kept")
    }
}

impl Process {
    /// Whether `address` is one that this process has to itself. It takes no lock.
    #[doc(hidden)]
    pub fn owns(&self, address: DeviceAddress) -> bool {
        let Territory { window, reservations, .. } = &self.territory;
        let address = address.get() as usize;
        window.contains(&address) || reservations.iter().any(|it| it.range().contains(&address))
    }

    /// Where the process maps its memory. In the host, half as much again is free above it.
    pub(crate) fn window(&self) -> Range<usize> {
        self.territory.window.clone()
    }
}

impl Territory {
    fn new(engines: usize) -> Self {
        let size = WINDOW_BYTES / engines.div_ceil(16).next_power_of_two();
        let reserved = WINDOWS
            .step_by(size + size / 2)
            .map(|start| Reservation::at(&(start..start + size)))
            .find(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == AlreadyExists))
            .unwrap_or_else(|| Reservation::anywhere(size));
        let window = reserved.as_ref().map_or_else(|_| unreserved_window(size), Reservation::range);
        Self { window, outside: Vec::new(), reservations: reserved.into_iter().collect() }
    }

    /// Reserves `outside`, and says whether all of it was free. If not, keeps the rest only `anyway`.
    fn annex(&mut self, outside: Vec<Range<usize>>, anyway: bool) -> bool {
        let limit = getrlimit(Resource::Stack).current.map_or(usize::MAX, |limit| limit as usize);
        let in_stack = |range: &Range<usize>, depth: usize| {
            range.start < stack_top() && range.end > stack_top().saturating_sub(limit.min(depth))
        };
        let (before, mut is_free) = (self.reservations.len(), true);
        for range in &outside {
            if in_stack(range, LARGEST_STACK) {
                // A reservation here would stop the host's stack from growing.
                is_free &= !in_stack(range, USUAL_STACK);
                continue;
            }
            match Reservation::at(range) {
                Ok(reservation) => self.reservations.push(reservation),
                Err(error) => is_free &= error.kind() != AlreadyExists,
            }
        }
        if !is_free && !anyway {
            self.reservations.truncate(before);
        }
        self.outside = outside;
        is_free
    }
}

/// A window that no other process of this host has, where the system maps nothing unless asked to.
fn unreserved_window(size: usize) -> Range<usize> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let start = WINDOWS.start + TAKEN.fetch_add(size + size / 2, Relaxed) % WINDOWS.len();
    start..start + size
}
