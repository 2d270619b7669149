//! Telling a forked child from its parent without a system call.
//!
//! A child inherits the parent's mappings and descriptors, and locks that nobody will release. So
//! every entry point and destructor that would touch a device first asks its [`Origin`].

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::{Error, Result};

static GENERATION: AtomicU32 = AtomicU32::new(0);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Relaxed);
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin(u32);

impl Origin {
    pub(crate) fn here() -> Self {
        // Not a `Once`, which a fork could leave locked. Registering twice does no harm.
        static REGISTERED: AtomicBool = AtomicBool::new(false);
        if !REGISTERED.load(Relaxed) {
            // SAFETY: the handler only adds to an atomic, which is async-signal-safe.
            REGISTERED
                .store(unsafe { libc::pthread_atfork(None, None, Some(count_fork)) } == 0, Relaxed);
        }
        Self(GENERATION.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_here(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_here() { Ok(()) } else { Err(Error::Forked) }
    }
}
