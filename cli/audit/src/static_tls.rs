//! Giving an audited program the static thread-local storage that it would have had without
//! auditing.
//!
//! glibc sizes that storage before it loads an audit library, and so before it has seen the
//! program's libraries. A library that needs a lot, such as jemalloc or ThreadSanitizer, would then
//! fail to load. Only a glibc tunable adds room, and setting it for every process would take that
//! room from the stack of every thread. So only a process that needs the room is restarted with the
//! tunable, before any of its code has run.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;

use crate::object::Object;
use crate::process::{Process, Strings};
use crate::{restart, system, valgrind};

const TUNABLES: &str = "GLIBC_TUNABLES";
const SPARE: &str = "glibc.rtld.optional_static_tls=";
const DEFAULT_SPARE: usize = 512;

/// Marks the start of what a restart has added to the user's tunables. glibc ignores a tunable that
/// it does not know.
const ADDED: &str = "offlane.restarted=1";

/// The bytes that a program's libraries may use without a restart. glibc keeps about 1,400 spare
/// bytes, and most are left for the libraries that `dlopen` loads.
const ALLOWANCE: usize = 512;

/// Returns the spare bytes that the tunables ask for, and takes out those that a restart has added, so
/// that the program's children do not inherit them.
///
/// # Safety
///
/// Nothing else may be using the environment.
pub(crate) unsafe fn take_setting(environment: Strings) -> usize {
    let Some(tunables) = environment.values(TUNABLES).next() else { return DEFAULT_SPARE };
    let items = tunables.split(|&byte| byte == b':');
    let mut values = items.clone().filter_map(|it| it.strip_prefix(SPARE.as_bytes()));
    let spare = values.next_back().and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    if let Some(added) = items.clone().find(|&it| it == ADDED.as_bytes()) {
        let colon = usize::from(added.as_ptr() != tunables.as_ptr());
        // SAFETY: the strings of the environment are writable, and this byte is in one.
        unsafe { *((added.as_ptr() as usize - colon) as *mut u8) = 0 };
    }
    spare.unwrap_or(DEFAULT_SPARE)
}

/// Starts the process again if its libraries, of which `newest` has just been mapped, need more room.
pub(crate) fn make_room(process: &Process, newest: Object) {
    if !newest.uses_static_tls() && newest.tls_size() == 0 {
        return;
    }
    let room = process.spare_tls.saturating_add(ALLOWANCE);
    let libraries = newest.all().filter(|it| !it.is_program());
    let sizes = Vec::from_iter(libraries.map(|it| (it, it.tls_size())).filter(|it| it.1 > 0));
    let total: usize = sizes.iter().map(|(_, size)| size).sum();
    if total <= room {
        return;
    }
    let users = newest.all().filter(|it| it.uses_static_tls());
    let names = Vec::from_iter(users.flat_map(Object::static_tls_names));
    let is_static = |it: Object| it.uses_static_tls() || names.iter().any(|name| it.defines(name));
    if sizes.iter().filter(|it| is_static(it.0)).map(|(_, size)| size).sum::<usize>() > room {
        restart_with_room(process, total + DEFAULT_SPARE);
    }
}

/// If this fails, the dynamic linker goes on, and names the library if that does not fit.
fn restart_with_room(process: &Process, spare: usize) -> Option<()> {
    // The new process would run outside valgrind.
    if valgrind::is_running() {
        let advice =
            format!("offlane: under valgrind, this program may need {TUNABLES}={SPARE}{spare}\n");
        return system::write(2, advice.as_bytes()).map(drop);
    }
    let present = process.first_environment.values(TUNABLES).next().unwrap_or_default();
    let added = format!("{}{ADDED}:{SPARE}{spare}", if present.is_empty() { "" } else { ":" });
    let entry =
        CString::new([TUNABLES.as_bytes(), b"=", present, added.as_bytes()].concat()).ok()?;
    restart::with_variable(process, TUNABLES, Some(&entry))
}
