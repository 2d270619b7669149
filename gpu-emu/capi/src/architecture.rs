//! Saying that the program, or one of its libraries, was built for another GPU.
//!
//! Its runtime never shows us code that does not suit. HIP then aborts without naming either
//! architecture, and LLVM's OpenMP runs on the host in silence.

use std::fs::{self, File};
use std::path::Path;

use memmap2::Mmap;
use offlane_code_object::{Mismatch, TargetId, has_offload_section, scan, targets};
use offlane_report::AddressSpace;

pub(crate) fn tell_of_mismatch() {
    let accelerators = offlane_settings::accelerators().unwrap_or_default();
    let gpus = Vec::from_iter(accelerators.iter().filter_map(|it| it.target_id()?.parse().ok()));
    let program = std::env::current_exe().unwrap_or_default();
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    for (path, source) in AddressSpace::parse(&maps, Vec::new()).files() {
        // Searching all the data of every library would slow each start.
        let bytes = map(&source).filter(|bytes| path == program || has_offload_section(bytes));
        if let Some(mismatch) = bytes.and_then(|bytes| mismatch(&bytes, &gpus)) {
            let message = format!("{path:?} cannot use the GPU: {mismatch}");
            offlane_report::tell(&message);
            // A test runner may hide that line, so the command repeats it.
            if let Some(witness) = offlane_settings::witness_file() {
                let _ = fs::write(offlane_settings::obstacle_file(&witness), message);
            }
        }
    }
}

fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: the process runs this file's code, so changing the file now is fatal already.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// `None` unless the file has GPU code, and none of it is for any of the `gpus`.
fn mismatch(bytes: &[u8], gpus: &[TargetId]) -> Option<Mismatch> {
    // A library may hold a gigabyte, of which the first bundle is nearly always enough.
    if scan(bytes).flatten().any(|code| gpus.iter().any(|gpu| code.target().runs_on(gpu))) {
        return None;
    }
    let code = targets(bytes).ok().filter(|code| !code.is_empty())?;
    gpus.first()?.choose(&code, |it| *it).err()
}
