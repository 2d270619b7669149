//! Writing a line to standard error, for something that cannot be returned to the caller as an
//! error.

#![allow(unsafe_code)]

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

/// Writes a line to standard error, if that is open. It is one system call, so that the lines of
/// different processes do not mix. It bypasses Rust's lock, which one of the program's threads may
/// be holding.
#[cold]
pub fn tell(message: impl Display) {
    // SAFETY: the file only writes to the descriptor, as `Stderr` does, and never closes it.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(format!("offlane: {message}\n").as_bytes());
}

/// Returns `text` without control characters. Names come from the checked program, and must not
/// control the terminal or break a line in a file.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
