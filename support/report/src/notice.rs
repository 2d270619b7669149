//! Telling the user something that no result can carry.

#![allow(unsafe_code)]

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

/// Writes a line to standard error, if that is open. It is one write, so that processes do not mix
/// theirs, and it goes past Rust's lock, which a thread of the program may be keeping.
#[cold]
pub fn tell(message: impl Display) {
    // SAFETY: the file only writes to the descriptor, as `Stderr` does, and never closes it.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(format!("offlane: {message}\n").as_bytes());
}

/// `text` without control characters. Names come from the program, and must neither steer the terminal
/// nor end a line of a file.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
