//! Holding a new device until a debugger has attached.

use std::time::Duration;

use rustix::process::{PTracer, set_ptracer};

use crate::machine::memory::{field, read_text};

pub(super) fn wait_for_one() {
    // Where Yama is on, only an ancestor may attach unless we allow more.
    let _ = set_ptracer(PTracer::Any);
    let pid = std::process::id();
    offlane_report::tell(format_args!("device {pid} is waiting for a debugger: gdb -p {pid}"));
    while read_text("/proc/self/status").is_ok_and(|status| field(&status, "TracerPid:") == Some(0))
    {
        std::thread::sleep(Duration::from_millis(20));
    }
}
