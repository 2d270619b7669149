//! The host's side of a sandbox: choosing the files that the device may use, and distrusting it
//! afterwards.
//!
//! Until it is restricted, a device has run only the program's own code, so what it says is true.
//! From then on it may be hostile, and not merely broken. These checks then apply, besides those
//! that every device gets:
//! - An answer on the control socket has a time limit, and so does the device's exit.
//! - A reply may not exceed the memory limit.
//! - A crash report reads only code files that the device could not have written.
//! - The device is not given the trace log, which the host would parse.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offlane_report::AddressSpace;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs,
};

use super::Process;
use crate::wire::control::Request;
use crate::{Error, Result};

/// More mappings of code than any program has.
const MAX_MAPPINGS: usize = 4096;

/// The files that a crash report of a sandboxed device may read.
#[derive(Debug)]
pub(crate) struct TrustedCode {
    mapped: BTreeSet<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}

impl Process {
    /// See [`ProcessExt::restrict`](crate::raw::ProcessExt::restrict).
    pub(crate) fn restrict(&self, readable: &[PathBuf], writable: &[PathBuf]) -> Result<()> {
        for (paths, is_writable) in [(readable, false), (writable, true)] {
            for path in paths {
                let flags = OFlags::PATH | OFlags::CLOEXEC;
                let file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
                    .map_err(|error| unusable(path, error))?;
                self.link.request(Request::Allow { is_writable }, Some(file.as_fd()))?;
            }
        }
        let maps = offlane_os::maps::read(self.id()).unwrap_or_default();
        let space = AddressSpace::parse(&maps, Vec::new());
        let mapped = space.files().into_keys().map(PathBuf::from).collect();
        self.link.request(Request::Restrict, None)?;
        let (readable, writable) = (readable.into(), writable.into());
        self.link.sandbox.get_or_init(|| TrustedCode { mapped, readable, writable });
        self.link.limit_requests().map_err(Error::os("limit the wait for a device's answers"))
    }
}

/// Gives up this thread's capabilities, for itself and for the programs that it starts.
///
/// Some capabilities would let a device that runs as root read another process in spite of
/// Landlock. Only the two by which root reads and writes files are kept, since Landlock overrides
/// those.
pub(super) fn drop_privileges() -> std::io::Result<()> {
    let CapabilitySets { effective, permitted, .. } = capabilities(None)?;
    let kept = CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH;
    let (effective, permitted) = (effective & kept, permitted & kept);
    // Without this, `exec` would give root all of them back.
    set_no_new_privs(true)?;
    Ok(set_capabilities(
        None,
        CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() },
    )?)
}

fn unusable(path: &Path, error: rustix::io::Errno) -> Error {
    let advice = match error {
        rustix::io::Errno::NOENT => "; create it before the sandbox is described",
        rustix::io::Errno::LOOP => "; a link has appeared in it since the sandbox was described",
        rustix::io::Errno::NOSYS => "; a sandbox needs Linux 6.2 or later",
        _ => "",
    };
    Error::Invalid(format!("cannot give {path:?} to a sandbox: {error}{advice}"))
}

impl TrustedCode {
    /// The lines of a device's own copy of its memory map whose files are safe to parse.
    pub(super) fn select(&self, maps: &[u8]) -> Vec<u8> {
        let mappings = maps.split_inclusive(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            fields.nth(1).filter(|permissions| permissions.contains(&b'x'))?;
            let path = fields.nth(3)?.trim_ascii_start().strip_suffix(b"\n")?;
            Some((line, path))
        });
        // The path of a deleted file is never opened: it can only be one that the host has open.
        let is_safe = |path: &[u8]| {
            path.ends_with(b" (deleted)") || self.contains(Path::new(OsStr::from_bytes(path)))
        };
        let safe = mappings.take(MAX_MAPPINGS).filter(|(_, path)| is_safe(path));
        safe.flat_map(|(line, _)| line).copied().collect()
    }

    fn contains(&self, path: &Path) -> bool {
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        self.mapped.contains(path)
            || (is_in(&self.readable)
                && !is_in(&self.writable)
                && path.canonicalize().is_ok_and(|real| real == path))
    }
}

#[test]
fn a_report_reads_no_file_that_the_device_chose_or_could_write() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    std::fs::create_dir_all(root.join("in/out")).unwrap();
    for file in ["program", "secret", "in/plugin", "in/out/forged"] {
        std::fs::write(root.join(file), "").unwrap();
    }
    std::os::unix::fs::symlink(root.join("secret"), root.join("in/link")).unwrap();
    let code = TrustedCode {
        mapped: [root.join("program")].into(),
        readable: vec![root.join("in")],
        writable: vec![root.join("in/out")],
    };
    let maps = |files: &[&str]| {
        let line = |file| format!("1000-2000 r-xp 00000000 fe:00 7   {}/{file}\n", root.display());
        files.iter().map(line).collect::<String>().into_bytes()
    };
    let claimed = ["secret", "program", "in/../secret", "in/link", "in/plugin", "in/out/forged"];
    assert_eq!(code.select(&maps(&claimed)), maps(&["program", "in/plugin"]));
}
