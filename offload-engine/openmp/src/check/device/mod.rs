//! The checker's side in the device. It protects pages as the host commands, and steps through the accesses that
//! fault.
//!
//! The handler takes a lock and allocates. That is sound because it acts only on faults that the thread
//! has brought on itself in a kernel's data, which neither the allocator nor the holder of the lock touches.

#![allow(unsafe_code)]

mod block;
mod budget;
mod calls;
mod pages;
mod sampling;
mod watcher;

use std::cell::Cell;
use std::ffi::c_int;
use std::io;

use coi::device::Server;
use coi::raw::ServerExt;
use offlane_os::signal::Chain;
use parking_lot::Mutex;

use self::watcher::Watcher;
use super::protocol::{Command, Reply, SERVICE};
use super::x86_64::{self, Thread};

/// `SEGV_ACCERR`: the page is there, and protected.
const PROTECTED: c_int = 2;

static WATCHER: Mutex<Option<Watcher>> = Mutex::new(None);
static FAULTS: Chain = Chain::new(libc::SIGSEGV, on_fault);

thread_local! {
    /// Whether this thread is executing commands, and so may have the lock.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Adds the service that executes the host's commands. The checker does nothing until the first one arrives.
pub(crate) fn offer(server: Server) -> Server {
    server.service(SERVICE, |invocation| {
        IS_INSIDE.set(true);
        let mut watcher = WATCHER.lock();
        let failure = execute(&mut watcher, invocation.data()).err().map(|error| error.to_string());
        let reply = Reply { failure, ..watcher.as_mut().map(Watcher::reply).unwrap_or_default() };
        drop(watcher);
        IS_INSIDE.set(false);
        invocation.reply(&postcard::to_stdvec(&reply).unwrap_or_default());
        Ok(())
    })
}

fn execute(watcher: &mut Option<Watcher>, commands: &[u8]) -> io::Result<()> {
    for command in postcard::from_bytes::<Vec<Command>>(commands).map_err(io::Error::other)? {
        match (&mut *watcher, command) {
            (Some(watcher), command) => watcher.execute(command)?,
            (None, Command::Start { heap, reserve }) => {
                x86_64::prepare();
                *watcher = Some(Watcher::new(heap, reserve)?);
                FAULTS.install();
            }
            (None, _) => return Err(io::ErrorKind::InvalidInput.into()),
        }
    }
    Ok(())
}

extern "C" fn on_fault(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the field is a plain integer, which the CPU's faults set. The other is this thread's.
    let (address, errno) = unsafe { (info.si_addr().addr() as u64, *libc::__errno_location()) };
    let mut thread = Thread(context);
    let was_stepping = thread.leave_stub();
    let is_resolved = info.si_code > 0 && !IS_INSIDE.get() && {
        let mut watcher = WATCHER.lock();
        watcher.as_mut().is_some_and(|watcher| {
            let is_ours = info.si_code == PROTECTED && !was_stepping;
            let is_resolved = is_ours && watcher.resolve(&mut thread, address);
            if !is_resolved {
                watcher.log_fatal_access(&thread, address);
            }
            is_resolved
        })
    };
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    if !is_resolved {
        FAULTS.pass_on(info, context);
    }
}
