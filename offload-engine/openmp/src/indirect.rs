//! In the device: calls to `indirect` functions by their host addresses.
//!
//! For this CPU clang makes such a call as it stands. No host address is valid here, so the call
//! faults, and the handler sends it on to the device's version.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;

use coi::device::Invocation;
use parking_lot::RwLock;

/// The service that takes pairs of addresses: the host's, and the device's or zero.
pub(crate) const REDIRECT: &str = "redirect";

type Handler = extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);

/// The handler may take this lock: it runs for a jump in a kernel, and so interrupts no holder.
static FUNCTIONS: RwLock<BTreeMap<u64, u64>> = RwLock::new(BTreeMap::new());
static NEXT_HANDLER: OnceLock<Handler> = OnceLock::new();

pub(crate) fn redirect(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let mut functions = FUNCTIONS.write();
    for [host, device] in bytemuck::pod_collect_to_vec::<u8, [u64; 2]>(invocation.data()) {
        match device {
            0 => functions.remove(&host),
            _ => functions.insert(host, device),
        };
    }
    NEXT_HANDLER.get_or_init(install);
    Ok(())
}

/// Goes in front of the handler that reports faults, and returns that.
fn install() -> Handler {
    // SAFETY: zeros are a valid action. The one that is there was installed with `SA_SIGINFO` when
    // the device started, and keeps its flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, null_mut(), &mut action);
        let next = std::mem::replace(&mut action.sa_sigaction, on_fault as *const () as usize);
        libc::sigaction(libc::SIGSEGV, &action, null_mut());
        std::mem::transmute::<usize, Handler>(next)
    }
}

extern "C" fn on_fault(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    let instruction = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
    // SAFETY: the field is a plain integer, whatever raised the signal.
    let address = unsafe { info.si_addr() }.addr() as u64;
    if address == instruction.cast_unsigned()
        && let Some(function) = FUNCTIONS.read().get(&address)
    {
        *instruction = function.cast_signed();
    } else {
        NEXT_HANDLER.wait()(signal, info, context);
    }
}
