//! The host's faults: a device pointer that it follows, or a copy of memory that it does not have.
//!
//! Those two are explained, under plain `run` too. The monitor's faults go to the monitor. Any other fault is passed
//! on before anything is done that a signal handler must not do. A finding is worded on a thread of its own, since
//! the handler's stack may be small.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::OnceLock;

use coi::DeviceAddress;
use offlane_os::signal::Chain;
use offlane_report::findings::Finding;
use offlane_thread::{OWN_STACK_BYTES, aside};

use super::memory;
use crate::block::{Block, Purpose};
use crate::check::explain::{self, Access, Object};
use crate::check::x86_64::Thread;
use crate::check::{monitor, stack, termination};
use crate::data::Environment;
use crate::fatal;
use crate::item::{Item, MapType};
use crate::target::{Target, device_of};
use crate::transfer::{Transfer, copy_in_progress};

/// A shell's status for a process that a signal has ended is this plus the signal.
const SIGNALLED: c_int = 128;

static SEGV: Chain = Chain::new(libc::SIGSEGV, on_fault);
static BUS: Chain = Chain::new(libc::SIGBUS, on_fault);

/// Runs some work on the data environment of the device with the given number, if that is possible.
type Inspect = fn(usize, &mut dyn FnMut(&Target, &Environment));

static INSPECT: OnceLock<Inspect> = OnceLock::new();

/// Installs the handlers. Calls after the first do nothing.
pub(crate) fn explain_faults(inspect: Inspect) {
    INSPECT.get_or_init(|| inspect);
    SEGV.install();
    BUS.install();
}

/// Whether a `SIGSEGV` of this thread would come here first.
pub(in crate::check) fn gets_segmentation_faults() -> bool {
    SEGV.is_reachable()
}

/// Whether a fault of this thread would come here.
pub(super) fn is_watching() -> bool {
    SEGV.is_reachable() && BUS.is_reachable()
}

extern "C" fn on_fault(signal: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the field is a plain integer, which is used only if the CPU has raised the signal.
    let address = unsafe { info.si_addr() }.addr() as u64;
    let mut thread = Thread(context);
    if monitor::resolve_fault(info, &mut thread) {
        return;
    }
    if info.si_code > 0 {
        if memory::recover(&mut thread) {
            return;
        }
        if let Some(transfer) = copy_in_progress().filter(|it| it.host.is_some()) {
            let calls = stack::below(thread.position());
            report_aside(move || bad_copy(&transfer, address, &calls));
            fatal::end(SIGNALLED + signal);
        }
        if let Some(device) = device_of(DeviceAddress::new(address)) {
            let (calls, writes) = (stack::below(thread.position()), thread.was_writing());
            report_aside(move || device_pointer(device, address, writes, &calls));
        }
    }
    if signal == libc::SIGSEGV { &SEGV } else { &BUS }.pass_on(info, context);
}

fn report_aside(describe: impl FnOnce() -> Finding + Send) {
    let _ = aside(c"offlane-explain", OWN_STACK_BYTES, || _ = explain::report(describe()));
}

fn device_pointer(device: usize, address: u64, writes: bool, calls: &[u64]) -> Finding {
    let access =
        Access { address, writes: Some(writes), stack: stack::in_host(calls), ..Access::default() };
    let mut named = None;
    if let Some(inspect) = INSPECT.get() {
        inspect(device, &mut |target, data| {
            named = termination::inventory(target, data, &[]).nearest(address)
        });
    }
    explain::on_host(&access, device, named.as_ref())
}

fn bad_copy(transfer: &Transfer, address: u64, calls: &[u64]) -> Finding {
    let &Transfer { host, length: size, name, site, .. } = transfer;
    let begin = host.unwrap_or(0);
    let item = Item { base: begin, begin, size, kind: MapType::TO | MapType::FROM, name };
    // A long copy need not start at its start.
    let first = [begin as u64, address].into_iter().find(|&it| !memory::is_readable(it));
    let object = match device_of(DeviceAddress::new(begin as u64)) {
        Some(device) => Object::Device(device),
        None => first.map_or(Object::ReadOnly, Object::Unreadable),
    };
    explain::oversized(&Block::new(&item, site, Purpose::Mapped), &object, calls)
}
