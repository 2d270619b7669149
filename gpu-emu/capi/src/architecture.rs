//! Saying that the program was built for another GPU.
//!
//! Its runtime never shows us code that does not suit. HIP then aborts without naming either
//! architecture, and LLVM's OpenMP runs on the host in silence.

use std::fs::File;

use memmap2::Mmap;
use offlane_code_object::{Mismatch, TargetId};

pub(crate) fn tell_of_mismatch() {
    if let Some(mismatch) = mismatch() {
        let program = std::env::current_exe().unwrap_or_default();
        offlane_report::tell(format_args!("{program:?} cannot use the GPU: {mismatch}"));
    }
}

/// `None` unless the program has GPU code, and none of it is for any of the GPUs.
fn mismatch() -> Option<Mismatch> {
    // SAFETY: the kernel lets nobody write the file of a running program.
    let bytes = unsafe { Mmap::map(&File::open("/proc/self/exe").ok()?) }.ok()?;
    let code = offlane_code_object::targets(&bytes).ok().filter(|code| !code.is_empty())?;
    let accelerators = offlane_settings::accelerators().ok()?;
    let gpus = accelerators.iter().filter_map(|it| it.target_id()?.parse::<TargetId>().ok());
    let mismatches: Option<Vec<_>> = gpus.map(|gpu| gpu.choose(&code, |it| *it).err()).collect();
    mismatches?.into_iter().next()
}
