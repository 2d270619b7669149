//! Starting this process again with another environment, before any of its code has run.

use alloc::vec::Vec;
use core::ffi::CStr;

use crate::process::{Process, value_of};
use crate::system;

/// Restarts the process with `entry` in place of the variable `name`. This returns only if it
/// fails.
pub(crate) fn with_variable(process: &Process, name: &str, entry: Option<&CStr>) -> Option<()> {
    let others = process.first_environment.iter().filter(|it| value_of(it, name).is_none());
    let environment = Vec::from_iter(others.chain(entry));
    // Unlike `argv`, this is still whole if the dynamic linker was run as the program.
    let line = system::read(c"/proc/self/cmdline")?;
    let words = line.split_inclusive(|&byte| byte == 0).map(CStr::from_bytes_with_nul);
    let arguments: Vec<_> = words.collect::<Result<_, _>>().ok()?;
    // The real path comes first, since it gives the process its name. The link is a fall-back that
    // works even if the file has been removed.
    for path in [&*system::read_link(c"/proc/self/exe")?, c"/proc/self/exe"] {
        system::execute(path, &arguments, &environment);
    }
    None
}
