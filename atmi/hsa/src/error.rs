//! What can go wrong.

use std::fmt;

use crate::{Fault, sys};

/// The result of an operation on an HSA runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status other than success.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// One of the `HSA_STATUS_` constants of [`sys`].
    pub code: sys::hsa_status_t,
    /// The runtime's own words for it.
    pub text: String,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Why an operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system's runtime is not installed.
    #[error("{0}; install ROCm, or use the emulated runtime")]
    Load(sys::LoadError),
    /// The runtime would not start.
    #[error("the HSA runtime cannot start: {advice} ({status})")]
    #[non_exhaustive]
    Start {
        /// What it returned.
        status: Status,
        /// The likely cause.
        advice: &'static str,
    },
    /// The runtime refused a call.
    #[error("{function} failed: {status}")]
    #[non_exhaustive]
    Call {
        /// The C function.
        function: &'static str,
        /// What it returned.
        status: Status,
    },
    /// There is no such agent, memory or symbol.
    #[error("{0}")]
    NotFound(String),
    /// An argument is out of range.
    #[error("{0}")]
    Invalid(String),
    /// A queue has stopped.
    #[error(transparent)]
    Fault(Box<Fault>),
}

impl Error {
    /// The status that the runtime gave, if the error is its own.
    pub fn code(&self) -> Option<sys::hsa_status_t> {
        match self {
            Self::Start { status, .. } | Self::Call { status, .. } => Some(status.code),
            Self::Fault(fault) => Some(fault.status.code),
            Self::Load(_) | Self::NotFound(_) | Self::Invalid(_) => None,
        }
    }
}
