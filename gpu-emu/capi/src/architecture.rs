//! Saying that the program, or one of its libraries, was built for another GPU.
//!
//! Its runtime never shows us code that does not suit. HIP then aborts without naming either
//! architecture, and LLVM's OpenMP runs on the host in silence.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use offlane_code_object::{Mismatch, TargetId, has_offload_section, scan, targets};

pub(crate) fn tell_of_mismatch() {
    let accelerators = offlane_settings::accelerators().unwrap_or_default();
    let gpus = Vec::from_iter(accelerators.iter().filter_map(|it| it.target_id()?.parse().ok()));
    let program = std::env::current_exe().unwrap_or_default();
    for path in loaded_files() {
        // Searching all the data of every library would slow each start.
        let bytes = map(&path).filter(|bytes| path == program || has_offload_section(bytes));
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

/// The files whose code this process has mapped.
fn loaded_files() -> BTreeSet<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let path = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        fields.windows(4).any(|it| it == b"r-xp").then(|| OsStr::from_bytes(path).into())
    };
    maps.split(|&byte| byte == b'\n').filter_map(path).collect()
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
