//! Giving a device the standard input and the working directory that the host has now.
//!
//! The host may change them at any time, by `freopen`, `dup2` or `chdir`, and nothing tells us. So they are
//! compared before each kernel that could use them. `coi` does the same for standard output and error.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};

use coi::Process;
use coi::device::Invocation;
use coi::raw::ProcessExt;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, Stat, fstat, open, stat};
use rustix::io::{FdFlags, fcntl_getfd};

use crate::error::{Error, Result};

/// The service that takes a descriptor of the device's, and the one that it is to replace.
pub(crate) const REPLACE: &str = "replace input or directory";

/// Stands for the working directory.
const DIRECTORY: RawFd = libc::AT_FDCWD;

// SAFETY: the standard streams are the whole process's, and a closed one only makes calls fail.
const INPUT: BorrowedFd<'static> = unsafe { BorrowedFd::borrow_raw(libc::STDIN_FILENO) };

/// A file's device and inode.
type Identity = Option<(u64, u64)>;

/// What a device was last given: the input, and the directory.
pub(crate) struct InputAndDirectory(Mutex<[Identity; 2]>);

fn identities() -> [Identity; 2] {
    [fstat(INPUT), stat(c".")].map(|status| status.ok().map(|it: Stat| (it.st_dev, it.st_ino)))
}

impl InputAndDirectory {
    /// For a device that is about to inherit them.
    pub(crate) fn new() -> Self {
        Self(Mutex::new(identities()))
    }

    /// Sends `process` whichever of the two has changed. `call` calls one of its services.
    pub(crate) fn follow(
        &self,
        process: &Process,
        call: impl Fn(&'static str, &[u8]) -> Result<Vec<u8>>,
    ) -> Result {
        let give = |file: &dyn std::os::fd::AsFd, number: RawFd| {
            let there = process.send_file(file)?;
            call(REPLACE, bytemuck::bytes_of(&[there, number]))
        };
        let mut given = self.0.lock();
        let [input, directory] = identities();
        // If the host has closed its input, one of our own files may have taken the number.
        if input != given[0] && fcntl_getfd(INPUT) == Ok(FdFlags::empty()) {
            give(&INPUT, libc::STDIN_FILENO)?;
        }
        if directory != given[1] && directory.is_some() {
            let file =
                open(c".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(|error| {
                    Error::Invalid(format!(
                        "cannot pass the working directory to the device: {error}"
                    ))
                })?;
            give(&file, DIRECTORY)?;
        }
        *given = [input, directory];
        Ok(())
    }
}

/// In the device: the service [`REPLACE`].
pub(crate) fn replace(invocation: &mut Invocation<'_>) -> Result<(), String> {
    unsafe extern "C" {
        static mut stdin: *mut libc::FILE;
        fn __fpurge(stream: *mut libc::FILE);
    }
    let [sent, number]: [RawFd; 2] =
        bytemuck::try_pod_read_unaligned(invocation.data()).map_err(|error| error.to_string())?;
    if sent == number {
        // A kernel had closed it.
        return Ok(());
    }
    // SAFETY: the host has sent the file for this call to take over. No object owns the input, and glibc
    // never frees its standard streams.
    let status = unsafe {
        let file = File::from_raw_fd(sent);
        if number == DIRECTORY {
            libc::fchdir(file.as_raw_fd())
        } else {
            // What a kernel had read ahead is of the old file.
            __fpurge(stdin);
            libc::clearerr(stdin);
            libc::dup2(file.as_raw_fd(), number)
        }
    };
    if status < 0 { Err(std::io::Error::last_os_error().to_string()) } else { Ok(()) }
}
