//! Writing notes on which runtime a process has loaded, and on kernels that will run outside our
//! runtimes.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::images::{self, Images};
use crate::object::Object;
use crate::process::Process;
use crate::search::{self, HSA, OPENMP, file_name, full_path};
use crate::{Event, notes, system};

/// Whether a `libomptarget` that is not ours has been loaded.
static HAS_OTHER_OPENMP: AtomicBool = AtomicBool::new(false);

/// Looks at an object that has just been mapped.
pub(crate) fn observe(process: &Process, object: Object) {
    let name = file_name(object.path());
    if object.defines(b"hsa_init") && object.defines(b"hsa_amd_memory_pool_allocate") {
        let is_ours = object.path() == process.in_lib(&[HSA]);
        note(process, if is_ours { Event::OurHsa } else { Event::OtherHsa }, &full_path(object));
    }
    if object.defines(b"__tgt_register_lib") && !search::is_openmp_device(object) {
        note_if_disabled(process);
        if name == OPENMP {
            note(process, Event::OurOpenmp, b"");
        } else {
            HAS_OTHER_OPENMP.store(true, Relaxed);
            object.all().for_each(|user| note_if_for_host(process, user));
        }
    } else if HAS_OTHER_OPENMP.load(Relaxed) {
        note_if_for_host(process, object);
        // This is how LLVM's library loads an image for the host, when a program with both kinds uses it.
        if name.starts_with(b"tmpfile") {
            note(process, Event::OtherOpenmp, &full_path(object.first()));
        }
    }
    if images::has_gcc_regions(object) {
        note_if_disabled(process);
        if !images::has_code_object(object) {
            note(process, Event::GccOnHost, &full_path(object));
        }
    }
}

fn note_if_for_host(process: &Process, object: Object) {
    if Images::of(object).are_only_for_host() {
        note(process, Event::OtherOpenmp, &full_path(object));
    }
}

fn note_if_disabled(process: &Process) {
    let policy = process.variable("OMP_TARGET_OFFLOAD");
    if policy.trim_ascii().eq_ignore_ascii_case(b"disabled") {
        note(process, Event::OffloadDisabled, policy);
    }
}

fn note(process: &Process, event: Event, subject: &[u8]) {
    if let Some(file) = &process.notes {
        let command = process.arguments.iter().map(|word| word.to_bytes());
        system::append(file, &notes::encode(event, subject, command));
    }
}
