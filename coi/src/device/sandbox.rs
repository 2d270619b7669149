//! Entering the sandbox. Landlock decides which files can be opened, and [seccomp](system_calls)
//! refuses every other way to reach the outside. If either cannot be applied to all threads, the
//! device is not used.

use std::error::Error;
use std::fs::File;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, RestrictSelfAttr,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
};

use super::{fault, system_calls};

/// Before this version, a file that may not be written can still be truncated.
const REQUIRED: ABI = ABI::V3;

/// The newest version that is used. What the later versions restrict, seccomp refuses too.
const WANTED: ABI = ABI::V6;

const TOO_OLD: &str = "this kernel does not enforce Landlock 3; that needs Linux 6.2 or later, \
    `landlock` in its `lsm=` list, and a container that allows its system calls";

const OTHER_THREADS: &str = "a library's constructor has started a thread, which Landlock cannot \
    reach before Linux 7.0; start that thread from the initialiser instead";

/// A file or a folder that the host has opened with `O_PATH`.
pub(super) struct Allowed {
    pub(super) file: File,
    pub(super) is_writable: bool,
}

pub(super) fn enter(allowed: Vec<Allowed>) -> Result<(), Box<dyn Error>> {
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    fault::keep_maps_open()?;
    restrict_files(allowed)?;
    system_calls::restrict()
        .map_err(|error| format!("this kernel does not take a seccomp filter: {error}").into())
}

fn restrict_files(allowed: Vec<Allowed>) -> Result<(), Box<dyn Error>> {
    let read = make_bitflags!(AccessFs::{ReadFile | ReadDir});
    // The device may not create links or special files, which could mislead the host when it reads
    // the folder.
    let write = read
        | make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir | Refer});
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))
        .map_err(|_| TOO_OLD)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .handle_access(AccessNet::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    for Allowed { file, is_writable } in allowed {
        let mut access = if is_writable { write } else { read };
        if !file.metadata()?.is_dir() {
            access &= AccessFs::from_file(WANTED);
        }
        ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    let is_alone = std::fs::read_dir("/proc/self/task")?.count() == 1;
    let status = ruleset.all_threads(!is_alone)?.restrict_self()?;
    match status.ruleset {
        RulesetStatus::NotEnforced => Err(TOO_OLD.into()),
        _ if !is_alone && !status.all_threads => Err(OTHER_THREADS.into()),
        _ => Ok(()),
    }
}
