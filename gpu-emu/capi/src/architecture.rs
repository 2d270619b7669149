//! Choosing a GPU that the program and its libraries have code for, and naming those that it does not suit.
//!
//! Their runtime never shows us code that does not suit. HIP then aborts without naming either
//! architecture, and OpenMP runs on the host in silence.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use offlane_code_object::raw::{has_directive_section, has_offload_section};
use offlane_code_object::{Scan, TargetId, scan};
use offlane_report::AddressSpace;
use offlane_report::findings::Recorder;
use offlane_settings::Accelerator;

/// The GPU code of the program or of a library.
///
/// A library may hold a gigabyte, of which the first bundle is nearly always enough. So it is read only
/// as far as a question needs, and only once.
struct Code<'a> {
    path: &'a Path,
    bytes: &'a [u8],
    is_program: bool,
    /// Those that have been seen so far.
    targets: Vec<TargetId>,
    rest: Scan<'a>,
}

/// Runs before the runtime reads its settings.
pub(crate) fn choose() {
    let program = std::env::current_exe().unwrap_or_default();
    let files = files_with_code(&program);
    let mut all = Vec::from_iter(files.iter().map(|(path, bytes)| Code {
        path,
        bytes,
        is_program: *path == program,
        targets: Vec::new(),
        rest: scan(bytes),
    }));
    if offlane_settings::gpu_architecture() == Ok(None) {
        // If no GPU suits them all, it is likelier to be a library that goes unused.
        let best = first_to_suit(&mut all, |_| true);
        let best = best.or_else(|| first_to_suit(&mut all, |code| code.is_program));
        best.into_iter().for_each(offlane_settings::prefer_gpu_architecture);
    }
    if let Ok(accelerators) = offlane_settings::accelerators() {
        all.iter_mut().for_each(|code| code.tell_of_mismatch(&target_ids(&accelerators)));
    }
}

fn files_with_code(program: &Path) -> Vec<(PathBuf, Mmap)> {
    let mut files = Vec::new();
    for (path, source) in AddressSpace::of_this_process().files() {
        // SAFETY: the process runs this file's code, so changing the file now is fatal already.
        let bytes = File::open(source).and_then(|file| unsafe { Mmap::map(&file) }).ok();
        // Searching all the data of every library would slow each start.
        let bytes = bytes.filter(|bytes| path == program || has_offload_section(bytes));
        files.extend(bytes.map(|bytes| (path.into(), bytes)));
    }
    files
}

/// The first architecture that suits all the code that `counts`. A GPU has `xnack+` only for code that needs it.
fn first_to_suit(all: &mut [Code<'_>], counts: fn(&Code<'_>) -> bool) -> Option<&'static str> {
    let architectures = offlane_settings::gpu_architectures;
    [is_found_by_hip, TargetId::runs_on].into_iter().find_map(|fit| {
        let with_xnack = architectures().filter_map(offlane_settings::with_xnack);
        architectures().chain(with_xnack).find(|architecture| {
            let accelerators = offlane_settings::accelerators_of(architecture).unwrap_or_default();
            let gpus = target_ids(&accelerators);
            all.iter_mut().filter(|code| counts(code)).all(|code| code.suits(&gpus, fit))
        })
    })
}

/// Whether HIP code for a target will do for a GPU.
type Fit = fn(&TargetId, &TargetId) -> bool;

/// HIP 7 looks for generic code under a name with all the GPU's features. So on a gfx906 it asks for
/// `gfx9-generic:sramecc+`, which no code can be built for.
fn is_found_by_hip(code: &TargetId, gpu: &TargetId) -> bool {
    let has_generic_name = || gpu.generic().is_some_and(|it| it.sramecc() == gpu.sramecc());
    code.runs_on(gpu) && (code.processor() == gpu.processor() || has_generic_name())
}

fn target_ids(accelerators: &[Accelerator]) -> Vec<TargetId> {
    accelerators.iter().filter_map(|it| it.target_id()?.parse().ok()).collect()
}

impl Code<'_> {
    /// Whether it has code for one of the `gpus`, or has no machine code, or has SPIR-V to make some from.
    fn suits(&mut self, gpus: &[TargetId], fit: Fit) -> bool {
        let fit = if has_directive_section(self.bytes) { TargetId::runs_on } else { fit };
        while !self.targets.iter().any(|target| gpus.iter().any(|gpu| fit(target, gpu))) {
            match self.rest.next() {
                _ if self.rest.saw_spirv() => return true,
                None => return self.targets.is_empty(),
                Some(Ok(found)) if !self.targets.contains(found.target()) => {
                    self.targets.push(found.target().clone());
                }
                Some(_) => {}
            }
        }
        true
    }

    fn tell_of_mismatch(&mut self, gpus: &[TargetId]) {
        if self.suits(gpus, TargetId::runs_on) {
            return;
        }
        let mismatch = gpus.first().and_then(|gpu| gpu.choose(&self.targets, |it| *it).err());
        let reason = mismatch.as_ref().map_or("no GPU is visible".into(), ToString::to_string);
        let message = format!("{:?} cannot use the GPU: {reason}", self.path);
        // A launch in HIP fails for all to see, and its library may never be called.
        if has_directive_section(self.bytes)
            && let Ok(Some(recorder)) = Recorder::current()
        {
            recorder.unchecked(None, &message);
        }
        // Whoever hides every GPU means to.
        if mismatch.is_some() {
            offlane_report::tell(&message);
            // A test runner may hide that line, so the command repeats it.
            if let Some(marker) = offlane_settings::offload_marker() {
                let _ = fs::write(offlane_settings::reason_file(&marker), message);
            }
        }
    }
}
