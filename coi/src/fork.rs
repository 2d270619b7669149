//! Detecting a forked child without a system call.
//!
//! A child inherits its parent's mappings and descriptors, and locks that nobody will release. So
//! every entry point and destructor that would touch a device first checks the [`Origin`] of its
//! object.

use offlane_channel::fork_count;

use crate::{Error, Result};

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin(u32);

impl Origin {
    pub(crate) fn here() -> Self {
        Self(fork_count())
    }

    #[inline]
    pub(crate) fn is_here(self) -> bool {
        self.0 == fork_count()
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_here() { Ok(()) } else { Err(Error::Forked) }
    }
}
