//! Noticing when a thread that is not monitored installs a signal handler, and hiding the monitor's own handlers.
//!
//! A new handler could receive the monitored thread's steps, or run into pages that have keys. That thread's
//! system calls are not trapped, so the program's calls of the C library's signal functions are redirected,
//! by changing the slots through which each loaded file calls them.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::OnceLock;

use goblin::elf::dynamic::{
    DT_JMPREL, DT_NULL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB,
};
use goblin::elf::reloc::{R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
use goblin::elf64::dynamic::Dyn;
use goblin::elf64::reloc::{Rela, r_sym, r_type};
use goblin::elf64::sym::Sym;
use offlane_os::signal::Handler;

use crate::check::protocol::{PAGE, page_of};

/// What is called before a handler is installed.
static BEFORE_CHANGE: OnceLock<fn()> = OnceLock::new();

/// For `SIGSEGV` and for `SIGSYS`: the monitor's handler, and the action that it is in front of.
static HIDDEN: [OnceLock<(usize, libc::sigaction)>; 2] = [const { OnceLock::new() }; _];

unsafe extern "C" {
    /// `signal` has this name in a program that is compiled as strict ISO C.
    fn __sysv_signal(signal: c_int, handler: usize) -> usize;
}

/// Has `before_change` called from now on by the files that are loaded now. Later calls do nothing.
pub(super) fn intercept(before_change: fn()) {
    if BEFORE_CHANGE.set(before_change).is_ok() {
        // SAFETY: the function needs no argument.
        unsafe { libc::dl_iterate_phdr(Some(redirect), null_mut()) };
    }
}

/// Runs `install`, which puts `handler` in front of the action of `signal`. The program is still told of that
/// action when it asks. Only the first call for each handler counts.
pub(super) fn hide(signal: c_int, handler: Handler, install: impl FnOnce()) {
    // SAFETY: zeros are a valid action, and the call only fills it in.
    let current = || unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    };
    HIDDEN[usize::from(signal == libc::SIGSYS)].get_or_init(|| (handler as usize, current()));
    install();
}

fn hidden_by(handler: usize) -> Option<libc::sigaction> {
    HIDDEN
        .iter()
        .filter_map(OnceLock::get)
        .find(|(ours, _)| *ours == handler)
        .map(|(_, action)| *action)
}

fn replacement(name: &CStr) -> Option<*const ()> {
    fn announce() {
        BEFORE_CHANGE.get().inspect(|before_change| before_change());
    }
    fn programs_own(handler: usize) -> usize {
        hidden_by(handler).map_or(handler, |action| action.sa_sigaction)
    }
    unsafe extern "C" fn sigaction(
        number: c_int,
        new: *const libc::sigaction,
        old: *mut libc::sigaction,
    ) -> c_int {
        (!new.is_null()).then(announce);
        // SAFETY: this is the program's own call.
        unsafe {
            let result = libc::sigaction(number, new, old);
            if let Some(old) = old.as_mut().filter(|_| result == 0) {
                *old = hidden_by(old.sa_sigaction).unwrap_or(*old);
            }
            result
        }
    }
    unsafe extern "C" fn signal(number: c_int, handler: usize) -> usize {
        announce();
        // SAFETY: as above.
        programs_own(unsafe { libc::signal(number, handler) })
    }
    unsafe extern "C" fn sysv_signal(number: c_int, handler: usize) -> usize {
        announce();
        // SAFETY: as above.
        programs_own(unsafe { __sysv_signal(number, handler) })
    }
    match name.to_bytes() {
        b"sigaction" => Some(sigaction as _),
        b"signal" => Some(signal as _),
        b"__sysv_signal" => Some(sysv_signal as _),
        _ => None,
    }
}

/// # Safety
/// `info` describes a loaded file.
unsafe extern "C" fn redirect(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader's record has its headers.
    let (bias, headers) = unsafe {
        (
            (*info).dlpi_addr,
            std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
        )
    };
    let segments = |kind| {
        headers
            .iter()
            .filter(move |it| it.p_type == kind)
            .map(|it| bias + it.p_vaddr..bias + it.p_vaddr + it.p_memsz)
    };
    let is_ours = segments(libc::PT_LOAD).any(|it| it.contains(&(redirect as *const () as u64)));
    let Some(dynamic) = segments(libc::PT_DYNAMIC).next().filter(|_| !is_ours) else { return 0 };
    // SAFETY: the segment is an array of these entries, which ends with a null one.
    let entries = dynamic.step_by(size_of::<Dyn>()).map(|at| unsafe { read::<Dyn>(at) });
    let value = |tag| {
        entries
            .clone()
            .take_while(|it| it.d_tag != DT_NULL)
            .find(|it| it.d_tag == tag)
            .map(|it| it.d_val)
    };
    // The loader has added the bias, unless the segment is read-only.
    let address = |tag| value(tag).map(|it| if it < bias { bias + it } else { it });
    let Some((symbols, names)) = address(DT_SYMTAB).zip(address(DT_STRTAB)) else { return 0 };
    let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)]
        .map(|(start, size)| address(start).zip(value(size)));
    for at in tables
        .into_iter()
        .flatten()
        .flat_map(|(start, size)| (start..start + size).step_by(size_of::<Rela>()))
    {
        // SAFETY: the loader has used these tables, so they are mapped and their indices are valid. A slot
        // of these kinds holds a function's address, and the replacement has that function's type.
        unsafe {
            let relocation = read::<Rela>(at);
            if ![R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT].contains(&r_type(relocation.r_info)) {
                continue;
            }
            let symbol = read::<Sym>(
                symbols + u64::from(r_sym(relocation.r_info)) * size_of::<Sym>() as u64,
            );
            let name = CStr::from_ptr(with_exposed_provenance(
                (names + u64::from(symbol.st_name)) as usize,
            ));
            // A symbol with a value is what our own calls of that function lead to.
            if let Some(function) = replacement(name).filter(|_| symbol.st_value == 0) {
                let slot = bias + relocation.r_offset;
                let is_read_only = segments(libc::PT_GNU_RELRO)
                    .any(|it| (page_of(it.start)..page_of(it.end)).contains(&slot));
                write_slot(slot, function, is_read_only);
            }
        }
    }
    0
}

/// # Safety
/// There is an aligned `T` at `address`.
unsafe fn read<T>(address: u64) -> T {
    // SAFETY: passed on to the caller.
    unsafe { with_exposed_provenance::<T>(address as usize).read() }
}

/// # Safety
/// `function` may take the place of the one whose address is at `slot`.
unsafe fn write_slot(slot: u64, function: *const (), is_read_only: bool) {
    let page = with_exposed_provenance_mut(page_of(slot) as usize);
    // SAFETY: the page gets its protection back, and an aligned word is written at once.
    unsafe {
        let protect = |access| !is_read_only || libc::mprotect(page, PAGE as usize, access) == 0;
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            with_exposed_provenance_mut::<*const ()>(slot as usize).write_volatile(function);
            protect(libc::PROT_READ);
        }
    }
}
