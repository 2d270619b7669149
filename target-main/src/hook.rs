//! The constructor that turns a process into a device before `main` runs, so that `main` need not
//! call anything.
//!
//! Every image contains it too, but it acts only in the main executable. Before it serves, it runs
//! the remaining constructors, so a kernel finds the program in the state in which `main` would
//! have.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use coi::device::Server;
use coi::raw::ServerExt;

use crate::image::Module;
use crate::raw::DeviceIndex;

/// The [role](coi::Program::role) that makes an executable serve its kernels.
pub const ROLE: &str = "kernels";

/// The argument that sends a device's standard output and error nowhere.
pub const SILENT: &str = "--offlane-silent";

type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

// The linker defines these.
unsafe extern "C" {
    static __ehdr_start: libc::Elf64_Ehdr;
    static __init_array_start: [Constructor; 0];
    static __init_array_end: [Constructor; 0];
}

#[used]
#[unsafe(link_section = ".init_array")]
static HOOK: Constructor = take_over;

/// Whether this code is in the main executable, so that starting that again gives a device.
pub fn can_serve() -> bool {
    // SAFETY: the ELF header is mapped and never written, and `getauxval` reads a constant.
    unsafe {
        (&raw const __ehdr_start).addr() as u64 + __ehdr_start.e_phoff
            == libc::getauxval(libc::AT_PHDR)
    }
}

unsafe extern "C" fn take_over(
    count: c_int,
    arguments: *const *const c_char,
    environment: *const *const c_char,
) {
    let Some(server) = can_serve().then(|| Server::connect_as(ROLE)).flatten() else { return };
    DeviceIndex::from_arguments().take_up();
    if std::env::args_os().any(|argument| argument == SILENT)
        && let Ok(null) = std::fs::File::options().write(true).open("/dev/null")
    {
        let _ = (rustix::stdio::dup2_stdout(&null), rustix::stdio::dup2_stderr(&null));
    }
    // GNU ld defines these only in executables, and a library never gets this far.
    // SAFETY: directives to the assembler, with no instruction.
    unsafe {
        std::arch::asm!(
            ".weak __init_array_start, __init_array_end",
            ".hidden __init_array_start, __init_array_end",
            options(nomem, nostack, preserves_flags)
        );
    }
    let (start, end) =
        ((&raw const __init_array_start).expose_provenance(), (&raw const __init_array_end).addr());
    let own = (&raw const HOOK).addr();
    for entry in (start..end).step_by(size_of::<Constructor>()).skip_while(|&entry| entry <= own) {
        // SAFETY: this is what the C library would do next, and it never gets to do it again.
        unsafe {
            std::ptr::with_exposed_provenance::<Constructor>(entry).read()(
                count,
                arguments,
                environment,
            )
        };
    }
    if server.tables(Module::executable(), Module::of_library).serve().is_ok() {
        std::process::exit(0);
    }
    // The host is gone or has been told. Kernels may be running, so destructors must not.
    // SAFETY: ends the process without running any more of its code.
    unsafe { libc::_exit(1) }
}
