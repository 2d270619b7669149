//! Remote calls, by name and through thunks, with a release before each and an acquire after it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use myo_shim::{Error, raw};
use offlane_myo_common::argument::Name;
use offlane_myo_common::protocol::{Operation, Outcome, Request};
use offlane_myo_common::thunks::Thunks;
use offlane_myo_common::{Result, Status, guard, guard_or, heap};
use parking_lot::Mutex;

use crate::coi::Event;
use crate::device::{Device, PipelineLease};
use crate::lifecycle;

#[derive(Clone, Copy)]
pub(crate) enum Callee<'a> {
    Named(&'a [u8]),
    Thunk(usize),
}

impl Callee<'_> {
    #[inline]
    pub(crate) fn thunk(address: usize) -> Result<Self> {
        let unknown = || Error::Unknown(format!("thunk at {address:#x}")).into();
        Thunks::get()?.at(address).map(|_| Self::Thunk(address)).ok_or_else(unknown)
    }

    #[inline]
    fn message(self, operation: Operation, argument: usize) -> Vec<u8> {
        match self {
            Self::Named(name) => Request { operation, thunk: 0, argument }.with(name),
            Self::Thunk(thunk) => Request { operation, thunk, argument }.with(&[]),
        }
    }
}

/// An error in the default arena is no reason to refuse a call, which may use only other arenas.
#[inline]
fn release() -> Result {
    heap().map(|heap| _ = raw::release(heap.default_arena()))
}

/// Ends the call that `message` asked for.
#[inline]
fn acquire(message: &[u8], reply: Result<u8>) -> Result {
    heap().map(|heap| _ = raw::acquire(heap, heap.default_arena()))?;
    match reply? {
        reply if reply == Outcome::Done as u8 => Ok(()),
        reply if reply == Outcome::Unknown as u8 => Err(unknown(message)),
        _ => Err(Status::Error),
    }
}

#[cold]
fn unknown(message: &[u8]) -> Status {
    let what = match Request::split(message) {
        Some((Request { thunk: 0, .. }, name)) if name.starts_with(b"__intel_cilk_for") => {
            "function for the loop's body".into()
        }
        Some((Request { thunk: 0, .. }, name)) => {
            format!("remote function `{}`", name.escape_ascii())
        }
        _ => "function for this thunk".into(),
    };
    Error::Unknown(format!("{what} on the device")).into()
}

/// Makes one call, and waits for it.
#[inline]
pub(crate) fn call(
    device: &Device,
    operation: Operation,
    callee: Callee<'_>,
    argument: usize,
) -> Result {
    let message = callee.message(operation, argument);
    release()?;
    acquire(&message, device.ask(&message).map(|[reply]| reply))
}

/// Keeps a device reserved until it is dropped.
pub(crate) struct Reserved(pub(crate) Arc<Device>);

impl Reserved {
    #[inline]
    pub(crate) fn new(device: Arc<Device>) -> Self {
        device.reservations.fetch_add(1, Relaxed);
        Self(device)
    }

    /// For a function that only a device has. Here the number -2 cannot fall back to the host.
    #[inline]
    pub(crate) fn device(number: c_int) -> Result<Self> {
        lifecycle::check_running()?;
        let no_device =
            || Status::OutOfRange.because("there is no device; start one that has libmyo-service");
        Ok(Self::new(lifecycle::choose(number)?.ok_or_else(no_device)?.1))
    }
}

impl Drop for Reserved {
    #[inline]
    fn drop(&mut self) {
        self.0.release();
    }
}

/// A call with a handle. It stays at one address, for COI to write the reply to.
struct Started {
    device: Reserved,
    _lease: PipelineLease,
    message: Vec<u8>,
    reply: Box<AtomicU8>,
    event: Event,
}

static STARTED: Mutex<BTreeMap<u64, Started>> = Mutex::new(BTreeMap::new());

fn no_call(handle: u64) -> Status {
    Status::InvalidArgument
        .because(format_args!("{handle:#x} is no call; did it start, and is it still to collect?"))
}

#[unsafe(no_mangle)]
extern "C" fn myoiRemoteThunkCall(thunk: usize, argument: usize, number: c_int) -> Status {
    guard(|| call(&Reserved::device(number)?.0, Operation::Call, Callee::thunk(thunk)?, argument))
}

#[unsafe(no_mangle)]
extern "C" fn myoiRemoteCall(name: Name, argument: usize, number: c_int) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    guard_or(0, || {
        let message = Callee::Named(name.get()?).message(Operation::Call, argument);
        let (device, reply) = (Reserved::device(number)?, Box::new(AtomicU8::new(0)));
        let (lease, mut event) = (device.0.lease()?, Event::default());
        let place = std::ptr::slice_from_raw_parts_mut(reply.as_ptr(), 1);
        release()?;
        // SAFETY: the reply is dropped only after the wait in `myoiGetResult`, or with no call made.
        let started =
            unsafe { device.0.coi.run(lease.handles(), &message, place, Some(&mut event)) };
        started.or_else(|status| acquire(&message, Err(status)))?;
        let handle = NEXT.fetch_add(1, Relaxed);
        STARTED.lock().insert(handle, Started { device, _lease: lease, message, reply, event });
        Ok(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoiCheckResult(handle: u64) -> Status {
    guard(|| {
        let call = STARTED.lock().get(&handle).map(|call| (call.device.0.coi, call.event));
        let (coi, event) = call.ok_or_else(|| no_call(handle))?;
        // A call that has failed counts as finished, so that a loop which polls it ends.
        if coi.wait(&event, false) == Ok(false) { Err(Status::Error) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoiGetResult(handle: u64) -> Status {
    guard(|| {
        let call = STARTED.lock().remove(&handle).ok_or_else(|| no_call(handle))?;
        let waited = call.device.0.coi.wait(&call.event, true);
        let reply = call.reply.load(Relaxed);
        if waited.is_err() {
            // COI may still write to the reply.
            Box::leak(call.reply);
        }
        acquire(&call.message, waited.map(|_| reply))
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoiDeviceReservations(number: c_int) -> c_int {
    guard_or(-1, || {
        Ok(lifecycle::choose(number)?.map_or(0, |it| it.1.reservations.load(Relaxed) as c_int))
    })
}
