//! In the device: `indirect` functions and tables of virtual functions, by their host addresses.
//!
//! For this CPU clang uses such an address as it stands. No host address is valid here, so that
//! faults, and the handler puts the device's own in its place.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_int;

use bytemuck::{Pod, Zeroable};
use coi::device::Invocation;
use libc::{REG_RIP, REG_RSP};
use offlane_os::signal::Chain;
use parking_lot::RwLock;

/// The service that takes a list of [`Redirection`]s.
pub(crate) const REDIRECT: &str = "redirect";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Redirection {
    pub(crate) host: u64,
    /// A size of zero cancels an earlier redirection.
    pub(crate) size: u64,
    pub(crate) device: u64,
}

/// By host address. The handler may take this lock, which is held to write only for a moment, and
/// by code that does not fault.
static REDIRECTIONS: RwLock<BTreeMap<u64, Redirection>> = RwLock::new(BTreeMap::new());
static FAULTS: Chain = Chain::new(libc::SIGSEGV, on_fault);

pub(crate) fn redirect(invocation: &mut Invocation<'_>) -> Result<(), String> {
    FAULTS.install();
    let changes = bytemuck::pod_collect_to_vec::<u8, Redirection>(invocation.data());
    REDIRECTIONS.write().extend(changes.into_iter().map(|change| (change.host, change)));
    Ok(())
}

extern "C" fn on_fault(_: c_int, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the field is a plain integer, whatever raised the signal.
    let address = unsafe { info.si_addr() }.addr() as u64;
    let nearest = REDIRECTIONS.read().range(..=address).next_back().map(|(_, nearest)| *nearest);
    let found = nearest.filter(|it| address - it.host < it.size);
    if !found.is_some_and(|it| it.apply(address, &mut context.uc_mcontext.gregs)) {
        FAULTS.pass_on(info, context);
    }
}

impl Redirection {
    /// Mends the registers that led to a fault at `address`, and says whether there were any.
    fn apply(self, address: u64, registers: &mut [libc::greg_t]) -> bool {
        let is_jump = registers[REG_RIP as usize].cast_unsigned() == address;
        // The general registers come first, and end with the stack pointer.
        let suspects = if is_jump { REG_RIP..REG_RIP + 1 } else { 0..REG_RSP };
        let mut is_mended = false;
        for register in &mut registers[suspects.start as usize..suspects.end as usize] {
            // An object may point to the very end of its table.
            let offset = register.cast_unsigned().wrapping_sub(self.host);
            if offset <= self.size {
                (*register, is_mended) = ((self.device + offset).cast_signed(), true);
            }
        }
        is_mended
    }
}
