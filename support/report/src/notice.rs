//! Telling the user something that no result can carry.

use std::fmt::Display;
use std::io::Write;

/// Writes a line to standard error, if that is open. It is one write, so that processes do not mix theirs.
#[cold]
pub fn tell(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("offlane: {message}\n").as_bytes());
}
