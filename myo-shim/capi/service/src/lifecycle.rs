//! `myoiLibInit` and `myoiLibFini` in a sink, and waiting for the host's heap.
//!
//! `myoiLibInit` does not wait for the host, which may still be inside `COIProcessCreate*`.
//! Instead, the first function that needs the heap waits for it.

use std::ffi::{CStr, c_void};
use std::time::Duration;

use myo_shim::Heap;
use offlane_myo_common::argument::{InitFunction, initialise};
use offlane_myo_common::{Result, Status, guard};
use parking_lot::{Condvar, Mutex};

/// How long either side waits for the other's `myoiLibInit`.
const PATIENCE: Duration = Duration::from_secs(30);

const COI_SUCCESS: u32 = 0;
const COI_NOT_INITIALIZED: u32 = 2;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Fresh,
    Initialising,
    Ready,
}

static STAGE: Mutex<Stage> = Mutex::new(Stage::Fresh);

/// Announces a new stage, or the heap.
static CHANGED: Condvar = Condvar::new();

fn reach(stage: Stage) {
    *STAGE.lock() = stage;
    CHANGED.notify_all();
}

pub(crate) fn announce_heap() {
    drop(STAGE.lock());
    CHANGED.notify_all();
}

/// Waits for a `myoiLibInit` that is under way, and if `expected`, for one that is still to come.
pub(crate) fn await_init(expected: bool) {
    let is_due =
        |stage: &mut Stage| *stage == Stage::Initialising || expected && *stage == Stage::Fresh;
    CHANGED.wait_while_for(&mut STAGE.lock(), is_due, PATIENCE);
}

/// Calls a function of `libcoi_device`, which `--as-needed` drops from a sink that uses only MYO.
fn call_coi(name: &CStr) -> Result {
    // SAFETY: a sink is meant to load it. Both functions that we name only return a status.
    let function = unsafe {
        libc::dlopen(c"libcoi_device.so.0".as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> u32>>(address)
    };
    match function.map(|function| function()) {
        Some(COI_SUCCESS) => Ok(()),
        None | Some(COI_NOT_INITIALIZED) => {
            let reason = "this process is no sink; start it through libcoi_host";
            Err(Status::NotInitialized.because(reason))
        }
        // The host has ended, and this process is about to be killed with it.
        Some(_) => Err(Status::Error),
    }
}

fn start_serving() -> Result {
    call_coi(c"COIPipelineStartExecutingRunFunctions")
}

#[unsafe(no_mangle)]
fn offlane_obtain_heap() -> Result<Heap> {
    let mut stage = STAGE.lock();
    if *stage > Stage::Fresh {
        start_serving()?;
        CHANGED.wait_while_for(&mut stage, |_| Heap::get().is_err(), PATIENCE);
    }
    let reason =
        "this sink does not have the shared heap yet; call myoiLibInit here and in the host";
    Heap::get().map_err(|_| Status::NotInitialized.because(reason))
}

#[unsafe(no_mangle)]
extern "C" fn myoiLibInit(_parameters: *const c_void, function: InitFunction) -> Status {
    guard(|| {
        reach(Stage::Initialising);
        let outcome = initialise(function);
        reach(Stage::Ready);
        outcome.and(start_serving())
    })
}

/// Waits for the shutdown, because if `main` returned now, the host would report a crash.
#[unsafe(no_mangle)]
extern "C" fn myoiLibFini() {
    // SAFETY: neither has a precondition.
    if unsafe { libc::gettid() == libc::getpid() } {
        guard(|| call_coi(c"COIProcessWaitForShutdown"));
    }
}
